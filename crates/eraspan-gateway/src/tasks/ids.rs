//! The sealed ids of tasks.
//!
//! A modern server at a URL keeps its tasks whatever becomes of us. Their ids are sealed, and hold all that another
//! replica or a later run needs to follow them again.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use eraspan::{BoxFuture, Error, ErrorKind, Object, Result};
use eraspan_cluster::SharedStore;
use eraspan_core::files::folders::replace_file;
use eraspan_core::seal::Keyring;
use eraspan_core::{printable, random_token};
use eraspan_edge::tasks::{IdScope, Resumable, SealedIds};
use tokio::sync::OnceCell;

/// Starts each sealed id, and names the version of its format.
const PREFIX: &str = "et1.";
const KEY_FILE_VERSION: i64 = 1;
/// How long a sealed id holds, if its server sets no earlier limit.
const LONGEST_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
/// No id of ours is longer, so a longer one is refused before it is decoded.
const MAX_LENGTH: usize = 4_096;

pub(crate) struct Ids {
    /// The key that replicas share, and its fallbacks.
    shared_keys: Option<(String, Vec<String>)>,
    /// Where a gateway with no store keeps its key. With none, ids last as long as the process.
    key_file: Option<PathBuf>,
    keys: OnceCell<Keyring>,
}

fn unix_seconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs().cast_signed())
}

/// An id opens only as it was given, at its endpoint, and for its principal.
fn binding(replica: &str, scope: &IdScope<'_>) -> Vec<u8> {
    format!("{:?}", (replica, scope.base, scope.caller.principal())).into_bytes()
}

impl SealedIds for Ids {
    fn seal<'a>(
        &'a self,
        replica: &'a str,
        Resumable { tool, handle }: Resumable,
        ttl: Option<Duration>,
        scope: IdScope<'a>,
    ) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let life = ttl.map_or(LONGEST_LIFE, |ttl| ttl.min(LONGEST_LIFE));
            let expires = unix_seconds(SystemTime::now() + life);
            let content = Object::new().with("tool", tool).with("handle", handle).with("expires", expires);
            let sealed = self.keys().await?.close(content.to_string().into(), &binding(replica, &scope))?;
            Ok(Some(format!("{replica}{sealed}")).filter(|id| id.len() <= MAX_LENGTH))
        })
    }

    fn open<'a>(&'a self, id: &'a str, scope: IdScope<'a>) -> BoxFuture<'a, Option<Resumable>> {
        Box::pin(async move {
            if id.len() > MAX_LENGTH {
                return None;
            }
            let (replica, sealed) = id.split_at(id.find(PREFIX)?);
            let (content, _) = self.keys().await.ok()?.open(sealed, &binding(replica, &scope))?;
            let content = Object::parse(content).ok()?;
            let text = |key| content.str(key).map(String::from);
            let is_alive = content.get("expires")?.as_i64()? > unix_seconds(SystemTime::now());
            is_alive.then_some(Resumable { tool: text("tool")?, handle: text("handle")? })
        })
    }
}

impl Ids {
    pub fn new(store: Option<&SharedStore>, key_file: Option<PathBuf>) -> Ids {
        let shared_keys = store.map(|store| (store.key().to_owned(), store.fallbacks().to_vec()));
        Ids { shared_keys, key_file, keys: OnceCell::new() }
    }

    async fn keys(&self) -> Result<&Keyring> {
        let load = async {
            if let Some((key, fallbacks)) = &self.shared_keys {
                return Keyring::new(PREFIX, key, fallbacks);
            }
            let (new, file) = (random_token()?, self.key_file.clone());
            let key = tokio::task::spawn_blocking(move || {
                file.and_then(|file| stored_key(&file, &new)).unwrap_or(new)
            });
            let lost = |_| Error::new(ErrorKind::Internal, "the key for the ids of tasks could not be read");
            Keyring::new(PREFIX, &key.await.map_err(lost)?, &[])
        };
        self.keys.get_or_try_init(|| load).await
    }
}

/// Blocks. A file that cannot be used is left as it is.
fn stored_key(file: &Path, new: &str) -> Option<String> {
    if !file.exists() {
        _ = replace_file(file, &Object::new().with("version", KEY_FILE_VERSION).with("key", new).to_string());
    }
    let stored = std::fs::read(file).ok().and_then(|text| Object::parse(text).ok()).unwrap_or_default();
    let is_known = stored.get("version").and_then(|version| version.as_i64()) == Some(KEY_FILE_VERSION);
    let key = if is_known { stored.str("key") } else { None };
    if key.is_none() {
        let file = printable(&file.to_string_lossy());
        tracing::warn!(
            "{file} cannot be used, so the ids of tasks will not outlast this process; delete it, or make its folder writable"
        );
    }
    key.map(String::from)
}
