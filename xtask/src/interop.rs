//! Drives the official SDKs' clients through the gateway, in front of real servers of both eras.

mod apps;
mod checks;
mod clients;
mod lint;
mod login;
mod peers;
mod plan;
mod run;
mod servers;
mod tally;
mod tasks;

use std::fs;

use anyhow::{Context, Result, bail};

use crate::{tools, workspace};
pub use peers::Peers;
use run::{Run, Setting};
use servers::Servers;
use tally::Tally;

const USAGE: &str = "usage: cargo xtask interop [--binary PATH] [FILTER]...

  --binary PATH   test this gateway instead of a fresh debug build
  FILTER          run only the checks whose names contain every FILTER. A name is
                  client/route/server/check, as in python-legacy/http/modern/cancel,
                  tasks/client/server/check, apps/client/check, login/client or lint/tool";

pub fn run(arguments: &[String]) -> Result<()> {
    let mut binary = None;
    let mut filters = Vec::new();
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--binary" => binary = Some(arguments.next().context(USAGE)?),
            flag if flag.starts_with("--") => bail!(USAGE),
            filter => filters.push(filter.to_owned()),
        }
    }
    let gateway = workspace::gateway(binary.map(String::as_str))?;
    let peers = Peers::install()?;

    // Kept until the next time, since it holds every config, plan, report and log.
    let scratch = workspace::target_dir().join("interop");
    tools::remove_folder(&scratch)?;
    fs::create_dir_all(&scratch)?;

    let mut tally = Tally::new(filters);
    lint::run(&peers, &scratch, &mut tally)?;
    login::run(&gateway, &peers, &scratch, &mut tally)?;
    apps::run(&gateway, &peers, &scratch, &mut tally)?;
    let servers = Servers::start(&peers, &scratch)?;
    let setting = Setting { gateway: &gateway, peers: &peers, servers: &servers, scratch: &scratch };
    tasks::run(&setting, &mut tally)?;
    for run in Run::all() {
        run.perform(&setting, &mut tally)?;
    }
    drop(servers);
    tally.finish()
}
