//! A strict MCP server of one era, with the one tool `echo {text}`.

pub mod http;
mod message;
pub mod methods;
mod stdio;

use std::io;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;

use crate::protocol::Era;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    era: Era,
    /// Serve HTTP on this loopback address instead of stdio
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
}

pub fn serve(options: &Options) -> Result<()> {
    let Some(address) = options.listen else {
        return Ok(stdio::serve(options.era, io::stdin().lock(), io::stdout().lock())?);
    };
    ensure!(address.ip().is_loopback(), "{address} is not a loopback address");
    crate::runtime()?.block_on(async {
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("could not bind {address}"))?;
        http::serve(options.era, listener).await
    })
}
