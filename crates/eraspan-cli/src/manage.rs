//! `eraspan add`, `remove`, `enable` and `disable`, which edit the user's own config.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgGroup, Args};
use eraspan_core::printable;
use eraspan_gateway::config::manage::{self, NewServer};

use crate::failure::Failure;
use crate::{layout, print};

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true), override_usage = "\
eraspan add [OPTIONS] <NAME> <URL>
       eraspan add [OPTIONS] <NAME> -- <COMMAND>...", after_help = "\
Examples:
  eraspan add time -- uvx mcp-server-time
  eraspan add db --env 'TOKEN=${DB_TOKEN}' -- npx -y my-db-server
  eraspan add docs https://example.com/mcp")]
pub struct Add {
    /// What to call the server
    name: String,
    /// Its http or https URL
    #[arg(group = "target")]
    url: Option<String>,
    /// A variable for the command; ${VAR} is filled in when it starts
    #[arg(short, long, value_name = "NAME=VALUE", conflicts_with = "url")]
    env: Vec<String>,
    /// The command's working directory; by default the project that is open
    #[arg(long, value_name = "DIR", conflicts_with = "url")]
    cwd: Option<PathBuf>,
    /// A header for the URL; ${VAR} is filled in when it is used
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// Its program and arguments
    #[arg(last = true, group = "target")]
    command: Vec<String>,
}

#[derive(Args)]
pub struct Named {
    /// A server of eraspan's own config
    name: String,
}

/// The error does not quote a pair, which may hold a secret.
fn pairs(pairs: &[String], separator: char, mistake: &str) -> Result<Vec<(String, String)>, Failure> {
    let split = |pair: &String| {
        let (name, value) = pair.split_once(separator).filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().to_owned(), if separator == ':' { value.trim() } else { value }.to_owned()))
    };
    pairs.iter().map(split).collect::<Option<_>>().ok_or_else(|| Failure::usage(mistake.into()))
}

pub fn add(Add { name, url, env, cwd, header, command }: Add) -> Result<ExitCode, Failure> {
    let server = match url {
        Some(url) if !url.contains("://") && !url.contains("${") => {
            return Err(Failure::usage(
                "that is no URL; put -- before a command, as in `eraspan add NAME -- COMMAND`".into(),
            ));
        }
        Some(url) => NewServer::Url {
            url,
            headers: pairs(&header, ':', "a --header must be written as \"Name: value\"")?,
        },
        None => NewServer::Command {
            words: command,
            env: pairs(&env, '=', "an --env must be written as NAME=value")?,
            cwd,
        },
    };
    let file = layout::path(&manage::add(&name, server)?);
    let quoted = printable(&eraspan_gateway::config::quoted(&name));
    print(format!(
        "Added {quoted} to {file}.\nTo try it:\n  eraspan status {quoted}\nTo give it to a host:\n  eraspan connect HOST --server {quoted}\n"
    ))
}

pub fn remove(Named { name }: &Named) -> Result<ExitCode, Failure> {
    let file = layout::path(&manage::remove(name)?);
    print(format!("Removed {} from {file}.\n", printable(name)))
}

pub fn set_enabled(Named { name }: &Named, is_enabled: bool) -> Result<ExitCode, Failure> {
    let file = layout::path(&manage::set_enabled(name, is_enabled)?);
    print(format!("{} is {} in {file}.\n", printable(name), if is_enabled { "enabled" } else { "disabled" }))
}
