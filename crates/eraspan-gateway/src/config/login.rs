//! An entry's `"oauth"`, and what every server at a URL needs for a login.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use eraspan::upstream::oauth::{self, CredentialStore, FileStore, OAuth, PrivateKey};
use eraspan_cluster::{Credentials, SharedStore};
use serde_json::{Value as Schema, json};

use super::field::Field;
use super::keys::{Count, Named, Setting, choices, keys, set};
use super::values::{PLACEHOLDER, has_placeholder};
use super::{Config, nesting, own_file};

keys! {
    /// How to log in to a server.
    Closed struct LoginKeys {
        /// With false, a server that wants a token just fails. The default is true.
        "enabled" enabled: bool,
        /// With "client_credentials", eraspan gets tokens as itself, with no browser. The default is "authorization_code".
        "grant" grant: Grant,
        /// The id of a client that is registered at the issuer. The default is to register one.
        "clientId" client_id: String,
        /// That client's secret.
        "clientSecret" client_secret: String,
        /// A PEM file with that client's private key, in place of a secret.
        "privateKeyFile" private_key_file: PathBuf,
        /// The key's "kid".
        "keyId" key_id: String,
        /// How the key signs, such as "PS256". The default follows from the key.
        "signingAlgorithm" signing_algorithm: String,
        /// The https URL of a client ID metadata document, for issuers that take those.
        "clientMetadataUrl" client_metadata_url: String,
        /// The name under which a client is registered. The default is "eraspan".
        "clientName" client_name: String,
        /// The only authorization server to use. It may be at a private address.
        "issuer" issuer: String,
        /// An issuer to use even if the server names only others, in place of "issuer".
        "authorizationServer" authorization_server: String,
        /// Lets the issuer's metadata name another issuer. The default is false.
        "skipIssuerMetadataValidation" skip_issuer_metadata_validation: bool,
        /// Takes an issuer that lists no PKCE method to have S256. The default is false.
        "assumePkce" assume_pkce: bool,
        /// Where the issuer's metadata is, if not at a well-known URL.
        "authServerMetadataUrl" metadata_url: String,
        /// The authorization endpoint, in place of the discovered one.
        "authorizationUrl" authorization_url: String,
        /// The token endpoint, in place of the discovered one.
        "tokenUrl" token_url: String,
        /// The scopes to ask for at first. The default is those that the server names.
        "scopes" scopes: Scopes,
        /// The "resource" parameter; "" for none. The default is the one that the server names.
        "resource" resource: String,
        /// Sent as the "audience" parameter, in the authorization request and in each token request.
        "audiences" audiences: Vec<String>,
        /// Further parameters of the authorization request, such as "prompt".
        "authorizeParams" authorize_params: Named<String>,
        /// Sends the server the OpenID ID token in place of the access token. The default is false.
        "useIdToken" use_id_token: bool,
        /// Where the browser is sent back to. The default is http://127.0.0.1:PORT/callback, on a free port.
        "redirectUri" redirect_uri: String,
        /// Short for a "redirectUri" of http://localhost:PORT/callback.
        "callbackPort" callback_port: Count<1>,
        /// Lets tokens go over plain http to hosts that are not loopback. The default is false.
        "allowHttp" allow_http: bool,
        /// How long the user may take to log in. The default is "5m".
        "loginTimeout" login_timeout: Duration,
    }
}

choices! {
    enum Grant {
        AuthorizationCode: "authorization_code",
        ClientCredentials: "client_credentials",
    }
}

/// A list, or one string with spaces.
#[derive(Clone, PartialEq)]
pub(crate) struct Scopes(Vec<String>);

impl Setting for Scopes {
    fn read(field: &Field<'_>) -> Result<Scopes, String> {
        let texts = if field.items().is_ok() { Vec::read(field)? } else { vec![field.text()?] };
        Ok(Scopes(texts.iter().flat_map(|text| text.split_whitespace()).map(String::from).collect()))
    }

    fn schema() -> Schema {
        json!({"type": ["array", "string"], "items": {"type": "string"}})
    }
}

/// The keys, or just whether it is on.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Login {
    keys: Box<LoginKeys>,
    /// What the key's file holds, so that a new key makes a new entry.
    pem: Option<String>,
}

impl Setting for Login {
    fn read(field: &Field<'_>) -> Result<Login, String> {
        if !field.node.is_table() {
            let enabled = field.flag().map_err(|_| field.fault("must be an object, or false"))?;
            return Ok(Login {
                keys: Box::new(LoginKeys { enabled: Some(enabled), ..LoginKeys::default() }),
                pem: None,
            });
        }
        let keys = Box::new(LoginKeys::read(field)?);
        let at = |key| field.get(key).unwrap_or(*field);
        for (key, value) in [("clientId", &keys.client_id), ("clientSecret", &keys.client_secret)] {
            if value.as_deref().is_some_and(has_placeholder) {
                return Err(at(key).fault(PLACEHOLDER));
            }
        }
        let pem = keys.private_key_file.as_deref().map(eraspan_core::files::read_text).transpose();
        Ok(Login { pem: pem.map_err(|why| at("privateKeyFile").fault(format!("is wrong: {why}")))?, keys })
    }

    fn schema() -> Schema {
        json!({"anyOf": [bool::schema(), LoginKeys::schema()]})
    }
}

impl Login {
    pub(super) fn settings(self) -> Result<Option<OAuth>, String> {
        let (keys, mut oauth) = (*self.keys, OAuth::default());
        if keys.enabled == Some(false) {
            return Ok(None);
        }
        if let Some(pem) = &self.pem {
            let key = PrivateKey::from_pem(pem, keys.signing_algorithm.as_deref());
            oauth.private_key =
                Some(keys.key_id.into_iter().fold(key.map_err(|why| why.to_string())?, PrivateKey::with_id));
        }
        if keys.grant == Some(Grant::ClientCredentials) {
            oauth.grant = oauth::Grant::ClientCredentials;
        }
        // Hosts' templates leave these empty.
        oauth.client_id = keys.client_id.filter(|id| !id.is_empty());
        oauth.client_secret = keys.client_secret.filter(|secret| !secret.is_empty());
        oauth.scopes = keys.scopes.map(|Scopes(scopes)| scopes).filter(|scopes| !scopes.is_empty());
        oauth.client_metadata_url = keys.client_metadata_url;
        keys.client_name.into_iter().for_each(|name| oauth.client_metadata.set("client_name", name));
        if keys.issuer.is_some() && keys.authorization_server.is_some() {
            return Err(r#""issuer" and "authorizationServer" both name the issuer; remove one"#.into());
        }
        oauth.allow_unlisted_issuer = keys.authorization_server.is_some();
        oauth.issuer = keys.issuer.or(keys.authorization_server);
        set(&mut oauth.skip_issuer_metadata_validation, keys.skip_issuer_metadata_validation);
        set(&mut oauth.assume_pkce, keys.assume_pkce);
        oauth.audiences =
            keys.audiences.into_iter().flatten().filter(|audience| !audience.is_empty()).collect();
        oauth.authorize_params = keys.authorize_params.into_iter().flat_map(|Named(params)| params).collect();
        set(&mut oauth.use_id_token, keys.use_id_token);
        oauth.metadata_url = keys.metadata_url;
        oauth.authorization_url = keys.authorization_url;
        oauth.token_url = keys.token_url;
        oauth.resource = keys.resource;
        let on_port = keys.callback_port.map(|Count(port)| format!("http://localhost:{port}/callback"));
        set(&mut oauth.redirect_uri, keys.redirect_uri.or(on_port));
        set(&mut oauth.allow_http, keys.allow_http);
        set(&mut oauth.login_timeout, keys.login_timeout);
        oauth.check().map(|()| Some(oauth))
    }
}

/// A word as a shell must be given it.
pub fn quoted(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_./:@".contains(character);
    match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word.to_owned(),
        _ if cfg!(windows) => format!("\"{word}\""),
        _ => shlex::try_quote(word).unwrap_or_default().into_owned(),
    }
}

/// The flags that name these files from any folder. The user's own config needs none.
pub(super) fn config_flags(files: &[PathBuf]) -> String {
    if matches!((files, own_file::path()), ([only], Some(own)) if nesting::is_same_file(only, &own)) {
        return String::new();
    }
    let absolute = files.iter().map(|file| std::path::absolute(file).unwrap_or_else(|_| file.clone()));
    absolute.map(|file| format!(" --config {}", quoted(&file.to_string_lossy()))).collect()
}

impl Config {
    /// Where the logins of its servers are kept, for the gateway and for every command.
    fn credential_store(&self) -> Arc<dyn CredentialStore> {
        match self.settings.store.clone() {
            Some(store) => Arc::new(Credentials::new(move || SharedStore::open(&store))),
            None => Arc::new(FileStore::of_user()),
        }
    }

    /// The login settings of each server that has any, with its name.
    pub fn logins(&mut self) -> impl Iterator<Item = (&str, &mut OAuth)> {
        let servers = self.servers.iter_mut();
        servers.filter_map(|server| Some((&*server.name, server.options.as_mut().ok()?.oauth.as_mut()?)))
    }

    /// Makes each server that wants a token just fail.
    pub fn disable_logins(&mut self) {
        for options in self.servers.iter_mut().filter_map(|server| server.options.as_mut().ok()) {
            options.oauth = None;
        }
    }

    /// Gives each server the store, and its command: `eraspan login` and the `arguments` for its name.
    pub(super) fn prepare_logins(&mut self, arguments: impl Fn(&str) -> String) {
        let store = self.credential_store();
        for (name, oauth) in self.logins() {
            oauth.store = store.clone();
            oauth.login_command = Some(format!("eraspan login {}", arguments(name)));
        }
    }
}
