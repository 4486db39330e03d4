//! The `hook` command, of the gateway and of every app.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, FromArgMatches, Subcommand};
use eraspan::server::HandlerResult;
use eraspan_core::printable;
use eraspan_terminal::output;

use crate::context::provider::without_panic;
use crate::hook::install::SettingsFile;
use crate::hook::remote::GatewayUrl;
use crate::hook_event::Dialect;
use crate::time::Moment;
use crate::{App, Hook, folders};

const MAX_EVENT_BYTES: u64 = 16 << 20;
/// The host waits for us, so nothing may take longer.
const WAIT_LIMIT: Duration = Duration::from_secs(10);
const LOG_FILE: &str = "hook.log";
const MAX_LOG_BYTES: u64 = 256 << 10;

/// Take one event from an agent's host on stdin, or install the hooks that send them
#[derive(Args, Debug, Default)]
#[command(args_conflicts_with_subcommands = true)]
pub struct HookCommand {
    #[command(subcommand)]
    change: Option<Change>,
    /// The host, for the events whose keys do not tell
    #[arg(long, value_name = "NAME")]
    host: Option<Dialect>,
    /// Whose agents they are, where clients authenticate; with ERASPAN_TOKEN that is `default`
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Report to this program's `serve` at this URL, with the token in ERASPAN_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "principal")]
    gateway: Option<String>,
    /// What was wrong with the arguments, which must not fail the hook.
    #[arg(skip)]
    mistake: Option<String>,
}

#[derive(Debug, Subcommand)]
enum Change {
    /// Add the hooks to a host's settings, and show the change
    Install {
        #[command(flatten)]
        target: SettingsFile,
        /// Whose agents they are, where clients authenticate; with ERASPAN_TOKEN that is `default`
        #[arg(long, value_name = "NAME")]
        principal: Option<String>,
        /// Report to this program's `serve` at this URL, with the token in the host's ERASPAN_TOKEN
        #[arg(long, value_name = "URL", conflicts_with = "principal")]
        gateway: Option<String>,
    },
    /// Take them out again, and leave the rest
    Uninstall(SettingsFile),
}

impl HookCommand {
    /// The command, if these are a process's arguments for it. Bad ones would exit with 2, which blocks the host.
    pub fn find(words: &[OsString]) -> Option<HookCommand> {
        let [program, _, rest @ ..] = words else { return None };
        if words[1] != "hook" {
            return None;
        }
        let name = format!("{} hook", Path::new(program).file_name().unwrap_or_default().display());
        let parsed = HookCommand::augment_args(clap::Command::new("hook").bin_name(name))
            .try_get_matches_from(&words[1..])
            .and_then(|matches| HookCommand::from_arg_matches(&matches));
        let is_typed = rest.first().is_some_and(|word| word == "install" || word == "uninstall");
        Some(parsed.unwrap_or_else(|error| {
            if is_typed || error.kind() == ErrorKind::DisplayHelp {
                error.exit();
            }
            let mistake = error.to_string().lines().next().map(|line| line.replacen("error: ", "", 1));
            HookCommand { mistake, ..HookCommand::default() }
        }))
    }

    /// `build` runs only for an event.
    pub fn run<P>(self, build: impl Future<Output = HandlerResult<App<P>>>) -> ExitCode {
        let changed = match &self.change {
            Some(Change::Install { target, principal, gateway }) => {
                target.install(principal.as_deref(), gateway.as_deref())
            }
            Some(Change::Uninstall(target)) => target.uninstall(),
            None => {
                self.take_event(build);
                Ok(())
            }
        };
        changed.map_err(output::error).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }

    fn take_event<P>(&self, build: impl Future<Output = HandlerResult<App<P>>>) {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(error) => return report(&error.to_string(), None),
        };
        let mut built = None;
        let work = without_panic(async {
            let app = built.insert(build.await?);
            self.answer(app).await
        });
        let late = |_| Err(format!("it was not done within {WAIT_LIMIT:?}").into());
        let ended =
            runtime.block_on(async { tokio::time::timeout(WAIT_LIMIT, work).await.unwrap_or_else(late) });
        if let Err(error) = ended {
            let folder = built.map(|app| app.runtime.engine.settings.read().plugin.state_root.clone());
            report(&error.to_string(), folder.as_deref());
        }
        // A read of stdin cannot be cancelled, so it is not waited for.
        runtime.shutdown_background();
    }

    async fn answer<P>(&self, app: &App<P>) -> HandlerResult<()> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.as_str().into());
        }
        // Not by the argument parser, whose error would quote a password in it.
        let gateway = self.gateway.as_deref().map(str::parse::<GatewayUrl>).transpose()?;
        let Some(hook) = Hook::read(tokio::task::spawn_blocking(read_event).await??, self.host)? else {
            return Ok(());
        };
        let said = match gateway {
            Some(gateway) => gateway.report(&hook).await?,
            None => {
                crate::hook::handle(&app.runtime.engine, &app.hooks, self.principal.as_deref(), &hook).await?
            }
        };
        Ok(said.iter().try_for_each(output::json_line)?)
    }
}

fn read_event() -> HandlerResult<Vec<u8>> {
    if io::stdin().is_terminal() {
        return Err("a host sends the event on stdin; set that up with `hook install --host NAME`".into());
    }
    let mut event = Vec::new();
    if io::stdin().take(MAX_EVENT_BYTES + 1).read_to_end(&mut event)? as u64 > MAX_EVENT_BYTES {
        return Err("the event is larger than 16 MiB, which is the limit; nothing was stored".into());
    }
    Ok(event)
}

/// Hosts hide the stderr of a hook that exits with 0, so the reason goes to a file as well.
fn report(why: &str, folder: Option<&Path>) {
    let line = format!("the hook failed: {}", printable(why));
    output::warn(&line);
    if let Some(Err(error)) = folder.map(|folder| append_to_log(folder, &line)) {
        output::warn(format!("{LOG_FILE} cannot be written: {error}"));
    }
}

fn append_to_log(folder: &Path, line: &str) -> io::Result<()> {
    folders::create_private(folder)?;
    let file = folder.join(LOG_FILE);
    if file.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        std::fs::rename(&file, file.with_extension("log.1"))?;
    }
    let line = format!("{} {line:.2000}\n", Moment::now());
    OpenOptions::new().create(true).append(true).open(file)?.write_all(line.as_bytes())
}
