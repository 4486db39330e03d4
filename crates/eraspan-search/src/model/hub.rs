//! Downloads a model from the Hugging Face hub, into the cache that the hub's other clients use too.

use std::path::{Path, PathBuf};
use std::time::Duration;

use eraspan_core::text::with_causes;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::bert::{self, FILES, POOLING};
use super::{Progress, Report};

/// How long a download may go without a byte, unless `HF_HUB_DOWNLOAD_TIMEOUT` gives other seconds.
const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(60);
const LOG_INTERVAL: Duration = Duration::from_secs(5);
/// Each try waits ten seconds for another process that is downloading the same file.
const MAX_LOCK_TRIES: usize = 60;

type Repository = HFRepository<RepoTypeModel>;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Where `HOME` is unset, as on Windows, the client's own choice would be a folder that all users share.
fn cache_folder() -> Result<PathBuf, String> {
    let folder = |name| variable(name).map(PathBuf::from);
    let user_cache = || folder("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = || folder("HF_HOME").or_else(|| Some(user_cache()?.join("huggingface")));
    let cache = folder("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")));
    cache.ok_or_else(|| "there is no home folder to download it to; set HF_HOME".into())
}

fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "true" | "yes" | "on"))
}

/// The folder with the model's files. The hub is asked only if one is missing. It blocks.
pub(super) fn fetch(name: &str, report: &Report) -> Result<PathBuf, String> {
    // A runtime of its own keeps the decryption and the copying off the thread that serves.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| error.to_string())?;
    let fetched = runtime.block_on(async {
        let cache = cache_folder()?;
        let client = HFClient::builder().cache_dir(&cache).build();
        let client = client.map_err(|error| format!("{}; check HF_ENDPOINT", with_causes(&error)))?;
        let (owner, model) = hf_hub::split_id(name);
        let repository = client.model(owner, model);
        if let Some(folder) = cached_folder(&repository).await {
            return Ok(folder);
        }
        if is_offline() {
            return Err(
                "it has not been downloaded, and HF_HUB_OFFLINE is set; unset that, or name a folder".into(),
            );
        }
        tracing::info!("tool search: downloading the model {name} to {}", cache.display());
        download_all(&repository, report).await?;
        cached_folder(&repository)
            .await
            .ok_or_else(|| "it changed on the hub during the download; try again".into())
    });
    runtime.shutdown_background();
    fetched
}

async fn cached(repository: &Repository, file: &str) -> Option<PathBuf> {
    repository.download_file().filename(file).local_files_only(true).send().await.ok()
}

async fn cached_folder(repository: &Repository) -> Option<PathBuf> {
    let mut folder = None;
    for file in FILES {
        folder = cached(repository, file).await?.parent().map(Path::to_owned);
    }
    folder
}

async fn download_all(repository: &Repository, report: &Report) -> Result<(), String> {
    let get = async |file: &str| {
        for _ in 1..MAX_LOCK_TRIES {
            match download(repository, file, report).await {
                Err(HFError::CacheLockTimeout { .. }) => {}
                ended => return ended,
            }
        }
        download(repository, file, report).await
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
fn is_missing(error: &HFError) -> bool {
    matches!(
        error,
        HFError::EntryNotFound { .. }
            | HFError::RepoNotFound { .. }
            | HFError::AuthRequired { .. }
            | HFError::Forbidden { .. }
    )
}

fn explain(file: &str, error: HFError) -> String {
    if is_missing(&error) {
        return format!(
            "the hub has no {file} for it; check the name, set HF_TOKEN for a private model, or begin a folder with ./"
        );
    }
    // The URL of a download is signed, so its query stays out of the log.
    let cause = with_causes(&error);
    let words: Vec<&str> = cause.split_whitespace().filter_map(|word| word.split('?').next()).collect();
    let cause = words.join(" ");
    format!(
        "its {file} could not be downloaded ({cause:.500}); check the network and HF_ENDPOINT, or name a folder"
    )
}

async fn download(repository: &Repository, file: &str, report: &Report) -> Result<PathBuf, HFError> {
    let stall_timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    let stall_timeout = stall_timeout.map_or(DEFAULT_STALL_TIMEOUT, Duration::from_secs);
    let (counter, mut counts) = watch::channel(Progress::Loading);
    let follow = async {
        let mut logged_at = Instant::now();
        while timeout(stall_timeout, counts.changed()).await.is_ok() {
            let progress = *counts.borrow_and_update();
            report(progress);
            if logged_at.elapsed() >= LOG_INTERVAL {
                tracing::info!("tool search: {progress}");
                logged_at = Instant::now();
            }
        }
    };
    // `counter` outlives the download, so the wait above ends only by its timeout.
    let downloading = repository.download_file().filename(file).progress(ByteCounter(counter.clone())).send();
    tokio::select! {
        downloaded = downloading => downloaded,
        () = follow => Err(HFError::Other(format!("nothing came for {stall_timeout:?}"))),
    }
}

struct ByteCounter(watch::Sender<Progress>);

impl ProgressHandler for ByteCounter {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) if !files.is_empty() => {
                (files[0].bytes_completed, files[0].total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => (*bytes_completed, *total_bytes),
            _ => return,
        };
        let now = Progress::Downloading { done, total };
        self.0.send_if_modified(|last| std::mem::replace(last, now) != now);
    }
}
