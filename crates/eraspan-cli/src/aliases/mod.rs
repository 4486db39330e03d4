//! The flags of mcp-remote, supergateway and mcp-proxy.

mod headers;
mod listen;
mod login;
pub mod refused;
mod servers;

pub use self::listen::ListenAliases;
pub use self::servers::ServerAliases;

const HEADING: &str = "Flags of mcp-remote, supergateway and mcp-proxy";
