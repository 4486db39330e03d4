//! `Caller`: the client that sent a request, with the means to notify it and ask it questions.

use std::any::Any;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use eraspan_proto::{
    ClientCapabilities, Era, Json, LogLevel, Notification, Object, Request, Revision, RpcError, code, meta,
    method,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::session::Session;
use crate::types::{Elicited, Progress, Root, Sampled, Sampling};
use crate::{BoxFuture, ClientId, Error, ErrorKind, Extensions, KnownClient, Question, Result, question};

/// The client behind a request, and the way back to it.
#[derive(Clone)]
pub struct Caller {
    profile: Arc<Profile>,
    link: Arc<dyn Link>,
    /// Not in the profile, since each request of a session may come with another token.
    extensions: Extensions,
}

/// Where an HTTP request came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientAddress {
    /// The other end of the connection.
    pub peer: IpAddr,
    /// The last address in `X-Forwarded-For`, which is only the peer's claim.
    pub forwarded_for: Option<IpAddr>,
}

impl fmt::Display for ClientAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.forwarded_for {
            Some(client) => write!(f, "{client} via {}", self.peer),
            None => self.peer.fmt(f),
        }
    }
}

/// What a client says of itself.
#[derive(Clone)]
pub struct Profile {
    pub client: ClientId,
    /// There is none for an anonymous request.
    pub known: Option<Arc<KnownClient>>,
    pub revision: Revision,
    pub capabilities: ClientCapabilities,
    pub info: Option<Json>,
    pub principal: Option<Arc<str>>,
    pub session: Option<Arc<Session>>,
}

/// One era's way back to a client.
pub trait Link: Send + Sync {
    fn wants_progress(&self) -> bool;
    fn log_level(&self) -> Option<LogLevel>;
    fn notify(&self, notification: Notification);
    /// The question is out when this returns, and is withdrawn when the future is dropped.
    fn ask(&self, profile: &Profile, question: Question) -> Result<BoxFuture<'static, Result<Object>>>;
    /// The way to the same client outside any call, if there is one.
    fn outside_call(&self) -> Option<Arc<dyn Link>> {
        None
    }
    /// The same way, but it lasts beyond the request's end and has this progress token, if that is possible.
    fn outliving(&self, _progress_token: Option<Json>) -> Option<Arc<dyn Link>> {
        None
    }
}

impl Caller {
    /// The revision that the client speaks.
    pub fn revision(&self) -> Revision {
        self.profile.revision
    }

    /// What the client declared that it can do.
    pub fn capabilities(&self) -> &ClientCapabilities {
        &self.profile.capabilities
    }

    /// The client's name and version, as it reports them.
    pub fn info(&self) -> Option<&Json> {
        self.profile.info.as_ref()
    }

    /// Who the client proved to be, if clients authenticate.
    pub fn principal(&self) -> Option<&str> {
        self.profile.principal.as_deref()
    }

    /// Where the request came from, if it came over HTTP.
    pub fn address(&self) -> Option<ClientAddress> {
        self.extensions.get().copied()
    }

    /// The values that the edge and the services above this one have attached to the request.
    pub fn extensions(&self) -> &Extensions {
        &self.extensions
    }

    /// The same caller with one more value, for the services further down.
    #[must_use]
    pub fn with_extension<T: Any + Send + Sync>(&self, value: T) -> Caller {
        let mut caller = self.clone();
        caller.extensions.insert(value);
        caller
    }

    /// The session of a legacy client.
    pub fn session(&self) -> Option<&Session> {
        self.profile.session.as_deref()
    }

    /// Whether the request has a progress token, and has not ended.
    pub fn wants_progress(&self) -> bool {
        self.link.wants_progress()
    }

    /// The lowest level of log message that the client asked for.
    pub fn log_level(&self) -> Option<LogLevel> {
        self.link.log_level()
    }

    /// Reports progress, if the client asked for it.
    pub fn progress(&self, progress: impl Into<Progress>) {
        self.notify(Notification::new(method::PROGRESS, progress.into().into()));
    }

    /// Sends a log message, a string or any JSON, if the client asked for its level.
    ///
    /// A legacy client that has set no level gets them all.
    pub fn log(&self, level: LogLevel, data: impl Into<Json>) {
        self.notify(Notification::new(
            method::LOG,
            Object::new().with("level", level.name()).with("data", data),
        ));
    }

    /// Sends a notification about this request, and never waits.
    ///
    /// Progress gets the client's own token. Progress and logs that the client did not ask for are dropped.
    pub fn notify(&self, notification: Notification) {
        self.link.notify(notification);
    }

    /// Asks the client a question, in either era, and waits for its answer.
    ///
    /// It fails at once if the client did not declare the capability.
    pub fn ask(&self, mut question: Question) -> BoxFuture<'static, Result<Object>> {
        let wait_limit = question.timeout;
        let validator = question.answer_schema.take().as_ref().map(question::form_validator).transpose();
        let asked = validator.and_then(|validator| Ok((self.link.ask(&self.profile, question)?, validator)));
        Box::pin(async move {
            let (asked, validator) = asked?;
            let answer = tokio::time::timeout(wait_limit, asked).await.unwrap_or_else(|_| {
                let message =
                    format!("the client did not answer a question within `input_timeout` ({wait_limit:?})");
                Err(Error::new(ErrorKind::Timeout, message))
            })?;
            if let Some(validator) = validator {
                question::check_form(&validator, &answer)?;
            }
            Ok(answer)
        })
    }

    /// Asks several questions at once. None is asked unless all may be.
    pub async fn ask_all(&self, questions: Vec<Question>) -> Result<Vec<Object>> {
        if let Some(forbidden) =
            questions.iter().find(|question| self.capabilities().allow(&question.request).is_err())
        {
            // Asked alone, so that the link learns what was missing.
            self.ask(forbidden.clone()).await?;
        }
        futures_util::future::try_join_all(questions.into_iter().map(|question| self.ask(question))).await
    }

    /// The same client outside any call, if it can be reached there.
    pub fn outside_call(&self) -> Option<Caller> {
        Some(with_link(self, self.link.outside_call()?))
    }
}

// These are functions and not methods, so that they stay out of the public API of `Caller`.

pub fn new(profile: Arc<Profile>, link: Arc<dyn Link>, extensions: Extensions) -> Caller {
    Caller { profile, link, extensions }
}

pub fn profile(caller: &Caller) -> &Profile {
    &caller.profile
}

pub fn known_client(caller: &Caller) -> Option<&Arc<KnownClient>> {
    caller.profile.known.as_ref()
}

pub fn link(caller: &Caller) -> &dyn Link {
    &*caller.link
}

/// See [`Link::outliving`].
pub fn outliving(caller: &Caller, progress_token: Option<Json>) -> Option<Caller> {
    Some(with_link(caller, caller.link.outliving(progress_token)?))
}

pub fn with_link(caller: &Caller, link: Arc<dyn Link>) -> Caller {
    Caller { link, ..caller.clone() }
}

pub fn with_extensions(caller: &Caller, extensions: Extensions) -> Caller {
    Caller { extensions, ..caller.clone() }
}

pub fn with_profile(caller: &Caller, edit: impl FnOnce(&mut Profile)) -> Caller {
    let mut caller = caller.clone();
    edit(Arc::make_mut(&mut caller.profile));
    caller
}

/// Questions in straight-line code. They work in both eras, and fail at once if the client cannot be asked.
impl Caller {
    /// Asks the user to fill in a form with the fields of `T`.
    pub async fn elicit<T: DeserializeOwned + JsonSchema>(&self, message: &str) -> Result<Elicited<T>> {
        question::read_form(&self.consult(Question::form::<T>(message)?).await?)
    }

    /// Asks the user to open a URL. That they agreed does not mean that they are done there.
    pub async fn elicit_url(&self, message: &str, url: &str) -> Result<Elicited<()>> {
        question::read_action(&self.consult(Question::url(message, url)).await?, || Ok(()))
    }

    /// Asks the client's model.
    pub async fn sample(&self, sampling: impl Into<Sampling>) -> Result<Sampled> {
        question::read_sampled(self.consult(Question::sampling(sampling)).await?)
    }

    /// Asks for the client's roots.
    pub async fn roots(&self) -> Result<Vec<Root>> {
        question::read_roots(&self.consult(Question::roots()).await?)
    }

    async fn consult(&self, question: Question) -> Result<Object> {
        self.ask(question).await.map_err(|error| unanswered(error, self))
    }
}

/// The client's error about a question must not read as the server's error about the request.
pub fn unanswered(error: Error, caller: &Caller) -> Error {
    match error.rpc() {
        Some(rpc) if rpc.is_modern() && caller.revision().era() == Era::Modern => error,
        Some(rpc) => {
            let message = format!("the server's question got no answer from the client: {}", rpc.message());
            Error::new(ErrorKind::Unanswered, message).caused_by(error)
        }
        None => error,
    }
}

impl Error {
    /// The message that this caller may read. Where clients authenticate, a child's stderr is not theirs.
    pub fn message_for(&self, caller: &Caller) -> String {
        if caller.principal().is_some() { self.summary().to_owned() } else { self.to_string() }
    }

    /// The error as this caller gets it, in the codes of its era.
    pub fn to_wire(&self, caller: &Caller) -> RpcError {
        match self.rpc().cloned() {
            Some(error) if caller.revision().era() == Era::Modern => error,
            Some(error) if self.kind() == ErrorKind::ResourceNotFound => {
                error.with_code(code::RESOURCE_NOT_FOUND)
            }
            // A dual-era client would take a modern code for a refusal of its era, and send the request again.
            Some(error) if error.is_modern() => error.with_code(code::INTERNAL_ERROR),
            Some(error) => error,
            None => RpcError::new(code::INTERNAL_ERROR, self.message_for(caller)),
        }
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller")
            .field("revision", &self.revision())
            .field("principal", &self.principal())
            .finish()
    }
}

/// Makes a notification the client's own, or says that the client did not ask for it.
pub fn fit_notification(
    notification: &mut Notification,
    progress_token: Option<&Json>,
    lowest: Option<LogLevel>,
) -> bool {
    match notification.method() {
        method::PROGRESS => {
            progress_token.map(|token| notification.params_mut().set(meta::PROGRESS_TOKEN, token)).is_some()
        }
        method::LOG => {
            let level = notification.params().str("level").and_then(|level| LogLevel::from_name(&level));
            lowest.is_some_and(|lowest| level.is_none_or(|level| level >= lowest))
        }
        _ => true,
    }
}

/// It is a copy, since a task keeps it long after the request.
pub fn progress_token(request: &Request) -> Option<Json> {
    Some(request.meta()?.present(meta::PROGRESS_TOKEN)?.detached())
}

pub fn client_gone() -> Error {
    Error::new(ErrorKind::Unreachable, "the client went away before it answered")
}

/// The most questions that one call, or one session, may have open.
pub const MAX_OPEN_QUESTIONS: usize = 1_024;

pub fn too_many_questions() -> Error {
    let message =
        format!("the client already has {MAX_OPEN_QUESTIONS} open questions; ask again when it has answered");
    RpcError::new(eraspan_proto::code::INTERNAL_ERROR, message).into()
}
