//! Sends notifications and questions to a legacy client, and matches its answers to them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use eraspan_core::caller::{self, Link, Profile};
use eraspan_core::outbox::{Outbox, Priority};
use eraspan_core::{BoxFuture, KnownClient, Question, Result, Session};
use eraspan_proto::message::{self, Answer, Id};
use eraspan_proto::{Json, LogLevel, Notification, Object, convert};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// How many messages wait for a client to finish its handshake.
const MAX_EARLY_MESSAGES: usize = 256;

type Diversion = Box<dyn Fn(Bytes, Priority) + Send>;

/// A legacy client's session, from `initialize` until it is deleted, expires or its pipe closes.
pub struct LegacySession {
    /// The part that services see.
    pub shared: Arc<Session>,
    pub client: Arc<KnownClient>,
    /// For messages outside any call: the GET stream, or the one channel of stdio and HTTP+SSE.
    pub standalone: Arc<Outbox>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    log_level: Option<LogLevel>,
    early: Option<Vec<Bytes>>,
    last_question: u64,
    questions: BTreeMap<u64, oneshot::Sender<Answer>>,
    /// Where messages outside any call go while another replica has the stream for them.
    diversion: Option<Diversion>,
    cannot_answer: bool,
}

impl LegacySession {
    pub fn new(client: Arc<KnownClient>, standalone: Arc<Outbox>) -> LegacySession {
        LegacySession {
            shared: Arc::new(Session::new(client.clone())),
            client,
            standalone,
            state: Mutex::new(State { early: Some(Vec::new()), ..State::default() }),
        }
    }

    pub fn divert(&self, diversion: Option<Diversion>) {
        self.state.lock().diversion = diversion;
    }

    /// Call it before the first question.
    pub fn number_questions_after(&self, number: u64) {
        self.state.lock().last_question = number;
    }

    pub fn log_level(&self) -> Option<LogLevel> {
        self.state.lock().log_level
    }

    pub fn set_log_level(&self, level: LogLevel) {
        self.state.lock().log_level = Some(level);
    }

    /// The handshake is over, so what was held back may go out.
    pub fn open(&self) {
        let mut state = self.state.lock();
        state.early.take().into_iter().flatten().for_each(|message| self.standalone.put(message));
    }

    /// Sends a message outside any call.
    pub fn send(&self, message: Bytes, priority: Priority) {
        match &mut *self.state.lock() {
            State { diversion: Some(diversion), .. } => diversion(message, priority),
            State { early: Some(early), .. } if early.len() < MAX_EARLY_MESSAGES => early.push(message),
            _ => self.standalone.push(message, priority),
        }
    }

    pub fn answer(&self, id: &Id, answer: Answer) {
        let asked = id.minted().and_then(|id| self.state.lock().questions.remove(&id));
        match asked {
            Some(asked) => _ = asked.send(answer),
            None => tracing::debug!("a client answered a question that is no longer open"),
        }
    }

    /// No answer can arrive any more, so open and later questions fail.
    pub fn stop_asking(&self) {
        let mut state = self.state.lock();
        state.cannot_answer = true;
        state.questions.clear();
    }

    pub fn end(&self) {
        self.stop_asking();
        self.shared.end();
    }
}

#[derive(Clone)]
pub struct SessionLink {
    pub session: Arc<LegacySession>,
    /// The request's own stream.
    pub stream: Option<Arc<Outbox>>,
    /// It ends with the request, which a `Caller` may outlive.
    pub progress_token: Weak<Json>,
    /// Keeps the token for a task, whose progress goes on after its request.
    pub _kept_token: Option<Arc<Json>>,
}

impl SessionLink {
    fn send(&self, message: Bytes, priority: Priority) {
        match self.stream.as_ref().filter(|stream| !stream.is_finished()) {
            Some(stream) => stream.push(message, priority),
            None => self.session.send(message, priority),
        }
    }
}

impl Link for SessionLink {
    fn outside_call(&self) -> Option<Arc<dyn Link>> {
        Some(Arc::new(SessionLink {
            session: self.session.clone(),
            stream: None,
            progress_token: Weak::new(),
            _kept_token: None,
        }))
    }

    fn outliving(&self, progress_token: Option<Json>) -> Option<Arc<dyn Link>> {
        let kept_token = progress_token.map(Arc::new);
        let progress_token = kept_token.as_ref().map(Arc::downgrade).unwrap_or_default();
        Some(Arc::new(SessionLink { progress_token, _kept_token: kept_token, ..self.clone() }))
    }

    fn wants_progress(&self) -> bool {
        self.progress_token.strong_count() > 0
    }

    fn log_level(&self) -> Option<LogLevel> {
        self.session.log_level()
    }

    fn notify(&self, mut notification: Notification) {
        // Until a legacy client sets a level, the server chooses what to send.
        let lowest = self.log_level().or(Some(LogLevel::Debug));
        if caller::fit_notification(&mut notification, self.progress_token.upgrade().as_deref(), lowest) {
            self.send(message::encode_notification(&notification), Priority::of(&notification));
        }
    }

    fn ask(&self, profile: &Profile, question: Question) -> Result<BoxFuture<'static, Result<Object>>> {
        let mut request = question.request().clone();
        profile.capabilities.allow(&request)?;
        convert::question_for(profile.revision, &mut request, || format!("{:032x}", fastrand::u128(..)))?;
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut state = self.session.state.lock();
            if state.cannot_answer {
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
        self.send(message::encode_request_as(&question_id(id), &request), Priority::Owed);
        let open = OpenQuestion { link: self.clone(), id };
        Ok(Box::pin(async move {
            let _open = open;
            Ok(answer.await.map_err(|_| caller::client_gone())??)
        }))
    }
}

/// A number that names its replica is more than some clients can hold, so it goes as text.
fn question_id(number: u64) -> Json {
    if u32::try_from(number).is_ok() { number.into() } else { number.to_string().into() }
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
            let cancellation =
                message::encode_cancellation(question_id(self.id), "the answer is no longer needed");
            self.link.send(cancellation, Priority::Notice);
        }
    }
}
