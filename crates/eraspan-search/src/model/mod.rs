//! An embedding model, which is loaded and run off the calling thread.
//!
//! A `worker` fetches the model from the `hub` or a folder, and embeds each list of tools as it becomes known. It keeps
//! the vectors in a `vector_cache`. Only `bert` and `hub` need the cargo feature `semantic`.

#[cfg(feature = "semantic")]
mod bert;
#[cfg(feature = "semantic")]
mod hub;
#[cfg(test)]
mod tests;
mod vector_cache;
mod worker;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::index::{Index, ServerTools};

/// How many queries are embedded at once. Each uses every core already.
const PARALLEL_QUERIES: usize = 2;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// An embedding of length 1.
pub(crate) type Vector = Arc<[f32]>;

/// Where a model's files are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModelSource {
    /// The name of a repository on the Hugging Face hub.
    Hub(String),
    Folder(PathBuf),
}

impl std::fmt::Display for ModelSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            ModelSource::Hub(name) => f.write_str(name),
            ModelSource::Folder(folder) => folder.display().fmt(f),
        }
    }
}

/// What a search is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Loading,
    /// In bytes, of one file.
    Downloading { done: u64, total: u64 },
    /// In tools.
    Embedding { done: usize, total: usize },
}

impl Progress {
    /// The counts of tools are left out, since they include those that a client may not know of.
    pub fn for_clients(&self) -> String {
        match self {
            Progress::Embedding { .. } => "embedding the tools".into(),
            other => other.to_string(),
        }
    }
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Progress::Loading => f.write_str("loading the model"),
            Progress::Downloading { done, total } => {
                write!(f, "downloading the model ({} of {} MB)", done / 1_000_000, total.div_ceil(1_000_000))
            }
            Progress::Embedding { done, total } => write!(f, "embedding the tools ({done} of {total})"),
        }
    }
}

/// A loaded model. Its methods block.
trait Encoder: Send + Sync {
    /// Differs between models whose vectors differ. It is fit for a file's name.
    fn fingerprint(&self) -> &str;
    fn embed(&self, text: &str) -> Result<Vector, String>;
}

type Report = Arc<dyn Fn(Progress) + Send + Sync>;
/// Loads a model, and blocks.
type Load = Box<dyn Fn(Report) -> Result<Arc<dyn Encoder>, String> + Send + Sync>;

#[derive(Clone, Default)]
struct State {
    encoder: Option<Arc<dyn Encoder>>,
    progress: Progress,
    has_failed: bool,
}

/// What searches share with the worker.
struct Shared {
    name: String,
    load: Load,
    cache_folder: Option<PathBuf>,
    /// It also changes whenever a list has got its vectors.
    state: watch::Sender<State>,
    /// The lists that have no vectors yet, each once.
    pending: Mutex<Vec<Weak<ServerTools>>>,
    is_wanted: Notify,
}

pub struct Model {
    shared: Arc<Shared>,
    queries: Arc<Semaphore>,
    _worker: AbortOnDropHandle<()>,
}

#[cfg(feature = "semantic")]
fn load(source: &ModelSource, report: Report) -> Result<Arc<dyn Encoder>, String> {
    let folder = match source {
        ModelSource::Hub(name) => hub::fetch(name, &report)?,
        ModelSource::Folder(folder) => folder.clone(),
    };
    report(Progress::Loading);
    Ok(Arc::new(bert::Bert::load(&folder)?))
}

#[cfg(not(feature = "semantic"))]
fn load(_: &ModelSource, _: Report) -> Result<Arc<dyn Encoder>, String> {
    Err("this build of eraspan runs no models; build it with `--features semantic`, or remove \"model\""
        .into())
}

impl Model {
    /// Begins to load the model in the background. Vectors are kept in `cache_folder`.
    pub fn start(source: ModelSource, cache_folder: Option<PathBuf>) -> Model {
        Model::with_loader(source.to_string(), Box::new(move |report| load(&source, report)), cache_folder)
    }

    fn with_loader(name: String, load: Load, cache_folder: Option<PathBuf>) -> Model {
        let (state, pending, is_wanted) = Default::default();
        let shared = Arc::new(Shared { name, load, cache_folder, state, pending, is_wanted });
        let worker = AbortOnDropHandle::new(tokio::spawn(worker::run(shared.clone())));
        Model { shared, queries: Arc::new(Semaphore::new(PARALLEL_QUERIES)), _worker: worker }
    }

    /// Has the tools of this index embedded in the background, unless they have been.
    pub fn prepare(&self, index: &Index) {
        let mut pending = self.shared.pending.lock();
        pending.retain(|list| list.strong_count() > 0);
        for list in index.servers.iter().filter(|list| list.vectors.get().is_none()).map(Arc::downgrade) {
            if !pending.iter().any(|known| known.ptr_eq(&list)) {
                pending.push(list);
            }
            self.shared.is_wanted.notify_one();
        }
    }

    /// The cosine between the query and each tool of the index, or else why there are none within `timeout`.
    ///
    /// The reason is for any client, so the cause of a failure is only in the log.
    pub async fn similarities(
        &self,
        index: &Arc<Index>,
        query: &str,
        timeout: Duration,
        on_progress: impl Fn(Progress),
    ) -> Result<Vec<f32>, String> {
        const FAILED: &str = "the model cannot be used, and eraspan's log says why";
        let is_embedded = || index.servers.iter().all(|list| list.vectors.get().is_some());
        self.prepare(index);
        let compare = async {
            let (mut changes, mut next_report) = (self.shared.state.subscribe(), Instant::now());
            let encoder = loop {
                let State { encoder, progress, has_failed } = changes.borrow_and_update().clone();
                match encoder {
                    Some(encoder) if is_embedded() => break encoder,
                    _ if has_failed => return None,
                    _ if Instant::now() < next_report => {}
                    _ => {
                        on_progress(progress);
                        next_report = Instant::now() + PROGRESS_INTERVAL;
                    }
                }
                changes.changed().await.ok()?;
            };
            let (turn, index, query) =
                (self.queries.clone().acquire_owned().await, index.clone(), query.to_owned());
            let compared = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                // The cause could quote the query, which must stay out of the log.
                let query = encoder
                    .embed(&query)
                    .inspect_err(|_| tracing::warn!("the model could not embed a query"));
                cosines(&index, &query.ok()?)
            });
            compared.await.ok()?
        };
        match tokio::time::timeout(timeout, compare).await {
            Ok(compared) => compared.ok_or_else(|| FAILED.into()),
            Err(_) if is_embedded() => Err(format!("the model did not answer within {timeout:?}")),
            Err(_) => Err(format!("eraspan is still {}", self.shared.state.borrow().progress.for_clients())),
        }
    }
}

fn cosines(index: &Index, query: &[f32]) -> Option<Vec<f32>> {
    let cosine = |(server, tool): &(usize, usize)| {
        let vector = index.servers[*server].vectors.get()?.get(*tool)?;
        Some(vector.iter().zip(query).map(|(one, other)| one * other).sum())
    };
    index.places.iter().map(cosine).collect()
}
