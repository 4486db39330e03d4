//! Clients run server-everything's task tool through `/mcp`, which has that server on each transport.
//!
//! The SDKs' plain clients call the same tool in `checks::task`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::checks::{TASK_REPORT, TASK_TOOL, TASK_TOPIC};
use super::clients::Era;
use super::plan::ELICITED_INTERPRETATION;
use super::run::Setting;
use super::servers::{self, EVERYTHING, EVERYTHING_HTTP, EVERYTHING_SSE, MODERN};
use super::tally::Tally;
use crate::tools::gateway::{Gateway, isolate};
use crate::tools::process::Process;

const LIMIT: Duration = Duration::from_secs(120);
const TASK_SERVERS: [&str; 3] = [EVERYTHING, EVERYTHING_HTTP, EVERYTHING_SSE];

#[derive(Clone, Copy)]
enum Case {
    /// An SDK's task client, and the check in `tasks.ts` that it makes.
    Sdk(Era, &'static str),
    /// `eraspan call`, as a client of the running gateway.
    CallByUrl,
    /// `eraspan call`, with the gateway's config.
    CallByConfig,
}

pub fn run(setting: &Setting, tally: &mut Tally) -> Result<()> {
    let mut cases: Vec<_> =
        TASK_SERVERS.into_iter().flat_map(|server| Case::all().map(move |case| (case, server))).collect();
    cases.retain(|(case, server)| tally.selects(&case.name(server)));
    if cases.is_empty() {
        return Ok(());
    }
    let folder = setting.scratch.join("tasks");
    fs::create_dir_all(&folder)?;
    let config = folder.join("mcp.json");
    let all = setting.servers.all.iter();
    servers::write_config(&config, all.filter(|one| one.name == MODERN || TASK_SERVERS.contains(&one.name)))?;
    let gateway = Gateway::serve(setting.gateway, &config, &folder, &setting.servers.origins())?;
    let url = format!("{}/mcp", gateway.origin);

    // The tool sleeps for four seconds, so a server's clients run at once. Each must still get its own question.
    for batch in cases.chunk_by(|(_, one), (_, other)| one == other) {
        let mut running = Vec::new();
        for (case, server) in batch {
            let name = case.name(server);
            let mut command = case.command(setting, &format!("{server}__{TASK_TOOL}"), &url, &config);
            let client =
                Process::spawn(isolate(&mut command, &folder), &folder.join(name.replace('/', "-")))?;
            running.push((name, case, client));
        }
        for (name, case, mut client) in running {
            tally.record(&name, case.judge(&mut client))?;
        }
    }
    Ok(())
}

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        let of_era = |era| ["question", "cancel"].map(|check| Self::Sdk(era, check));
        [Era::Legacy, Era::Modern].into_iter().flat_map(of_era).chain([Self::CallByUrl, Self::CallByConfig])
    }

    fn name(self, server: &str) -> String {
        match self {
            Self::Sdk(era, check) => format!("tasks/typescript-{}/{server}/{check}", era.name()),
            Self::CallByUrl => format!("tasks/eraspan/{server}/url"),
            Self::CallByConfig => format!("tasks/eraspan/{server}/config"),
        }
    }

    fn command(self, setting: &Setting, tool: &str, url: &str, config: &Path) -> Command {
        let mut command = match self {
            Self::Sdk(..) => setting.peers.script("tasks.ts"),
            Self::CallByUrl | Self::CallByConfig => {
                let mut call = Command::new(setting.gateway);
                call.args(["call", tool, &format!("topic={TASK_TOPIC}"), "ambiguous=true"]);
                call.args(["--answer", &format!("interpretation={ELICITED_INTERPRETATION}")]);
                call
            }
        };
        match self {
            Self::Sdk(era, check) => command.args([era.name(), check, url, tool]),
            Self::CallByUrl => command.args(["--url", url]),
            Self::CallByConfig => command.arg("--config").arg(config),
        };
        command
    }

    fn judge(self, client: &mut Process) -> Result<()> {
        client.finish(LIMIT)?;
        // The script makes its own assertions.
        if !matches!(self, Self::Sdk(..)) {
            let printed = client.stdout()?;
            ensure!(printed.contains(TASK_REPORT), "expected {TASK_REPORT:?}, saw {printed:.2000}");
        }
        Ok(())
    }
}
