//! Reading and writing that the edge and the upstream side both need.

#[cfg(feature = "http")]
pub mod collect;
pub mod frame_charge;
pub mod gather;
pub mod pipe;
pub mod write_batch;
pub mod write_timeout;

/// The `Mcp-Param-*` headers that the edge did not recognise, as an extension of a caller. An intermediary must pass them on.
#[cfg(feature = "http")]
pub struct ForwardedHeaders(pub Vec<(http::HeaderName, http::HeaderValue)>);

/// The address in the host part of a URL, unless that is a name.
pub fn ip_address(host: &str) -> Option<std::net::IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || ip_address(host).is_some_and(|address| address.to_canonical().is_loopback())
}
