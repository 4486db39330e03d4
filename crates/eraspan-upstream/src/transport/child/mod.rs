//! A server as a child process: finding it, starting it, and saying why it ended.

mod child_limit;
mod log_file;
mod process;
mod spawner;
mod stderr;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use eraspan_core::{ErrorKind, Result};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio_util::task::AbortOnDropHandle;

use self::child_limit::ChildPermit;
pub use self::child_limit::{KeptPlace, child_count, has_place, vacancy};
pub use self::log_file::path as log_path;
use self::process::{Process, platform};
pub use self::stderr::Stderr;
use super::MessageSink;
use super::open_files::FilePermit;
use super::pipe::Pipe;
use crate::Command;
use crate::peer::Peer;

/// When one sign of a child's end has come, how long the others may take.
pub const SETTLE: Duration = Duration::from_millis(300);

/// A child's three pipes, the pipe of its watchdog, and on Linux a handle for each of the two processes.
const FILES_PER_CHILD: usize = 6;

/// Starts a child, and carries its messages until it ends or the pipe is closed.
pub async fn spawn(pipe: Pipe<impl MessageSink>, command: &Command) -> Result<Stderr> {
    let (peer, stderr_tail) = (pipe.peer.clone(), Stderr::of(command));
    let spawned = stderr_tail.clone();
    let permit = ChildPermit::take(&peer, &pipe.closed).await?;
    let files = FilePermit::take_for_child(&peer, FILES_PER_CHILD).await?;
    let (mut process, stdin, stdout, stderr) = spawner::start(&peer, command).await?;

    let mut draining =
        AbortOnDropHandle::new(tokio::spawn(stderr_tail.clone().drain(peer.clone(), stderr, process.id())));
    let (reader, writer) = (pipe.clone(), pipe.clone());
    let mut reading = AbortOnDropHandle::new(tokio::spawn(async move { reader.read_lines(stdout).await }));
    let mut writing = AbortOnDropHandle::new(tokio::spawn(async move { writer.write_lines(stdin).await }));
    peer.tasks.spawn(async move {
        let sign = tokio::select! {
            _ = &mut reading => Some("it closed its stdout".to_owned()),
            written = &mut writing => Some(match written {
                Ok(Err(error)) if error.kind() == std::io::ErrorKind::TimedOut => error.to_string(),
                _ => "it closed its stdin".to_owned(),
            }),
            _ = process.exited() => Some("it exited".to_owned()),
            () = pipe.closed.cancelled() => None,
        };
        let mut why = pipe.peer.stopped();
        if let Some(sign) = sign {
            let status = tokio::time::timeout(SETTLE, process.exited()).await.ok().and_then(Result::ok);
            // Its last reply and its last lines may still be in the pipes.
            let read_out = async {
                _ = (&mut draining).await;
                if !reading.is_finished() {
                    _ = (&mut reading).await;
                }
            };
            _ = tokio::time::timeout(SETTLE, read_out).await;
            drop(pipe.parsing.lock().await);
            let sign = status.map_or(sign, |status| format!("it exited ({status})"));
            why = stderr_tail.add_to(pipe.peer.error(ErrorKind::Unreachable, sign));
        }
        pipe.sink.on_closed(why);
        pipe.outbox.finish();
        process.stop().await;
        drop((permit, files));
        if !draining.is_finished() {
            _ = tokio::time::timeout(SETTLE, draining).await;
        }
    });
    Ok(spawned)
}

type Started = (Process, ChildStdin, ChildStdout, ChildStderr);

/// Blocks until the program runs.
pub fn start(peer: &Peer, command: &Command) -> Result<Started> {
    let failed = |why: String| {
        peer.error(
            ErrorKind::Unreachable,
            format!("could not start \"{}\": {why}", command.program.display()),
        )
    };
    let mut launch = tokio::process::Command::new(resolve(command).map_err(failed)?);
    match command.args.split_last() {
        Some((line, flags)) if command.is_shell_line => platform::add_shell_line(launch.args(flags), line),
        _ => _ = launch.args(&command.args),
    }
    if !command.inherit_env {
        launch.env_clear();
    }
    for (name, value) in &command.env {
        match value {
            Some(value) => launch.env(name, value),
            None => launch.env_remove(name),
        };
    }
    command.cwd.iter().for_each(|cwd| _ = launch.current_dir(cwd));
    Process::spawn(launch).map_err(|error| failed(error.to_string()).caused_by(error))
}

/// Finds the program as the child's own `PATH` and working directory would. The error says where we looked.
pub fn resolve(command: &Command) -> Result<PathBuf, String> {
    let cwd = command.cwd.as_deref().unwrap_or(Path::new("."));
    let cwd = std::path::absolute(cwd)
        .ok()
        .filter(|cwd| cwd.is_dir())
        .ok_or_else(|| format!("its working directory {} does not exist", cwd.display()))?;
    let own_path = command.env.iter().rev().find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
    let path = own_path.and_then(|(_, path)| path.clone()).or_else(|| std::env::var_os("PATH"));
    find_program(&command.program, path.as_deref(), &cwd).ok_or_else(|| {
        if Path::new(&command.program).components().count() > 1 {
            return format!("there is no executable file at {}", cwd.join(&command.program).display());
        }
        format!(
            "it is not in PATH ({}); install it, or give its full path",
            path.unwrap_or_default().display()
        )
    })
}

/// Finds a program by its path from `cwd`, or by its name in the folders of `path`.
pub fn find_program(program: &OsStr, path: Option<&OsStr>, cwd: &Path) -> Option<PathBuf> {
    if !cfg!(windows) || std::env::var_os("PATHEXT").is_some() {
        return which::which_in(program, path, cwd).ok();
    }
    // A host may start us with a few variables only, and `npx` must still find `npx.cmd`.
    let names = ["", ".com", ".exe", ".bat", ".cmd"].map(|end| OsString::from_iter([program, end.as_ref()]));
    std::env::split_paths(path.unwrap_or_default())
        .find_map(|folder| names.iter().find_map(|name| which::which_in(name, Some(&folder), cwd).ok()))
}
