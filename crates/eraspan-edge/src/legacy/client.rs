//! Handles one legacy client's handshake, subscriptions and requests.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use eraspan_core::caller::{self, Profile};
use eraspan_core::outbox::{Outbox, Priority};
use eraspan_core::{
    BoxFuture, Caller, ChangeSink, Error, KnownClient, Result, Watch, rounds, settings, time_slice,
};
use eraspan_proto::message::{self, Answer, Id, Invalid, Message, Pieces};
use eraspan_proto::{
    Change, ClientCapabilities, Era, Filter, Json, LogLevel, Notification, Object, Request, Revision,
    RpcError, code, convert, method,
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::session::SessionLink;
use super::{LegacyAdapter, LegacySession};
use crate::Identity;
use crate::in_flight::InFlight;
use crate::options::MAX_SUBSCRIPTIONS;

/// A legacy client after its `initialize`.
pub struct LegacyClient {
    pub(super) adapter: Arc<LegacyAdapter>,
    pub session: Arc<LegacySession>,
    pub in_flight: Arc<InFlight>,
    pub(super) profile: Mutex<Arc<Profile>>,
    pub(super) lists: Mutex<Option<Watch>>,
    /// A cell is entered before its set-up, so that an unsubscribe sent meanwhile finds it and no other URI waits.
    pub(super) resources: Mutex<HashMap<String, Arc<OnceCell<Watch>>>>,
}

/// What a transport knows of a client before its handshake.
pub struct SessionInit {
    pub client: Arc<KnownClient>,
    pub principal: Option<Arc<str>>,
    pub standalone: Arc<Outbox>,
    pub in_flight: Arc<InFlight>,
}

/// The encoded response to a request, or nothing if it was cancelled.
pub type Work = BoxFuture<'static, Option<Pieces>>;

/// What an `initialize` request settles.
struct Handshake {
    revision: Revision,
    capabilities: ClientCapabilities,
    info: Option<Json>,
}

impl Handshake {
    fn read(adapter: &LegacyAdapter, initialize: &Request) -> Result<Handshake, RpcError> {
        let requested = initialize.required_str("protocolVersion")?;
        let served = || adapter.revisions.iter().copied().filter(|revision| revision.era() == Era::Legacy);
        let revision = served().find(|revision| revision.name() == requested).or_else(|| served().next());
        let revision =
            revision.ok_or_else(|| RpcError::unsupported_revision(&requested, &adapter.revisions))?;
        let field = |key| initialize.params().get(key).filter(Json::is_object).map(|value| value.detached());
        let capabilities =
            ClientCapabilities::new(field("capabilities").unwrap_or_else(|| Object::new().into()), revision);
        Ok(Handshake { revision, capabilities, info: field("clientInfo") })
    }
}

impl LegacyClient {
    /// Opens a session. The `initialize` request is then answered like any other, by [`LegacyClient::start`].
    pub fn new(
        adapter: &Arc<LegacyAdapter>,
        initialize: &Request,
        init: SessionInit,
    ) -> Result<Arc<LegacyClient>, RpcError> {
        let Handshake { revision, capabilities, info } = Handshake::read(adapter, initialize)?;
        let SessionInit { client, principal, standalone, in_flight } = init;
        let session = Arc::new(LegacySession::new(client.clone(), standalone));
        let profile = Profile {
            client: client.id(),
            known: Some(client),
            revision,
            capabilities,
            info,
            principal,
            session: Some(session.shared.clone()),
        };
        let profile = Mutex::new(Arc::new(profile));
        Ok(Arc::new(LegacyClient {
            adapter: adapter.clone(),
            session,
            in_flight,
            profile,
            lists: Mutex::default(),
            resources: Mutex::default(),
        }))
    }

    pub fn revision(&self) -> Revision {
        self.profile.lock().revision
    }

    /// Whether `initialize` has succeeded.
    pub fn is_initialized(&self) -> bool {
        self.lists.lock().is_some()
    }

    pub fn end(&self) {
        self.in_flight.close();
        self.session.end();
    }

    pub(super) fn caller(
        &self,
        identity: &Identity,
        stream: Option<Arc<Outbox>>,
        progress_token: Option<&Arc<Json>>,
    ) -> Caller {
        let progress_token = progress_token.map(Arc::downgrade).unwrap_or_default();
        let link = SessionLink { session: self.session.clone(), stream, progress_token, _kept_token: None };
        caller::new(self.profile.lock().clone(), Arc::new(link), identity.extensions.clone())
    }

    /// Takes a request whose messages go to `stream`. What later messages depend on is done before this returns.
    pub fn start(
        self: &Arc<LegacyClient>,
        id: Id,
        request: Request,
        identity: &Identity,
        stream: Arc<Outbox>,
    ) -> Work {
        let admitted = self.take_settings(&request).and_then(|()| self.in_flight.register(&id));
        let progress_token = caller::progress_token(&request).map(Arc::new);
        let caller = self.caller(identity, Some(stream), progress_token.as_ref());
        let client = self.clone();
        Box::pin(async move {
            let _until_answered = progress_token;
            let answer = match admitted {
                Ok(mut registration) => registration.run(client.answer(request, &caller)).await?,
                Err(error) => Err(error),
            };
            Some(message::response_in_pieces(Some(&id), &answer))
        })
    }

    fn take_settings(&self, request: &Request) -> Result<(), RpcError> {
        match request.method() {
            // A client may shake hands again; the service never learns of it.
            method::INITIALIZE => return self.apply_handshake(request),
            method::SET_LEVEL => {
                self.session.set_log_level(LogLevel::from_json(
                    &request.params().get("level").unwrap_or(Json::NULL),
                )?);
            }
            _ => {}
        }
        self.session.open();
        Ok(())
    }

    /// Takes the revision and the capabilities of an `initialize`.
    pub fn apply_handshake(&self, initialize: &Request) -> Result<(), RpcError> {
        let Handshake { revision, capabilities, info } = Handshake::read(&self.adapter, initialize)?;
        let mut profile = self.profile.lock();
        *profile = Arc::new(Profile { revision, capabilities, info, ..Profile::clone(&profile) });
        Ok(())
    }

    /// Takes a notification. What remains to be done for it is returned.
    pub fn on_notification(
        &self,
        notification: Notification,
        identity: &Identity,
    ) -> Option<BoxFuture<'static, ()>> {
        match notification.method() {
            method::INITIALIZED => self.session.open(),
            method::CANCELLED => self.in_flight.cancel(&notification),
            _ => {
                let (service, caller) = (self.adapter.service.clone(), self.caller(identity, None, None));
                return Some(Box::pin(async move { service.notify(notification, &caller).await }));
            }
        }
        None
    }

    /// Fails the question that an unusable response was meant for.
    pub fn fail_question(&self, invalid: &Invalid) {
        if let Some(id) = invalid.id.as_ref().filter(|_| invalid.is_response) {
            let message = settings::named(format!(
                "the client's answer could not be used: {}",
                invalid.error.message()
            ));
            self.session.answer(id, Err(RpcError::new(code::INTERNAL_ERROR, message)));
        }
    }

    /// Takes a batch, whose responses go back as one array.
    pub fn start_batch(
        self: &Arc<LegacyClient>,
        batch: Vec<Result<Message, Invalid>>,
        identity: &Identity,
        stream: &Arc<Outbox>,
    ) -> Result<Work, RpcError> {
        let revision = self.revision();
        if revision > Revision::V2025_03_26 {
            return Err(no_batches(revision.name()));
        }
        let mut works: Vec<Work> = Vec::new();
        for message in batch {
            match message {
                Ok(Message::Request(id, request)) => {
                    works.push(self.start(id, request, identity, stream.clone()))
                }
                Ok(Message::Notification(notification)) => {
                    works.extend(self.on_notification(notification, identity).map(|rest| -> Work {
                        Box::pin(async {
                            rest.await;
                            None
                        })
                    }));
                }
                Ok(Message::Response(id, answer)) => {
                    if let Some(id) = id {
                        self.session.answer(&id, answer);
                    }
                }
                Err(invalid) if invalid.is_response => self.fail_question(&invalid),
                Err(Invalid { id, error, .. }) => {
                    works.push(Box::pin(async move {
                        Some(message::response_in_pieces(id.as_ref(), &Err(error)))
                    }));
                }
            }
        }
        Ok(Box::pin(async {
            let responses: Vec<Pieces> =
                futures_util::future::join_all(works).await.into_iter().flatten().collect();
            (!responses.is_empty()).then(|| message::encode_batch(responses).into())
        }))
    }

    async fn answer(&self, request: Request, caller: &Caller) -> Answer {
        let service = &self.adapter.service;
        let result = match request.method() {
            method::INITIALIZE => Box::pin(self.initialize(caller)).await,
            method::PING => Ok(Object::new()),
            method::SET_LEVEL => {
                if let Some(level) = caller.log_level() {
                    service.set_log_level(level, caller).await;
                }
                Ok(Object::new())
            }
            method::SUBSCRIBE => Box::pin(self.subscribe(&request.required_str("uri")?, caller)).await,
            method::UNSUBSCRIBE => {
                let uri = request.required_str("uri")?;
                let _ended = self.resources.lock().remove(&*uri);
                Ok(Object::new())
            }
            name if method::only_era(name) == Some(Era::Modern) => {
                Err(RpcError::method_not_found(name).into())
            }
            _ => self.call(request, caller).await,
        };
        result.map_err(|error| error.to_wire(caller))
    }

    async fn call(&self, request: Request, caller: &Caller) -> Result<Object> {
        let (service, method) = (&*self.adapter.service, request.owned_method());
        let tool_name = (method == method::CALL_TOOL).then(|| request.params().get("name")).flatten();
        let mut result = rounds::complete(service, request, caller).await?.into_parts().0;
        let mut wrapped_output = false;
        if result.contains("structuredContent")
            && let Some(name) = tool_name.as_ref().and_then(Json::as_str)
        {
            wrapped_output = service.tool(&name, caller).await.is_some_and(|tool| tool.has_wrapped_output());
        }
        let (revision, is_tool_list) = (caller.revision(), method == method::LIST_TOOLS);
        let convert =
            move |result: &mut Object| convert::result_for_legacy(revision, &method, result, wrapped_output);
        time_slice::with_result(&mut result, convert).await?;
        if is_tool_list {
            self.adapter.tools.fit(&mut result);
        }
        Ok(result)
    }

    async fn initialize(&self, caller: &Caller) -> Result<Object> {
        let description = self.adapter.service.describe(caller).await?;
        self.watch_lists(caller).await?;
        Ok(convert::initialize_result(description.into(), caller.revision()))
    }

    pub(super) async fn watch_lists(&self, caller: &Caller) -> Result<()> {
        if self.lists.lock().is_none() {
            let watch = self.adapter.service.watch(Filter::lists(), self.sink(), caller).await?;
            let _earlier = self.lists.lock().replace(watch);
        }
        Ok(())
    }

    pub(super) async fn subscribe(&self, uri: &str, caller: &Caller) -> Result<Object> {
        // A repeated request is set up anew, where a rule may have ended the earlier subscription.
        let _earlier = match self.resources.lock().entry(uri.to_owned()) {
            Entry::Occupied(cell) if cell.get().initialized() && caller.principal().is_some() => {
                Some(cell.remove())
            }
            _ => None,
        };
        let cell = self.cell_for(uri)?;
        cell.get_or_try_init(|| self.watch_resource(uri, caller)).await?;
        Ok(Object::new())
    }

    fn cell_for(&self, uri: &str) -> Result<Arc<OnceCell<Watch>>> {
        let mut resources = self.resources.lock();
        if resources.len() >= MAX_SUBSCRIPTIONS {
            // A set-up that failed or was cancelled leaves its cell empty.
            resources.retain(|_, cell| cell.initialized() || Arc::strong_count(cell) > 1);
        }
        if resources.len() >= MAX_SUBSCRIPTIONS && !resources.contains_key(uri) {
            let message =
                format!("a session holds at most {MAX_SUBSCRIPTIONS} subscriptions; unsubscribe from some");
            return Err(RpcError::invalid_params(message).into());
        }
        Ok(resources.entry(uri.to_owned()).or_default().clone())
    }

    async fn watch_resource(&self, uri: &str, caller: &Caller) -> Result<Watch> {
        let filter = Filter::from_iter([Change::Resource(uri.to_owned())]);
        let watch = self.adapter.service.watch(filter, self.sink(), caller).await?;
        if watch.honoured().is_empty() {
            let unexplained = || {
                Error::from(RpcError::invalid_params(format!(
                    "the server does not announce changes to {uri:.500}"
                )))
            };
            return Err(watch.refusal().cloned().unwrap_or_else(unexplained));
        }
        Ok(watch)
    }

    pub(super) fn sink(&self) -> ChangeSink {
        let session = self.session.clone();
        Arc::new(move |announcement| {
            session.send(message::encode_notification(announcement.notification()), Priority::Change);
        })
    }
}

pub fn no_batches(here: &str) -> RpcError {
    let message =
        format!("batches need a session of MCP 2025-03-26, and this is {here}; send each message on its own");
    RpcError::new(code::INVALID_REQUEST, message)
}
