//! `eraspan import`: shows the servers in the hosts' configs, and copies them on request.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use eraspan_core::files::program;
use eraspan_core::printable;
use eraspan_gateway::config::import::{self, Fate, Found, HostFile};

use crate::failure::Failure;
use crate::{inputs, layout, print};

#[derive(Args)]
pub struct Import {
    /// The files to import, such as a project's .mcp.json; by default the user files of every installed host
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also take the servers of the project in the working directory
    #[arg(long, conflicts_with = "files")]
    project: bool,
    /// Write without asking
    #[arg(short, long)]
    yes: bool,
}

pub fn run(arguments: &Import) -> Result<ExitCode, Failure> {
    let plan = import::Import::plan(&arguments.files, arguments.project, &program::lasting_path()?)?;
    let (target, (added, restricted)) = (layout::path(plan.target()), plan.changes());
    print(plan.files.iter().map(findings).collect::<String>())?;
    for file in plan.passed_over.iter().map(|file| layout::path(file)) {
        _ = writeln!(
            io::stderr(),
            "{file} has servers of this project alone; `eraspan import {file}` or --project takes them"
        );
    }
    if plan.files.iter().all(|file| file.servers.is_empty()) {
        return Err(Failure::usage("no servers were found; name a host's file: eraspan import FILE".into()));
    }
    let servers = |count| layout::counted(count, "server");
    let servers = match (added, restricted) {
        (_, 0) => servers(added),
        (0, _) => format!("restrictions for {}", servers(restricted)),
        _ => format!("{} and restrictions for {restricted} more", servers(added)),
    };
    if added + restricted == 0 {
        print(format!("Nothing is new for {target}.\n"))?;
    } else if arguments.yes || inputs::is_confirmed(&format!("Add {servers} to {target}?"))? {
        plan.write()?;
        print(format!("Added {servers} to {target}.\n"))?;
    } else {
        return print("Nothing was written.\n");
    }
    if plan.target().exists() {
        crate::connect::keep_program()?;
        print(plan.files.iter().filter_map(entry_advice).collect::<String>())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn title(file: &HostFile) -> String {
    file.host
        .map_or_else(|| layout::path(&file.path), |host| format!("{host} ({})", layout::path(&file.path)))
}

fn findings(file: &HostFile) -> String {
    let width = file.servers.iter().map(|server| server.name.chars().count()).max().unwrap_or(0).min(32);
    let servers = file.servers.iter().map(|server| format!("{:width$}  {}", server.name, fate(server)));
    let lines = servers.chain(file.notes.iter().map(|note| format!("note: {note}")));
    format!(
        "{}\n{}\n",
        title(file),
        lines.map(|line| format!("  {}\n", printable(&line))).collect::<String>()
    )
}

fn fate(server: &Found) -> String {
    let alias = |name: &String| if *name == server.name { String::new() } else { format!(", as \"{name}\"") };
    match &server.fate {
        Fate::Added { name, what, dropped } if dropped.is_empty() => format!("{what}{}", alias(name)),
        Fate::Added { name, what, dropped } => {
            format!("{what}{}, without {}", alias(name), dropped.join(", "))
        }
        Fate::Known(name) => format!("is there already{}", alias(name)),
        Fate::Restricted(name) => {
            format!("is there already{}, and gets this host's restrictions", alias(name))
        }
        Fate::Disabled { name, place } => {
            format!(
                "is there already{}, and becomes \"disabled\", since it is switched off in {place}",
                alias(name)
            )
        }
        Fate::Skipped(why) => format!("skipped: {why}"),
    }
}

fn entry_advice(file: &HostFile) -> Option<String> {
    let lines: String =
        file.host_entry.as_ref()?.lines().map(|line| format!("  {}\n", printable(line))).collect();
    Some(format!("\nIn {}, replace the imported servers with:\n{lines}", title(file)))
}
