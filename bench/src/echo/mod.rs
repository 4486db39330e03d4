//! A strict MCP server of one era, with the one tool `echo {text}`.

pub mod http;
mod message;
pub mod methods;
pub mod stdio;

use std::io;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;

use self::methods::Echo;
use crate::protocol::Era;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    era: Era,
    /// Serve HTTP on this loopback address instead of stdio
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// List this many tools, and let a modern client cache a list of more than one
    #[arg(long, default_value_t = 1)]
    tools: usize,
    /// Announce a change of the tools after each call, as a legacy server on stdio
    #[arg(long, conflicts_with = "listen")]
    announce: bool,
}

pub fn serve(options: &Options) -> Result<()> {
    let echo = Echo::new(options.era, options.tools, options.announce);
    let Some(address) = options.listen else {
        return Ok(stdio::serve(&echo, io::stdin().lock(), io::stdout().lock())?);
    };
    ensure!(address.ip().is_loopback(), "{address} is not a loopback address");
    crate::runtime()?.block_on(async {
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("could not bind {address}"))?;
        http::serve(echo, listener).await
    })
}
