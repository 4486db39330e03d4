//! The `eraspan` binary: arguments and presentation.

mod aliases;
mod arguments;
mod failure;
mod import;
mod inputs;
mod logging;
mod serve;
mod servers;

use std::process::ExitCode;

use crate::arguments::Command;
use crate::failure::Failure;

fn main() -> ExitCode {
    let ended = aliases::parse().and_then(|(command, is_debug)| {
        logging::start(is_debug);
        run(command)
    });
    ended.unwrap_or_else(Failure::report)
}

fn run(command: Command) -> Result<ExitCode, Failure> {
    // One thread forwards tens of thousands of calls a second, and pays for no hand-overs.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(async {
        match command {
            Command::Serve(arguments) => serve::over_http(arguments).await,
            Command::Stdio(servers) => serve::over_stdio(servers).await,
            Command::Demo(arguments) => serve::demo(arguments).await,
            Command::Import(arguments) => import::run(&arguments),
            Command::Schema => import::print(&eraspan_gateway::config::schema()),
        }
    });
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    ended
}
