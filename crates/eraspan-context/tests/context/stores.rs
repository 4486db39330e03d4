use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use eraspan_context::store::{MemoryStore, SqliteStore, Store, Write};
use eraspan_context::testing::check_store;

use crate::support::{Log, within};

const WRITER_FILE: &str = "ERASPAN_TEST_STORE";

#[tokio::test(start_paused = true)]
async fn memory_keeps_the_contract() {
    let store = MemoryStore::new();
    check_store(&store, &store.clone()).await.unwrap();
}

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/store");
    check_store(&SqliteStore::new(&file), &SqliteStore::new(&file)).await.unwrap();
}

#[tokio::test]
async fn a_corrupt_store_is_an_error_and_is_left_as_it_is_until_it_is_moved() {
    let folder = tempfile::tempdir().unwrap();
    let (file, garbage) = (folder.path().join("store"), "garbage ".repeat(1_000));
    // This leaves a log that holds every page.
    SqliteStore::new(&file).commit(vec![Write::new("s", "k", None, Some("old"))]).await.unwrap();
    std::fs::write(&file, &garbage).unwrap();
    let (store, write) = (SqliteStore::new(&file), || vec![Write::new("s", "k", None, Some("v"))]);
    assert!(store.commit(write()).await.unwrap_err().to_string().contains("it is corrupt"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), garbage);
    std::fs::remove_file(&file).unwrap();
    assert!(store.commit(write()).await.unwrap());
}

#[tokio::test]
async fn a_locked_store_can_be_read_and_a_write_gives_up() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store");
    let (store, write) = (SqliteStore::new(&file), |key| vec![Write::new("s", key, None, Some("v"))]);
    store.commit(write("first")).await.unwrap();
    let holder = rusqlite::Connection::open(&file).unwrap();
    holder.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert!(
        store.commit(write("second")).await.unwrap_err().to_string().contains("another process holds it")
    );
    assert_eq!(store.list("s").await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_log_stays_small_when_each_writer_opens_the_store_anew() {
    let folder = tempfile::tempdir().unwrap();
    for key in 0..60 {
        let write = Write::new("s", &key.to_string(), None, Some(&"x".repeat(20_000)));
        SqliteStore::new(folder.path().join("store")).commit(vec![write]).await.unwrap();
    }
    assert!(folder.path().join("store-wal").metadata().map_or(0, |log| log.len()) < 400_000);
}

#[tokio::test]
#[ignore = "the child process of killed_writers_lose_no_acknowledged_write"]
async fn writer() {
    let store = SqliteStore::new(std::env::var(WRITER_FILE).unwrap());
    within(&store, "one", async |context| {
        for count in 0..10_000 {
            let line = format!("{}-{count}", context.process().instance_id);
            context.state::<Log>().dispatch(&line, line.clone()).await.unwrap();
            println!("\nacknowledged {line}");
        }
    })
    .await;
}

/// The writes that a process had acknowledged when it was killed, a random time after its first `least`.
fn write_until_killed(file: &Path, least: usize, delay: Duration) -> Vec<String> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "stores::writer", "--ignored", "--nocapture"]).env(WRITER_FILE, file);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut lines = lines.filter_map(|line| line.strip_prefix("acknowledged ").map(String::from));
    let mut acknowledged: Vec<String> = lines.by_ref().take(least).collect();
    assert_eq!(acknowledged.len(), least, "a writer failed by itself");
    std::thread::sleep(delay);
    child.kill().unwrap();
    child.wait().unwrap();
    acknowledged.extend(lines);
    acknowledged
}

#[tokio::test]
async fn killed_writers_lose_no_acknowledged_write() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store");
    let lane = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        // With no write to wait for, the kill can fall in the making of the store.
        let round =
            |round: usize| write_until_killed(&file, round % 3, Duration::from_micros(random.u64(..30_000)));
        (0..12_usize).flat_map(round).collect::<Vec<_>>()
    };
    let acknowledged: Vec<String> = std::thread::scope(|scope| {
        let lanes = [1, 2, 3, 4].map(|seed| scope.spawn(move || lane(seed)));
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    let log =
        within(&SqliteStore::new(&file), "one", async |context| context.state::<Log>().read().await).await;
    let (log, distinct) =
        (log.unwrap(), |lines: &[String]| lines.iter().cloned().collect::<std::collections::HashSet<_>>());
    assert!(acknowledged.len() >= 48 && distinct(&acknowledged).is_subset(&distinct(&log.state.0)));
    assert_eq!([log.state.0.len(), distinct(&log.state.0).len()], [log.revision as usize; 2]);
    let check =
        rusqlite::Connection::open(&file).unwrap().query_row("PRAGMA integrity_check", [], |row| row.get(0));
    assert_eq!(check, Ok("ok".to_owned()));
}
