//! The echo servers that are written with our library and with rmcp.

use std::path::Path;

use anyhow::Result;

use crate::child::{Child, free_address};
use crate::load::{Connection, Endpoint};
use crate::meter::Subject;
use crate::protocol::{ENDPOINT, Era, TOOL};

pub async fn start(
    name: &'static str,
    program: &Path,
    era: Era,
    core: usize,
    folder: &Path,
) -> Result<Subject> {
    let address = free_address()?;
    let mut command = Child::command(program, core)?;
    // The user's own token and `.env` would change what is measured.
    command.arg(address.to_string()).env_clear().current_dir(folder);
    let mut process = Child::spawn(name, &mut command, folder)?;
    process.wait_until(async || Connection::open(address).await).await?;
    Ok(Subject { process, endpoint: Endpoint { address, path: ENDPOINT, era, tool: TOOL } })
}
