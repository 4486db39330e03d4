//! An app's `main`, which runs it as an MCP server, a command, a script or a hook.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use clap::{Parser, Subcommand};
use eraspan::Client;
use eraspan::server::{Environment, HandlerResult, Program};
use eraspan_edge::shutdown::stop_requested;
use eraspan_terminal::signature::{Callable, entry};
use eraspan_terminal::{output, suggestion};

use super::tool::{self, usage};
use crate::engine::Engine;
use crate::hook::{Handlers, route};
use crate::{App, HookCommand, as_command};

/// An MCP server. With no command it serves one client on stdin and stdout.
#[derive(Parser)]
#[command(
    name = "server",
    after_help = "A tool or script is also a command by its own name; `list` shows them."
)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve MCP over HTTP, and take the events of `hook --gateway`
    Serve {
        /// The address to listen on; port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000")]
        listen: String,
    },
    /// Show the tools and scripts
    List,
    /// Call a tool; --help after its name shows its flags
    Call(Words),
    /// Run a script
    Run(Words),
    Hook(HookCommand),
    #[command(external_subcommand)]
    Named(Vec<String>),
}

#[derive(clap::Args)]
struct Words {
    /// Its name, and what follows is its own
    #[arg(value_name = "NAME", required = true, trailing_var_arg = true)]
    words: Vec<String>,
}

/// A whole `main` for the app that `build` returns. The process's arguments choose the surface:
///
/// | Arguments | |
/// |---|---|
/// | none | MCP on stdio |
/// | `serve --listen ADDR` | MCP over HTTP, and `POST /hook` for `hook --gateway` |
/// | `call TOOL --flag value…`, or `TOOL …` | one tool, with flags from its schema |
/// | `run SCRIPT …`, or `SCRIPT …` | one script |
/// | `list` | the tools and scripts |
/// | `hook`, `hook install`, `hook uninstall` | an event from a host, and setting that up |
pub fn run<P>(build: impl AsyncFnOnce(Environment) -> HandlerResult<App<P>>) -> ExitCode {
    run_with(Program::new(), build)
}

/// Like [`run`], with a [`Program`]'s defaults for variables and its options for serving.
pub fn run_with<P>(
    program: Program,
    build: impl AsyncFnOnce(Environment) -> HandlerResult<App<P>>,
) -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let command =
        HookCommand::find(&words).map(Command::Hook).or_else(|| Arguments::parse_from(words).command);
    match command {
        None => program.run(async |environment| Ok(build(environment).await?.server)),
        Some(Command::Serve { listen }) => serve(program.listen(&listen), build),
        Some(Command::Hook(hook)) => {
            // A hook runs in every project, and may send a token, which a project's `.env` must not be able to redirect.
            let environment = program.export_trusted_environment();
            hook.run(async { build(environment?).await })
        }
        Some(command) => run_once(&program, command, build).unwrap_or_else(|error| {
            output::error(error.to_string());
            ExitCode::FAILURE
        }),
    }
}

/// Serves MCP, and beside it the route to which `hook --gateway` reports.
fn serve<P>(program: Program, build: impl AsyncFnOnce(Environment) -> HandlerResult<App<P>>) -> ExitCode {
    let built = Arc::new(OnceLock::<(Arc<Engine>, Box<Handlers>)>::new());
    let for_pages = built.clone();
    let program = program.pages(Box::new(move |request| {
        let built = for_pages.clone();
        Box::pin(async move {
            let (engine, handlers) = built.get().filter(|_| route::is_hook_request(&request))?;
            Some(route::respond(engine, handlers, request).await)
        })
    }));
    program.run(async |environment| {
        let App { runtime, server, hooks, .. } = build(environment).await?;
        built.get_or_init(|| (runtime.engine, hooks.into()));
        Ok(server)
    })
}

fn run_once<P>(
    program: &Program,
    command: Command,
    build: impl AsyncFnOnce(Environment) -> HandlerResult<App<P>>,
) -> HandlerResult<ExitCode> {
    let environment = program.export_environment()?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let ended = runtime.block_on(async {
        let app = build(environment).await?;
        app.server.check()?;
        tokio::select! {
            code = stop_requested()? => Ok(code),
            ended = as_command(dispatch(&app, command)) => ended,
        }
    });
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    ended
}

async fn dispatch<P>(app: &App<P>, command: Command) -> HandlerResult<ExitCode> {
    let tools = Client::builder().attach(Arc::new(app.server.clone())).tools().await?;
    let tools: Vec<Callable> = tools.into_iter().map(Callable::from).collect();
    let (mut words, may_be_tool, may_be_script) = match command {
        Command::Call(Words { words }) => (words, true, false),
        Command::Run(Words { words }) => (words, false, true),
        Command::Named(words) => (words, true, true),
        _ => return list(app, &tools),
    };
    let name: String = words.drain(..words.len().min(1)).collect();
    match tools.iter().find(|tool| may_be_tool && tool.name == name) {
        Some(tool) => tool::call(&app.server, tool, &words).await,
        None if may_be_script && app.scripts.contains_key(&name) => app.run_script(&name, words).await,
        None => {
            let hint = suggestion(&name, tools.iter().map(|tool| &tool.name).chain(app.scripts.keys()));
            Ok(usage(format!("\"{name}\" is nothing to call or run here, and `list` shows what is{hint}")))
        }
    }
}

fn list<P>(app: &App<P>, tools: &[Callable]) -> HandlerResult<ExitCode> {
    let tools = tools.iter().map(|tool| entry(&tool.signature(), &tool.description));
    let scripts =
        app.scripts.iter().map(|(name, script)| entry(&format!("{name} (a script)"), &script.description));
    output::write(tools.chain(scripts).collect::<String>())?;
    Ok(ExitCode::SUCCESS)
}
