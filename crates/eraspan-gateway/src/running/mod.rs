//! Lets `eraspan ps` find this user's gateways.
//!
//! Each gateway has a file in a folder that only its user can enter, and gives its report to whoever connects to that.
//! It reads nothing there, so it cannot be told to do anything.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use eraspan::Object;
use eraspan_core::files::folders;
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPORT_BYTES: u64 = 16 << 20;
/// A gateway that was killed leaves its file. Each new one tries those that are this old.
const STALE_CHECK_AGE: Duration = Duration::from_secs(24 * 3600);

/// Keeps a gateway listed until it is dropped.
pub struct Registration {
    file: PathBuf,
    _answering: AbortOnDropHandle<()>,
}

fn folder() -> io::Result<PathBuf> {
    Ok(folders::state().ok_or(io::ErrorKind::NotFound)?.join("running"))
}

fn files() -> Vec<PathBuf> {
    folder()
        .into_iter()
        .flat_map(|folder| folder.read_dir())
        .flatten()
        .flatten()
        .map(|file| file.path())
        .collect()
}

impl Registration {
    pub(crate) fn open(report: impl Fn() -> Option<Object> + Send + 'static) -> io::Result<Registration> {
        let folder = folder()?;
        folders::create_private(&folder)?;
        // Containers that share a home folder may have the same process ids.
        let file = folder.join(format!("{}-{:08x}", std::process::id(), fastrand::u32(..)));
        let mut listener = platform::Listener::bind(&file)?;
        let answer = async move {
            loop {
                let Ok(mut stream) = listener.accept().await else {
                    tokio::time::sleep(REPORT_TIMEOUT).await;
                    continue;
                };
                let Some(report) = report() else { return };
                _ = tokio::time::timeout(REPORT_TIMEOUT, stream.write_all(report.to_string().as_bytes()))
                    .await;
            }
        };
        tokio::spawn(async {
            let age = |file: &PathBuf| file.metadata().ok()?.modified().ok()?.elapsed().ok();
            let old_files =
                move || Vec::from_iter(files().into_iter().filter(|file| age(file) > Some(STALE_CHECK_AGE)));
            for file in tokio::task::spawn_blocking(old_files).await.unwrap_or_default() {
                ask(&file).await;
            }
        });
        Ok(Registration { file, _answering: AbortOnDropHandle::new(tokio::spawn(answer)) })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.file);
    }
}

/// The report of each gateway that is running, by process id. One that does not answer has an `error`.
pub async fn reports() -> Vec<Object> {
    let mut reports =
        Vec::from_iter(join_all(files().iter().map(|file| ask(file))).await.into_iter().flatten());
    reports.sort_by_key(|report| report.get("pid").and_then(|pid| pid.as_i64()));
    reports
}

/// The file of a gateway that has ended is removed.
async fn ask(file: &Path) -> Option<Object> {
    let pid: i64 = file.file_name()?.to_str()?.split('-').next()?.parse().ok()?;
    let read = async {
        let mut bytes = Vec::new();
        platform::connect(file).await?.take(MAX_REPORT_BYTES).read_to_end(&mut bytes).await?;
        Object::parse(bytes).map_err(|_| io::Error::other("its report was cut off"))
    };
    let why = match tokio::time::timeout(REPORT_TIMEOUT, read).await {
        Ok(Ok(report)) => return Some(report),
        Ok(Err(error))
            if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) =>
        {
            _ = std::fs::remove_file(file);
            return None;
        }
        Ok(Err(error)) => format!("it cannot be asked: {error}"),
        Err(_) => format!("it did not answer within {REPORT_TIMEOUT:?}, and may be suspended"),
    };
    Some(
        Object::new().with("pid", pid).with("error", why).with("servers", eraspan::Json::array::<Object>([])),
    )
}
