//! Which proxy a request goes through, by the usual variables of the environment.

use eraspan_core::io::is_loopback;
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::{Position, Url};

pub fn to_uri(url: &Url) -> Option<Uri> {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]).parse().ok()
}

/// A proxy would take a loopback address for its own, and would see the credentials that were meant for us alone.
pub fn proxy_for(endpoint: &Uri) -> Option<Intercept> {
    let host = endpoint.host()?.trim_end_matches('.');
    if is_loopback(host) || host.ends_with(".localhost") || matches!(host, "0.0.0.0" | "[::]") {
        return None;
    }
    let exempt = variable("no_proxy");
    // The matcher takes `*` for every name, but for no IP address.
    if exempt.split(',').any(|host| host.trim() == "*") {
        return None;
    }
    let matcher = Matcher::builder().all(variable("all_proxy")).http(variable("http_proxy"));
    matcher.https(variable("https_proxy")).no(exempt).build().intercept(endpoint)
}

/// As in curl, the name in lower case wins, and an empty variable counts as unset.
fn variable(name: &str) -> String {
    let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    // Under CGI, a request's `Proxy` header sets HTTP_PROXY.
    let is_cgi = name == "http_proxy" && read("REQUEST_METHOD").is_some();
    read(name).or_else(|| if is_cgi { None } else { read(&name.to_uppercase()) }).unwrap_or_default()
}

/// Adds the proxy to a failure at this URL, since the answer or the silence may be the proxy's own.
pub fn name_proxy(url: &Url, failure: String) -> String {
    match to_uri(url).and_then(|uri| proxy_for(&uri)).map(|proxy| format!("the proxy {}", proxy.uri())) {
        Some(proxy) if !failure.contains(&proxy) => format!("{failure}; it is reached through {proxy}"),
        _ => failure,
    }
}
