//! One run: a client follows a plan through a fresh gateway, and its report is judged.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::checks::{self, Scope};
use super::clients::{Client, Era, Sdk};
use super::peers::Peers;
use super::plan::{self, Step};
use super::servers::{self, EVERYTHING, EVERYTHING_HTTP, EVERYTHING_SSE, MODERN, Server, Servers};
use super::tally::Tally;
use crate::tools::gateway::{Gateway, isolate};
use crate::tools::process::Process;

const DRIVER_LIMIT: Duration = Duration::from_secs(120);

/// What all runs share.
pub struct Setting<'a> {
    pub gateway: &'a Path,
    pub peers: &'a Peers,
    pub servers: &'a Servers,
    pub scratch: &'a Path,
}

/// How a client reaches the gateway.
#[derive(Clone, Copy)]
enum Route {
    Http,
    Stdio,
    Sse,
    /// This server's own endpoint, where names have no prefix.
    Transparent(&'static str),
}

pub struct Run {
    client: Client,
    route: Route,
}

impl Run {
    pub fn all() -> impl Iterator<Item = Self> {
        let of_each_client = Client::all().flat_map(|client| {
            let of_other_era = if client.era == Era::Legacy { MODERN } else { EVERYTHING };
            [Route::Http, Route::Stdio, Route::Transparent(of_other_era)].map(|route| Self { client, route })
        });
        let over_sse = |sdk| Self { client: Client { sdk, era: Era::Legacy }, route: Route::Sse };
        of_each_client.chain([Sdk::Python, Sdk::TypeScript].map(over_sse))
    }

    pub fn perform(&self, setting: &Setting, tally: &mut Tally) -> Result<()> {
        let name = self.name();
        let mut checks = self.checks(setting.servers);
        checks.retain(|(check, _)| tally.selects(check));
        if checks.is_empty() {
            return Ok(());
        }
        let (mut driver, gateway) = match self.start(setting, checks.iter().flat_map(|(_, steps)| steps)) {
            Ok(started) => started,
            Err(error) => return tally.record(&format!("{name}/start"), Err(error)),
        };
        let ending = driver.wait_for_success(DRIVER_LIMIT);

        let failed_before = tally.failed();
        let report = driver.stdout()?;
        let lines: Vec<Value> = report.lines().map_while(|line| serde_json::from_str(line).ok()).collect();
        tally.record(&format!("{name}/revision"), self.judge_revision(lines.first()))?;
        let mut next_line = 1;
        for (check, steps) in &checks {
            let verdict = steps.iter().zip(next_line..).try_for_each(|(step, line)| {
                step.judge(lines.get(line).context("the client did not get this far")?)
            });
            tally.record(check, verdict)?;
            next_line += steps.len();
        }
        tally.record(&format!("{name}/close"), ending)?;

        if tally.failed() > failed_before {
            // Over stdio the gateway is the driver's child, and shares its stderr.
            println!("{}", driver.stderr_tail());
            if let Some(gateway) = gateway {
                println!("{}", gateway.process.stderr_tail());
            }
        }
        Ok(())
    }

    fn name(&self) -> String {
        let route = match self.route {
            Route::Http => "http",
            Route::Stdio => "stdio",
            Route::Sse => "sse",
            Route::Transparent(_) => "transparent",
        };
        format!("{}/{route}", self.client.name())
    }

    fn tag(&self) -> String {
        self.name().replace('/', "-")
    }

    fn servers<'a>(&self, servers: &'a Servers) -> impl Iterator<Item = &'a Server> {
        servers
            .all
            .iter()
            .filter(|server| !matches!(self.route, Route::Transparent(only) if only != server.name))
    }

    /// The server whose task tool this run calls. That takes four seconds, so each client does it only once, and the
    /// SDKs of an era share the server's transports out between them.
    fn task_server(&self) -> Option<&'static str> {
        match (self.route, self.client.sdk) {
            (Route::Http, Sdk::TypeScript) => Some(EVERYTHING),
            (Route::Http, Sdk::Python) => Some(EVERYTHING_HTTP),
            (Route::Http, Sdk::Rmcp) => Some(EVERYTHING_SSE),
            _ => None,
        }
    }

    /// Each check under its full name, `client/route/server/check`.
    fn checks(&self, servers: &Servers) -> Vec<(String, Vec<Step>)> {
        let (name, tag) = (self.name(), self.tag());
        let prefixed = !matches!(self.route, Route::Transparent(_));
        let mut checks = Vec::new();
        for server in self.servers(servers) {
            let scope = Scope { server: server.name, prefixed, tag: &tag };
            let task = (self.task_server() == Some(server.name)).then(|| checks::task(&scope));
            for (check, steps) in (server.checks)(&scope).into_iter().chain(task) {
                checks.push((format!("{name}/{}/{check}", server.name), steps));
            }
        }
        checks
    }

    /// Starts the driver, and before it the gateway, unless that is the driver's to start.
    fn start<'a>(
        &self,
        setting: &Setting,
        steps: impl Iterator<Item = &'a Step>,
    ) -> Result<(Process, Option<Gateway>)> {
        let folder = setting.scratch.join(self.tag());
        fs::create_dir_all(folder.join("home"))?;
        let (config, plan) = (folder.join("mcp.json"), folder.join("plan.json"));
        servers::write_config(&config, self.servers(setting.servers))?;

        let serve = |transport: &str, path: &str| -> Result<_> {
            let gateway = Gateway::serve(setting.gateway, &config, &folder, &setting.servers.origins())?;
            Ok((json!({ "transport": transport, "url": format!("{}{path}", gateway.origin) }), Some(gateway)))
        };
        let (target, gateway) = match self.route {
            Route::Http => serve("http", "/mcp")?,
            Route::Sse => serve("sse", "/sse")?,
            Route::Transparent(server) => serve("http", &format!("/servers/{server}/mcp"))?,
            Route::Stdio => {
                let args = json!(["stdio", "--config", config]);
                (json!({ "transport": "stdio", "command": setting.gateway, "args": args }), None)
            }
        };
        fs::write(&plan, plan::write(&target, steps))?;

        let mut driver = self.client.driver(setting.peers);
        Ok((Process::spawn(isolate(driver.arg(plan), &folder), &folder.join("client"))?, gateway))
    }

    fn judge_revision(&self, first_line: Option<&Value>) -> Result<()> {
        let spoken = &first_line.context("the client did not connect")?["revision"];
        let expected = self.client.era.revision();
        ensure!(spoken == expected, "expected {expected}, but the client spoke {spoken}");
        Ok(())
    }
}
