//! `eraspan connect` and `disconnect`: show the change to each host's file, and make it on request.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use eraspan_core::files::program;
use eraspan_gateway::config::connect::{self, Host, Mode, Options, Plan};
use eraspan_terminal::output::{self, STRONG, styled};

use crate::failure::Failure;
use crate::{inputs, layout, print};

/// Which files to change, and whether to ask.
#[derive(Args)]
pub struct Targets {
    /// The hosts; by default each that is installed
    #[arg(value_name = "HOST", value_parser = PossibleValuesParser::new(Host::ALL.map(|host| host.name)).try_map(host_named))]
    hosts: Vec<Host>,
    /// A project's file, such as .mcp.json, in place of your own
    #[arg(long)]
    file: Option<PathBuf>,
    /// Write without asking
    #[arg(short, long)]
    yes: bool,
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

fn host_named(name: String) -> Result<Host, &'static str> {
    Host::named(&name).ok_or("it is no known host")
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  eraspan connect                       wrap the servers of each installed host
  eraspan connect cursor --file .cursor/mcp.json
  eraspan connect codex --server db     give Codex a server of eraspan's config
  eraspan connect gemini --combined     put all servers behind one entry")]
pub struct Connect {
    #[command(flatten)]
    targets: Targets,
    /// Start servers with their host, and not at their first call
    #[arg(long)]
    eager: bool,
    /// Wrap remote servers too
    #[arg(long, conflicts_with_all = ["server", "all"])]
    remote: bool,
    /// Give the host these servers of eraspan's own config, one entry each
    #[arg(long, value_name = "NAME", num_args = 1.., group = "mode")]
    server: Vec<String>,
    /// The same for all of them
    #[arg(long, group = "mode")]
    all: bool,
    /// Move the host's servers into eraspan's own config, behind one entry
    #[arg(long, group = "mode")]
    combined: bool,
    /// Offer a search in place of the whole list of tools
    #[arg(long, requires = "combined")]
    search: bool,
}

pub fn connect(arguments: Connect) -> Result<ExitCode, Failure> {
    let Connect { targets, eager, remote, server, all, combined, search } = arguments;
    let mode = match (combined, all || !server.is_empty()) {
        (true, _) => Mode::Combined { with_search: search },
        (_, true) => Mode::Servers(server),
        _ => Mode::Wrap { with_remote: remote },
    };
    let is_wrapping = matches!(mode, Mode::Wrap { .. });
    let files = targets.files(|host| if is_wrapping { host.files() } else { host.files_to_add_to() })?;
    if is_wrapping && let Some(file) = targets.file.as_ref().filter(|file| !file.exists()) {
        return Err(Failure::usage(format!("{} does not exist; name a host's file", layout::path(file))));
    }
    let options = Options { mode, is_eager: eager, binary: own_path()? };
    // Also where no file changes, so that connecting with a newer version upgrades the hosts' copy.
    if !targets.dry_run {
        keep_program()?;
    }
    let outcome = targets.change(&files, |host, file| Plan::connect(host, file, &options))?;
    if outcome.written > 0 {
        print(
            "Restart the host to use it. `eraspan doctor` checks it, and `eraspan disconnect`\nundoes it.\n",
        )?;
    } else if outcome.shown == 0 && outcome.failure.is_none() {
        print(
            "No servers were found. To give a host one, run `eraspan add`, and then\n`eraspan connect HOST --all`.\n",
        )?;
    }
    Ok(outcome.failure.unwrap_or(ExitCode::SUCCESS))
}

pub fn disconnect(targets: &Targets) -> Result<ExitCode, Failure> {
    let outcome = targets.change(&targets.files(Host::files)?, Plan::disconnect)?;
    if outcome.written > 0 {
        print("Restart the host to use it.\n")?;
    } else if outcome.shown == 0 && outcome.failure.is_none() {
        print("Nothing is connected there.\n")?;
    }
    for (host, file) in connect::connected_files() {
        let is_asked_for = targets.hosts.is_empty() || host.is_none_or(|host| targets.hosts.contains(&host));
        let is_users = host.is_some_and(|host| host.files().contains(&file));
        if targets.file.is_none() && is_asked_for && !is_users && file.exists() {
            let file = eraspan_gateway::config::quoted(&file.to_string_lossy());
            output::note(format!("a project is still connected: eraspan disconnect --file {file}"));
        }
    }
    Ok(outcome.failure.unwrap_or(ExitCode::SUCCESS))
}

/// Copies the binary out of the cache of `npx` or `uvx`, if that is where it runs.
pub fn keep_program() -> Result<(), Failure> {
    if let Some(copy) = program::keep()? {
        output::note(format!(
            "eraspan runs from a cache, so hosts get a copy of it: {}",
            layout::path(&copy)
        ));
    }
    Ok(())
}

fn own_path() -> Result<String, Failure> {
    program::lasting_path()?
        .into_os_string()
        .into_string()
        .map_err(|_| Failure::usage("eraspan's path is not UTF-8; move it".into()))
}

#[derive(Default)]
struct Outcome {
    shown: usize,
    written: usize,
    failure: Option<ExitCode>,
}

impl Targets {
    fn files(&self, of_host: impl Fn(Host) -> Vec<PathBuf>) -> Result<Vec<(Option<Host>, PathBuf)>, Failure> {
        let hosts = match (&self.file, &self.hosts[..]) {
            (Some(file), [] | [_]) => return Ok(vec![(self.hosts.first().copied(), file.clone())]),
            (Some(_), _) => {
                return Err(Failure::usage("--file is one host's file; name only that host".into()));
            }
            (None, []) => Host::ALL.into_iter().filter(|host| host.is_installed()).collect(),
            (None, hosts) => hosts.to_vec(),
        };
        if hosts.is_empty() {
            let names = Host::ALL.map(|host| host.name).join(", ");
            return Err(Failure::usage(format!(
                "no host was found; name one of {names}, or a file with --file"
            )));
        }
        Ok(hosts
            .into_iter()
            .flat_map(|host| of_host(host).into_iter().map(move |file| (Some(host), file)))
            .collect())
    }

    /// A file that fails is reported, and the others are still changed.
    fn change(
        &self,
        files: &[(Option<Host>, PathBuf)],
        plan: impl Fn(Option<Host>, &Path) -> eraspan::Result<Plan>,
    ) -> Result<Outcome, Failure> {
        let mut outcome = Outcome::default();
        for (host, file) in files {
            if let Err(failure) = self.change_file(*host, || plan(*host, file), &mut outcome) {
                outcome.failure = Some(failure.report());
            }
        }
        if self.dry_run && outcome.shown > 0 {
            print("Nothing was written, because of --dry-run.\n")?;
        }
        Ok(outcome)
    }

    fn change_file(
        &self,
        host: Option<Host>,
        plan: impl Fn() -> eraspan::Result<Plan>,
        outcome: &mut Outcome,
    ) -> Result<(), Failure> {
        let mut shown = plan()?;
        if shown.lines.is_empty() && shown.notes.is_empty() {
            return Ok(());
        }
        outcome.shown += 1;
        let file = layout::path(shown.file());
        let title =
            host.map_or(styled(STRONG, &file), |host| format!("{} ({file})", styled(STRONG, host.title)));
        let notes: String =
            shown.notes.iter().map(|note| layout::paragraph(&format!("Note: {note}."), 2)).collect();
        print(format!("{title}\n{}{notes}", layout::two_columns(&shown.lines)))?;
        if !shown.has_changes() || self.dry_run {
            return print(if shown.has_changes() { "\n" } else { "Nothing is to be changed.\n\n" }).map(drop);
        }
        if !self.yes {
            if !inputs::is_confirmed(&format!("Change {file}?"))? {
                return print("Nothing was written.\n\n").map(drop);
            }
            // A host that is running may have written its file while the question was open.
            let again = plan()?;
            if again.lines == shown.lines {
                shown = again;
            }
        }
        shown.write()?;
        outcome.written += 1;
        print("The file was changed.\n\n").map(drop)
    }
}
