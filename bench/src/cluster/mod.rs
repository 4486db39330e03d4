//! Replicas of the gateway on loopback, with a real store, behind nginx in round-robin.

mod balancer;
pub mod cost;
pub mod drill;
mod store;
mod verdict;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use self::store::Store;
use crate::child::Child;
use crate::pin::Cores;
use crate::proxy::gateway;

const REPLICAS: usize = 3;

#[derive(Clone, clap::Args)]
pub struct Programs {
    /// The eraspan binary
    #[arg(long, value_name = "PATH")]
    pub gateway: PathBuf,
    /// valkey-server or redis-server
    #[arg(long, value_name = "PATH")]
    pub store: PathBuf,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    programs: Programs,
    /// The replicas' config, less its store
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Where the logs and the store's data go
    #[arg(long, value_name = "FOLDER")]
    folder: PathBuf,
}

#[derive(Clone, Copy)]
struct Shape {
    replicas: usize,
    has_store: bool,
    /// Whether the balancer makes each connection a named client.
    names_clients: bool,
    cores: Option<Cores>,
}

impl Shape {
    const FULL: Shape = Shape { replicas: REPLICAS, has_store: true, names_clients: false, cores: None };
}

struct Replica {
    process: Child,
    address: SocketAddr,
}

/// The fields are in the order in which they end.
struct Cluster {
    /// The balancer's.
    address: SocketAddr,
    _balancer: Child,
    replicas: Vec<Replica>,
    store: Store,
}

impl Cluster {
    async fn start(programs: &Programs, shape: Shape, mut config: Value, folder: &Path) -> Result<Cluster> {
        let (own_core, other_core) = shape.cores.map(|cores| (cores.subject, cores.load)).unzip();
        std::fs::create_dir_all(folder)?;
        let store = Store::start(&programs.store, other_core, folder).await?;
        if shape.has_store {
            config["eraspan"]["store"] = store.url().into();
        }
        let file = folder.join("mcp.json");
        std::fs::write(&file, config.to_string())?;
        let mut replicas = Vec::new();
        for number in 1..=shape.replicas {
            let home = folder.join(format!("replica-{number}"));
            std::fs::create_dir_all(&home)?;
            let (process, address) = gateway::serve(&programs.gateway, own_core, &file, &home).await?;
            replicas.push(Replica { process, address });
        }
        let addresses: Vec<_> = replicas.iter().map(|replica| replica.address).collect();
        let (_balancer, address) =
            balancer::start(&addresses, shape.names_clients, other_core, folder).await?;
        Ok(Cluster { address, _balancer, replicas, store })
    }
}

/// Runs a cluster for another program to test, until it is dropped.
pub async fn serve(Options { programs, config, folder }: &Options) -> Result<()> {
    let config = serde_json::from_slice(&std::fs::read(config)?)?;
    let cluster = Cluster::start(programs, Shape::FULL, config, folder).await?;
    eprintln!("the balancer is at http://{}/", cluster.address);
    std::future::pending().await
}
