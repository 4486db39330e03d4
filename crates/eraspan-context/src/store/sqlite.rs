//! A `Store` in an SQLite file, which several processes can share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use eraspan::server::{BoxError, HandlerResult};
use eraspan::{BoxFuture, Error, Result};
use rusqlite::OptionalExtension;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tokio::sync::Mutex;

use super::schema::{self, MIGRATIONS};
use super::{Store, Write};
use crate::folders;
use crate::text::failure;
use crate::time::Moment;

/// How long another process's lock is waited for.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
/// SQLite's own pauses grow to 100 ms, which starves the writer that has waited longest.
const LOCK_PAUSE: Duration = Duration::from_millis(2);
/// A log below this size is left for the next process to read, which is cheaper than folding it in.
const SMALL_LOG_BYTES: u64 = 256 << 10;

/// A store in one SQLite file, which many processes may write at once. Clones share a connection.
///
/// The file is opened, and made if need be, at the first use. A commit is synced to disk before it returns.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    file: Arc<Path>,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl SqliteStore {
    /// The store in this file, which must be on a local disk.
    pub fn new(file: impl Into<PathBuf>) -> SqliteStore {
        SqliteStore { file: file.into().into(), connection: Arc::default() }
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        // Waiting here and not on the thread keeps a locked store from using up the runtime's threads.
        let turn = tokio::time::timeout(2 * LOCK_TIMEOUT, self.connection.clone().lock_owned()).await;
        let mut slot = turn.map_err(|_| self.explain("too many requests wait for it; try again".into()))?;
        let file = self.file.clone();
        let worked = tokio::task::spawn_blocking(move || {
            // After an error it is opened anew, so a store that was repaired needs no restart.
            let mut connection = slot.take().map_or_else(|| open(&file), Ok)?;
            let result = work(&mut connection)?;
            *slot = Some(connection);
            Ok(result)
        });
        worked.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: BoxError) -> Error {
        let remedy = match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
            Some(ErrorCode::DatabaseBusy) => "; another process holds it, so try again or end that one",
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                "; it is corrupt and was left as it is, so move it aside to start afresh"
            }
            _ => "",
        };
        failure(format!("the store {} cannot be used: {error}{remedy}", self.file.display()))
    }
}

fn open(file: &Path) -> HandlerResult<Connection> {
    file.parent().map(folders::create_private).transpose()?;
    check_header(file)?;
    let mut connection = Connection::open(file)?;
    connection.busy_handler(Some(|pauses| {
        std::thread::sleep(LOCK_PAUSE);
        LOCK_PAUSE * pauses.unsigned_abs() < LOCK_TIMEOUT
    }))?;
    // Each hook is a process, and folding the log in as it closes would cost it two more syncs.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    if schema::version(&connection, MIGRATIONS)? < MIGRATIONS.len() {
        use_log(&connection)?;
        schema::migrate(&mut connection, MIGRATIONS)?;
    }
    let mut log = file.as_os_str().to_owned();
    log.push("-wal");
    if std::fs::metadata(log).is_ok_and(|log| log.len() > SMALL_LOG_BYTES) {
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    }
    Ok(connection)
}

/// An intact log can hide that the file under it is no database, and would later be written over it.
///
/// SQLite does the reading, because closing the file ourselves would drop this process's locks on it.
fn check_header(file: &Path) -> rusqlite::Result<()> {
    let path = file.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let read = Connection::open_with_flags(format!("file:{path}?immutable=1"), flags)
        .and_then(|alone| alone.pragma_query(None, "user_version", |_| Ok(())));
    // With no lock, any other error may be another process's write under way.
    read.or_else(
        |error| if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) { Err(error) } else { Ok(()) },
    )
}

/// When processes race to change the mode, SQLite refuses some without waiting.
fn use_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    let is_busy = |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if is_busy(&error) && Instant::now() < deadline => std::thread::sleep(LOCK_PAUSE),
            ended => return ended,
        }
    }
}

fn column(moment: Moment) -> i64 {
    moment.0.try_into().unwrap_or(i64::MAX)
}

fn get(connection: &Connection, space: &str, key: &str) -> rusqlite::Result<Option<String>> {
    connection
        .prepare_cached(
            "SELECT value FROM records WHERE space = ? AND key = ? AND ifnull(expires_at > ?, 1)",
        )?
        .query_row((space, key, column(Moment::now())), |row| row.get(0))
        .optional()
}

fn list(connection: &Connection, space: &str) -> rusqlite::Result<Vec<(String, String)>> {
    connection
        .prepare_cached("SELECT key, value FROM records WHERE space = ? AND ifnull(expires_at > ?, 1)")?
        .query_map((space, column(Moment::now())), |row| row.try_into())?
        .collect()
}

fn commit(connection: &mut Connection, writes: &[Write]) -> rusqlite::Result<bool> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let now = Moment::now();
    for Write { space, key, expected, value, ttl } in writes {
        if get(&transaction, space, key)? != *expected {
            return Ok(false);
        }
        match value {
            Some(value) => transaction
                .prepare_cached(
                    "INSERT INTO records (space, key, expires_at, value) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT DO UPDATE SET expires_at = ?3, value = ?4",
                )?
                .execute((space, key, ttl.map(|ttl| column(now.plus(ttl))), value))?,
            None => transaction
                .prepare_cached("DELETE FROM records WHERE space = ? AND key = ?")?
                .execute((space, key))?,
        };
    }
    // A few at a time, so that the first commit after a holiday is as quick as any other.
    transaction
        .prepare_cached(
            "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires_at <= ? LIMIT 64)",
        )?
        .execute([column(now)])?;
    transaction.commit().map(|()| true)
}

impl Store for SqliteStore {
    fn get<'a>(&'a self, space: &'a str, key: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        let (space, key) = (space.to_owned(), key.to_owned());
        Box::pin(self.run(move |connection| get(connection, &space, &key)))
    }

    fn list<'a>(&'a self, space: &'a str) -> BoxFuture<'a, Result<Vec<(String, String)>>> {
        let space = space.to_owned();
        Box::pin(self.run(move |connection| list(connection, &space)))
    }

    fn commit(&self, writes: Vec<Write>) -> BoxFuture<'_, Result<bool>> {
        Box::pin(self.run(move |connection| commit(connection, &writes)))
    }
}
