//! The gateway as an OAuth protected resource: its names, its metadata and its challenges.

use std::net::SocketAddr;
use std::sync::Arc;

use eraspan::{Json, Object};
use eraspan_edge::http::Denial;
use http::request::Parts;
use http::{StatusCode, header};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::jwt::Claims;
use super::short_scopes::ShortScopes;
use crate::config::ResourceServer;
use crate::config::rules::{Rules, Subject};

pub(crate) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
/// What could end a quoted text in a challenge.
const QUOTING: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b' ');

pub(super) struct Resource {
    issuer: String,
    /// What stands before `/mcp` in the gateway's URL. On loopback it has several names.
    bases: Vec<String>,
    audiences: Vec<String>,
    required_scopes: Vec<String>,
    /// What a client should ask for at first. It cannot see what a scope would add, so that is all of them.
    advertised_scopes: Vec<String>,
    short_scopes: ShortScopes,
}

/// The URL through which one request reached the gateway.
pub(super) struct Address {
    resource: Arc<Resource>,
    /// A place among its bases.
    base: usize,
    /// Empty, or the path of an endpoint.
    path: String,
}

impl Resource {
    pub fn new(written: &ResourceServer, rules: &Rules, scheme: &str, listening_on: SocketAddr) -> Resource {
        let bases = match &written.resource {
            Some(resource) => {
                let url = resource.url.as_str().trim_end_matches('/');
                vec![url.strip_suffix("/mcp").unwrap_or(url).to_owned()]
            }
            None => vec![
                format!("{scheme}://{listening_on}"),
                format!("{scheme}://localhost:{}", listening_on.port()),
            ],
        };
        let required_scopes: Vec<String> =
            written.scopes.iter().flatten().map(|scope| scope.0.clone()).collect();
        let granting = rules.granting_scopes().map(|(scope, _)| scope.to_owned());
        let further = granting.filter(|scope| !required_scopes.contains(scope));
        let audiences = written.audiences.clone().unwrap_or_default();
        Resource {
            short_scopes: ShortScopes::new(required_scopes.iter().chain(rules.scopes.keys()), &audiences),
            issuer: written.issuer.as_ref().map(|issuer| issuer.text.clone()).unwrap_or_default(),
            bases,
            audiences,
            advertised_scopes: required_scopes.iter().cloned().chain(further).collect(),
            required_scopes,
        }
    }

    /// `path` is the request's own, or the one that follows [`METADATA_PATH`].
    pub fn address(self: &Arc<Resource>, head: &Parts, path: &str) -> Address {
        let host = head.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let named = self.bases.iter().position(|base| base.split_once("://").map(|(_, site)| site) == host);
        let path = match path.trim_end_matches('/').rsplit_once('/') {
            Some((mount, "mcp")) => format!("{mount}/mcp"),
            Some((mount, "sse" | "messages")) => format!("{mount}/sse"),
            _ => String::new(),
        };
        Address { resource: self.clone(), base: named.unwrap_or_default(), path }
    }

    /// Who the token proves its sender to be, with its scopes under their configured names.
    pub fn subject_of(&self, claims: &Claims) -> Subject {
        Subject {
            principal: claims.subject.principal.clone(),
            scopes: Some(self.short_scopes.expand(claims)),
        }
    }

    pub fn has_required_scopes(&self, claims: &Claims) -> bool {
        let held = self.short_scopes.expand(claims);
        self.required_scopes.iter().all(|scope| held.contains(scope))
    }

    pub fn is_audience_of(&self, claims: &Claims, mount: Option<&str>) -> bool {
        claims.audiences.iter().any(|audience| self.is_audience(audience, mount))
    }

    /// A token for the whole gateway holds everywhere, and one for a server's own endpoint only at `mount`.
    fn is_audience(&self, audience: &str, mount: Option<&str>) -> bool {
        let names_us = |base: &String| {
            let (start, rest) = audience.split_at_checked(base.len())?;
            let rest = rest.trim_end_matches('/');
            let named = ["/mcp", "/sse"].iter().find_map(|endpoint| rest.strip_suffix(endpoint));
            let is_here = named.is_some_and(|named| {
                named.is_empty() || mount == Some(&*percent_decode_str(named).decode_utf8_lossy())
            });
            Some(is_same_base(start, base) && (rest.is_empty() || is_here))
        };
        self.audiences.iter().any(|accepted| accepted == audience)
            || self.bases.iter().any(|base| names_us(base) == Some(true))
    }
}

/// Scheme and host have no case, but a path has.
fn is_same_base(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) && one.splitn(4, '/').nth(3) == other.splitn(4, '/').nth(3)
}

impl Address {
    fn base(&self) -> &str {
        self.resource.bases.get(self.base).map_or("", String::as_str)
    }

    /// It is given for any endpoint's path, so that it does not tell which servers there are.
    pub fn metadata(&self) -> Object {
        let Resource { issuer, advertised_scopes, .. } = &*self.resource;
        let mut metadata = Object::new()
            .with("resource", format!("{}{}", self.base(), self.path))
            .with("authorization_servers", Json::array([issuer.as_str()]))
            .with("bearer_methods_supported", Json::array(["header"]))
            .with("resource_name", "eraspan");
        if !advertised_scopes.is_empty() {
            metadata.set("scopes_supported", Json::array(advertised_scopes.iter().map(String::as_str)));
        }
        metadata
    }

    /// `why` completes "the token …". There is none if the request had no token.
    pub fn unauthorized(&self, why: Option<&str>) -> Denial {
        let scopes = self.resource.advertised_scopes.join(" ");
        let Some(why) = why else { return self.challenge(Denial::no_token(), "", &scopes) };
        let denial = Denial::new(StatusCode::UNAUTHORIZED, format!("the token {why}; log in again"));
        self.challenge(
            denial,
            &format!("error=\"invalid_token\", error_description=\"the token {why}\", "),
            &scopes,
        )
    }

    pub fn insufficient_scope(&self, needed: Option<&str>) -> Denial {
        let required = self.resource.required_scopes.iter().map(String::as_str);
        let scopes =
            required.filter(|scope| Some(*scope) != needed).chain(needed).collect::<Vec<_>>().join(" ");
        let message =
            format!("this needs a token with the scope \"{scopes}\"; log in again, and ask for that");
        self.challenge(Denial::new(StatusCode::FORBIDDEN, message), "error=\"insufficient_scope\", ", &scopes)
    }

    fn challenge(&self, denial: Denial, error: &str, scopes: &str) -> Denial {
        let (base, path) = (self.base(), utf8_percent_encode(&self.path, QUOTING));
        let scope = if scopes.is_empty() { String::new() } else { format!(", scope=\"{scopes}\"") };
        let challenge = format!("Bearer {error}resource_metadata=\"{base}{METADATA_PATH}{path}\"{scope}");
        denial.with_header(header::WWW_AUTHENTICATE, &challenge)
    }
}
