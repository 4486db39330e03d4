//! The flags of other bridges that set the listening address.

use clap::Args;
use eraspan_gateway::Config;

use super::refused::refuse;
use crate::failure::Failure;
use crate::servers::Servers;

#[derive(Args)]
#[command(next_help_heading = super::HEADING)]
pub struct ListenAliases {
    /// The port of --listen
    #[arg(long, alias = "sse-port", conflicts_with = "listen", hide_short_help = true)]
    pub port: Option<u16>,
    /// The host of --listen
    #[arg(long, alias = "sse-host", conflicts_with = "listen", hide_short_help = true)]
    pub host: Option<String>,
    /// Give each legacy session its own process
    #[arg(long, hide_short_help = true)]
    stateful: bool,
    /// Origins whose pages may call the gateway; with none, all
    #[arg(long, value_name = "ORIGIN", num_args = 0.., default_missing_value = "*", hide_short_help = true)]
    cors: Vec<String>,
    /// Origins whose pages may call the gateway
    #[arg(long, value_name = "ORIGIN", num_args = 1.., hide_short_help = true)]
    allow_origin: Vec<String>,
}

impl ListenAliases {
    /// The address of `--listen`, with `--host` and `--port` in it.
    pub fn address(&self, listen: &str) -> String {
        let Some((host, port)) = listen.rsplit_once(':') else { return listen.to_owned() };
        let host = match self.host.as_deref() {
            Some(host) if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{host}]"),
            other => other.unwrap_or(host).to_owned(),
        };
        format!("{host}:{}", self.port.map_or(port.to_owned(), |port| port.to_string()))
    }

    pub fn apply(&self, servers: &Servers, config: &mut Config) -> Result<(), Failure> {
        if self.cors.iter().any(|origin| origin.starts_with('/')) {
            return Err(refuse("--cors with a regular expression", "list the origins"));
        }
        config.http_options().allowed_origins.extend(self.cors.iter().chain(&self.allow_origin).cloned());
        if self.stateful {
            config.isolate_sessions();
        } else if self.replaces_a_bridge(servers) {
            config.share_by_default();
        }
        Ok(())
    }

    /// Whether the command line is one of supergateway or mcp-proxy, whose clients share one process.
    fn replaces_a_bridge(&self, servers: &Servers) -> bool {
        let has_own_flag = self.port.is_some()
            || self.host.is_some()
            || !self.cors.is_empty()
            || !self.allow_origin.is_empty();
        servers.aliases.come_from_a_bridge() || has_own_flag && !servers.command.is_empty()
    }
}
