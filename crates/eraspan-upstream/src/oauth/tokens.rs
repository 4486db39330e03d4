//! Requests to the token and revocation endpoints, which the `oauth2` crate writes and reads.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use eraspan_core::{BoxFuture, Error, Result};
use eraspan_proto::Object;
use http::StatusCode;
use oauth2::basic::{
    BasicErrorResponse, BasicErrorResponseType, BasicRevocationErrorResponse,
    BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AccessToken, AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, PkceCodeVerifier, RefreshToken, RequestTokenError, RevocationUrl,
    Scope, StandardRevocableToken, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::agent::Agent;
use super::fetch::parse;
use super::records::{self, Account, Tokens};
use super::registration::{NO_SECRET, SECRET_IN_HEADER, SIGNED};
use super::{misconfigured, refused};

/// A token is renewed this many seconds before it expires, or halfway through a short life.
const HEAD_START: u64 = 60;

type Client = oauth2::Client<
    BasicErrorResponse,
    Issued,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

/// What is traded for tokens.
pub(super) enum Trade<'a> {
    Code { code: String, verifier: PkceCodeVerifier, redirect_uri: &'a str },
    Refresh(&'a str),
    Credentials { scopes: &'a [String] },
}

pub(super) enum Failure {
    /// The code or refresh token is of no more use.
    Spent(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Other(error)
    }
}

impl From<Failure> for Error {
    fn from((Failure::Spent(error) | Failure::Other(error)): Failure) -> Error {
        error
    }
}

/// A token response as issuers write it: some quote the lifetime, list the scopes, or name their own type.
#[derive(Debug, Serialize, Deserialize)]
struct Issued {
    access_token: AccessToken,
    refresh_token: Option<RefreshToken>,
    #[serde(default)]
    expires_in: Value,
    #[serde(default)]
    id_token: Value,
}

impl Issued {
    /// Puts the ID token in the access token's place, with its own lifetime.
    fn with_id_token_as_access(mut self) -> Result<Issued, Failure> {
        let Some(token) = self.id_token.as_str() else {
            let why =
                "its issuer gave no ID token; allow the client the scope openid, or remove `use_id_token`";
            return Err(Failure::Spent(refused(why)));
        };
        if let Some(life) = lifetime_of(token) {
            self.expires_in = life.into();
        }
        self.access_token = AccessToken::new(token.to_owned());
        Ok(self)
    }
}

/// The seconds from a JWT's `iat` to its `exp`. They only time its renewal, so its signature is not checked.
fn lifetime_of(jwt: &str) -> Option<u64> {
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()?;
    claims.get("exp")?.as_u64()?.checked_sub(claims.get("iat")?.as_u64()?)
}

impl TokenResponse for Issued {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        let seconds = self.expires_in.as_f64().or_else(|| self.expires_in.as_str()?.parse().ok())?;
        Duration::try_from_secs_f64(seconds).ok().filter(|life| !life.is_zero())
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref().filter(|token| !token.secret().is_empty())
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}

/// One endpoint of an account, behind our checks.
struct Endpoint<'a> {
    agent: &'a Agent,
    account: &'a Account,
    url: Url,
}

impl<'c> AsyncHttpClient<'c> for Endpoint<'_> {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let mut response = self.agent.fetch(&self.url, self.account.reach, request).await?;
            let body = Object::parse(response.body().clone()).ok();
            // Some issuers refuse with status 200.
            if body.is_some_and(|body| body.str("error").is_some() && body.str("access_token").is_none()) {
                *response.status_mut() = StatusCode::BAD_REQUEST;
            }
            Ok(response)
        })
    }
}

impl Agent {
    /// The client, and the parameters with which it proves who it is.
    fn client(&self, account: &Account, url: &Url) -> Result<(Client, Vec<(&'static str, String)>)> {
        let records::Client { id, secret, method } = &account.client;
        let client = oauth2::Client::new(ClientId::new(id.clone()))
            .set_token_uri(TokenUrl::from_url(url.clone()))
            .set_auth_type(if method == SECRET_IN_HEADER {
                AuthType::BasicAuth
            } else {
                AuthType::RequestBody
            });
        if method == SIGNED {
            let key = self.settings.private_key.as_ref();
            let key = key.ok_or_else(|| misconfigured("its client needs its `private_key`"))?;
            let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".to_owned();
            let assertion = key.assertion(id, &account.pointer.issuer)?;
            return Ok((client, vec![("client_assertion_type", kind), ("client_assertion", assertion)]));
        }
        match secret.as_ref().or(self.settings.client_secret.as_ref()).filter(|_| method != NO_SECRET) {
            Some(secret) => Ok((client.set_client_secret(ClientSecret::new(secret.clone())), Vec::new())),
            None => Ok((client, Vec::new())),
        }
    }

    pub(super) async fn trade(&self, account: &Account, trade: Trade<'_>) -> Result<Tokens, Failure> {
        let endpoint =
            Endpoint { agent: self, account, url: parse(&account.token_url, "its token endpoint")? };
        let (client, mut extra) = self.client(account, &endpoint.url)?;
        extra.extend(Some(("resource", account.pointer.resource.clone())).filter(|(_, to)| !to.is_empty()));
        extra.extend(self.settings.audience().map(|audience| ("audience", audience)));
        // The crate's three kinds of request share no trait.
        macro_rules! send {
            ($request:expr) => {{
                let request =
                    extra.into_iter().fold($request, |all, (key, value)| all.add_extra_param(key, value));
                request.request_async(&endpoint).await
            }};
        }
        let (asked_at, mut refresh) = (records::now(), None);
        let issued = match trade {
            Trade::Code { code, verifier, redirect_uri } => {
                extra.push(("redirect_uri", redirect_uri.to_owned()));
                send!(client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier))
            }
            Trade::Refresh(token) => {
                send!(client.exchange_refresh_token(refresh.insert(RefreshToken::new(token.to_owned()))))
            }
            Trade::Credentials { scopes } => {
                send!(client.exchange_client_credentials().add_scopes(scopes.iter().cloned().map(Scope::new)))
            }
        };
        let mut issued = issued.map_err(failure)?;
        if self.settings.use_id_token {
            issued = issued.with_id_token_as_access()?;
        }
        let access = issued.access_token().secret().clone();
        if access.is_empty() || !access.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(refused("its issuer gave a token that is not fit for a header").into());
        }
        let refresh = issued.refresh_token().or(refresh.as_ref()).map(|token| token.secret().clone());
        let head_start = if refresh.is_some() || self.is_machine() { HEAD_START } else { 0 };
        let life = issued.expires_in().map(|life| life.as_secs());
        let renew_at = life.map(|life| asked_at.saturating_add(life - head_start.min(life / 2)));
        Ok(Tokens { access, refresh, renew_at })
    }

    /// Revokes the refresh token, which ends the whole grant, or else the access token (RFC 7009).
    pub(super) async fn revoke(&self, account: &Account, tokens: Tokens) -> Result<()> {
        let Some(url) = &account.revocation_url else { return Ok(()) };
        let endpoint = Endpoint { agent: self, account, url: parse(url, "its revocation endpoint")? };
        // The crate allows no plain http, not even on loopback. The endpoint knows the URL, and checks it.
        let mut as_https = endpoint.url.clone();
        _ = as_https.set_scheme("https");
        let (client, extra) = self.client(account, &endpoint.url)?;
        let client = client.set_revocation_url(RevocationUrl::from_url(as_https));
        let token = match tokens.refresh {
            Some(token) => RefreshToken::new(token).into(),
            None => AccessToken::new(tokens.access).into(),
        };
        let request = client.revoke_token(token).map_err(|error| refused(error.to_string()))?;
        let request = extra.into_iter().fold(request, |all, (key, value)| all.add_extra_param(key, value));
        request.request_async(&endpoint).await.map_err(|error| match error {
            RequestTokenError::Request(error) => error,
            _ => refused("it refused"),
        })
    }
}

fn failure(error: RequestTokenError<Error, BasicErrorResponse>) -> Failure {
    match error {
        RequestTokenError::Request(error) => error.into(),
        RequestTokenError::ServerResponse(response) => {
            let said = response.error_description().map(|said| format!(": {said:.300}")).unwrap_or_default();
            let why = format!("its issuer gave no token ({:.80}{said})", response.error().as_ref());
            match response.error() {
                BasicErrorResponseType::InvalidGrant => Failure::Spent(refused(why)),
                _ => refused(why).into(),
            }
        }
        // What it said is not quoted, since it may hold a token.
        _ => refused("its token endpoint answered with neither a token nor an OAuth error").into(),
    }
}
