//! Validates the tokens, rules and certificate that protect a port. Only `serve` does that, since only it sees all
//! tokens.

use std::net::SocketAddr;
use std::path::PathBuf;

use eraspan::Result;
use eraspan::edge::HttpOptions;
use eraspan_edge::http::Tokens;

use super::auth::{SHORTEST_TOKEN, TOKEN_REMEDY, TlsFiles};
use super::rules::{EVERYONE, OPERATOR, PRINCIPAL_PREFIX};
use super::{Config, Settings, invalid};
use crate::tls::Tls;

/// Accepts `ERASPAN_TOKEN`, if that is set, as the token of the principal `default`.
pub fn guard_by_environment(http: &mut HttpOptions) -> Result<()> {
    let token = std::env::var_os("ERASPAN_TOKEN").map(|token| token.to_string_lossy().into_owned());
    if token.as_ref().is_some_and(|token| (1..SHORTEST_TOKEN).contains(&token.trim().len())) {
        return Err(invalid(format!(
            "ERASPAN_TOKEN needs at least {SHORTEST_TOKEN} characters; {TOKEN_REMEDY}"
        )));
    }
    eraspan_edge::http::add_default_token(http, token.as_deref())
}

impl Config {
    /// Speaks https with these files, in place of any that the config names.
    pub fn use_certificate(&mut self, certificate: PathBuf, key: PathBuf) {
        self.settings.tls_files = Some(TlsFiles { certificate: Some(certificate), key: Some(key) });
    }

    /// Reads the certificate's files, if there are any.
    pub fn load_certificate(&mut self) -> Result<()> {
        if let Some(TlsFiles { certificate: Some(certificate), key: Some(key) }) = &self.settings.tls_files {
            self.settings.tls = Some(Tls::load(certificate, key)?);
        }
        Ok(())
    }

    /// Adds `ERASPAN_TOKEN`, and refuses rules that would silently hold for nobody.
    pub fn prepare_guard(&mut self, allow_anonymous: bool) -> Result<()> {
        let settings = &mut self.settings;
        guard_by_environment(&mut settings.http)?;
        settings.check_rules().map_err(invalid)?;
        let public = settings.oauth.as_ref().and_then(|oauth| oauth.resource.as_ref()?.url.host_str());
        settings.http.allowed_hosts.extend(public.map(String::from));
        // The library's own check knows only of static tokens.
        settings.http.allow_anonymous = allow_anonymous || settings.authenticates();
        Ok(())
    }

    /// Takes in the address that was bound.
    pub fn listen_on(&mut self, own: SocketAddr) -> Result<()> {
        self.skip_own_address(own);
        let lacks_resource = self.settings.oauth.as_ref().is_some_and(|oauth| oauth.resource.is_none());
        if lacks_resource && !own.ip().to_canonical().is_loopback() {
            return Err(invalid(format!(
                "on {own}, auth.oauth needs \"resource\": the https URL of /mcp as clients address it"
            )));
        }
        Ok(())
    }
}

impl Settings {
    fn check_rules(&self) -> Result<(), String> {
        let (rules, has_oauth) = (&self.rules, self.oauth.is_some());
        if !rules.scopes.is_empty() && !has_oauth {
            return Err(
                "auth.scopes holds only for OAuth tokens; add auth.oauth, or use auth.principals".into()
            );
        }
        let is_issuers = |name: &str| has_oauth && name.starts_with(PRINCIPAL_PREFIX);
        if let Some(name) = Tokens::of(&self.http).principals().find(|name| is_issuers(name)) {
            return Err(format!(
                "\"{name:.80}\" in auth.tokens would be a user of the issuer; give it another name"
            ));
        }
        let is_someone = |name: &str| {
            [EVERYONE, OPERATOR].contains(&name)
                || is_issuers(name)
                || Tokens::of(&self.http).principals().any(|known| known == name)
        };
        if let Some(name) = rules.principals.keys().find(|name| !is_someone(name)) {
            return Err(format!(
                "\"{name:.80}\" in auth.principals is not a known principal; name a principal of auth.tokens, \"{EVERYONE}\", \
                 or with auth.oauth a user as \"{PRINCIPAL_PREFIX}<sub>\""
            ));
        }
        if self.names_auth() && !self.authenticates() {
            return Err(
                "\"auth\" names no token; add \"tokens\" or \"oauth\" to it, or set ERASPAN_TOKEN".into()
            );
        }
        Ok(())
    }
}
