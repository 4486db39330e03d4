//! Reads a child's stderr, keeps its last lines for errors, and writes it to the log file.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use eraspan_core::{Error, printable, variable};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::log_file;
use crate::Command;
use crate::peer::Peer;
use crate::secrets::marks_a_secret;

const KEPT_LINES: usize = 10;
const NAMED_VARIABLES: usize = 12;
const READ_SIZE: usize = 16 << 10;
const LONGEST_LINE: usize = 16 << 10;
/// The log takes this much in each interval, and is told how much more there was.
const MAX_UNWRITTEN: usize = 512 << 10;
const WRITE_INTERVAL: Duration = Duration::from_millis(250);

/// All that it holds has its secrets masked.
#[derive(Clone, Default)]
pub struct Stderr(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    last_lines: VecDeque<String>,
    unwritten: String,
    left_out: usize,
    /// Set while the last write succeeded.
    log: Option<PathBuf>,
    /// The names of our variables that the child did not get, which may be why it failed.
    withheld: Vec<String>,
}

impl Stderr {
    pub fn of(command: &Command) -> Stderr {
        let is_withheld =
            |name: &OsString| match command.env.iter().rfind(|(own, _)| variable::is_same(own, name)) {
                Some((_, value)) => value.is_none(),
                None => !command.inherit_env,
            };
        let names = std::env::vars_os().map(|(name, _)| name).filter(is_withheld);
        let names = names.map(|name| printable(&name.to_string_lossy()));
        let withheld = names.filter(|name| !variable::normalize(name).starts_with("ERASPAN_")).collect();
        Stderr(Arc::new(Mutex::new(State { withheld, ..State::default() })))
    }

    /// Adds what helps an operator and is not for clients that authenticate.
    pub fn add_to(&self, error: Error) -> Error {
        let (words, state, mut details) = (self.stderr_tail(), self.0.lock(), Vec::new());
        if let Some(words) = &words {
            details.push(format!("its last words on stderr: {words}"));
            details.extend(
                state.log.iter().map(|log| format!("its log is {}", printable(&log.to_string_lossy()))),
            );
        }
        let (mut names, words) = (state.withheld.clone(), words.unwrap_or_default());
        // Those that the child complains of come first, and then the likely ones.
        names.sort_by_key(|name| {
            (name.len() < 3 || !words.contains(name), !marks_a_secret(name), name.clone())
        });
        if names.len() > NAMED_VARIABLES {
            let more = names.split_off(NAMED_VARIABLES).len();
            names.push(format!("and {more} more"));
        }
        if !names.is_empty() {
            details.push(eraspan_core::settings::named(format!(
                "these variables were withheld from it: {}; if it needs one, pass that with `Command::env`, or set `inherit_env`",
                names.join(", ")
            )));
        }
        if details.is_empty() { error } else { error.with_stderr(details.join("; ")) }
    }

    pub fn stderr_tail(&self) -> Option<String> {
        let lines = Vec::from(self.0.lock().last_lines.clone());
        (!lines.is_empty()).then(|| lines.join(" | "))
    }

    /// Reads from the start and never waits for the disk, since a child blocks when the pipe is full.
    pub async fn drain(self, peer: Arc<Peer>, stderr: ChildStderr, process: Option<u32>) {
        let log = peer.options.log_folder.as_ref().map(|folder| log_file::path(folder, &peer.name));
        let (arrived, ended) = (Notify::new(), CancellationToken::new());
        let read = async {
            read_lines(&peer, stderr, |lines| {
                self.keep(&peer, lines);
                if log.is_some() {
                    self.queue(process.unwrap_or_default(), lines);
                    arrived.notify_one();
                }
            })
            .await;
            ended.cancel();
        };
        let write = async {
            let (Some(log), mut has_failed, mut is_last) = (&log, false, false) else { return };
            while !is_last {
                ended.run_until_cancelled(arrived.notified()).await;
                is_last = ended.is_cancelled();
                if let Err(error) = self.write(log.clone()).await
                    && !std::mem::replace(&mut has_failed, true)
                {
                    peer.warn(format!("its log {} cannot be written: {error}", log.display()));
                }
                ended.run_until_cancelled(tokio::time::sleep(WRITE_INTERVAL)).await;
            }
        };
        tokio::join!(read, write);
    }

    fn keep(&self, peer: &Peer, lines: &str) {
        let lines = lines.lines().map(str::trim).filter(|line| !line.is_empty());
        if tracing::enabled!(target: "eraspan::stderr", tracing::Level::DEBUG) {
            for line in lines.clone().map(printable) {
                tracing::debug!(target: "eraspan::stderr", "server \"{}\": {line}", peer.name);
            }
        }
        let newest: Vec<String> =
            lines.rev().take(KEPT_LINES).map(|line| printable(&format!("{line:.300}"))).collect();
        let kept = &mut self.0.lock().last_lines;
        kept.extend(newest.into_iter().rev());
        kept.drain(..kept.len().saturating_sub(KEPT_LINES));
    }

    fn queue(&self, process: u32, lines: &str) {
        let mut state = self.0.lock();
        if state.unwritten.len() >= MAX_UNWRITTEN {
            return state.left_out += lines.len();
        }
        let stamp = format!("{} [{process}]", humantime::format_rfc3339_millis(SystemTime::now()));
        for line in lines.lines() {
            _ = writeln!(state.unwritten, "{stamp} {}", printable(&line.replace('\t', "    ")));
        }
    }

    async fn write(&self, log: PathBuf) -> std::io::Result<()> {
        let (mut lines, left_out) = {
            let mut state = self.0.lock();
            (std::mem::take(&mut state.unwritten), std::mem::take(&mut state.left_out))
        };
        if left_out > 0 {
            _ = writeln!(lines, "eraspan: {left_out} bytes came too fast and were left out");
        }
        if lines.is_empty() {
            return Ok(());
        }
        let written =
            tokio::task::spawn_blocking(move || log_file::append(&log, &lines).map(|()| log)).await?;
        self.0.lock().log = written.as_ref().ok().cloned();
        written.map(drop)
    }
}

/// Passes on whole lines, several at a time, masked. A secret that straddles two reads is masked too.
async fn read_lines(peer: &Peer, mut stderr: ChildStderr, mut receive: impl FnMut(&str)) {
    let masked = |bytes: &[u8]| peer.mask(String::from_utf8_lossy(bytes).into_owned());
    let (mut buffer, mut is_skipping) = (Vec::new(), false);
    while (&mut stderr).take(READ_SIZE as u64).read_buf(&mut buffer).await.is_ok_and(|count| count > 0) {
        if is_skipping {
            let end = buffer.iter().position(|byte| *byte == b'\n');
            buffer.drain(..end.map_or(buffer.len(), |end| end + 1));
            is_skipping = end.is_none();
        }
        if let Some(end) = buffer.iter().rposition(|byte| *byte == b'\n') {
            receive(&masked(buffer.drain(..=end).as_slice()));
        }
        if buffer.len() > LONGEST_LINE {
            // Its end may be the start of a secret.
            let start = masked(&buffer);
            let longest_secret = peer.options.secrets.first().map_or(0, |secret| secret.len() + 3);
            receive(&format!(
                "{}…",
                &start[..start.floor_char_boundary(start.len().saturating_sub(longest_secret))]
            ));
            buffer.clear();
            is_skipping = true;
        }
        // A flood would otherwise hold the thread for a hundred reads.
        tokio::task::yield_now().await;
    }
    receive(&masked(&buffer));
}
