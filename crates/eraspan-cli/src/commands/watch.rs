//! `eraspan watch`.

use std::process::ExitCode;

use clap::Args;
use eraspan::{Change, Filter, Object};
use eraspan_terminal::output::{self, STRONG, styled};
use eraspan_terminal::progress::Spinner;
use eraspan_terminal::render::Rendered;

use super::{Visit, visit};
use crate::failure::Failure;
use crate::servers::Servers;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  eraspan watch\n  eraspan watch file:///notes.md --json --url http://127.0.0.1:8931/mcp"
)]
pub struct Watch {
    /// Resources to follow; with none, the lists of tools, prompts and resources are followed
    #[arg(value_name = "URI")]
    uris: Vec<String>,
    /// Print a line of JSON for each change
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    servers: Servers,
}

pub async fn run(Watch { uris, json, servers }: Watch) -> Result<ExitCode, Failure> {
    let filter =
        if uris.is_empty() { Filter::lists() } else { uris.into_iter().map(Change::Resource).collect() };
    visit(servers.config()?, Vec::new(), async |visit| {
        let mut changes = {
            let _spinner = Spinner::start("Subscribing");
            visit.client.subscribe(filter.iter().cloned()).await.map_err(|error| visit.failure(error))?
        };
        if let Some(refusal) = changes.refusal() {
            return Err(refusal.clone().into());
        }
        output::note(format!(
            "watching {}; Ctrl-C ends it",
            changes.honoured().iter().map(subject).collect::<Vec<_>>().join(", ")
        ));
        while let Some(change) = changes.next().await {
            show(visit, &change, json).await?;
        }
        Ok(ExitCode::SUCCESS)
    })
    .await
}

fn subject(change: &Change) -> &str {
    match change {
        Change::Tools => "tools",
        Change::Prompts => "prompts",
        _ => change.uri().unwrap_or("resources"),
    }
}

/// A resource is shown with its new contents. One that cannot be read may come back, so the watch goes on.
async fn show(visit: &Visit, change: &Change, as_json: bool) -> std::io::Result<()> {
    let read = match change.uri() {
        Some(uri) => {
            visit.client.read_resource(uri).await.inspect_err(|error| output::warn(error.to_string())).ok()
        }
        None => None,
    };
    if as_json {
        let mut line = match change.uri() {
            Some(uri) => Object::new().with("change", "resource").with("uri", uri),
            None => Object::new().with("change", subject(change)),
        };
        read.into_iter().for_each(|result| line.set("result", result));
        return output::json_line(&line.into());
    }
    output::write(styled(STRONG, &format!("{} changed", subject(change))) + "\n")?;
    read.into_iter().try_for_each(|result| Rendered::from(result).show(false, None).map(drop))
}
