//! Downloads a model from the Hugging Face hub, into the cache that the hub's other clients use too.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::text::with_causes;
use hf_hub::Cache;
use hf_hub::api::tokio::{ApiBuilder, ApiError, ApiRepo};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::bert::{self, FILES, POOLING};
use super::{Progress, Report};

/// How long a download may go without a byte, unless `HF_HUB_DOWNLOAD_TIMEOUT` gives other seconds.
const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(60);
const LOG_INTERVAL: Duration = Duration::from_secs(5);
/// Each try waits five seconds for another process that is downloading the same file.
const MAX_LOCK_TRIES: usize = 120;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn cache() -> Result<Cache, String> {
    let user_cache = || {
        variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")))
    };
    let home = || variable("HF_HOME").map(PathBuf::from).or_else(|| Some(user_cache()?.join("huggingface")));
    let folder = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")));
    folder.map(Cache::new).ok_or_else(|| "there is no home folder to download it to; set HF_HOME".into())
}

/// The folder with the model's files. The hub is asked only if one is missing. It blocks.
pub(super) fn fetch(name: &str, report: &Report) -> Result<PathBuf, String> {
    let cache = cache()?;
    let cached_folder = || {
        let files: Option<Vec<PathBuf>> =
            FILES.iter().map(|file| cache.model(name.into()).get(file)).collect();
        files?.first()?.parent().map(Path::to_owned)
    };
    if let Some(folder) = cached_folder() {
        return Ok(folder);
    }
    if variable("HF_HUB_OFFLINE")
        .is_some_and(|value| !matches!(&*value.to_lowercase(), "0" | "false" | "no" | "off"))
    {
        return Err(
            "it has not been downloaded, and HF_HUB_OFFLINE is set; unset that, or name a folder".into()
        );
    }
    tracing::info!("tool search: downloading the model {name} to {}", cache.path().display());
    // A runtime of its own keeps the decryption and the copying off the thread that serves.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| error.to_string())?.block_on(download_all(name, &cache, report))?;
    cached_folder().ok_or_else(|| "it changed on the hub during the download; try again".into())
}

async fn download_all(name: &str, cache: &Cache, report: &Report) -> Result<(), String> {
    // It fails only if there is a provider already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut builder =
        ApiBuilder::from_cache(cache.clone()).with_token(variable("HF_TOKEN").or_else(|| cache.token()));
    if let Some(endpoint) = variable("HF_ENDPOINT") {
        builder = builder.with_endpoint(endpoint.trim_end_matches('/').into());
    }
    let repository = builder.build().map_err(|error| with_causes(&error))?.model(name.into());
    let get = async |file: &str| {
        for _ in 0..MAX_LOCK_TRIES {
            if let Some(path) = cache.model(name.into()).get(file) {
                return Ok(path);
            }
            match download(&repository, file, report).await {
                Err(ApiError::LockAcquisition(_)) => {}
                ended => return ended,
            }
        }
        Err(std::io::Error::other("another process keeps it locked").into())
    };

    let [config, rest @ ..] = FILES;
    let path = get(config).await.map_err(|error| explain(config, error))?;
    // So that the weights of a model that cannot be run are not downloaded.
    bert::read_config(path.parent().unwrap_or(&path))?;
    match get(POOLING).await {
        Err(error) if !is_missing(&error) => return Err(explain(POOLING, error)),
        _ => {}
    }
    for file in rest {
        get(file).await.map_err(|error| explain(file, error))?;
    }
    Ok(())
}

/// The hub answers for a repository that does not exist as it does for a private one.
fn is_missing(error: &ApiError) -> bool {
    let ApiError::RequestError(error) = error else { return false };
    error.status().is_some_and(|status| matches!(status.as_u16(), 401 | 403 | 404))
}

fn explain(file: &str, error: ApiError) -> String {
    if is_missing(&error) {
        return format!(
            "the hub has no {file} for it; check the name, set HF_TOKEN for a private model, or begin a folder with ./"
        );
    }
    let cause = match error {
        // The URL of a download is signed.
        ApiError::RequestError(error) => with_causes(&error.without_url()),
        other => with_causes(&other),
    };
    format!(
        "its {file} could not be downloaded ({cause}); check the network and HF_ENDPOINT, or name a folder"
    )
}

async fn download(repository: &ApiRepo, file: &str, report: &Report) -> Result<PathBuf, ApiError> {
    let stall_timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    let stall_timeout = stall_timeout.map_or(DEFAULT_STALL_TIMEOUT, Duration::from_secs);
    let counter = ByteCounter(Arc::default());
    let mut counts = counter.0.subscribe();
    let follow = async {
        let mut logged_at = Instant::now();
        while let Ok(Ok(())) = timeout(stall_timeout, counts.changed()).await {
            let (done, total) = *counts.borrow_and_update();
            let progress = Progress::Downloading { done, total };
            report(progress);
            if logged_at.elapsed() >= LOG_INTERVAL {
                tracing::info!("tool search: {progress}");
                logged_at = Instant::now();
            }
        }
    };
    tokio::select! {
        downloaded = repository.download_with_progress(file, counter.clone()) => downloaded,
        () = follow => Err(std::io::Error::other(format!("nothing came for {stall_timeout:?}")).into()),
    }
}

/// How many of a file's bytes have come, and how many it has.
#[derive(Clone)]
struct ByteCounter(Arc<watch::Sender<(usize, usize)>>);

impl hf_hub::api::tokio::Progress for ByteCounter {
    async fn init(&mut self, size: usize, _: &str) {
        self.0.send_replace((0, size));
    }

    async fn update(&mut self, size: usize) {
        self.0.send_modify(|(done, _)| *done += size);
    }

    async fn finish(&mut self) {}
}
