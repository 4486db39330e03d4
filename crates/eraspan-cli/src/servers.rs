//! The arguments that say which servers to use.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use eraspan::upstream::Protocol;
use eraspan_gateway::Config;
use etcetera::BaseStrategy;

use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Servers (default: mcp.json in eraspan's config folder)")]
pub struct Servers {
    /// An mcp.json file; in a later one, an entry of the same name wins
    #[arg(long, value_name = "FILE", group = "source")]
    config: Vec<PathBuf>,
    /// One server at an http or https URL
    #[arg(long, group = "source")]
    url: Option<String>,
    /// A header for --url; ${VAR} is filled in
    #[arg(long, value_name = "NAME: VALUE", requires = "url", conflicts_with_all = ["config", "demo", "command"])]
    header: Vec<String>,
    /// Two built-in servers, one of each era
    #[arg(long, group = "source")]
    demo: bool,
    /// The era to speak to the servers: auto, legacy, modern or a revision
    #[arg(long, value_name = "ERA")]
    protocol: Option<Protocol>,
    /// One server that is started as a command
    #[arg(last = true, value_name = "COMMAND", group = "source")]
    command: Vec<OsString>,
}

impl Servers {
    pub fn config(&self) -> Result<Config, Failure> {
        let mut config = match (&self.url, self.command.split_first()) {
            (Some(url), _) => Config::url(url, &self.header)?,
            (_, Some((program, args))) => Config::command(program, args),
            _ if self.demo => Config::demo(&std::env::current_exe()?),
            _ if self.config.is_empty() => Config::read(&[own_config()?])?,
            _ => Config::read(&self.config)?,
        };
        self.protocol.into_iter().for_each(|protocol| config.pin(protocol));
        Ok(config)
    }
}

/// The working directory is never searched: a cloned repository must not start commands.
fn own_config() -> Result<PathBuf, Failure> {
    let home = std::env::var_os("ERASPAN_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let folder = home.or_else(|| Some(etcetera::choose_base_strategy().ok()?.config_dir().join("eraspan")));
    match folder.map(|folder| folder.join("mcp.json")) {
        Some(file) if file.exists() => Ok(file),
        file => Err(Failure::usage(format!(
            "no servers were named, and there is no {}. Choose one of:
  --config FILE      the servers in an mcp.json
  --url URL          one server over HTTP
  -- COMMAND [ARG]…  one server on stdio
  --demo             two built-in servers",
            eraspan::printable(&file.unwrap_or("config folder".into()).to_string_lossy())
        ))),
    }
}
