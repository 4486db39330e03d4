//! A channel whose era is known, with what its server said of itself.

use eraspan_core::question::name_asker;
use eraspan_core::{Caller, Description, Error, ErrorKind, Outcome, Reply, Result, settings};
use eraspan_proto::message::Answer;
use eraspan_proto::{Change, Json, Object, Request, Revision, code, method};

use super::{Adapter, OwnedChannel};

/// Requests in flight keep a retired connection open until they end.
pub struct Connection {
    pub channel: OwnedChannel,
    pub revision: Revision,
    pub description: Description,
    pub server_info: Json,
    /// Whether the server runs tool calls as its era's tasks.
    pub has_tasks: bool,
    /// Why this era was chosen.
    pub reason: String,
}

impl Connection {
    /// From here on the channel speaks through this adapter alone.
    pub fn new(
        channel: OwnedChannel,
        adapter: Box<dyn Adapter>,
        revision: Revision,
        description: Description,
        reason: String,
    ) -> Connection {
        _ = channel.chosen_adapter.set(adapter);
        Connection {
            channel,
            revision,
            server_info: description.info(),
            has_tasks: description.has_legacy_tasks() || description.has_modern_tasks(),
            description,
            reason: settings::named(reason),
        }
    }

    /// Whether a list may be kept until a notification says otherwise.
    pub fn announces(&self, change: &Change) -> bool {
        self.channel.follows(change) && self.description.announces(change)
    }

    /// Gives a server's answer its era-neutral form.
    pub fn interpret(
        &self,
        request: &Request,
        mut answer: Answer,
        caller: Option<&Caller>,
    ) -> Result<Outcome> {
        let channel = &self.channel;
        if let Some(caller) = caller {
            name_asker_in(&mut answer, &channel.peer.name, caller);
        }
        let broken = |why: String| channel.peer.error(ErrorKind::Protocol, why);
        let result = answer.map_err(|error| match error.code() {
            // These are about our request to the server. Relayed, they would read as about the client's to us.
            code::HEADER_MISMATCH | code::UNSUPPORTED_REVISION => {
                broken(format!("it refused our request with {error}"))
            }
            code::RESOURCE_NOT_FOUND if request.method() == method::READ_RESOURCE => {
                Error::from_rpc(ErrorKind::ResourceNotFound, error)
            }
            _ => channel.adapter().read_error(channel, request, error),
        })?;
        let outcome = channel.adapter().read_result(channel, Reply::new(result).by(self.server_info.clone()));
        outcome.map_err(|why| broken(format!("its answer to {:.80} cannot be used: {why}", request.method())))
    }
}

/// Applies [`name_asker`] to the questions in a modern `input_required` result, and in a legacy error -32042.
fn name_asker_in(answer: &mut Answer, server: &str, caller: &Caller) {
    match answer {
        Ok(result) => {
            let Some(requests) = result.object_mut("inputRequests") else { return };
            for (key, request) in requests.clone().iter() {
                let mut request = request.to_object().unwrap_or_default();
                if let Ok(mut question) = Request::from_object(&mut request.clone())
                    && name_asker(&mut question, server, caller)
                {
                    request.set("params", question.params().clone());
                    requests.set(key.into_owned(), request);
                }
            }
        }
        Err(error) => {
            let Some(mut questions) = eraspan_proto::convert::url_questions(error) else { return };
            if questions.iter_mut().all(|question| name_asker(question, server, caller)) {
                let data: Object = error.data().and_then(|data| data.to_object()).unwrap_or_default();
                let named = Json::array(questions.iter().map(|question| question.params().clone()));
                *error = error.clone().with_data(data.with("elicitations", named));
            }
        }
    }
}
