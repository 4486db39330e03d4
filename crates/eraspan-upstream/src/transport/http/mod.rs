//! The two HTTP transports, and the client that both use.

mod client;
mod cookies;
mod events;
mod http1;
pub mod sse;
pub mod streamable;

use http::{HeaderName, HeaderValue};

pub use self::client::HttpClient;
pub use self::events::EventStream;
pub use self::http1::Incoming;

/// The protocol's headers for one HTTP request.
pub type Headers = Vec<(HeaderName, HeaderValue)>;
