//! Sends a hook's event to a gateway or to an app over HTTP.

use std::str::FromStr;

use eraspan::server::HandlerResult;
use eraspan::{Json, Object, Result};
use eraspan_core::io::is_loopback;
use eraspan_core::printable;
use http::StatusCode;
use url::Url;

use crate::Hook;

/// Where a gateway takes events.
pub const HOOK_PATH: &str = "/hook";
/// Names the host. A page of another site cannot send it without asking first.
pub const HOOK_HEADER: &str = "x-eraspan-hook";

const MAX_REPLY_BYTES: usize = 64 << 10;

/// A gateway's URL, at which a token is safe and which holds no secret itself.
#[derive(Clone, Debug)]
pub(crate) struct GatewayUrl(Url);

impl FromStr for GatewayUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<GatewayUrl, &'static str> {
        let is_safe = |url: &Url| {
            let is_bare = url.username().is_empty() && url.password().is_none();
            let is_local = url.scheme() == "http" && url.host_str().is_some_and(is_loopback);
            is_bare
                && url.query().is_none()
                && url.fragment().is_none()
                && (url.scheme() == "https" || is_local)
        };
        Url::parse(text).ok().filter(is_safe).map(GatewayUrl).ok_or(
            "--gateway must be an https URL, or an http one on loopback, with no user and no query; \
             the token goes in ERASPAN_TOKEN",
        )
    }
}

impl GatewayUrl {
    fn hook_url(&self) -> HandlerResult<Url> {
        let base = self.0.as_str().trim_end_matches('/');
        // People know their gateway by the URL that their clients have.
        let base = base.strip_suffix("/mcp").filter(|_| self.0.path() != "/").unwrap_or(base);
        Ok(format!("{base}{HOOK_PATH}").parse()?)
    }

    /// Gives what the hook is to print.
    pub async fn report(&self, hook: &Hook) -> HandlerResult<Option<Json>> {
        let token = std::env::var("ERASPAN_TOKEN")
            .ok()
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty());
        let mut request = http::Request::post("/")
            .header("content-type", "application/json")
            .header(HOOK_HEADER, hook.dialect.name());
        if let Some(token) = &token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request
            .body(hook.essence()?.to_string().into())
            .map_err(|_| "ERASPAN_TOKEN has a control character")?;
        let response = eraspan_upstream::net::fetch(&self.hook_url()?, request, MAX_REPLY_BYTES).await;
        let (response, body) = response.map_err(|error| format!("the gateway at {error}"))?.into_parts();
        let remedy = match response.status {
            StatusCode::NO_CONTENT => return Ok(None),
            // Only the text is taken, so that nothing at this URL can make a hook print a permission decision.
            StatusCode::OK => match Object::parse(body).ok().as_ref().and_then(Hook::text_of) {
                Some(text) => return Ok(hook.carries_context().then(|| hook.output(&text))),
                None => return Err("the gateway's reply is no hook's output; check --gateway".into()),
            },
            StatusCode::UNAUTHORIZED => {
                "set ERASPAN_TOKEN to a token of it, where the host is started".into()
            }
            StatusCode::NOT_FOUND => {
                "--gateway must be the URL of `eraspan serve` or an app's `serve`, or of its /mcp".into()
            }
            _ => {
                let said = String::from_utf8_lossy(body.trim_ascii()).into_owned();
                printable(&format!(
                    "{:.300}",
                    token.iter().fold(said, |said, token| said.replace(token, "***"))
                ))
            }
        };
        Err(format!("the gateway answered with HTTP {}: {remedy}", response.status.as_u16()).into())
    }
}
