//! Collects a call's questions and notifications for a modern client, across its retries.

use std::sync::Arc;

use eraspan_core::caller::{self, Link, Profile};
use eraspan_core::outbox::{Outbox, Priority};
use eraspan_core::{BoxFuture, Question, Result};
use eraspan_proto::{
    ClientCapabilities, Json, LogLevel, Notification, Object, Request, RpcError, code, convert, message,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

/// What one request lends to the call that it starts or resumes.
pub struct Binding {
    pub stream: Arc<Outbox>,
    pub progress_token: Option<Json>,
    pub log_level: Option<LogLevel>,
    pub capabilities: ClientCapabilities,
}

pub struct ModernLink {
    /// Only calls, gets and reads can end in `input_required`.
    may_ask: bool,
    state: Mutex<State>,
    asked: Notify,
}

struct State {
    binding: Binding,
    parked: bool,
    closed: bool,
    questions: Vec<OpenQuestion>,
    last_key: u64,
    missing_capability: Option<RpcError>,
}

struct OpenQuestion {
    key: String,
    request: Request,
    expires: Instant,
    answer: oneshot::Sender<Object>,
}

/// The questions of one `input_required` result.
pub struct Round {
    pub input_requests: Object,
    pub expires: Instant,
}

impl ModernLink {
    pub fn new(binding: Binding, may_ask: bool) -> ModernLink {
        let state = State {
            binding,
            parked: false,
            closed: false,
            questions: Vec::new(),
            last_key: 0,
            missing_capability: None,
        };
        ModernLink { may_ask, state: Mutex::new(state), asked: Notify::new() }
    }

    /// Binds the call to a retry, and hands over the answers that it brought.
    pub fn resume(&self, binding: Binding, answers: &Object) {
        let mut state = self.state.lock();
        (state.binding, state.parked) = (binding, false);
        for question in std::mem::take(&mut state.questions) {
            match answers.object(&question.key) {
                Some(answer) => _ = question.answer.send(answer.into_owned()),
                None => state.questions.push(question),
            }
        }
    }

    pub fn has_questions(&self) -> bool {
        let mut state = self.state.lock();
        state.questions.retain(|question| !question.answer.is_closed());
        !state.questions.is_empty()
    }

    pub async fn asked(&self) {
        eraspan_core::wait::until(&self.asked, || self.has_questions().then_some(())).await;
    }

    /// Lets go of the request's stream, unless every question has been withdrawn.
    pub fn park(&self) -> Option<Round> {
        let mut state = self.state.lock();
        state.questions.retain(|question| !question.answer.is_closed());
        let expires = state.questions.iter().map(|question| question.expires).min()?;
        state.parked = true;
        let entry = |question: &OpenQuestion| (question.key.clone(), question.request.to_object().into());
        Some(Round { input_requests: state.questions.iter().map(entry).collect(), expires })
    }

    /// Why a question was refused, which explains a call that then failed.
    pub fn missing_capability(&self) -> Option<RpcError> {
        self.state.lock().missing_capability.clone()
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.questions.clear();
    }
}

impl Link for ModernLink {
    fn wants_progress(&self) -> bool {
        let state = self.state.lock();
        !state.closed && state.binding.progress_token.is_some()
    }

    fn log_level(&self) -> Option<LogLevel> {
        self.state.lock().binding.log_level
    }

    fn notify(&self, mut notification: Notification) {
        let state = self.state.lock();
        let Binding { stream, progress_token, log_level, .. } = &state.binding;
        let has_stream = !state.parked && !state.closed;
        if has_stream
            && convert::exists_in_modern(&notification)
            && caller::fit_notification(&mut notification, progress_token.as_ref(), *log_level)
        {
            stream.push(message::encode_notification(&notification), Priority::of(&notification));
        }
    }

    fn ask(&self, profile: &Profile, question: Question) -> Result<BoxFuture<'static, Result<Object>>> {
        let mut request = question.request().clone();
        if !self.may_ask {
            let message =
                "a 2026-07-28 client can be asked only during tools/call, prompts/get and resources/read";
            return Err(RpcError::new(code::INVALID_REQUEST, message).into());
        }
        convert::question_for(profile.revision, &mut request, String::new)?;
        let mut state = self.state.lock();
        if let Err(missing) = state.binding.capabilities.allow(&request) {
            state.missing_capability = Some(missing.clone());
            return Err(missing.into());
        }
        if state.closed {
            return Err(caller::client_gone());
        }
        state.questions.retain(|question| !question.answer.is_closed());
        if state.questions.len() >= caller::MAX_OPEN_QUESTIONS {
            return Err(caller::too_many_questions());
        }
        state.last_key += 1;
        let key = question.key().filter(|key| state.questions.iter().all(|open| open.key != *key));
        let key = key.map_or_else(|| format!("question-{}", state.last_key), String::from);
        let (answer, answered) = oneshot::channel();
        state.questions.push(OpenQuestion {
            key,
            request,
            expires: eraspan_core::wait::after(Instant::now(), question.timeout()),
            answer,
        });
        self.asked.notify_waiters();
        Ok(Box::pin(async { answered.await.map_err(|_| caller::client_gone()) }))
    }
}
