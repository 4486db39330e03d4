//! The `eraspan` binary: arguments and presentation.

mod aliases;
#[cfg(all(target_os = "linux", feature = "jemalloc"))]
mod allocator;
mod arguments;
mod browser;
mod check;
mod commands;
mod connect;
mod failure;
mod import;
mod inputs;
#[cfg(unix)]
mod launcher;
mod layout;
mod logging;
mod login;
mod logs;
mod manage;
mod parse;
mod ps;
mod serve;
mod servers;
mod stdio;
mod tap;

use std::process::ExitCode;

use clap::CommandFactory;
use eraspan::ListKind;
use eraspan_context::HookCommand;

use crate::arguments::{Arguments, Command};
use crate::failure::Failure;

fn main() -> ExitCode {
    // Before anything else, since a host waits for it and takes a usage error for a veto.
    if let Some(hook) = HookCommand::find(&std::env::args_os().collect::<Vec<_>>()) {
        return eraspan_gateway::run_hook(hook);
    }
    #[cfg(unix)]
    launcher::end_with_it();
    let ended = parse::parse().and_then(|(command, is_debug)| {
        logging::start(is_debug, &command);
        run(command)
    });
    let code = ended.as_ref().map_or_else(Failure::code, |code| *code);
    logging::finish(move || _ = ended.map_err(Failure::report));
    code
}

fn run(command: Command) -> Result<ExitCode, Failure> {
    eraspan_gateway::config::use_setting_names();
    #[cfg(all(target_os = "linux", feature = "jemalloc"))]
    if matches!(&command, Command::Stdio(stdio) if stdio.entry.is_for_one_server()) {
        allocator::save_memory();
    } else {
        allocator::save_time();
    }
    // One thread forwards tens of thousands of calls a second, and pays for no hand-overs.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(async {
        match command {
            Command::Serve(arguments) => serve::over_http(arguments).await,
            Command::Stdio(arguments) => stdio::run(arguments).await,
            Command::Connect(arguments) => connect::connect(arguments),
            Command::Disconnect(targets) => connect::disconnect(&targets),
            Command::Add(arguments) => manage::add(arguments),
            Command::Remove(server) => manage::remove(&server),
            Command::Enable(server) => manage::set_enabled(&server, true),
            Command::Disable(server) => manage::set_enabled(&server, false),
            Command::Ps(arguments) => ps::run(&arguments).await,
            Command::Logs(arguments) => logs::run(&arguments),
            Command::Doctor => commands::doctor::run().await,
            Command::Status(arguments) => commands::status::run(arguments).await,
            Command::List(arguments) => commands::list::run(arguments).await,
            Command::Search(arguments) => commands::search::run(arguments).await,
            Command::Call(arguments) => {
                commands::call::run(ListKind::Tools, arguments, Arguments::command).await
            }
            Command::Read(arguments) => commands::call::read(arguments).await,
            Command::Prompt(arguments) => {
                commands::call::run(ListKind::Prompts, arguments, Arguments::command).await
            }
            Command::Watch(arguments) => commands::watch::run(arguments).await,
            Command::Demo(arguments) => serve::demo(arguments).await,
            Command::Check(arguments) => check::servers(arguments).await,
            Command::CheckClient(arguments) => check::client(arguments).await,
            Command::Tap(arguments) => tap::run(arguments).await,
            Command::Import(arguments) => import::run(&arguments),
            Command::Login(arguments) => login::log_in(arguments).await,
            Command::Logout(server) => login::log_out(server).await,
            Command::Hook(_) => Err(Failure::usage("`hook` must be the first argument".into())),
            Command::Schema => print(eraspan_gateway::config::schema()),
            Command::Completions { shell } => print(arguments::completions(shell)),
        }
    });
    runtime.block_on(eraspan_cluster::release_locks());
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    ended
}

fn print(text: impl AsRef<[u8]>) -> Result<ExitCode, Failure> {
    eraspan_terminal::output::write(text)?;
    Ok(ExitCode::SUCCESS)
}
