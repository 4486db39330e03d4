//! Obtains new tokens, by a browser login or with client credentials, and revokes them.

use eraspan_core::{Error, Result};
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, Scope};
use url::Url;

use super::agent::Agent;
use super::challenge::{Challenge, add_scopes, has_scope};
use super::discovery::{Discovery, Source};
use super::fetch::parse;
use super::records::{Login, Pointer};
use super::redirect::{self, Expected, Redirect};
use super::tokens::Trade;
use super::{misconfigured, refused};

/// The scope by which OpenID providers are asked for a refresh token.
const OFFLINE: &str = "offline_access";

impl Agent {
    pub async fn log_in_anew(&self, challenge: Option<Challenge>) -> Result<()> {
        let (is_open, challenge) = (challenge.is_none(), challenge.unwrap_or_default());
        let found = self.discover_safely(&challenge).await?;
        if is_open && found.source == Source::Guess {
            return Err(misconfigured(
                "it asks for no login, and publishes no OAuth metadata; check the URL",
            ));
        }
        if self.is_machine() {
            return self.log_in_machine(&found, self.scopes(&found, &challenge, &[])).await.map(drop);
        }
        let key = self.login_key(&found.pointer);
        let mut earlier = Vec::new();
        // They are asked for once, so that one which the issuer refuses does not spoil every login.
        self.edit(&key, |login| {
            if self.settings.scopes.is_none() || !login.wanted_scopes.is_empty() {
                earlier = [login.scopes.clone(), std::mem::take(&mut login.wanted_scopes)].concat();
            }
        })
        .await?;
        let scopes = self.scopes(&found, &challenge, &earlier);
        let login = self.in_time(self.log_in_user(&found, scopes)).await?;
        self.keep(&login).await
    }

    /// Discovery, for a server and with settings that are fit for tokens.
    pub(super) async fn discover_safely(&self, challenge: &Challenge) -> Result<Discovery> {
        self.settings.check().map_err(misconfigured)?;
        self.check_server()?;
        let found = self.discover(challenge).await?;
        let known = match self.load(&self.pointer_key()).await {
            // Neither a machine nor a server that wants some other key needs a store.
            Err(_) if self.is_machine() || found.source == Source::Guess => None,
            known => known?,
        };
        self.check_binding(known.as_ref(), &found)?;
        Ok(found)
    }

    /// The scopes to ask for, with those that were asked for `earlier`.
    pub(super) fn scopes(&self, found: &Discovery, challenge: &Challenge, earlier: &[String]) -> Vec<String> {
        let mut scopes = Vec::new();
        add_scopes(&mut scopes, earlier.iter().chain(self.settings.scopes.iter().flatten()));
        if challenge.lacks_scope || self.settings.scopes.is_none() {
            let named = if challenge.scopes.is_empty() { &found.scopes } else { &challenge.scopes };
            let missing: Vec<_> = named.iter().filter(|scope| !has_scope(&scopes, scope)).collect();
            add_scopes(&mut scopes, missing);
        }
        scopes
    }

    pub(super) async fn log_in_machine(&self, found: &Discovery, scopes: Vec<String>) -> Result<Login> {
        let unknown = || misconfigured("its issuer takes no client metadata documents; set `client_id`");
        let account = self.account(found, self.known_client(&found.metadata).ok_or_else(unknown)?);
        let tokens =
            self.trade(&account, Trade::Credentials { scopes: &scopes }).await.map_err(|failure| {
                Error::from(failure).and("check the client's id, its secret or key, and its scopes")
            })?;
        if let Err(error) = self.point_to(&account.pointer).await {
            tracing::debug!("the issuer of a machine's tokens is not remembered: {error}");
        }
        Ok(Login { account, scopes, wanted_scopes: Vec::new(), tokens: Some(tokens) })
    }

    pub(super) async fn in_time<T>(&self, login: impl Future<Output = Result<T>>) -> Result<T> {
        let timeout = self.settings.login_timeout;
        let late = |_| Err(refused(format!("nobody finished the login within {timeout:?}")));
        tokio::time::timeout(timeout, login).await.unwrap_or_else(late)
    }

    pub(super) async fn log_in_user(&self, found: &Discovery, scopes: Vec<String>) -> Result<Login> {
        let (metadata, browser) = (&found.metadata, self.settings.browser.as_ref());
        let browser = browser.ok_or_else(|| misconfigured("a login needs a handler; see OAuth::on_login"))?;
        let endpoint = self.authorization_endpoint(found)?;
        let redirect = Redirect::listen(&self.settings.redirect_uri).await?;
        let mut asked = scopes.clone();
        if self.settings.use_id_token {
            add_scopes(&mut asked, ["openid"]);
        }
        // Alone, it would take the place of the issuer's default scopes.
        if !asked.is_empty() {
            add_scopes(
                &mut asked,
                metadata.scopes_supported.iter().flatten().filter(|scope| *scope == OFFLINE),
            );
        }
        let client = match self.known_client(metadata) {
            Some(client) => client,
            None => self.register(found, &redirect.uri, &asked).await?,
        };
        let account = self.account(found, client);

        let is_offline = asked.iter().any(|scope| scope == OFFLINE);
        let (pkce, verifier) = PkceCodeChallenge::new_random_sha256();
        let client = BasicClient::new(ClientId::new(account.client.id.clone())).set_auth_uri(endpoint);
        let request = client.authorize_url(CsrfToken::new_random).set_pkce_challenge(pkce);
        let mut request = request
            .add_scopes(asked.into_iter().map(Scope::new))
            .add_extra_param("redirect_uri", &*redirect.uri);
        if !found.pointer.resource.is_empty() {
            request = request.add_extra_param("resource", &*found.pointer.resource);
        }
        let (mut url, state) = request.url();
        self.add_chosen_params(&mut url);
        let handed_over = async {
            match browser(url.into()).await? {
                Some(redirect) => redirect::query_of(&redirect),
                None => std::future::pending().await,
            }
        };
        let query = tokio::select! {
            query = redirect.catch(state.secret()) => query,
            query = handed_over => query?,
        };
        let knows_issuer = found.source != Source::Settings || self.settings.issuer.is_some();
        let expected = Expected {
            state: state.secret(),
            issuer: knows_issuer.then_some(&metadata.issuer),
            issuer_is_promised: metadata.authorization_response_iss_parameter_supported == Some(true),
        };
        let trade = Trade::Code { code: expected.code_in(&query)?, verifier, redirect_uri: &redirect.uri };
        let tokens = self.trade(&account, trade).await?;
        if is_offline && tokens.refresh.is_none() && !self.settings.authorize_params.contains_key("prompt") {
            let what = "it ends with its token, since the issuer gave no refresh token; many give one only if you \
                        log in with --authorize-param prompt=consent";
            self.warn_once("no refresh token", what);
        }
        Ok(Login { account, scopes, wanted_scopes: Vec::new(), tokens: Some(tokens) })
    }

    /// Only the user chooses a `prompt`. A tenant that forbids consent refuses any login that asks for it.
    fn add_chosen_params(&self, url: &mut Url) {
        let mut chosen = self.settings.authorize_params.clone();
        if let Some(audience) = self.settings.audience() {
            chosen.entry("audience".into()).or_insert(audience);
        }
        if !chosen.is_empty() {
            let others: Vec<_> =
                url.query_pairs().into_owned().filter(|(name, _)| !chosen.contains_key(name)).collect();
            url.query_pairs_mut().clear().extend_pairs(others).extend_pairs(chosen);
        }
    }

    /// An issuer that lacks PKCE ignores the challenge in silence, so only its metadata can tell.
    fn check_pkce(&self, found: &Discovery) -> Result<()> {
        let methods = found.metadata.code_challenge_methods_supported.as_deref().unwrap_or_default();
        if methods.iter().any(|method| method == "S256") {
            return Ok(());
        }
        let issuer = &found.pointer.issuer;
        if !methods.is_empty() {
            return Err(refused(format!(
                "its issuer {issuer:.200} lists its PKCE methods without S256; if you know that it has that, set \
                 `authorization_url` and `OAuth::token_url`"
            )));
        }
        let fault = format!("its issuer {issuer:.200} lists no PKCE method");
        if !self.settings.assume_pkce {
            return Err(refused(format!("{fault}; if you know that it has S256, set `OAuth::assume_pkce`")));
        }
        self.warn_once("no PKCE method", &format!("{fault}, and S256 is assumed as you allowed"));
        Ok(())
    }

    fn authorization_endpoint(&self, found: &Discovery) -> Result<AuthUrl> {
        let (metadata, issuer) = (&found.metadata, &found.pointer.issuer);
        let Some(url) = &metadata.authorization_endpoint else {
            return Err(refused(format!(
                "its issuer {issuer:.200} has no login for users; set `OAuth::grant` to `ClientCredentials`"
            )));
        };
        if found.source == Source::Metadata {
            self.check_pkce(found)?;
        }
        // The token endpoint too, so that the user is not sent to log in for nothing.
        self.check_url(&parse(&metadata.token_endpoint, "its token endpoint")?, self.reach())?;
        let url = parse(url, "its authorization endpoint")?;
        self.check_url(&url, self.reach())?;
        Ok(AuthUrl::from_url(url))
    }

    pub(super) async fn keep(&self, login: &Login) -> Result<()> {
        let key = self.login_key(&login.account.pointer);
        let _lock = self.lock(&key).await?;
        self.load::<Login>(&key).await?;
        self.point_to(&login.account.pointer).await?;
        self.save(&key, login).await
    }

    /// Changes a stored login, if there is one.
    pub(super) async fn edit(&self, key: &str, change: impl FnOnce(&mut Login)) -> Result<()> {
        let _lock = self.lock(key).await?;
        let Some(mut login) = self.load(key).await? else { return Ok(()) };
        change(&mut login);
        self.save(key, &login).await
    }

    pub async fn log_out(&self) -> Result<bool> {
        let (store, pointer_key) = (&self.settings.store, self.pointer_key());
        let Some(pointer) = self.load::<Pointer>(&pointer_key).await? else { return Ok(false) };
        let key = self.login_key(&pointer);
        let lock = self.lock(&key).await?;
        let login = self.load::<Login>(&key).await?;
        store.remove(&key).await?;
        store.remove(&pointer_key).await?;
        drop(lock);
        let Some(Login { account, tokens: Some(tokens), .. }) = login else { return Ok(false) };
        if let Err(error) = self.revoke(&account, tokens).await {
            tracing::warn!("the tokens are forgotten, but their issuer has not revoked them: {error}");
        }
        Ok(true)
    }
}
