//! Sends a request about a task to the replica that the task's id names.

use bytes::Bytes;
use eraspan_edge::http::HttpRequest;
use eraspan_edge::http::body::Parsed;
use eraspan_edge::http::response::{Refusal, Response};
use eraspan_edge::{ReplicaId, replica_of_task};
use eraspan_proto::message::{Message, Payload};
use eraspan_proto::{Filter, method, task};

use super::relay::{LEAVING, until_closing};
use super::tunnel::Fault;
use super::{Replicas, request_id};

/// Where a request about a task is served.
pub(super) enum TaskRoute {
    Relayed(Response),
    Here,
    /// It is about no task, or the task's replica is gone.
    Anywhere,
}

/// Whether a legacy request asks for a task.
pub(super) fn asks_for_task(payload: &Parsed) -> bool {
    matches!(payload, Ok(Payload::Single(Message::Request(_, request)))
        if request.method() == method::CALL_TOOL && request.params().present("task").is_some())
}

/// A subscription goes to the replica of its first task, which acknowledges only the tasks that it can follow.
fn replica_named_by(incoming: &HttpRequest, payload: &Parsed) -> Option<ReplicaId> {
    let Ok(Payload::Single(Message::Request(_, request))) = payload else { return None };
    match request.method() {
        // A named client's subscriptions belong with its processes, and so do its tasks.
        method::LISTEN if matches!(incoming.client_name(), Ok(None)) => {
            Filter::from_params(request.params()).ok()?.tasks().find_map(replica_of_task)
        }
        other if other.starts_with("tasks/") => replica_of_task(&request.params().str(task::ID)?),
        _ => None,
    }
}

impl Replicas {
    pub(super) async fn route_by_task(
        &self,
        incoming: &HttpRequest,
        body: &Bytes,
        payload: &Parsed,
    ) -> Result<TaskRoute, Refusal> {
        let Some(replica) = replica_named_by(incoming, payload) else { return Ok(TaskRoute::Anywhere) };
        if replica == self.me {
            return Ok(TaskRoute::Here);
        }
        let id = request_id(payload);
        let is_listen =
            matches!(payload, Ok(Payload::Single(Message::Request(_, it))) if it.method() == method::LISTEN);
        match Box::pin(self.relay(replica, &incoming.head, body.clone(), id)).await {
            Ok(response) if response.status() == LEAVING => Ok(TaskRoute::Anywhere),
            Ok(response) if is_listen => Ok(TaskRoute::Relayed(until_closing(response, incoming))),
            Ok(response) => Ok(TaskRoute::Relayed(response)),
            Err(Fault::Gone) => Ok(TaskRoute::Anywhere),
            Err(fault) => Err(fault.refusal(id, "this task", "try again")),
        }
    }
}
