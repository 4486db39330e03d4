//! Runs one handler: checks its arguments, and makes an outcome of what it returns.

use std::sync::Arc;

use eraspan_core::text::with_causes;

use super::entry::Entry;
use super::handler::BadArguments;
use super::request_state::Resumed;
use super::respond::NotFound;
use super::task_run::TaskRun;
use super::{BoxError, HandlerResult, Invocation, Server, Step};
use crate::types::{self, ToolResult};
use crate::{Caller, Error, ErrorKind, Json, ListKind, Object, Outcome, Request, Result, RpcError, method};

/// One request, with the item that it names.
pub(super) struct Run<'a> {
    pub server: &'a Server,
    pub entry: &'a Entry,
    pub arguments: &'a Json,
    pub request: &'a Request,
    pub caller: &'a Caller,
    pub task: Option<&'a Arc<TaskRun>>,
}

impl Run<'_> {
    pub async fn answer(self) -> Result<Outcome> {
        let Run { server, request, caller, .. } = self;
        let mut resumed = server.open_state(request, caller)?;
        loop {
            let mut required = match self.handle(&resumed).await {
                Ok(Step::InputRequired(required)) => required,
                Ok(Step::Complete(result)) => return Ok(server.reply(self.finish(result))),
                Err(error) => return self.fail(error),
            };
            let forms = required.take_forms()?;
            if !self.release_answers(&forms, &mut resumed) {
                let seal = |resumed, lifetime| server.seal_state(resumed, lifetime, request, caller);
                return required.into_round(forms, seal, server.info()).map(Outcome::InputRequired);
            }
        }
    }

    async fn handle(&self, resumed: &Resumed) -> HandlerResult<Step<Object>> {
        if let Some(schema) = &self.entry.input {
            schema.check(self.arguments).map_err(BadArguments)?;
        }
        let mut invocation = Invocation::new(self.entry.owners(self.server), self.request, self.caller);
        (invocation.resumed, invocation.task) = (Some(resumed), self.task);
        self.entry.item.handler.run(self.arguments, invocation).await
    }

    /// Notes the schemas of forms that were accepted before they were asked, and tells whether there are any.
    fn release_answers(&self, forms: &Object, resumed: &mut Resumed) -> bool {
        let answers = self.request.params().object("inputResponses").unwrap_or_default();
        let mut has_released = false;
        for (key, schema) in forms.iter() {
            let is_accepted =
                answers.object(&key).is_some_and(|answer| answer.str("action").as_deref() == Some("accept"));
            if is_accepted && !resumed.forms.contains(&key) {
                resumed.forms.set(key.into_owned(), schema);
                has_released = true;
            }
        }
        has_released
    }

    fn finish(&self, mut result: Object) -> Object {
        if let Some(Err(why)) = self.entry.output.as_ref().map(|schema| schema.check_result(&result)) {
            return ToolResult::error(why).into();
        }
        let request = self.request;
        if let Some(uri) = request.target().filter(|_| request.method() == method::READ_RESOURCE) {
            label_contents(&mut result, &uri, self.entry);
            // What answers shaped holds for this request alone.
            let was_asked =
                ["inputResponses", "requestState"].iter().any(|key| request.params().contains(key));
            if let Some(cache) = self.entry.item.cache.filter(|_| !was_asked) {
                cache.stamp(&mut result);
            }
        }
        result
    }

    fn fail(&self, error: BoxError) -> Result<Outcome> {
        match classify(error, self.request, self.caller) {
            Failure::Arguments(why) | Failure::Other(why) if self.entry.item.kind == ListKind::Tools => {
                Ok(self.server.reply(ToolResult::error(why).into()))
            }
            failure => Err(failure.into()),
        }
    }
}

/// What a handler's error means.
pub(super) enum Failure {
    Arguments(String),
    /// It is meant for the client as a JSON-RPC error.
    Rpc(Error),
    Other(String),
}

pub(super) fn classify(error: BoxError, request: &Request, caller: &Caller) -> Failure {
    if error.is::<NotFound>() {
        return Failure::Rpc(Error::resource_not_found(&request.target().unwrap_or_default()));
    }
    match (error.downcast_ref::<RpcError>(), error.downcast_ref::<Error>()) {
        (Some(rpc), _) => Failure::Rpc(rpc.clone().into()),
        (_, Some(ours)) if ours.rpc().is_some() => Failure::Rpc(ours.clone()),
        (_, Some(ours)) => Failure::Other(ours.message_for(caller)),
        _ if error.is::<BadArguments>() => Failure::Arguments(error.to_string()),
        _ => Failure::Other(with_causes(&*error)),
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure {
            Failure::Arguments(why) => RpcError::invalid_params(why).into(),
            Failure::Rpc(error) => error,
            Failure::Other(why) => Error::new(ErrorKind::Internal, why),
        }
    }
}

/// Fills in the URI and the media type, where the handler gave none.
fn label_contents(result: &mut Object, uri: &str, entry: &Entry) {
    let labels = [("uri", Some(uri.into())), ("mimeType", entry.item.definition.get("mimeType"))];
    let label = |mut contents: Object| {
        for (key, value) in &labels {
            if let Some(value) = value.as_ref().filter(|_| !contents.contains(key)) {
                contents.set(*key, value);
            }
        }
        contents
    };
    result.set("contents", Json::array(types::objects(result, "contents").into_iter().map(label)));
}
