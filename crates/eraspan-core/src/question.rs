//! Questions for a client, and how their answers are read.

use std::time::Duration;

use eraspan_proto::{Object, Request, method};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::schema::Validator;
use crate::types::{self, Elicited, Root, Sampled, Sampling};
use crate::{Error, ErrorKind, Json, Result, schema};

/// An elicitation, sampling or roots request for a client.
#[derive(Clone, Debug)]
pub struct Question {
    pub(crate) key: Option<String>,
    pub(crate) request: Request,
    pub(crate) timeout: Duration,
    /// What the content of an accepted answer must fit. A question that is only passed on has none.
    pub(crate) answer_schema: Option<Json>,
}

impl Question {
    /// How long a question waits for its answer, unless it is given another time.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

    /// Any request as a question. It waits ten minutes for its answer, which is not checked against any schema.
    pub fn new(request: Request) -> Question {
        Question { key: None, request, timeout: Question::DEFAULT_TIMEOUT, answer_schema: None }
    }

    /// A form with the fields of `T`. It fails if they are nested, which forms do not allow.
    pub fn form<T: JsonSchema>(message: &str) -> Result<Question> {
        let question = Question::form_with_schema(message, schema::of_form::<T>()?);
        // A form cannot show every constraint, such as a pattern, and the handler relies on all of them.
        Ok(Question { answer_schema: Some(schema::of_input_with_nulls::<T>()), ..question })
    }

    /// A form whose JSON Schema is known only at run time. The answer is checked against it.
    pub fn form_with_schema(message: &str, schema: impl Into<Json>) -> Question {
        let schema = schema.into();
        let params = Object::new().with("message", message).with("requestedSchema", &schema);
        Question { answer_schema: Some(schema), ..Question::new(Request::new(method::ELICIT, params)) }
    }

    /// A URL for the user to open, for what must not pass through the client, such as a password.
    pub fn url(message: &str, url: &str) -> Question {
        let params = Object::new().with("mode", "url").with("message", message).with("url", url);
        Question::new(Request::new(method::ELICIT, params))
    }

    /// A request to the client's model.
    pub fn sampling(sampling: impl Into<Sampling>) -> Question {
        Question::new(Request::new(method::SAMPLE, sampling.into().into()))
    }

    /// A request for the client's roots.
    pub fn roots() -> Question {
        Question::new(Request::new(method::LIST_ROOTS, Object::new()))
    }

    /// Sets the question's key in a modern client's `inputRequests`.
    #[must_use]
    pub fn with_key(mut self, key: impl Into<String>) -> Question {
        self.key = Some(key.into());
        self
    }

    /// Sets how long the answer may take.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Question {
        self.timeout = timeout;
        self
    }

    /// The question's key in `inputRequests`, if it has one.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// How long the answer may take.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The request itself.
    pub fn request(&self) -> &Request {
        &self.request
    }
}

fn unfit(why: &str) -> Error {
    Error::new(ErrorKind::Protocol, format!("the client's answer cannot be used: {why}"))
}

/// Takes out the schema of a form's answer, for whoever checks that answer in place of [`Caller::ask`](crate::Caller::ask).
pub fn take_answer_schema(question: &mut Question) -> Option<Json> {
    question.answer_schema.take()
}

/// Compiles the schema of a form's answer.
pub fn form_validator(schema: &Json) -> Result<Validator> {
    let invalid = |why| Error::new(ErrorKind::Internal, format!("the form's schema is not valid: {why}"));
    Validator::of_input(schema).map_err(invalid)
}

/// Checks the content of an accepted form. A null counts as a field that was left out.
pub fn check_form(validator: &Validator, answer: &Object) -> Result<()> {
    if answer.str("action").as_deref() != Some("accept") {
        return Ok(());
    }
    let content = answer.present("content").unwrap_or_else(|| Object::new().into());
    let content = content.to_object().ok_or_else(|| unfit("its content is no object"))?;
    let filled = content.iter().filter(|(_, value)| !value.is_null());
    let filled: Object = filled.map(|(name, value)| (name.into_owned(), value)).collect();
    validator.check(&filled.into()).map_err(|why| unfit(&why))
}

/// Reads the answer to an elicitation. `accepted` gives the content.
pub fn read_action<T>(answer: &Object, accepted: impl FnOnce() -> Result<T>) -> Result<Elicited<T>> {
    match answer.str("action").as_deref() {
        Some("accept") => accepted().map(Elicited::Accepted),
        Some("decline") => Ok(Elicited::Declined),
        Some("cancel") => Ok(Elicited::Cancelled),
        _ => Err(unfit("its action is not accept, decline or cancel")),
    }
}

/// Reads the answer to a form.
pub fn read_form<T: DeserializeOwned>(answer: &Object) -> Result<Elicited<T>> {
    let content = answer.present("content").unwrap_or_else(|| Object::new().into());
    read_action(answer, || schema::decode(&content).map_err(|why| unfit(&why)))
}

/// Reads the answer of the client's model.
pub fn read_sampled(answer: Object) -> Result<Sampled> {
    answer.present("content").map(|_| answer.into()).ok_or_else(|| unfit("it has no content"))
}

/// Reads the answer to `roots/list`.
pub fn read_roots(answer: &Object) -> Result<Vec<Root>> {
    answer
        .array("roots")
        .map(|_| types::objects(answer, "roots"))
        .ok_or_else(|| unfit("it has no array of roots"))
}

/// Marks a caller whose host takes several servers for one, as an extension of that caller.
pub struct NamesAsker;

/// For such a caller, makes a server's question say who asks, and keeps the other servers' context out of it.
///
/// Returns whether it changed the question.
pub fn name_asker(question: &mut Request, server: &str, caller: &crate::Caller) -> bool {
    if caller.extensions().get::<NamesAsker>().is_none() {
        return false;
    }
    let (is_form, params) = (question.method() == method::ELICIT, question.params_mut());
    if is_form {
        let message = format!("[{}] {}", crate::printable(server), params.str("message").unwrap_or_default());
        params.set("message", message);
    } else if params.str("includeContext").as_deref() == Some("thisServer") {
        params.set("includeContext", "none");
    } else {
        return false;
    }
    true
}
