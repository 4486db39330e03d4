//! Stateless questions: a handler returns its questions, and runs again with the answers.

use std::time::Duration;

use eraspan_core::schema::Validator;
use eraspan_core::{question, schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::request_state::{Resumed, refusal};
use super::{Extract, Invocation};
use crate::types::{Elicited, Root, Sampled};
use crate::{Error, ErrorKind, InputRound, Json, Object, Question, Reply, Result, RpcError};

/// What a handler that may need input returns.
#[derive(Debug)]
#[non_exhaustive]
pub enum Step<T> {
    /// The result.
    Complete(T),
    /// The handler wants to run again, with answers.
    InputRequired(InputRequired),
}

impl<T> Step<T> {
    pub(super) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Step::Complete(result) => Step::Complete(convert(result)),
            Step::InputRequired(required) => Step::InputRequired(required),
        }
    }
}

impl<T> From<InputRequired> for Step<T> {
    fn from(required: InputRequired) -> Step<T> {
        Step::InputRequired(required)
    }
}

/// Questions, and the state with which to go on. [`Retry`] brings both back, in either era.
///
/// The client holds the state, encrypted and bound to the principal, the request's name and arguments,
/// and the questions' timeout. Within that time it can send the same state twice.
#[derive(Debug, Default)]
pub struct InputRequired {
    questions: Vec<Question>,
    state: Option<Result<Json>>,
}

impl InputRequired {
    /// No question and no state yet.
    pub fn new() -> InputRequired {
        InputRequired::default()
    }

    /// Adds a question, whose answer comes under `key`.
    #[must_use]
    pub fn ask(mut self, key: &str, question: Question) -> InputRequired {
        self.questions.retain(|earlier| earlier.key() != Some(key));
        self.questions.push(question.with_key(key));
        self
    }

    /// Sets the state.
    #[must_use]
    pub fn with_state(mut self, state: &impl Serialize) -> InputRequired {
        self.state = Some(schema::encode(state));
        self
    }

    /// Takes out the schema of each form's answer, by its key. [`Retry`] checks the answers, so that the handler sees a fault.
    pub(super) fn take_forms(&mut self) -> Result<Object> {
        let mut forms = Object::new();
        for question in self.questions.iter_mut().filter(|_| Validator::IS_ENABLED) {
            let schema = question::take_answer_schema(question);
            if let Some(schema) = schema.or_else(|| question.request().params().present("requestedSchema")) {
                question::form_validator(&schema)?;
                forms.set(question.key().unwrap_or_default().to_owned(), schema);
            }
        }
        Ok(forms)
    }

    pub(super) fn into_round(
        self,
        forms: Object,
        seal: impl FnOnce(Resumed, Duration) -> Result<Option<String>>,
        server_info: Json,
    ) -> Result<InputRound> {
        let InputRequired { questions, state } = self;
        if questions.is_empty() && state.is_none() {
            let why = "a handler returned InputRequired with no question and no state";
            return Err(Error::new(ErrorKind::Internal, why));
        }
        let mut result = Object::new().with("resultType", "input_required");
        if !questions.is_empty() {
            let entry = |question: &Question| {
                (question.key().unwrap_or_default().to_owned(), question.request().to_object().into())
            };
            result.set("inputRequests", questions.iter().map(entry).collect::<Object>());
        }
        let lifetime = questions.iter().map(Question::timeout).max().unwrap_or(Question::DEFAULT_TIMEOUT);
        if let Some(sealed) = seal(Resumed { state: state.transpose()?, forms }, lifetime)? {
            result.set("requestState", sealed);
        }
        Ok(InputRound::local(Reply::new(result).by(server_info), questions))
    }
}

/// The state and the answers that a request brings back. On the first run there is no state.
///
/// The answers are the client's word: it may leave some out, or send them unasked. Where it matters that
/// a question was put, keep that in the state.
///
/// An accepted form is checked against the schema that it was asked with. One that comes unasked is held back until
/// the handler returns that question, and the handler then runs again at once.
#[derive(Debug)]
pub struct Retry<S = ()> {
    state: Option<S>,
    answers: Object,
    /// See [`Resumed::forms`].
    forms: Object,
}

impl<S> Retry<S> {
    /// The state that [`InputRequired::with_state`] was given.
    pub fn state(&self) -> Option<&S> {
        self.state.as_ref()
    }

    /// An answer as it was written. A form's answer that does not fit its schema counts as missing.
    pub fn answer(&self, key: &str) -> Option<Object> {
        let answer = self.answers.object(key)?.into_owned();
        let is_form = self.forms.contains(key) || answer.contains("action") && answer.contains("content");
        (!is_form || self.is_checked(key, &answer).unwrap_or(false)).then_some(answer)
    }

    /// Whether a form's answer can be given to the handler. The error says how it breaks its schema.
    fn is_checked(&self, key: &str, answer: &Object) -> Result<bool> {
        match self.forms.get(key) {
            Some(schema) => question::check_form(&question::form_validator(&schema)?, answer).map(|()| true),
            None => Ok(!Validator::IS_ENABLED || answer.str("action").as_deref() != Some("accept")),
        }
    }

    /// The answer to a [`Question::form`].
    pub fn form<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Elicited<T>>> {
        let read = |answer| self.is_checked(key, &answer)?.then(|| question::read_form(&answer)).transpose();
        self.read(key, read).map(Option::flatten)
    }

    /// The answer to a [`Question::url`].
    pub fn url(&self, key: &str) -> Result<Option<Elicited<()>>> {
        self.read(key, |answer| question::read_action(&answer, || Ok(())))
    }

    /// The answer to a [`Question::sampling`].
    pub fn sampled(&self, key: &str) -> Result<Option<Sampled>> {
        self.read(key, question::read_sampled)
    }

    /// The answer to [`Question::roots`].
    pub fn roots(&self, key: &str) -> Result<Option<Vec<Root>>> {
        self.read(key, |answer| question::read_roots(&answer))
    }

    fn read<T>(&self, key: &str, read: impl FnOnce(Object) -> Result<T>) -> Result<Option<T>> {
        let invalid = |error| RpcError::invalid_params(format!("inputResponses.{key}: {error}")).into();
        self.answers.object(key).map(|answer| read(answer.into_owned())).transpose().map_err(invalid)
    }
}

impl<S: DeserializeOwned> Extract for Retry<S> {
    fn extract(invocation: &Invocation<'_>) -> Result<Retry<S>> {
        // The cause would quote the state, which is not the client's to read.
        let outdated = |_| refusal("comes from another version of this handler");
        let state = invocation.resumed.and_then(|resumed| resumed.state.as_ref());
        let state = state.map(Json::decode).transpose().map_err(outdated)?;
        let forms = invocation.resumed.map(|resumed| resumed.forms.clone()).unwrap_or_default();
        let answers = invocation.request().params().object("inputResponses").unwrap_or_default().into_owned();
        Ok(Retry { state, answers, forms })
    }
}
