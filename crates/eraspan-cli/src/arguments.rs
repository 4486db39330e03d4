//! The command-line arguments.

use clap::CommandFactory;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::commands::{call, list, search, status, watch};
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
  eraspan connect
  eraspan serve --demo
  eraspan serve --config mcp.json
  eraspan import && eraspan status
  eraspan login https://example.com/mcp
  eraspan list --demo
  eraspan call legacy__echo text=hello --demo
  eraspan https://example.com/mcp    (as mcp-remote; supergateway's and mcp-proxy's flags work too)
  eraspan serve -- npx -y @modelcontextprotocol/server-everything
  eraspan stdio --url https://example.com/mcp --header 'Authorization: Bearer ${TOKEN}'";

#[derive(Subcommand)]
pub enum Command {
    /// Put eraspan into your editors and agents
    Connect(crate::connect::Connect),
    /// Take it out again
    Disconnect(crate::connect::Targets),
    /// Check the config and each connected host, and give a remedy for each fault
    Doctor,
    /// Show the gateways that are running, with their servers and memory
    Ps(crate::ps::Ps),
    /// Show a server's log
    Logs(crate::logs::Logs),
    /// Add a server to eraspan's own config
    Add(crate::manage::Add),
    /// Remove a server from it
    Remove(crate::manage::Named),
    /// Switch a server of it on
    Enable(crate::manage::Named),
    /// Switch a server of it off, and keep its entry
    Disable(crate::manage::Named),
    /// Run the gateway over HTTP
    #[command(
        after_help = "Examples:\n  eraspan serve --config mcp.json\n  ERASPAN_TOKEN=… eraspan serve --listen 0.0.0.0:8931"
    )]
    Serve(Serve),
    /// Run the gateway on stdin and stdout, for a host that starts it
    #[command(
        after_help = "Examples:\n  eraspan stdio --config /path/to/mcp.json\n  eraspan stdio -- uvx mcp-server-time"
    )]
    Stdio(crate::stdio::Stdio),
    /// Start the servers, and say how each is doing
    Status(status::Status),
    /// List tools, prompts, resources or templates
    List(list::List),
    /// Find tools by what they do
    Search(search::Search),
    /// Call a tool
    #[command(after_help = call::CALL_EXAMPLES)]
    Call(call::Call),
    /// Read a resource
    Read(call::Read),
    /// Get a prompt
    #[command(after_help = call::PROMPT_EXAMPLES)]
    Prompt(call::Call),
    /// Print changes as they come
    Watch(watch::Watch),
    /// Run a small built-in server
    Demo(Demo),
    /// Report which revisions a server speaks, and which rules it breaks
    Check(crate::check::Check),
    /// Report how a client copes with servers of each era
    CheckClient(crate::check::CheckClient),
    /// Relay a server unchanged, and record the wire as JSON lines
    Tap(crate::tap::Tap),
    /// Copy the servers of your editors and other hosts into eraspan's own config
    Import(crate::import::Import),
    /// Log in to a server that needs OAuth
    Login(crate::login::Login),
    /// Forget a server's login, and have its tokens revoked
    Logout(crate::login::Server),
    /// Take one event from an agent's host on stdin, or install the hooks that send them
    Hook(eraspan_context::HookCommand),
    /// Print the JSON Schema of the config, for editors
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(eraspan completions bash)")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Whether it reports its servers' state itself, so that the log need not.
    pub fn reports_servers(&self) -> bool {
        matches!(
            self,
            Command::Status(_)
                | Command::Doctor
                | Command::Connect(_)
                | Command::List(_)
                | Command::Search(_)
                | Command::Call(_)
                | Command::Read(_)
                | Command::Prompt(_)
                | Command::Login(_)
                | Command::Logout(_)
        )
    }
}

/// The completion script for a shell.
pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    // Made in memory, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "eraspan", &mut script);
    script
}

#[derive(Args)]
pub struct Serve {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8931")]
    pub listen: String,
    /// With no token, serve anyone who reaches the port: other users of this machine, and other machines
    #[arg(long)]
    pub no_auth: bool,
    /// Speak https, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<std::path::PathBuf>,
    /// The PEM file of the certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<std::path::PathBuf>,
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
