//! `eraspan stdio`: the gateway for one host that has started it.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use eraspan_edge::shutdown::Shutdown;
use eraspan_gateway::config::{Config, Reader, connect};
use eraspan_gateway::{Gateway, SpanExport};

use crate::failure::Failure;
use crate::logging;
use crate::servers::Servers;

#[derive(Args)]
pub struct Stdio {
    #[command(flatten)]
    pub entry: EntryFlags,
    #[command(flatten)]
    pub servers: Servers,
}

/// The flags that `connect` writes into a host's entry.
#[derive(Args, Default)]
pub struct EntryFlags {
    /// Offer only this server of the config, with no prefix
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, conflicts_with_all = ["name", "from"])]
    server: Option<String>,
    /// Start each server at its first call, and list it from its catalogue until then
    #[arg(long)]
    lazy: bool,
    /// What to call the one server in logs and errors
    #[arg(long, allow_hyphen_values = true, requires = "source", conflicts_with_all = ["config", "demo"])]
    name: Option<String>,
    /// The host's file that has this entry; the server then runs with the host's timeouts, and passes on its stderr
    #[arg(long, value_name = "FILE", requires = "name")]
    pub from: Option<PathBuf>,
    /// One server whose URL is in ERASPAN_URL, with the headers in ERASPAN_HEADER_1 and so on
    #[arg(long, group = "source", requires = "from")]
    remote: bool,
}

impl EntryFlags {
    /// Whether this is an entry that `connect` writes for each of a host's servers.
    #[cfg(all(target_os = "linux", feature = "jemalloc"))]
    pub fn is_for_one_server(&self) -> bool {
        self.from.is_some() || self.server.is_some()
    }
}

impl Stdio {
    /// A running gateway whose server has been disabled or removed says so to each request.
    fn config(&self, reader: &Reader, is_reload: bool) -> Result<Config, Failure> {
        let (mut config, flags) = (self.servers.config_for_stdio(reader)?, &self.entry);
        if let Some(name) = &flags.server {
            config.offer_only(name).or_else(|error| if is_reload { Ok(()) } else { Err(error) })?;
            if self.servers.search {
                config.enable_search();
            }
        }
        flags.name.iter().for_each(|name| config.name_server(name));
        flags.from.iter().for_each(|file| config.run_for_host(file));
        if flags.lazy {
            config.start_lazily();
        }
        Ok(config)
    }
}

pub async fn run(mut arguments: Stdio) -> Result<ExitCode, Failure> {
    if arguments.entry.remote {
        let (url, headers) = connect::remote_of_entry()?;
        arguments.servers.url = Some(url);
        arguments.servers.header.splice(..0, headers);
    }
    let reader = Reader::default();
    let (mut config, shutdown) = (arguments.config(&reader, false)?, Shutdown::listen()?);
    config.remember_between_runs();
    let _spans = SpanExport::from_environment();
    logging::move_to_background();
    let gateway = Gateway::start_for_one_client(config);
    let _registration = gateway.register(None);
    gateway.follow_config(reader, move |reader| arguments.config(reader, true));
    let ended = shutdown.run(gateway.serve_streams(shutdown.stdin(), tokio::io::stdout())).await;
    gateway.stop().await;
    Ok(ended?)
}
