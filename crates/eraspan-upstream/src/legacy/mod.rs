//! The legacy adapter: speaks to a server that has a handshake, a session, and requests of its own.

pub mod handshake;
mod logging;
mod questions;
mod roots;
mod session;
mod subscriptions;

use std::collections::HashSet;
use std::sync::Arc;

use eraspan_core::{BoxFuture, Caller, Error, ErrorKind, Outcome, PreparedTool, Reply, Result};
use eraspan_proto::message::{self, Id};
use eraspan_proto::meta::Stamp;
use eraspan_proto::{Era, Filter, Notification, Request, Revision, RpcError, code, method};

use self::logging::ServerLevel;
pub use self::session::forgot_session;
use self::subscriptions::LegacySubscriber;
use crate::channel::{Adapter, Channel, Connection, Subscriber, is_about_one_client};
use crate::transport::{Mode, Wire};

pub struct LegacyAdapter {
    revision: Revision,
    /// There is none if the server does not take `logging/setLevel`.
    level: Option<ServerLevel>,
}

impl LegacyAdapter {
    /// The adapter for a channel whose era is not known yet. All but the probe is legacy there.
    pub fn opening() -> Box<dyn Adapter> {
        Box::new(LegacyAdapter { revision: eraspan_proto::detect::HANDSHAKE, level: None })
    }
}

impl Adapter for LegacyAdapter {
    fn is_multiplexed(&self, _: &Wire) -> bool {
        true
    }

    fn cheapest_method(&self) -> &'static str {
        method::PING
    }

    fn prepare_request(
        &self,
        _: &Channel,
        request: &mut Request,
        caller: Option<&Caller>,
        _: Option<&PreparedTool>,
    ) -> Result<Mode> {
        if caller.is_some_and(|caller| caller.revision().era() == Era::Modern) {
            drop_retry_fields(request)?;
        }
        Stamp::remove(request);
        Ok(Mode::Session)
    }

    fn prepare_notification(
        &self,
        channel: &Channel,
        notification: &mut Notification,
        caller: &Caller,
    ) -> Result<Option<Mode>> {
        if caller.revision().era() == Era::Modern {
            Stamp::remove(notification);
        }
        Ok((!is_about_one_client(notification) || channel.clients.is_owned()).then_some(Mode::Session))
    }

    fn read_error(&self, channel: &Channel, _: &Request, error: RpcError) -> Error {
        match error.code() {
            // In this era the code was free for any use, and a modern client would misread it.
            code::MISSING_CAPABILITY => {
                channel.peer.error(ErrorKind::Protocol, format!("it answered with {error}"))
            }
            _ => error.into(),
        }
    }

    fn read_result(&self, _: &Channel, reply: Reply) -> Result<Outcome, String> {
        match reply.result().present("resultType") {
            Some(kind) if kind.as_str().as_deref() != Some("complete") => {
                Err(format!("MCP {} has no resultType {:.80}", self.revision, kind.to_string()))
            }
            _ => Ok(Outcome::Complete(reply)),
        }
    }

    fn on_request(
        &self,
        channel: &Arc<Channel>,
        id: Id,
        request: Result<Request, RpcError>,
        origin: Option<u64>,
    ) {
        match request {
            Ok(request) => questions::take(channel, self.revision, id, request, origin),
            Err(error) => channel.send_in_background(message::encode_response(Some(&id), &Err(error))),
        }
    }

    /// The server takes a question back.
    fn on_cancelled(&self, channel: &Channel, id: &Id) {
        channel.pending.lock().withdraw(id);
    }

    fn send_log_level<'a>(&'a self, channel: &'a Arc<Channel>) -> BoxFuture<'a, ()> {
        Box::pin(async {
            if let Some(level) = &self.level {
                level.update(channel).await;
            }
        })
    }

    fn follow_lists(&self, Connection { channel, .. }: &Connection) {
        if let Wire::Http(_) = channel.wire {
            return channel.spawn(session::follow_standalone(Arc::clone(channel)));
        }
        channel.set_followed(Filter::lists());
        channel.changes_settled.cancel();
    }

    fn promised_lists<'a>(
        &'a self,
        connection: &'a Connection,
        wanted: &'a Filter,
        _: &'a Caller,
    ) -> BoxFuture<'a, Filter> {
        Box::pin(async {
            wanted.iter().filter(|change| connection.description.announces(change)).cloned().collect()
        })
    }

    fn subscriber(&self, channel: Arc<Channel>) -> Box<dyn Subscriber> {
        Box::new(LegacySubscriber { channel, subscribed: HashSet::new() })
    }
}

/// A legacy server issues no `requestState`, and one of ours would have resumed a parked call before now.
fn drop_retry_fields(request: &mut Request) -> Result<(), RpcError> {
    let params = request.params_mut();
    if params.take("requestState").is_some_and(|state| !state.is_null()) {
        return Err(RpcError::invalid_params(
            "this requestState was not issued here, or was changed; start the request again without it",
        ));
    }
    params.remove("inputResponses");
    Ok(())
}
