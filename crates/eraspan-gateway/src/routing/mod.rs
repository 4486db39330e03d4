//! Which server a request goes to, and how a new config changes the servers behind each endpoint.

mod candidates;
mod combined;
mod description;
mod endpoint;
mod lists;
mod resources;
mod server_set;
mod staleness;
mod subscriptions;
mod table;
mod tenants;
mod view;

pub(crate) use self::server_set::ServerSet;
