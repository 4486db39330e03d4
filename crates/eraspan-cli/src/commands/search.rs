//! `eraspan search`.

use std::process::ExitCode;

use clap::Args;
use eraspan::Object;
use eraspan_gateway::SEARCH_TOOL;
use eraspan_terminal::output;
use eraspan_terminal::progress::Spinner;

use super::visit;
use crate::failure::Failure;
use crate::inputs;
use crate::servers::Servers;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  eraspan search add to the counter --demo\n  eraspan search 'open a pull request' --server github --limit 3"
)]
pub struct Search {
    /// What the tool should do, in a few words, or its name
    #[arg(required = true)]
    query: Vec<String>,
    /// Search only this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Show at most this many tools [default: 10]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=50))]
    limit: Option<u32>,
    /// Print the whole result, as a host gets it
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    servers: Servers,
}

/// Like grep, it fails if nothing matches.
pub async fn run(Search { query, server, limit, json, servers }: Search) -> Result<ExitCode, Failure> {
    let mut arguments = Object::new().with("query", query.join(" "));
    if let Some(server) = server {
        arguments.set("server", server);
    }
    if let Some(limit) = limit {
        arguments.set("limit", limit);
    }
    let mut config = servers.config_with(&inputs::reader())?;
    config.enable_search();
    visit(config, Vec::new(), async |visit| {
        let result = {
            let spinner = Spinner::start("Starting the servers");
            let call = visit.client.call_tool(SEARCH_TOOL, arguments).on_progress(spinner.follower());
            call.await.map_err(|error| visit.failure(error))?
        };
        if result.is_error() {
            return Err(Failure::usage(result.text()));
        }
        let meta = result.raw().object("_meta").unwrap_or_default();
        if json {
            output::json(&result.raw().to_json())?;
        } else {
            output::text(&result.text())?;
        }
        if meta.array("eraspan/matches").is_some_and(|matches| !matches.is_empty()) {
            return Ok(ExitCode::SUCCESS);
        }
        let why = eraspan::Error::new(eraspan::ErrorKind::Unreachable, "no server is available");
        if visit.gateway.is_down() { Err(why.into()) } else { Ok(ExitCode::FAILURE) }
    })
    .await
}
