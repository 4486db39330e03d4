//! `eraspan list`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use eraspan::types::{PromptDefinition, ToolDefinition};
use eraspan::{Json, ListKind, Object};
use eraspan_core::printable;
use eraspan_terminal::output::{self, STRONG, styled};
use eraspan_terminal::signature::{Callable, entry};

use super::visit;
use crate::failure::Failure;
use crate::servers::Servers;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  eraspan list --demo\n  eraspan list db\n  eraspan list resources --json --url https://example.com/mcp"
)]
pub struct List {
    /// What to list: tools, which is the default, prompts, resources or templates
    #[arg(value_name = "KIND")]
    first: Option<String>,
    /// Only this server's
    #[arg(value_name = "SERVER")]
    second: Option<String>,
    /// Print the definitions as a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    servers: Servers,
}

const KINDS: &str = "one of tools, prompts, resources and templates";

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

pub async fn run(arguments: List) -> Result<ExitCode, Failure> {
    let kind_of = |word: &String| Kind::from_str(word, false).ok();
    let (kind, server) = match (&arguments.first, &arguments.second) {
        (None, _) => (Kind::Tools, None),
        (Some(first), server) if let Some(kind) = kind_of(first) => (kind, server.as_ref()),
        (Some(server), None) => (Kind::Tools, Some(server)),
        (Some(server), Some(second)) if let Some(kind) = kind_of(second) => (kind, Some(server)),
        _ => return Err(Failure::usage(format!("name one server, and {KINDS}"))),
    };
    let mut config = arguments.servers.config()?;
    if let Some(name) = server {
        let hint = |error| Failure::usage(format!("{error}\nBeside a server, `list` takes {KINDS}"));
        config.keep_only(name).map_err(hint)?;
    }
    let kind = match kind {
        Kind::Tools => ListKind::Tools,
        Kind::Prompts => ListKind::Prompts,
        Kind::Resources => ListKind::Resources,
        Kind::Templates => ListKind::Templates,
    };
    visit(config, Vec::new(), async |visit| {
        let items = visit.list(kind).await?;
        if arguments.json {
            output::json(&Json::array(items))?;
        } else {
            output::write(
                items.iter().filter_map(Json::to_object).map(|item| show(kind, item)).collect::<String>(),
            )?;
        }
        Ok(ExitCode::SUCCESS)
    })
    .await
}

pub(super) fn callable(kind: ListKind, item: Object) -> Callable {
    if kind == ListKind::Tools {
        ToolDefinition::from(item).into()
    } else {
        PromptDefinition::from(item).into()
    }
}

fn show(kind: ListKind, item: Object) -> String {
    if matches!(kind, ListKind::Tools | ListKind::Prompts) {
        let callable = callable(kind, item);
        return entry(&callable.signature(), &callable.description);
    }
    let labels = ["name", "mimeType"].iter().filter_map(|key| item.str(key)).map(|label| printable(&label));
    let heading: Vec<String> =
        [styled(STRONG, &item.str(kind.key()).unwrap_or_default())].into_iter().chain(labels).collect();
    entry(&heading.join("  "), &item.str("description").unwrap_or_default())
}
