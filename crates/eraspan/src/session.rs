//! The way back to a legacy client: its session, and the link that a request of it carries.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use eraspan_proto::message::{self, Answer, Id};
use eraspan_proto::{Json, LogLevel, Notification, Object, convert};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::caller::{self, ClientId, Link, Profile};
use crate::outbox::Outbox;
use crate::{BoxFuture, Question, Result};

/// How many messages wait for a client to finish its handshake.
const MAX_EARLY_MESSAGES: usize = 256;

/// A legacy client's session, from `initialize` until it is deleted, expires or its pipe closes.
pub struct Session {
    client: ClientId,
    /// For messages outside any call: the GET stream, or the one channel of stdio and HTTP+SSE.
    pub(crate) standalone: Arc<Outbox>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    log_level: Option<LogLevel>,
    early: Option<Vec<Bytes>>,
    last_question: u64,
    questions: BTreeMap<u64, oneshot::Sender<Answer>>,
    deaf: bool,
    ended: bool,
    on_end: Vec<Box<dyn FnOnce() + Send>>,
}

impl Session {
    pub(crate) fn new(client: ClientId, standalone: Arc<Outbox>) -> Session {
        Session {
            client,
            standalone,
            state: Mutex::new(State { early: Some(Vec::new()), ..State::default() }),
        }
    }

    /// A number that no other session in this process has. It is not the secret `Mcp-Session-Id`.
    pub fn key(&self) -> u64 {
        self.client.0
    }

    /// Runs `action` when the session ends, or at once if it has.
    pub fn on_end(&self, action: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if !state.ended {
            return state.on_end.push(Box::new(action));
        }
        drop(state);
        action();
    }

    pub(crate) fn set_log_level(&self, level: LogLevel) {
        self.state.lock().log_level = Some(level);
    }

    /// The handshake is over, so what was held back may go out.
    pub(crate) fn open(&self) {
        let mut state = self.state.lock();
        state.early.take().into_iter().flatten().for_each(|message| self.standalone.put(message));
    }

    /// Sends a message outside any call.
    pub(crate) fn send(&self, message: Bytes, deliver: fn(&Outbox, Bytes)) {
        match &mut self.state.lock().early {
            Some(early) if early.len() < MAX_EARLY_MESSAGES => early.push(message),
            _ => deliver(&self.standalone, message),
        }
    }

    pub(crate) fn answer(&self, id: &Id, answer: Answer) {
        let asked = id.minted().and_then(|id| self.state.lock().questions.remove(&id));
        match asked {
            Some(asked) => _ = asked.send(answer),
            None => tracing::debug!("a client answered a question that is no longer open"),
        }
    }

    /// No answer can arrive any more, so open and later questions fail.
    pub(crate) fn stop_asking(&self) {
        let mut state = self.state.lock();
        state.deaf = true;
        state.questions.clear();
    }

    pub(crate) fn end(&self) {
        self.stop_asking();
        let actions = {
            let mut state = self.state.lock();
            state.ended = true;
            std::mem::take(&mut state.on_end)
        };
        actions.into_iter().for_each(|action| action());
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.key()).finish()
    }
}

#[derive(Clone)]
pub(crate) struct SessionLink {
    pub session: Arc<Session>,
    /// The request's own stream.
    pub stream: Option<Arc<Outbox>>,
    /// It ends with the request, which a `Caller` may outlive.
    pub progress_token: Weak<Json>,
}

impl SessionLink {
    fn send(&self, message: Bytes, deliver: fn(&Outbox, Bytes)) {
        match self.stream.as_ref().filter(|stream| !stream.is_finished()) {
            Some(stream) => deliver(stream, message),
            None => self.session.send(message, deliver),
        }
    }
}

impl Link for SessionLink {
    fn outside_call(&self) -> Option<Arc<dyn Link>> {
        Some(Arc::new(SessionLink {
            session: self.session.clone(),
            stream: None,
            progress_token: Weak::new(),
        }))
    }

    fn wants_progress(&self) -> bool {
        self.progress_token.strong_count() > 0
    }

    fn log_level(&self) -> Option<LogLevel> {
        self.session.state.lock().log_level
    }

    fn notify(&self, mut notification: Notification) {
        // Until a legacy client sets a level, the server chooses what to send.
        let lowest = self.log_level().or(Some(LogLevel::Debug));
        if caller::fit_notification(&mut notification, self.progress_token.upgrade().as_deref(), lowest) {
            self.send(message::encode_notification(&notification), Outbox::offer);
        }
    }

    fn ask(&self, profile: &Profile, question: Question) -> Result<BoxFuture<'static, Result<Object>>> {
        let mut request = question.request;
        profile.capabilities.allow(&request)?;
        convert::question_for(profile.revision, &mut request, || format!("{:032x}", fastrand::u128(..)))?;
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut state = self.session.state.lock();
            if state.deaf {
                return Err(caller::client_gone());
            }
            if state.questions.len() >= caller::MAX_OPEN_QUESTIONS {
                return Err(caller::too_many_questions());
            }
            state.last_question += 1;
            let id = state.last_question;
            state.questions.insert(id, sender);
            id
        };
        self.send(message::encode_request(id, &request), Outbox::put);
        let open = OpenQuestion { link: self.clone(), id };
        Ok(Box::pin(async move {
            let _open = open;
            Ok(answer.await.map_err(|_| caller::client_gone())??)
        }))
    }
}

/// Takes an unanswered question back, so that the client can close its form.
struct OpenQuestion {
    link: SessionLink,
    id: u64,
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        let unanswered = self.link.session.state.lock().questions.remove(&self.id).is_some();
        if unanswered {
            self.link
                .send(message::encode_cancellation(self.id, "the answer is no longer needed"), Outbox::offer);
        }
    }
}
