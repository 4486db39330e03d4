//! The arguments that say which servers to use.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use eraspan::upstream::Protocol;
use eraspan_gateway::config::{self, Config, Reader};

use crate::aliases::ServerAliases;
use crate::failure::Failure;
use crate::inputs;

#[derive(Args)]
#[command(next_help_heading = "Servers (default: mcp.json in eraspan's config folder)")]
pub struct Servers {
    /// A config file of ours or of any host; in a later one, an entry of the same name wins
    #[arg(long, value_name = "FILE", group = "source")]
    pub config: Vec<PathBuf>,
    /// One server at an http or https URL
    #[arg(long, group = "source")]
    pub url: Option<String>,
    /// A header for --url; ${VAR} is filled in
    #[arg(long, value_name = "NAME: VALUE")]
    pub header: Vec<String>,
    /// Two built-in servers, one of each era
    #[arg(long, group = "source")]
    demo: bool,
    /// The era to speak to the servers: auto, legacy, modern or a revision
    #[arg(long, value_name = "ERA")]
    protocol: Option<Protocol>,
    /// Which answers to the probe count as a legacy server's: any likely one, or only the specification's
    #[arg(long, value_name = "MODE", value_parser = ["lenient", "strict"])]
    fallback: Option<String>,
    /// List four tools that find and call all the others, in place of them
    #[arg(long)]
    pub search: bool,
    /// One server that is started as a command
    #[arg(last = true, value_name = "COMMAND", group = "source")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub aliases: ServerAliases,
}

impl Servers {
    /// For a command, which sees every tool unless it has `--search`. It may prompt for a config's inputs.
    pub fn config(&self) -> Result<Config, Failure> {
        let mut config = self.config_with(&inputs::reader())?;
        if !self.search {
            config.disable_search();
        }
        Ok(config)
    }

    /// A reader that is used again asks for no input twice.
    pub fn config_with(&self, reader: &Reader) -> Result<Config, Failure> {
        self.load(|files| reader.read(files))
    }

    /// Stdin belongs to the client here, so the reader must be one that never prompts.
    pub fn config_for_stdio(&self, reader: &Reader) -> Result<Config, Failure> {
        let mut config = self.load(|files| config::check_parents(files).and_then(|()| reader.read(files)))?;
        // A file could open a tab for each of its servers at every start.
        if self.url.is_some() || self.aliases.url().is_some() {
            crate::browser::install(&mut config);
        }
        Ok(config)
    }

    fn load(&self, read: impl Fn(&[PathBuf]) -> eraspan::Result<Config>) -> Result<Config, Failure> {
        config::check_depth()?;
        let mut config = match self.aliases.config(self.url.as_deref(), &self.header, &self.command)? {
            Some(config) => config,
            None if self.demo => Config::demo(&std::env::current_exe()?),
            None if !self.aliases.named_server_config.is_empty() => read(&self.aliases.named_server_config)?,
            None if self.config.is_empty() => read(&[own_config()?])?,
            None => read(&self.config)?,
        };
        self.protocol.into_iter().for_each(|protocol| config.pin(protocol));
        self.fallback.iter().for_each(|mode| config.set_strict_fallback(mode == "strict"));
        if self.aliases.pass_environment {
            config.pass_environment();
        }
        config.ignore_tools(&self.aliases.ignore_tool)?;
        self.aliases.login.apply(&mut config)?;
        if self.search {
            config.enable_search();
        }
        Ok(config)
    }
}

/// The working directory is never searched: a cloned repository must not start commands.
fn own_config() -> Result<PathBuf, Failure> {
    match config::own_config() {
        Some(file) if file.exists() => Ok(file),
        file => Err(Failure::usage(format!(
            "no servers were named, and there is no {}. Choose one of:
  --config FILE      the servers in an mcp.json
  --url URL          one server over HTTP
  -- COMMAND [ARG]…  one server on stdio
  --demo             two built-in servers
or run `eraspan add` to add one, or `eraspan import` to take over those of your editors",
            eraspan_core::printable(&file.unwrap_or("config folder".into()).to_string_lossy())
        ))),
    }
}
