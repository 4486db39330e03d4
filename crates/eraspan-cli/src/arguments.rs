//! What users type.

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::servers::Servers;

/// Connects any MCP client to any MCP server, whichever protocol era each speaks.
#[derive(Parser)]
#[command(name = "eraspan", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

const EXAMPLES: &str = "\
Examples:
  eraspan serve --demo
  eraspan serve --config mcp.json
  eraspan import
  eraspan https://example.com/mcp    (as mcp-remote; supergateway's and mcp-proxy's flags work too)
  eraspan serve -- npx -y @modelcontextprotocol/server-everything
  eraspan stdio --url https://example.com/mcp --header 'Authorization: Bearer ${TOKEN}'";

#[derive(Subcommand)]
pub enum Command {
    /// Run the gateway over HTTP
    Serve(Serve),
    /// Run the gateway on stdin and stdout, for a host that starts it
    Stdio(Servers),
    /// Run a small built-in server
    Demo(Demo),
    /// Copy the servers of your editors and other hosts into eraspan's own config
    Import(crate::import::Import),
    /// Print the JSON Schema of the config, for editors
    Schema,
}

#[derive(Args)]
pub struct Serve {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8931")]
    pub listen: String,
    /// Allow an address that is not loopback with no token, which lets anyone who reaches it use the servers
    #[arg(long)]
    pub no_auth: bool,
    #[command(flatten)]
    pub servers: Servers,
    #[command(flatten)]
    pub aliases: crate::aliases::ListenAliases,
}

#[derive(Args)]
pub struct Demo {
    /// The era that the server speaks
    #[arg(long, value_enum, default_value = "dual")]
    pub era: DemoEra,
    /// Serve HTTP on this address, in place of stdio
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// Allow an address that is not loopback with no token
    #[arg(long, requires = "listen")]
    pub no_auth: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DemoEra {
    Legacy,
    Modern,
    Dual,
}
