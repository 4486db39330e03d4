//! Callers of each kind, as the edge would make them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use eraspan::{
    BoxFuture, Caller, ClientCapabilities, Extensions, Filter, ListKind, LogLevel, Notification, Object,
    Question, Request, Result, Revision, Service, Session, Watch, method,
};
use eraspan_core::caller::{self, Link, Profile};
use eraspan_core::{ClientId, ClientKind, KnownClient, rounds};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::routing::ServerSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Session,
    Named,
    Anonymous,
}

pub struct TestClient {
    endpoint: Arc<dyn Service>,
    pub profile: Profile,
    pub extensions: Extensions,
    link: TestLink,
}

#[derive(Clone)]
struct TestLink {
    has_session: bool,
    root: Arc<Mutex<String>>,
    questions: Arc<AtomicUsize>,
}

impl Link for TestLink {
    fn wants_progress(&self) -> bool {
        false
    }

    fn log_level(&self) -> Option<LogLevel> {
        None
    }

    fn notify(&self, _: Notification) {}

    fn ask(&self, _: &Profile, _: Question) -> Result<BoxFuture<'static, Result<Object>>> {
        self.questions.fetch_add(1, Relaxed);
        let roots = roots(&self.root.lock());
        Ok(Box::pin(async { Ok(Object::new().with("roots", roots)) }))
    }

    fn outside_call(&self) -> Option<Arc<dyn Link>> {
        self.has_session.then(|| Arc::new(self.clone()) as _)
    }
}

/// One root for each word.
pub fn roots(folders: &str) -> Value {
    folders.split_whitespace().map(|folder| json!({"uri": format!("file:///{folder}")})).collect()
}

impl TestClient {
    /// It declares what a shared connection does.
    pub fn new(servers: &ServerSet, kind: Kind) -> TestClient {
        TestClient::declaring(servers, kind, json!({"sampling": {}, "elicitation": {}}))
    }

    pub fn with_roots(servers: &ServerSet, kind: Kind, project: &str) -> TestClient {
        let client = TestClient::declaring(servers, kind, json!({"roots": {"listChanged": true}}));
        client.move_to(project);
        client
    }

    pub fn declaring(servers: &ServerSet, kind: Kind, capabilities: Value) -> TestClient {
        let (id, has_session) = (ClientId::next(), kind == Kind::Session);
        let known = match kind {
            Kind::Session => Some(KnownClient::new(id, ClientKind::Session)),
            Kind::Named => Some(KnownClient::new(id, ClientKind::Named)),
            Kind::Anonymous => None,
        };
        let revision = if has_session { Revision::V2025_11_25 } else { Revision::V2026_07_28 };
        let profile = Profile {
            client: id,
            session: known.clone().filter(|_| has_session).map(Session::new).map(Arc::new),
            known,
            revision,
            capabilities: ClientCapabilities::new(capabilities.into(), revision),
            info: None,
            principal: None,
        };
        let link = TestLink { has_session, root: Arc::default(), questions: Arc::default() };
        TestClient { endpoint: servers.root.clone(), profile, extensions: Extensions::default(), link }
    }

    pub fn of(mut self, principal: &str) -> TestClient {
        self.profile.principal = Some(principal.into());
        self
    }

    pub fn known(&self) -> &Arc<KnownClient> {
        self.profile.known.as_ref().unwrap()
    }

    pub fn move_to(&self, project: &str) {
        *self.link.root.lock() = project.to_owned();
    }

    /// How many questions it has been asked.
    pub fn questions(&self) -> usize {
        self.link.questions.load(Relaxed)
    }

    pub fn caller(&self) -> Caller {
        let client = self.profile.known.as_ref().map_or_else(ClientId::next, |known| known.id());
        let profile = Profile { client, ..self.profile.clone() };
        caller::new(Arc::new(profile), Arc::new(self.link.clone()), self.extensions.clone())
    }

    pub async fn request(&self, method: &'static str, params: Value) -> Result<Value> {
        let _in_use = self.profile.known.as_ref().map(KnownClient::begin_use);
        let request = Request::new(method, Object::parse(params.to_string()).unwrap());
        let reply = rounds::complete(&*self.endpoint, request, &self.caller()).await?;
        Ok(serde_json::from_str(&reply.result().to_string()).unwrap())
    }

    /// What a tool of the server `s` said.
    pub async fn try_call(&self, tool: &str, arguments: Value) -> Result<Value> {
        let params = json!({"name": format!("s__{tool}"), "arguments": arguments});
        Ok(self.request(method::CALL_TOOL, params).await?["said"].take())
    }

    pub async fn call(&self, tool: &str) -> Value {
        self.try_call(tool, json!({})).await.unwrap()
    }

    pub async fn set(&self, value: &str) {
        self.try_call("set", json!({"value": value})).await.unwrap();
    }

    /// The tools that `set` has added.
    pub async fn added_tools(&self) -> Vec<String> {
        let listed = self.request(ListKind::Tools.method(), json!({})).await.unwrap();
        listed["tools"].as_array().unwrap()[4..]
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }

    pub async fn notify(&self, method: &'static str) {
        self.endpoint.notify(Notification::new(method, Object::new()), &self.caller()).await;
    }

    /// Counts the list changes that it hears of.
    pub async fn count_changes(&self) -> (Watch, Arc<AtomicUsize>) {
        let count = Arc::<AtomicUsize>::default();
        let counter = count.clone();
        let sink = Arc::new(move |_: &_| _ = counter.fetch_add(1, Relaxed));
        (self.endpoint.watch(Filter::lists(), sink, &self.caller()).await.unwrap(), count)
    }
}
