//! `eraspan tap`: relays bytes unchanged, and records them.

mod body;
mod http;
mod mask;
mod record;
mod stdio;

pub use self::http::relay_http;
pub use self::record::Record;
pub use self::stdio::relay_stdio;
