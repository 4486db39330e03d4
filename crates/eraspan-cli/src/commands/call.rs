//! `eraspan call`, `prompt` and `read`.

use std::io::Read as _;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use eraspan::{Json, ListKind, Object, client};
use eraspan_terminal::arguments::{self, Pair};
use eraspan_terminal::progress::Spinner;
use eraspan_terminal::render::{self, Rendered};
use eraspan_terminal::signature::Callable;
use eraspan_terminal::{output, suggestion};

use super::{Visit, list, visit};
use crate::failure::Failure;
use crate::servers::Servers;

const MAX_ARGUMENT_BYTES: u64 = 64 << 20;

pub const CALL_EXAMPLES: &str = "\
Examples:
  eraspan call legacy__echo text=hello --demo
  eraspan call legacy__echo --help --demo
  eraspan call modern__greet --answer name=you --demo
  eraspan call search --args @query.json --json --url https://example.com/mcp";
pub const PROMPT_EXAMPLES: &str =
    "Examples:\n  eraspan prompt git__review branch=main\n  eraspan prompt git__review --help";

/// The arguments of `call` and `prompt`.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Call {
    /// Its name, as `eraspan list` shows it
    #[arg(required_unless_present = "help")]
    name: Option<String>,
    /// Arguments, typed by its schema; repeat a key for an array
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<Pair>,
    /// Arguments as a JSON object, in a file, or on stdin; pairs are laid over them
    #[arg(long, value_name = "JSON|@FILE|-")]
    args: Option<String>,
    /// Print help; after a name, its arguments
    #[arg(short, long)]
    help: bool,
    #[command(flatten)]
    handling: Handling,
    #[command(flatten)]
    servers: Servers,
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  eraspan read demo://legacy/counter --demo\n  eraspan read file:///logo.png --output logo.png"
)]
pub struct Read {
    /// The resource's URI
    uri: String,
    #[command(flatten)]
    handling: Handling,
    #[command(flatten)]
    servers: Servers,
}

/// What to do with a request's questions and its result.
#[derive(Args)]
struct Handling {
    /// Print the whole result, as the server wrote it
    #[arg(long)]
    json: bool,
    /// Save binary content, or else the exact text, to a file; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Answer a field of the server's form, or say action=accept|decline|cancel
    #[arg(long, value_name = "KEY=VALUE")]
    answer: Vec<Pair>,
}

impl Handling {
    fn check(&self) -> Result<(), Failure> {
        self.output
            .iter()
            .try_for_each(|file| render::check_writable(file))
            .map_err(|error| Failure::usage(error.to_string()))
    }

    async fn run<T: Into<Rendered> + 'static>(
        &self,
        visit: &Visit,
        target: &str,
        call: client::Call<T>,
    ) -> Result<ExitCode, Failure> {
        let result = {
            let spinner = Spinner::start(target);
            // Asked for even with no terminal, since it keeps a long call from timing out.
            call.on_progress(spinner.follower()).await.map_err(|error| visit.failure(error))?
        };
        let succeeded = result.into().show(self.json, self.output.as_deref())?;
        if !succeeded {
            return Ok(ExitCode::FAILURE);
        }
        visit.answerer.check_all_used().map(|()| ExitCode::SUCCESS).map_err(Failure::failed)
    }
}

pub async fn read(Read { uri, handling, servers }: Read) -> Result<ExitCode, Failure> {
    handling.check()?;
    visit(servers.config()?, handling.answer.clone(), async |visit| {
        handling.run(visit, &uri, visit.client.read_resource(&uri)).await
    })
    .await
}

/// Calls a tool, or gets a prompt. `whole` gives the program's command line, for its help.
pub async fn run(kind: ListKind, call: Call, whole: fn() -> clap::Command) -> Result<ExitCode, Failure> {
    let Call { name, pairs, args, help, handling, servers } = call;
    let Some(name) = name else {
        return print_help(whole(), if kind == ListKind::Tools { "call" } else { "prompt" });
    };
    let given = args.map_or_else(|| Ok(Object::new()), |args| read_arguments(&args))?;
    handling.check()?;
    let mut config = servers.config_with(&crate::inputs::reader())?;
    if !config.has_search() || !eraspan_gateway::SEARCH_TOOLS.contains(&&*name) {
        config.disable_search();
        config.keep_owners_of(&name);
    }
    visit(config, handling.answer.clone(), async |visit| {
        let callable = find(visit, kind, &name).await?;
        if help {
            output::write(callable.help(|field| format!("{}=<{}>", field.name, field.type_name())))?;
            return Ok(ExitCode::SUCCESS);
        }
        let arguments = arguments::lay_over(given, &callable.schema, &pairs)
            .and_then(|arguments| arguments::check_required(&arguments, &callable.schema).map(|()| arguments))
            .and_then(|arguments| {
                visit.answerer.check_not_arguments(&callable.schema, &arguments).map(|()| arguments)
            })
            .map_err(|why| Failure::usage(format!("{why}\nusage: {name}({})", callable.parameters())))?;
        match kind {
            ListKind::Tools => handling.run(visit, &name, visit.client.call_tool(&name, arguments)).await,
            _ => handling.run(visit, &name, visit.client.get_prompt(&name, arguments)).await,
        }
    })
    .await
}

fn print_help(mut command: clap::Command, subcommand: &str) -> Result<ExitCode, Failure> {
    command.build();
    command.find_subcommand_mut(subcommand).map(|subcommand| subcommand.print_help()).transpose()?;
    Ok(ExitCode::SUCCESS)
}

async fn find(visit: &Visit, kind: ListKind, name: &str) -> Result<Callable, Failure> {
    let items: Vec<Object> = visit.list(kind).await?.iter().filter_map(Json::to_object).collect();
    if let Some(item) = items.iter().find(|item| item.str("name").as_deref() == Some(name)) {
        return Ok(list::callable(kind, item.clone()));
    }
    let (list, hint) = (kind.field(), suggestion(name, items.iter().filter_map(|item| item.str("name"))));
    let hint = if hint.is_empty() { format!("; `eraspan list {list}` shows the names") } else { hint };
    Err(Failure::usage(format!("there is no {} \"{name}\"{hint}", list.trim_end_matches('s'))))
}

fn read_arguments(source: &str) -> Result<Object, Failure> {
    let text = match source.strip_prefix('@') {
        Some(file) => eraspan_core::files::read_text(file.as_ref()).map_err(Failure::usage)?,
        None if source == "-" => {
            let mut text = String::new();
            let unreadable = |error| Failure::usage(format!("stdin cannot be read for --args: {error}"));
            if std::io::stdin().take(MAX_ARGUMENT_BYTES + 1).read_to_string(&mut text).map_err(unreadable)?
                as u64
                > MAX_ARGUMENT_BYTES
            {
                return Err(Failure::usage("the arguments on stdin are larger than 64 MiB".into()));
            }
            text.trim_start_matches('\u{feff}').to_owned()
        }
        None => source.to_owned(),
    };
    Object::parse(text).map_err(|error| {
        Failure::usage(format!("--args must be a JSON object, @FILE or - for stdin: {error}"))
    })
}
