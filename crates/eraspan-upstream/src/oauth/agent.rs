//! The OAuth client for one server. The other files of this folder add the steps of a login to it.

use eraspan_core::{Error, Result, printable};
use http::HeaderMap;
use parking_lot::Mutex;
use url::{Position, Url};

use super::address_class::AddressClass;
use super::fetch::shown;
use super::{Grant, OAuth, refused};
use crate::net::proxy::{proxy_for, to_uri};

pub struct Agent {
    pub url: Url,
    pub settings: OAuth,
    /// The configured headers, which go only to the server's own origin.
    pub headers: HeaderMap,
    /// The outermost address that its name has had, so that a name that is moved inwards gains nothing.
    reach: Mutex<Option<AddressClass>>,
    /// The kinds of workaround that have been logged.
    warned: Mutex<Vec<&'static str>>,
}

impl Agent {
    pub fn new(url: Url, settings: OAuth, headers: HeaderMap) -> Agent {
        Agent {
            reach: Mutex::new(AddressClass::of_host(&url)),
            url,
            settings,
            headers,
            warned: Mutex::default(),
        }
    }

    /// Logs a workaround once, since discovery is repeated for as long as a login is missing.
    pub(super) fn warn_once(&self, kind: &'static str, what: &str) {
        let mut warned = self.warned.lock();
        if !warned.contains(&kind) {
            warned.push(kind);
            tracing::warn!("the login to {}: {}", shown(&self.url), printable(what));
        }
    }

    pub(super) fn note_address_class(&self, reach: AddressClass) {
        let mut known = self.reach.lock();
        *known = Some(known.map_or(reach, |known| known.min(reach)));
    }

    /// A name that only a proxy has looked up counts as public.
    pub(super) fn reach(&self) -> AddressClass {
        self.reach.lock().unwrap_or(AddressClass::Public)
    }

    pub fn is_machine(&self) -> bool {
        self.settings.grant == Grant::ClientCredentials
    }

    /// The server's URL as a resource: with no query, and no slash for an empty path.
    pub fn canonical_url(&self) -> String {
        let path = Some(&self.url[Position::BeforePath..Position::AfterPath]).filter(|path| *path != "/");
        self.url.origin().ascii_serialization() + path.unwrap_or_default()
    }

    /// Refuses a server that would get its tokens in the clear.
    pub fn check_server(&self) -> Result<()> {
        let is_proxied = || to_uri(&self.url).is_some_and(|uri| proxy_for(&uri).is_some());
        if self.url.scheme() == "http" && !self.settings.allow_http && is_proxied() {
            return Err(refused(
                "its tokens would pass the proxy over plain http; add its host to NO_PROXY, or set `allow_http`",
            ));
        }
        self.check_scheme(&self.url).map_err(|why| refused(format!("it wants a token, but {why}")))
    }

    /// Says that the user must log in, and how.
    pub fn needs_login(&self, why: &str) -> Error {
        match &self.settings.login_command {
            Some(command) => refused(format!("{why}; run `{command}`")).with_login_hint(Some(command)),
            None => refused(why),
        }
    }
}
