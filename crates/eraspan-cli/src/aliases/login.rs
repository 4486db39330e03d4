//! The flags that say how to log in to a URL: our own, and those of mcp-remote and mcp-proxy.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use eraspan::Object;
use eraspan::upstream::oauth::{Grant, OAuth};
use eraspan_gateway::config::{Config, expand_flag, quoted};

use crate::failure::Failure;

const INFO: &str = "--static-oauth-client-info";
const METADATA: &str = "--static-oauth-client-metadata";
const SECRET: &str = "--client-secret";

#[derive(Args)]
#[command(next_help_heading = "Logging in to a URL (a config has \"oauth\" for these)")]
pub struct LoginFlags {
    /// The id of a client that is registered at the issuer
    #[arg(long, value_name = "ID", hide_short_help = true)]
    client_id: Option<String>,
    /// That client's secret; ${VAR} is filled in
    #[arg(long, value_name = "SECRET", hide_short_help = true)]
    client_secret: Option<String>,
    /// A scope to ask for, in place of those that the server names; repeatable
    #[arg(long, hide_short_help = true)]
    scope: Vec<String>,
    /// The only authorization server to use
    #[arg(long, value_name = "URL", hide_short_help = true)]
    issuer: Option<String>,
    /// An authorization server to use even if the server names only others
    #[arg(long, value_name = "URL", conflicts_with_all = ["issuer", "token_url", "token_endpoint"], hide_short_help = true)]
    authorization_server: Option<String>,
    /// Let the issuer's metadata name another issuer
    #[arg(long, hide_short_help = true)]
    skip_issuer_metadata_validation: bool,
    /// Take an issuer that lists no PKCE method to have S256
    #[arg(long, hide_short_help = true)]
    assume_pkce: bool,
    /// A further parameter of the authorization request; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value, hide_short_help = true)]
    authorize_param: Vec<(String, String)>,
    /// The https URL of a client ID metadata document, for issuers that take those
    #[arg(long, value_name = "URL", hide_short_help = true)]
    client_metadata_url: Option<String>,
    /// Send the server the OpenID ID token in place of the access token
    #[arg(long, hide_short_help = true)]
    use_id_token: bool,
    /// Get tokens with the client's id and secret, and no browser
    #[arg(long, hide_short_help = true)]
    client_credentials: bool,
    /// The same as --token-url, but with no resource parameter unless --resource gives one
    #[arg(
        long,
        value_name = "URL",
        requires = "client_credentials",
        conflicts_with = "token_url",
        hide_short_help = true
    )]
    token_endpoint: Option<String>,
    /// Get tokens from this endpoint with the client's id and secret, and no browser
    #[arg(long, value_name = "URL", hide_short_help = true)]
    token_url: Option<String>,
    /// The resource parameter, in place of the one that the server names
    #[arg(long, value_name = "URI", hide_short_help = true)]
    resource: Option<String>,
    /// Send no resource parameter
    #[arg(long, conflicts_with = "resource", hide_short_help = true)]
    disable_resource_parameter: bool,
    /// The port in the redirect URI, http://localhost:PORT/oauth/callback
    #[arg(long, value_name = "PORT", hide_short_help = true)]
    pub callback_port: Option<u16>,
    /// The host in that URI
    #[arg(long, value_name = "HOST", hide_short_help = true)]
    pub callback_host: Option<String>,
    /// The path in that URI
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    callback_path: Option<String>,
    /// How long the login may take
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..), hide_short_help = true)]
    auth_timeout: Option<u32>,
    /// A registered client, as an object with client_id and client_secret
    #[arg(long, value_name = "JSON|@FILE", conflicts_with = "client_id", hide_short_help = true)]
    static_oauth_client_info: Option<String>,
    /// Members of the registration, such as client_name and scope
    #[arg(long, value_name = "JSON|@FILE", hide_short_help = true)]
    static_oauth_client_metadata: Option<String>,
    /// Let tokens go over plain http to hosts that are not loopback
    #[arg(long, hide_short_help = true)]
    allow_http: bool,
    /// Never log in: a server that wants a token just fails
    #[arg(long, hide_short_help = true)]
    no_oauth: bool,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').unwrap_or_default();
    if key.trim().is_empty() {
        return Err("write it as KEY=VALUE, as in prompt=consent");
    }
    Ok((key.trim().to_owned(), value.to_owned()))
}

fn object_in(flag: &str, value: Option<&str>) -> Result<Object, Failure> {
    let Some(value) = value else { return Ok(Object::new()) };
    let text = match value.strip_prefix('@') {
        Some(file) => eraspan_core::files::read_text(Path::new(file)).map_err(Failure::usage)?,
        None => value.to_owned(),
    };
    Object::parse(text).map_err(|_| Failure::usage(format!("{flag} takes a JSON object, or @FILE with one")))
}

impl LoginFlags {
    /// Each of those that were given and concern one URL, with its value if it has one.
    fn given(&self) -> Vec<(&'static str, Option<String>)> {
        let with_values = [
            ("--client-id", self.client_id.clone()),
            (SECRET, self.client_secret.clone()),
            ("--issuer", self.issuer.clone()),
            ("--authorization-server", self.authorization_server.clone()),
            ("--client-metadata-url", self.client_metadata_url.clone()),
            ("--token-endpoint", self.token_endpoint.clone()),
            ("--token-url", self.token_url.clone()),
            ("--resource", self.resource.clone()),
            ("--callback-port", self.callback_port.map(|port| port.to_string())),
            ("--callback-host", self.callback_host.clone()),
            ("--callback-path", self.callback_path.clone()),
            ("--auth-timeout", self.auth_timeout.map(|seconds| seconds.to_string())),
            (INFO, self.static_oauth_client_info.clone()),
            (METADATA, self.static_oauth_client_metadata.clone()),
        ];
        let switches = [
            ("--disable-resource-parameter", self.disable_resource_parameter),
            ("--skip-issuer-metadata-validation", self.skip_issuer_metadata_validation),
            ("--assume-pkce", self.assume_pkce),
            ("--use-id-token", self.use_id_token),
            ("--client-credentials", self.client_credentials),
        ];
        let params = self.authorize_param.iter().map(|(key, value)| format!("{key}={value}"));
        (with_values.into_iter().filter(|(_, value)| value.is_some()))
            .chain(self.scope.iter().map(|scope| ("--scope", Some(scope.clone()))))
            .chain(params.map(|param| ("--authorize-param", Some(param))))
            .chain(switches.into_iter().filter_map(|(flag, is_on)| is_on.then_some((flag, None))))
            .collect()
    }

    pub fn first_given(&self) -> Option<&'static str> {
        self.given().first().map(|(flag, _)| *flag)
    }

    /// The same flags for `eraspan login`. They stand in errors, so a secret is left for the user to fill in.
    fn repeated(&self) -> String {
        let write = |(flag, value): (&str, Option<String>)| match value {
            Some(value) if flag == SECRET || value.contains("client_secret\"") && flag == INFO => {
                format!(" {flag} …")
            }
            Some(value) => {
                let file = value.strip_prefix('@').and_then(|file| std::path::absolute(file).ok());
                format!(" {flag} {}", quoted(&file.map_or(value, |file| format!("@{}", file.display()))))
            }
            None => format!(" {flag}"),
        };
        self.given().into_iter().chain(self.allow_http.then_some(("--allow-http", None))).map(write).collect()
    }

    pub fn apply(&self, config: &mut Config) -> Result<(), Failure> {
        if self.no_oauth {
            if let Some(flag) = self.first_given() {
                return Err(Failure::usage(format!(
                    "{flag} has no effect with --no-oauth; remove one of them"
                )));
            }
            config.disable_logins();
        }
        for (_, oauth) in config.logins() {
            oauth.allow_http |= self.allow_http;
            oauth.login_command.iter_mut().for_each(|command| command.push_str(&self.repeated()));
            if self.first_given().is_some() {
                self.fill(oauth)?;
                oauth
                    .check()
                    .map_err(|why| Failure::usage(format!("the flags for the login are wrong: {why}")))?;
            }
        }
        Ok(())
    }

    fn fill(&self, oauth: &mut OAuth) -> Result<(), Failure> {
        let info = object_in(INFO, self.static_oauth_client_info.as_deref())?;
        let member = |key| info.str(key).map(String::from);
        let expand = |flag, text: Option<String>| text.map(|text| expand_flag(flag, &text)).transpose();
        oauth.client_id = expand("the client's id", self.client_id.clone().or(member("client_id")))?;
        oauth.client_secret =
            expand("the client's secret", self.client_secret.clone().or(member("client_secret")))?;
        if self.static_oauth_client_info.is_some() && oauth.client_id.is_none() {
            return Err(Failure::usage(format!("{INFO} needs a \"client_id\"")));
        }
        let mut metadata = object_in(METADATA, self.static_oauth_client_metadata.as_deref())?;
        if let Some(method) = info.present("token_endpoint_auth_method") {
            metadata.set("token_endpoint_auth_method", method);
        }
        oauth.authorize_params = self.authorize_param.iter().cloned().collect();
        // What is registered must be what each login then asks for.
        let (scope, redirects) = (metadata.take("scope"), metadata.take("redirect_uris"));
        let scope = scope.and_then(|scope| scope.as_str().map(String::from));
        let scopes = self.scope.iter().cloned().chain(oauth.authorize_params.remove("scope").or(scope));
        let scopes: Vec<String> =
            scopes.collect::<Vec<_>>().join(" ").split_whitespace().map(String::from).collect();
        oauth.scopes = Some(scopes).filter(|scopes| !scopes.is_empty());
        let listed =
            info.get("redirect_uris").or(redirects).and_then(|uris| uris.to_array()).unwrap_or_default();
        let on_loopback = listed.iter().find_map(|uri| uri.as_str().filter(|uri| uri.starts_with("http:")));
        if let Some(uri) = self.callback().or(on_loopback.map(String::from)) {
            oauth.redirect_uri = uri;
        } else if self.static_oauth_client_info.is_some() {
            oauth.redirect_uri = "http://localhost:0/oauth/callback".into();
        }
        oauth.client_metadata = metadata;
        oauth.client_metadata_url = self.client_metadata_url.clone();
        oauth.issuer = self.issuer.clone().or(self.authorization_server.clone());
        oauth.allow_unlisted_issuer = self.authorization_server.is_some();
        oauth.skip_issuer_metadata_validation = self.skip_issuer_metadata_validation;
        oauth.assume_pkce = self.assume_pkce;
        oauth.use_id_token = self.use_id_token;
        let has_no_resource = self.disable_resource_parameter || self.token_endpoint.is_some();
        oauth.resource = self.resource.clone().or(has_no_resource.then(String::new));
        oauth.token_url = self.token_url.clone().or(self.token_endpoint.clone());
        if self.client_credentials || self.token_url.is_some() {
            oauth.grant = Grant::ClientCredentials;
        }
        self.auth_timeout
            .into_iter()
            .for_each(|seconds| oauth.login_timeout = Duration::from_secs(seconds.into()));
        Ok(())
    }

    /// The redirect URI in mcp-remote's form, if any part of it was given.
    fn callback(&self) -> Option<String> {
        let (host, path) = (self.callback_host.as_deref(), self.callback_path.as_deref());
        (host.is_some() || path.is_some() || self.callback_port.is_some()).then(|| {
            let path = path.unwrap_or("oauth/callback").trim_start_matches('/');
            let (host, port) = (host.unwrap_or("localhost"), self.callback_port.unwrap_or(0));
            if host.parse::<std::net::Ipv6Addr>().is_ok() {
                format!("http://[{host}]:{port}/{path}")
            } else {
                format!("http://{host}:{port}/{path}")
            }
        })
    }
}
