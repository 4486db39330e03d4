//! Chooses `serve` or `stdio` for the command line of another bridge, which names no subcommand.

use std::ffi::{OsStr, OsString};

use clap::CommandFactory;
use clap::parser::ValueSource;
use clap::{ArgMatches, Parser, ValueEnum};

use crate::aliases::refused::refuse;
use crate::arguments::{Arguments, Command, Serve};
use crate::failure::Failure;
use crate::stdio::{EntryFlags, Stdio};

const SUPERGATEWAY_PORT: u16 = 8000;
const LISTENING_FLAGS: [&str; 7] = ["listen", "port", "host", "no_auth", "stateful", "cors", "allow_origin"];

/// With no command, a URL is served on stdio and a server's command over HTTP.
#[derive(Parser)]
#[command(name = "eraspan", version)]
pub struct Bare {
    /// A server's URL, or its command
    #[arg(value_name = "URL or COMMAND", group = "source")]
    words: Vec<OsString>,
    /// What to serve; sse and streamableHttp are always served together
    #[arg(long = "outputTransport", value_enum)]
    output: Option<Output>,
    #[command(flatten)]
    serve: Serve,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "camelCase")]
enum Output {
    Stdio,
    Sse,
    StreamableHttp,
}

fn as_url(word: &OsStr) -> Option<&str> {
    word.to_str()
        .filter(|word| word.split_once("://").is_some_and(|(scheme, _)| !scheme.contains([' ', '='])))
}

fn is_command(word: &OsStr) -> bool {
    word == "help" || Arguments::command().find_subcommand(word).is_some()
}

/// Any other first word is a mistyped command, and must not be run as a server.
pub fn lacks_command(words: &[OsString]) -> bool {
    let Some(first) = words.get(1).filter(|first| !is_command(first)) else { return false };
    let text = first.to_string_lossy();
    let is_flag = text.starts_with('-') && !matches!(&*text, "-h" | "--help" | "-V" | "--version");
    let is_near_command = || {
        Arguments::command()
            .try_get_matches_from(&words[..2])
            .is_err_and(|error| error.get(clap::error::ContextKind::SuggestedSubcommand).is_some())
    };
    let has_port = words.iter().any(|word| word.to_string_lossy().split('=').next() == Some("--port"));
    is_flag || as_url(first).is_some() || has_port && !is_near_command()
}

impl Bare {
    pub fn into_command(self, matches: &ArgMatches) -> Result<Command, Failure> {
        let Bare { words, output, mut serve } = self;
        let is_given = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
        let servers = &mut serve.servers;
        let words = if words.is_empty() { std::mem::take(&mut servers.command) } else { words };
        match (words.first().and_then(|first| as_url(first)), &words[..]) {
            (Some(url), [] | [_]) => servers.url = Some(url.to_owned()),
            (Some(url), [_, rest @ ..]) => {
                let port =
                    rest.first().and_then(|port| port.to_str()?.parse().ok()).filter(|_| rest.len() == 1);
                let no_port = || Failure::usage("only a callback port can follow the URL".into());
                servers.aliases.login.callback_port = Some(port.ok_or_else(no_port)?);
                servers.url = Some(url.to_owned());
            }
            (None, [first, ..]) if is_given("words") && is_command(first) => {
                return Err(Failure::usage(format!(
                    "put the command before its flags: eraspan {} …",
                    first.display()
                )));
            }
            (None, _) => servers.command = words,
        }
        let is_remote = servers.url.is_some() || servers.aliases.url().is_some();
        let is_stdio = output.map_or(is_remote, |output| output == Output::Stdio);
        // To mcp-remote, --host is that of the callback.
        let is_callback = |id: &str| id == "host" && is_remote && is_stdio;
        if let Some(host) = serve.aliases.host.take_if(|_| is_callback("host")) {
            servers.aliases.login.callback_host = Some(host);
        }
        let listening_flag = LISTENING_FLAGS.into_iter().find(|id| is_given(id) && !is_callback(id));
        let is_local = servers.aliases.has_children() || !servers.command.is_empty();
        match (is_stdio, listening_flag) {
            (true, None) => {
                Ok(Command::Stdio(Stdio { entry: EntryFlags::default(), servers: serve.servers }))
            }
            (true, Some(id)) => Err(refuse(
                &format!("--{} on stdio", id.replace('_', "-")),
                "remove it, or use `eraspan serve` to listen",
            )),
            (false, None) if !is_local && output.is_none() && !is_given("config") => {
                Err(Failure::usage("no command was named; `eraspan --help` lists them".into()))
            }
            (false, _) => {
                if servers.aliases.stdio.is_some() && !is_given("listen") {
                    serve.aliases.port.get_or_insert(SUPERGATEWAY_PORT);
                }
                Ok(Command::Serve(serve))
            }
        }
    }
}
