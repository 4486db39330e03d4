//! The driver for `rmcp`, in either era.

#![expect(deprecated, reason = "rmcp deprecates sampling and the legacy methods, which are under test")]

mod observer;
mod plan;
mod steps;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use serde_json::json;
use tokio::process::Command;

use observer::Observer;
use plan::{Plan, Target};

const USAGE: &str = "usage: interop-rmcp-client legacy|modern PLAN";

// One thread keeps notifications, each handled by its own task, in the order of their arrival.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (revision, lifecycle) = match arguments.next().as_deref() {
        Some("legacy") => (ProtocolVersion::V_2025_11_25, ClientLifecycleMode::Initialize),
        Some("modern") => {
            let revision = ProtocolVersion::V_2026_07_28;
            (revision.clone(), ClientLifecycleMode::Discover { preferred_versions: vec![revision] })
        }
        _ => bail!(USAGE),
    };
    let plan: Plan = serde_json::from_slice(&std::fs::read(arguments.next().context(USAGE)?)?)?;

    let observer = Observer { revision, answers: plan.answers, arrivals: Default::default() };
    let client = match plan.target {
        Target::Stdio { command, args } => {
            let mut command = Command::new(command);
            command.args(args);
            observer.serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
        }
        Target::Http { url } => {
            observer.serve_with_lifecycle(StreamableHttpClientTransport::from_uri(url), lifecycle).await?
        }
    };

    let server = client.peer_info().context("the server did not describe itself")?;
    println!("{}", json!({ "revision": server.protocol_version }));
    for step in plan.steps {
        let performed = steps::perform(&client, step);
        let seen = match tokio::time::timeout(Duration::from_secs(plan.step_seconds), performed).await {
            Ok(Ok(seen)) => seen,
            Ok(Err(error)) => json!({ "error": format!("{error:#}") }),
            Err(_) => json!({ "error": "timed out" }),
        };
        println!("{seen}");
    }
    client.cancel().await?;
    Ok(())
}
