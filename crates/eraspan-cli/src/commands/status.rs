//! `eraspan status`.

use std::process::ExitCode;

use clap::Args;
use eraspan::{Client, Json, Object};
use eraspan_gateway::ServerStatus;
use eraspan_terminal::output::{self, BAD, FAINT, GOOD, STRONG, styled};
use eraspan_terminal::progress::Spinner;

use super::visit;
use crate::failure::Failure;
use crate::layout;
use crate::servers::Servers;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  eraspan status\n  eraspan status db\n  eraspan status --config .vscode/mcp.json --json"
)]
pub struct Status {
    /// Only this server
    #[arg(value_name = "SERVER")]
    server: Option<String>,
    /// Print {"servers": […]}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    servers: Servers,
}

pub async fn run(arguments: Status) -> Result<ExitCode, Failure> {
    let mut config = arguments.servers.config()?;
    arguments.server.iter().try_for_each(|name| config.keep_only(name))?;
    config.start_eagerly();
    visit(config, Vec::new(), async |visit| {
        let servers = {
            let _spinner = Spinner::start("Starting the servers");
            visit.gateway.survey(&visit.answerer.install(Client::builder())).await
        };
        if arguments.json {
            output::json(
                &Object::new().with("servers", Json::array(servers.iter().map(ServerStatus::to_json))).into(),
            )?;
        } else {
            output::write(table(&servers))?;
        }
        let failure = |server: &ServerStatus| {
            let error = server.error.as_ref()?;
            Some(if server.revision.is_none() { Failure::of_start(error) } else { error.clone().into() })
        };
        Ok(servers.iter().find_map(failure).map_or(ExitCode::SUCCESS, |failure| failure.code()))
    })
    .await
}

/// Servers that failed come first.
fn table(servers: &[ServerStatus]) -> String {
    let width = layout::name_width(servers.iter().map(|server| server.name.as_str()));
    let row = |server: &ServerStatus| {
        let mut cells = vec![
            layout::name_cell(&server.name, 0, width, |name| styled(STRONG, name)),
            styled(if server.error.is_some() { BAD } else { GOOD }, &format!("{:6}", server.state)),
        ];
        cells.extend(server.revision.map(|revision| format!("{} {revision}", revision.era())));
        cells.extend(server.transport.map(|transport| format!("{transport:5}")));
        cells.extend(server.tools.map(|count| layout::counted(count, "tool")));
        let details = match (&server.error, &server.reason) {
            (Some(error), _) => layout::paragraph(without_name(&error.to_string(), &server.name), width + 2),
            (None, Some(reason)) => {
                // A legacy server's reason is often an error, which alone would read as a fault.
                let era = server.revision.map(|revision| format!("it is {}, because ", revision.era()));
                let reason = era.unwrap_or_default() + reason;
                layout::paragraph(&reason, width + 2).lines().map(|line| styled(FAINT, line) + "\n").collect()
            }
            (None, None) => String::new(),
        };
        format!("{}\n{details}", cells.join("  ").trim_end())
    };
    let (failed, others): (Vec<_>, Vec<_>) = servers.iter().partition(|server| server.error.is_some());
    failed.into_iter().chain(others).map(row).collect()
}

pub(super) fn without_name<'e>(error: &'e str, name: &str) -> &'e str {
    error.strip_prefix(&format!("server \"{name}\": ")).unwrap_or(error)
}
