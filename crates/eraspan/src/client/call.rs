//! One request of a client, from its options to its result.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::rounds;
use eraspan_core::schema::Validator;
use eraspan_proto::{convert, meta};

use super::Client;
use super::handlers::{HandlerLink, Listener};
use crate::types::Progress;
use crate::{BoxFuture, Caller, Error, ErrorKind, Json, ListKind, Object, Question, Request, Result, method};

/// How often a legacy server may send the user to a URL before one request runs.
const MAX_VISITS: usize = 3;

/// A request, which is sent when it is awaited. Dropping the future cancels it.
#[must_use = "it is sent only when it is awaited"]
pub struct Call<T> {
    client: Client,
    request: Result<Request>,
    /// The error names what the result lacks.
    read: fn(Object) -> Result<T, &'static str>,
    progress: Option<Listener<Progress>>,
    timeout: Option<Duration>,
}

impl<T> Call<T> {
    pub(super) fn new(
        client: &Client,
        method: &str,
        params: Result<Object>,
        read: fn(Object) -> Result<T, &'static str>,
    ) -> Call<T> {
        let request = params.map(|params| Request::new(method, params));
        Call { client: client.clone(), request, read, progress: None, timeout: None }
    }

    /// Asks for progress. The handler must not block.
    pub fn on_progress(mut self, handler: impl Fn(Progress) + Send + Sync + 'static) -> Call<T> {
        self.progress = Some(Arc::new(handler));
        self
    }

    /// Cancels the request after this long in all, whatever its progress and questions.
    ///
    /// The connection's [`call_timeout`](crate::upstream::UpstreamOptions::call_timeout) holds as well.
    pub fn timeout(mut self, timeout: Duration) -> Call<T> {
        self.timeout = Some(timeout);
        self
    }

    /// Adds a key to the request's `_meta`.
    pub fn meta(mut self, key: &str, value: impl Into<Json>) -> Call<T> {
        if let Ok(request) = &mut self.request {
            request.params_mut().edit(meta::KEY, |meta| meta.set(key.to_owned(), value));
        }
        self
    }

    async fn send(self) -> Result<T> {
        let Call { client, request, read, progress, timeout } = self;
        let (request, link) = (request?, HandlerLink::new(client.handlers.clone(), progress));
        let (method, failure) = (request.owned_method(), link.failure.clone());
        let caller = eraspan_core::caller::with_link(&client.caller, Arc::new(link));
        let late = |_| {
            let why = format!(
                "{method} was cancelled after its timeout of {:?}; it may have run",
                timeout.unwrap_or_default()
            );
            Error::new(ErrorKind::Timeout, why)
        };
        let work = complete_and_check(&client, request, &caller);
        let ended = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), work).await.map_err(late)?;
        let has_failed = ended.as_ref().map_or(true, |result| result.is_true("isError"));
        if let Some(failure) = failure.get().filter(|_| has_failed) {
            return Err(failure.clone());
        }
        let result = ended?;
        check_result_type(&method, &result, &caller)?;
        read(result).map_err(|lacking| {
            Error::new(
                ErrorKind::Protocol,
                format!("the server's answer to {method} has no valid \"{lacking}\""),
            )
        })
    }
}

/// Only an extension adds result types, so a client that declared none knows no other.
fn check_result_type(method: &str, result: &Object, caller: &Caller) -> Result<()> {
    match result.str("resultType") {
        Some(kind) if kind != "complete" && !caller.capabilities().declares("extensions") => {
            let why = format!(
                "the server's answer to {method} has the unknown resultType \"{kind:.80}\"; if an extension defines it, declare that with ClientBuilder::capability"
            );
            Err(Error::new(ErrorKind::Protocol, why))
        }
        _ => Ok(()),
    }
}

/// The schema is found before the call, so that a fault in it does not cost the result of a tool that has run.
async fn complete_and_check(client: &Client, request: Request, caller: &Caller) -> Result<Object> {
    if !client.checks_results || request.method() != method::CALL_TOOL {
        return complete(client, request, caller).await;
    }
    let name = request.required_str("name")?.into_owned();
    let broken = |why: String| Error::new(ErrorKind::Protocol, format!("tool \"{name:.200}\": {why}"));
    let tools = client.service.list(ListKind::Tools, None, caller).await?;
    let schema = tools.tool(&name).and_then(|tool| tool.definition().to_object()?.present("outputSchema"));
    let validator = schema.as_ref().map(Validator::of_output).transpose();
    let validator = validator
        .map_err(|why| broken(format!("it was not called, since its outputSchema is not valid: {why}")))?;
    let result = complete(client, request, caller).await?;
    // A client that has declared an extension may get a task, which is not the tool's result yet.
    let is_complete = result.str("resultType").is_none_or(|kind| kind == "complete");
    if let Some(validator) = validator.filter(|_| is_complete) {
        validator.check_result(&result).map_err(broken)?;
    }
    Ok(result)
}

/// Sees a request through its questions, also those that a legacy server asks with error -32042.
async fn complete(client: &Client, request: Request, caller: &Caller) -> Result<Object> {
    let mut visits = 0;
    loop {
        let error = match rounds::complete(&*client.service, request.clone(), caller).await {
            Ok(reply) => return Ok(reply.into_parts().0),
            Err(error) => error,
        };
        visits += 1;
        let Some(questions) = error
            .rpc()
            .and_then(convert::url_questions)
            .filter(|_| visits <= MAX_VISITS && client.handlers.url.is_some())
        else {
            return Err(error);
        };
        let answers = caller.ask_all(questions.into_iter().map(Question::new).collect()).await?;
        if answers.iter().any(|answer| answer.str("action").as_deref() != Some("accept")) {
            return Err(error);
        }
    }
}

impl<T: 'static> IntoFuture for Call<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("method", &self.request.as_ref().map(Request::method))
            .finish_non_exhaustive()
    }
}
