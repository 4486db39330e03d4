//! The formats and keys of stored logins.
//!
//! A [`Login`] is kept for each issuer and resource. A [`Pointer`] for each server's URL leads to it with no
//! discovery.

use std::time::{Duration, SystemTime};

use eraspan_core::seal::hashed_name;
use eraspan_core::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::address_class::AddressClass;
use super::agent::Agent;
use super::{Lock, misconfigured};

const VERSION: u64 = 1;
/// These shape only the login itself, so its tokens also serve commands that lack them.
const PARAMS_OUTSIDE_KEY: [&str; 2] = ["access_type", "prompt"];
/// Longer than a holder can take over its one request.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// Seconds since 1970. Unlike an `Instant`, it counts the time for which the machine slept.
pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Pointer {
    pub issuer: String,
    pub resource: String,
}

/// All that it takes to get tokens from one issuer for one resource.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Account {
    #[serde(flatten)]
    pub pointer: Pointer,
    pub token_url: String,
    pub revocation_url: Option<String>,
    /// Where the server was when these URLs were discovered.
    pub reach: AddressClass,
    pub client: Client,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub id: String,
    /// Only one that a registration gave. A configured one stays where the user put it.
    pub secret: Option<String>,
    /// Its `token_endpoint_auth_method`.
    pub method: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Login {
    #[serde(flatten)]
    pub account: Account,
    /// Those that were asked for.
    pub scopes: Vec<String>,
    /// Those that the server has wanted since, from a process that could open no browser.
    pub wanted_scopes: Vec<String>,
    pub tokens: Option<Tokens>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    pub renew_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    record: T,
}

#[derive(Deserialize)]
struct Anything {}

impl Agent {
    fn configured_client(&self) -> &str {
        self.settings.client_id.as_deref().unwrap_or_default()
    }

    /// Settings that choose whose token it is, or for what, have logins of their own. With none of them set, nothing
    /// is added, so that stored logins keep their keys.
    fn key(&self, kind: &str, parts: &[&str]) -> String {
        let mut parts: Vec<Value> = parts.iter().copied().map(Value::from).collect();
        let params = self.settings.authorize_params.iter();
        let params = params.filter(|(name, _)| !PARAMS_OUTSIDE_KEY.contains(&name.as_str()));
        parts.extend(params.map(|(name, value)| json!(["param", name, value])));
        parts.extend(self.settings.audience().map(|audience| json!(["audience", audience])));
        parts.extend(self.settings.use_id_token.then(|| json!(["id_token"])));
        format!("{kind}-{}", hashed_name(&Value::from(parts).to_string(), 16))
    }

    pub fn pointer_key(&self) -> String {
        let resource = self.settings.resource.as_deref().unwrap_or_default();
        self.key("server", &[&self.canonical_url(), self.configured_client(), resource])
    }

    /// With the origin in it, no configured resource can lead one server to the tokens of another.
    pub(super) fn login_key(&self, Pointer { issuer, resource }: &Pointer) -> String {
        self.key(
            "login",
            &[issuer, resource, &self.url.origin().ascii_serialization(), self.configured_client()],
        )
    }

    /// Whatever is written has been read first, so a record that fails here is never replaced.
    pub async fn load<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let store = &self.settings.store;
        let Some(text) = store.load(key).await? else { return Ok(None) };
        // The parser's own words may quote a token.
        let why = match serde_json::from_str(&text) {
            Ok(Versioned { version: VERSION, record }) => return Ok(Some(record)),
            _ if serde_json::from_str::<Versioned<Anything>>(&text)
                .is_ok_and(|any| any.version > VERSION) =>
            {
                "was written by a newer eraspan; upgrade this one, or remove it and log in again"
            }
            _ => "is damaged; remove it and log in again",
        };
        Err(misconfigured(format!("{} {why}", store.locate(key))))
    }

    pub async fn save(&self, key: &str, record: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(&Versioned { version: VERSION, record })
            .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?;
        self.settings.store.save(key, &text).await
    }

    pub async fn lock(&self, key: &str) -> Result<Lock> {
        let store = &self.settings.store;
        tokio::time::timeout(LOCK_TIMEOUT, store.lock(key)).await.unwrap_or_else(|_| {
            let why = format!("another process has held {} for {LOCK_TIMEOUT:?}; end it", store.locate(key));
            Err(Error::new(ErrorKind::Timeout, why))
        })
    }

    /// Leads from the server's URL to this login from now on.
    pub(super) async fn point_to(&self, pointer: &Pointer) -> Result<()> {
        let key = self.pointer_key();
        if self.load(&key).await?.as_ref() == Some(pointer) { Ok(()) } else { self.save(&key, pointer).await }
    }
}
