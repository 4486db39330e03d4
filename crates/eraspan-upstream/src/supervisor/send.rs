//! Sends a request on the current connection, and sends it again only if the server refused it unread.

use std::sync::Arc;

use eraspan_core::{Caller, ErrorKind, Outcome, Result};
use eraspan_proto::task::TaskState;
use eraspan_proto::{Change, ListKind, Request, code, method};
use tokio::sync::watch;

use super::UpstreamState;
use crate::channel::{Clock, Connection, Exchange, FollowedTask, TaskRole};
use crate::detect::refused_unread;
use crate::transport::{Fault, Wire};

/// Where a call's legacy task goes.
pub struct TaskSlot {
    /// Gets the task's status notifications.
    pub states: watch::Sender<TaskState>,
    pub followed: Option<(Arc<Connection>, FollowedTask)>,
}

impl UpstreamState {
    /// Sends a request in whichever era the server speaks now. It is sent again only if it was refused unread.
    pub fn send<'a>(
        self: &'a Arc<UpstreamState>,
        request: &'a mut Request,
        caller: Option<&'a Caller>,
        clock: Clock,
    ) -> impl Future<Output = Result<Outcome>> + 'a {
        self.send_with(request, caller, clock, None)
    }

    /// The same for a call that may create a legacy task, which `slot` then gets.
    pub async fn send_with(
        self: &Arc<UpstreamState>,
        request: &mut Request,
        caller: Option<&Caller>,
        clock: Clock,
        mut slot: Option<&mut TaskSlot>,
    ) -> Result<Outcome> {
        let (mut detected_again, mut listed_again) = (false, false);
        loop {
            let connection = self.ready(caller).await?;
            let channel = &connection.channel;
            channel.apply_log_level(caller.and_then(Caller::log_level)).await;
            // The call that lent them may have been cancelled.
            channel.take_back_roots();
            let has_param_headers =
                channel.adapter().has_param_headers() && request.method() == method::CALL_TOOL;
            let mut tool = None;
            if has_param_headers
                && matches!(channel.wire, Wire::Http(_))
                && let Some(name) = request.target()
            {
                tool = self.tool(&name, caller).await;
            }
            let (mut created, task) =
                (None, slot.as_ref().map(|slot| TaskRole::Creates(slot.states.clone())));
            let followed = task.is_some().then_some(&mut created);
            let exchange = Exchange {
                caller,
                tool: tool.as_deref(),
                clock: Some(clock),
                task,
                followed,
                ..Exchange::own(request)
            };
            let ended = channel.exchange(exchange).await;
            channel.take_back_roots();
            if let Some((slot, created)) = slot.as_mut().zip(created) {
                slot.followed = Some((connection.clone(), created));
            }
            if !detected_again && refused_unread(&connection, &ended).await {
                detected_again = true;
                channel.retired.cancel();
                if let Some(caller) = caller {
                    Box::pin(self.restore_roots(caller)).await?;
                }
                continue;
            }
            let answer = match ended {
                Ok(answer) => answer,
                Err(Fault::Status { status, error: Some(error), .. }) if !matches!(status, 401 | 403) => {
                    Err(error)
                }
                Err(fault @ Fault::Status { status: 400 | 404, .. }) if !detected_again => {
                    let why = format!(
                        "it answered this request with {}, and the request may have run; see the server's log",
                        fault.describe()
                    );
                    return Err(self.peer.error(ErrorKind::Protocol, why));
                }
                Err(fault) => return Err(fault.into_error(&self.peer)),
            };
            let stale_headers = matches!(&answer, Err(error) if error.code() == code::HEADER_MISMATCH);
            if stale_headers && !listed_again && has_param_headers {
                listed_again = true;
                self.lists.outdate(&Change::Tools);
                // This call cannot do without the list, however slow that is.
                let listing = Box::pin(self.list(ListKind::Tools, caller, None));
                if tokio::time::timeout_at(clock.deadline(), listing).await.is_err() {
                    let why = "the call did not run: it needs headers that only tools/list names, and that took all of `call_timeout`";
                    return Err(self.peer.error(ErrorKind::Timeout, why));
                }
                continue;
            }
            return connection.interpret(request, answer, caller);
        }
    }
}
