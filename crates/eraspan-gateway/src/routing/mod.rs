//! Which server a request goes to, and how a new config changes the servers behind each endpoint.

mod app_views;
mod combined;
mod description;
mod endpoint;
mod instructions;
mod links;
mod lists;
mod owners;
mod resources;
mod search;
mod server_set;
mod staleness;
mod table;
mod tenants;
mod view;

pub use self::search::{OWN_TOOLS as SEARCH_TOOLS, SEARCH as SEARCH_TOOL};
pub(crate) use self::server_set::ServerSet;
