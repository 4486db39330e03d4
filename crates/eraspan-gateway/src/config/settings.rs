//! The settings under `"eraspan"`. To add one, add a line to [`Written`].

use std::path::PathBuf;
use std::time::Duration;

use eraspan::Revision;
use eraspan::edge::{EdgeOptions, HttpOptions};
use eraspan::upstream::UpstreamOptions;
use eraspan_cluster::StoreConfig;
use serde_json::{Value as Schema, json};

use super::auth::{Auth, ResourceServer, TlsFiles};
use super::field::Field;
use super::keys::{Count, Named, Setting, choices, keys, or_variable, set};
use super::providers::{Provider, ProviderConfig};
use super::rules::Rules;
use super::search::{SearchSettings, SearchSwitch};
use super::store::StorePlace;
use crate::tls::Tls;

/// Room for a hash and a few characters before it.
const SHORTEST_NAME_LIMIT: usize = 16;
const SMALLEST_MESSAGE_LIMIT: usize = 1_024;
const SMALLEST_BUDGET: usize = 1 << 20;

keys! {
    /// The settings of one file. The object is ours alone, so an unknown key is a mistake.
    Closed struct Written {
        /// The largest message, in bytes. The default is 64 MiB.
        "maxMessageBytes" max_message_bytes: Count<SMALLEST_MESSAGE_LIMIT>,
        /// How many bytes all messages in memory may take together. The default is 512 MiB, or four times "maxMessageBytes" if that is more.
        "maxBufferedBytes" max_buffered_bytes: Count<SMALLEST_BUDGET>,
        /// How many legacy sessions may be open. The default is 10000.
        "maxSessions" max_sessions: Count<1>,
        /// How many clients' connections may be open. Each open stream holds one. The default is 20000.
        "maxConnections" max_connections: Count<1>,
        /// How many child processes may run. The default is 256.
        "maxChildren" max_children: Count<1>,
        /// How long a session lasts with no request and no open stream. The default is "30m".
        "sessionIdleTimeout" session_idle_timeout: Duration,
        /// The "listTimeout" of the entries that set none. The default is "8s".
        "listTimeout" list_timeout: Duration,
        /// The longest name of a tool or prompt, with its prefix. The default is 64, and less for a host that adds a prefix of its own.
        "maxNameLength" max_name_length: Count<SHORTEST_NAME_LIMIT>,
        /// The revisions that clients may speak. The default is all.
        "protocols" protocols: Revisions,
        /// Origins beside loopback whose pages may call the gateway, or "*".
        "allowedOrigins" allowed_origins: Vec<String>,
        /// Names beside loopback under which the gateway may be addressed, or "*".
        "allowedHosts" allowed_hosts: Vec<String>,
        /// Who may use the gateway over HTTP. The default is anyone who reaches it.
        "auth" auth: Auth,
        /// The files with which the gateway speaks https. The default is plain HTTP.
        "tls" tls: TlsFiles,
        /// The Valkey or Redis that replicas share. It needs ERASPAN_KEY. The default is none.
        "store" store: StorePlace,
        /// The gateway's own tools and resources to offer, with the prefix "eraspan". The default is none.
        "builtins" builtins: Vec<Builtin>,
        /// Lists four tools that find and call all the others, in place of them: true, or an object. The default is false.
        "search" search: SearchSwitch,
        /// Programs that each add a value to the context of the calls that need one.
        "providers" providers: Named<Provider>,
    }
}

choices! {
    enum Builtin {
        Agents: "agents",
        Events: "events",
    }
}

pub(crate) struct Settings {
    pub edge: EdgeOptions,
    pub http: HttpOptions,
    pub oauth: Option<ResourceServer>,
    pub rules: Rules,
    pub(super) tls_files: Option<TlsFiles>,
    /// Loaded from those files.
    pub tls: Option<Tls>,
    pub store: Option<StoreConfig>,
    pub max_name_length: usize,
    pub list_timeout: Duration,
    /// Whether openings and lists wait for every server, whatever `list_timeout` says.
    pub waits_for_servers: bool,
    pub catalogue_folder: Option<PathBuf>,
    pub task_key_file: Option<PathBuf>,
    pub builtins: Vec<Builtin>,
    pub search: Option<SearchSettings>,
    /// Of two with one key the later counts.
    pub providers: Vec<ProviderConfig>,
    pub max_buffered_bytes: Option<usize>,
    max_children: Option<usize>,
    written: Vec<Written>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            edge: EdgeOptions::default(),
            http: HttpOptions::default(),
            oauth: None,
            rules: Rules::default(),
            tls_files: None,
            tls: None,
            store: None,
            max_name_length: 64,
            list_timeout: Duration::from_secs(8),
            waits_for_servers: false,
            catalogue_folder: None,
            task_key_file: None,
            builtins: Vec::new(),
            search: None,
            providers: Vec::new(),
            max_buffered_bytes: None,
            max_children: None,
            written: Vec::new(),
        }
    }
}

impl Settings {
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Gives a server what holds for all.
    pub fn apply_to(&self, options: &mut UpstreamOptions) {
        options.max_message_bytes = self.edge.max_message_bytes;
        options.log_folder = super::own_file::log_folder();
        set(&mut options.max_children, self.max_children);
    }

    /// Whether clients over HTTP need a token.
    pub fn authenticates(&self) -> bool {
        self.http.has_tokens() || self.oauth.is_some()
    }

    pub fn names_max_name_length(&self) -> bool {
        self.written.iter().any(|written| written.max_name_length.is_some())
    }

    pub(super) fn names_auth(&self) -> bool {
        self.written.iter().any(|written| written.auth.is_some())
    }

    /// Whether these differ from `running` in more than a reload can change, which is who may call.
    pub fn need_a_restart(&self, running: &Settings) -> bool {
        let fixed = |settings: &Settings| {
            let written = settings.written.iter().map(|written| Written { auth: None, ..written.clone() });
            let public = settings.oauth.as_ref().and_then(|oauth| oauth.resource.clone());
            (written.filter(|written| *written != Written::default()).collect::<Vec<_>>(), public)
        };
        fixed(self) != fixed(running) || self.authenticates() != running.authenticates()
    }

    /// Lays one file's settings over these.
    pub(super) fn read(&mut self, settings: &Field<'_>, is_reload: bool) -> Result<(), String> {
        let written = Written::read(settings)?;
        self.written.push(written.clone());
        set(&mut self.edge.max_message_bytes, written.max_message_bytes.map(|count| count.0));
        set(&mut self.edge.max_sessions, written.max_sessions.map(|count| count.0));
        set(&mut self.edge.max_connections, written.max_connections.map(|count| count.0));
        self.max_buffered_bytes = written.max_buffered_bytes.map(|count| count.0).or(self.max_buffered_bytes);
        self.max_children = written.max_children.map(|count| count.0).or(self.max_children);
        set(&mut self.edge.session_idle_timeout, written.session_idle_timeout);
        set(&mut self.max_name_length, written.max_name_length.map(|count| count.0));
        set(&mut self.list_timeout, written.list_timeout);
        set(&mut self.edge.revisions, written.protocols.map(|revisions| revisions.0));
        set(&mut self.http.allowed_origins, written.allowed_origins);
        set(&mut self.http.allowed_hosts, written.allowed_hosts);
        set(&mut self.builtins, written.builtins);
        set(&mut self.search, written.search.map(|switch| switch.0));
        if let Some((Named(providers), field)) = written.providers.zip(settings.get("providers")) {
            for ((_, provider), field) in providers.into_iter().zip(field.members()?) {
                self.providers.push(ProviderConfig::load(&field, provider)?);
            }
        }
        if let Some((tls, field)) = written.tls.zip(settings.get("tls")) {
            if tls.certificate.is_none() || tls.key.is_none() {
                return Err(field.fault("needs both \"cert\" and \"key\""));
            }
            self.tls_files = Some(tls);
        }
        if let Some((place, field)) = written.store.zip(settings.get("store")) {
            self.store = Some(place.with_keys(&field)?);
        }
        let Some((auth, field)) = written.auth.zip(settings.get("auth")) else { return Ok(()) };
        auth.check(&field, is_reload)?;
        for (principal, token) in auth.tokens.iter().flat_map(|tokens| &tokens.0) {
            self.http.add_token(principal, token);
        }
        self.oauth = auth.oauth.or(self.oauth.take());
        self.rules.principals.extend(auth.principals.into_iter().flat_map(|rules| rules.0));
        self.rules.scopes.extend(auth.scopes.into_iter().flat_map(|rules| rules.0));
        Ok(())
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Revisions(Vec<Revision>);

impl Setting for Revisions {
    fn read(field: &Field<'_>) -> Result<Revisions, String> {
        let known: Vec<(&str, Revision)> =
            Revision::ALL.iter().map(|revision| (revision.name(), *revision)).collect();
        let revisions: Vec<Revision> =
            field.items()?.iter().map(|item| item.choice(&known)).collect::<Result<_, _>>()?;
        if revisions.is_empty() {
            Err(field.fault("must name at least one revision"))
        } else {
            Ok(Revisions(revisions))
        }
    }

    fn schema() -> Schema {
        let names: Vec<&str> = Revision::ALL.iter().map(|revision| revision.name()).collect();
        json!({"type": "array", "minItems": 1, "items": or_variable(json!({"enum": names}))})
    }
}
