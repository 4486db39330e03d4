//! `eraspan ps`: the gateways that this user has running.

use std::collections::HashMap;
use std::process::ExitCode;

use clap::Args;
use eraspan::{Json, Object};
use eraspan_core::printable;
use eraspan_terminal::output::{self, BAD, FAINT, GOOD, STRONG, styled};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::failure::Failure;
use crate::layout::counted;
use crate::print;

#[derive(Args)]
pub struct Ps {
    /// Print {"gateways": […]}
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: &Ps) -> Result<ExitCode, Failure> {
    let (reports, processes) = (eraspan_gateway::running::reports().await, Processes::read()?);
    let gateways: Vec<Object> = reports.into_iter().map(|report| completed(report, &processes)).collect();
    if arguments.json {
        output::json(&Object::new().with("gateways", Json::array(gateways)).into())?;
        return Ok(ExitCode::SUCCESS);
    }
    print(if gateways.is_empty() { "No gateway is running.\n".into() } else { table(&gateways) })
}

struct Processes {
    system: System,
    children: HashMap<Pid, Vec<Pid>>,
}

impl Processes {
    fn read() -> Result<Processes, Failure> {
        let unreadable = |error| Failure::failed(format!("the system's processes cannot be read: {error}"));
        let (mut system, mut children) = (System::new().map_err(unreadable)?, HashMap::<_, Vec<_>>::new());
        let wanted = ProcessRefreshKind::nothing().with_memory().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        for (pid, process) in system.processes() {
            process.parent().into_iter().for_each(|parent| children.entry(parent).or_default().push(*pid));
        }
        Ok(Processes { system, children })
    }

    fn memory(&self, pid: Pid) -> u64 {
        self.system.process(pid).map_or(0, sysinfo::Process::memory)
    }

    fn memory_below(&self, pid: Pid) -> u64 {
        let mut below = self.children.get(&pid).cloned().unwrap_or_default();
        let mut next = 0;
        // The table is not read at one moment, so it could hold a cycle.
        while next < below.len().min(self.system.processes().len()) {
            below.extend(self.children.get(&below[next]).into_iter().flatten());
            next += 1;
        }
        below.into_iter().map(|pid| self.memory(pid)).sum()
    }

    fn name_of_parent(&self, pid: Pid) -> Option<String> {
        Some(self.system.process(self.system.process(pid)?.parent()?)?.name().to_string_lossy().into_owned())
    }
}

fn number(object: &Object, key: &str) -> u64 {
    object.get(key).and_then(|value| value.as_i64()).and_then(|value| value.try_into().ok()).unwrap_or(0)
}

fn objects(object: &Object, key: &str) -> Vec<Object> {
    object.array(key).iter().flatten().filter_map(Json::to_object).collect()
}

/// Adds what the system knows. The host is what the one client calls itself, or else the program that started it.
fn completed(report: Object, processes: &Processes) -> Object {
    let pid = Pid::from_u32(number(&report, "pid").try_into().unwrap_or(0));
    let client = objects(&report, "clients").iter().find_map(|client| Some(client.str("name")?.into_owned()));
    let host = client.or_else(|| processes.name_of_parent(pid)).filter(|_| report.str("url").is_none());
    report
        .with("host", host.map_or(Json::NULL, Json::from))
        .with("memoryBytes", processes.memory(pid))
        .with("serverMemoryBytes", processes.memory_below(pid))
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

fn cell(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.chars().count() > width { format!("{text:.0$}…", width - 1) } else { format!("{text:width$}") }
}

fn table(gateways: &[Object]) -> String {
    let heading = format!(
        "{:>7}  {:22}  {:18}  {:8}  {:>5}  {:>10}",
        "PID", "HOST", "SERVER", "STATE", "CALLS", "MEMORY"
    );
    let (mut lines, mut servers, mut idle, mut total) = (vec![styled(FAINT, &heading)], 0, 0, 0);
    for gateway in gateways {
        let address = gateway.str("url").and_then(|url| Some(url.split('/').nth(2)?.to_owned()));
        let host = address.or_else(|| Some(gateway.str("host")?.into_owned())).unwrap_or_default();
        let memory = number(gateway, "memoryBytes") + number(gateway, "serverMemoryBytes");
        total += memory;
        let mut start = Some(format!("{:>7}  {}", number(gateway, "pid"), cell(&host, 22)));
        for server in objects(gateway, "servers") {
            let state = server.str("state").unwrap_or_default();
            (servers, idle) = (servers + 1, idle + usize::from(state == "idle"));
            let style = match &*state {
                "ready" => GOOD,
                "failed" | "login" => BAD,
                _ => FAINT,
            };
            let memory = start.as_ref().map(|_| format!("  {:>10}", mebibytes(memory))).unwrap_or_default();
            let name = styled(STRONG, &cell(&server.str("name").unwrap_or_default(), 18));
            let (start, state) = (start.take().unwrap_or_default(), styled(style, &cell(&state, 8)));
            lines.push(format!("{start:31}  {name}  {state}  {:>5}{memory}", number(&server, "calls")));
        }
        lines.extend(
            start.map(|start| format!("{start}  {}", printable(&gateway.str("error").unwrap_or_default()))),
        );
    }
    let (gateways, servers) = (counted(gateways.len(), "gateway"), counted(servers, "server"));
    lines.push(format!("\n{gateways} with {servers} ({idle} not running) in {} in all.\n", mebibytes(total)));
    lines.join("\n")
}
