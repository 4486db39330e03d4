//! `eraspan logs`: shows what a server wrote to its stderr.

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use eraspan_gateway::ServerLog;
use eraspan_gateway::config::manage;
use eraspan_terminal::output;

use crate::failure::Failure;
use crate::layout;

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Logs {
    /// The server, by its name in a config or in a host
    name: String,
    /// Go on, and print each new line
    #[arg(short, long)]
    follow: bool,
    /// How many of the last lines to print
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 200)]
    lines: usize,
}

pub fn run(Logs { name, follow, lines }: &Logs) -> Result<ExitCode, Failure> {
    let mut log = ServerLog::of(name)
        .ok_or_else(|| Failure::usage("there is no folder for logs; set ERASPAN_HOME".into()))?;
    let path = layout::path(log.path());
    let unreadable = |error| Failure::failed(format!("{path} cannot be read: {error}"));
    if !log.path().exists() && !log.path().with_extension("log.1").exists() {
        // A name that has a log need not be in any config.
        let known = [ServerLog::names(), manage::known_names()].concat();
        if !known.contains(name) && !follow {
            return Err(Failure::usage(manage::unknown_server(name, "there is no log of a server", &known)));
        }
        output::note(format!(
            "{name} has no log: it has not started, has written nothing to stderr, or is remote"
        ));
    }
    let show = |text: &str| output::write(output::for_terminal(text).as_bytes());
    for line in log.tail(*lines, u64::MAX).map_err(unreadable)? {
        show(&(line + "\n"))?;
    }
    if !follow {
        return Ok(ExitCode::SUCCESS);
    }
    loop {
        std::thread::sleep(POLL);
        show(&log.news().map_err(unreadable)?)?;
    }
}
