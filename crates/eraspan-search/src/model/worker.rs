//! The background task that loads the model and embeds the pending lists.

use std::sync::Arc;
use std::time::{Duration, Instant};

use eraspan_core::printable;
use tokio_util::sync::CancellationToken;

use super::vector_cache::VectorCache;
use super::{Encoder, Progress, Shared};
use crate::index::ServerTools;

/// How long after a failure a search may have the model tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(60);
/// How often progress is logged and the cache saved, so that a short run loses little of its work.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn run(shared: Arc<Shared>) {
    loop {
        let Err(why) = load_and_embed(&shared).await;
        let name = &shared.name;
        tracing::error!(
            "{}",
            printable(&format!("tool search goes by words alone, without the model {name}: {why}"))
        );
        shared.state.send_modify(|state| state.has_failed = true);
        tokio::time::sleep(RETRY_PAUSE).await;
        shared.is_wanted.notified().await;
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

/// After a failure, searches do not wait for the model again until it has loaded.
async fn load_and_embed(shared: &Arc<Shared>) -> Result<std::convert::Infallible, String> {
    let loading = shared.clone();
    let (encoder, mut cache) = blocking(move || {
        let reporting = loading.clone();
        let encoder = (loading.load)(Arc::new(move |progress| report(&reporting, progress)))?;
        let cache = VectorCache::open(loading.cache_folder.as_deref(), encoder.fingerprint());
        Ok((encoder, cache))
    })
    .await?;
    shared.state.send_modify(|state| (state.encoder, state.has_failed) = (Some(encoder.clone()), false));
    // A blocking task cannot be aborted, so it is told when this one is.
    let stopped = CancellationToken::new();
    let _stop_on_drop = stopped.clone().drop_guard();
    loop {
        let (embedding, encoder, stopped) = (shared.clone(), encoder.clone(), stopped.clone());
        cache = blocking(move || embed_pending(&embedding, &*encoder, &mut cache, &stopped).map(|()| cache))
            .await?;
        shared.is_wanted.notified().await;
    }
}

fn report(shared: &Shared, progress: Progress) {
    shared.state.send_modify(|state| state.progress = progress);
}

/// Blocks.
fn embed_pending(
    shared: &Shared,
    encoder: &dyn Encoder,
    cache: &mut VectorCache,
    stopped: &CancellationToken,
) -> Result<(), String> {
    let pending = std::mem::take(&mut *shared.pending.lock());
    let mut lists: Vec<Arc<ServerTools>> = pending.iter().filter_map(std::sync::Weak::upgrade).collect();
    lists.retain(|list| list.vectors.get().is_none());
    // The shortest first, so that those who do not search a long list need not wait for it.
    lists.sort_by_key(|list| list.tools.len());
    let (mut done, total) = (0, lists.iter().map(|list| list.tools.len()).sum());
    let mut checkpoint = Instant::now();
    for (place, list) in lists.iter().enumerate() {
        let mut vectors = Vec::with_capacity(list.tools.len());
        for tool in &list.tools {
            if stopped.is_cancelled() {
                return Ok(());
            }
            let progress = Progress::Embedding { done, total };
            vectors.push(cache.get_or_embed(&tool.passage, |passage| {
                report(shared, progress);
                encoder.embed(passage)
            })?);
            done += 1;
            if checkpoint.elapsed() >= CHECKPOINT_INTERVAL {
                tracing::info!("tool search: {progress}");
                cache.save();
                checkpoint = Instant::now();
            }
        }
        // Saved before the last list is announced, since a command ends as soon as it has its answer.
        if place + 1 == lists.len() {
            cache.save();
        }
        _ = list.vectors.set(vectors);
        report(shared, Progress::Embedding { done, total });
    }
    Ok(())
}
