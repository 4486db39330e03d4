//! The modern adapter: speaks to a server for which each request stands alone.

mod era_change;
mod headers;
mod listener;
mod subscriptions;

use std::collections::HashSet;
use std::sync::Arc;

use eraspan_core::{
    BoxFuture, Caller, Description, Error, ErrorKind, InputRound, Outcome, PreparedTool, Reply, Result,
};
use eraspan_proto::message::{Answer, Id};
use eraspan_proto::meta::Stamp;
use eraspan_proto::{
    ClientCapabilities, Era, Filter, Notification, Object, Request, RpcError, code, detect, method,
};

pub use self::era_change::{left_the_era, refuses_the_probe};
use self::subscriptions::ModernSubscriber;
use crate::channel::{
    Adapter, Channel, Clock, Connection, Exchange, OwnedChannel, Subscriber, is_about_one_client,
};
use crate::own_info;
use crate::transport::{Fault, Mode, Wire};

pub struct ModernAdapter;

impl ModernAdapter {
    /// Sends `server/discover`, on a channel of either era.
    pub async fn probe(channel: &Arc<Channel>, clock: Option<Clock>) -> Result<Answer, Fault> {
        let mut request = Request::new(method::DISCOVER, Object::new());
        channel
            .exchange(Exchange { clock, adapter: Some(&ModernAdapter), ..Exchange::own(&mut request) })
            .await
    }

    /// The connection to a server that has answered the probe with `discovered`.
    pub fn connect(channel: OwnedChannel, discovered: Object, reason: String) -> Connection {
        let description = Description::read(discovered, &channel.peer.name);
        Connection::new(channel, Box::new(ModernAdapter), detect::MODERN, description, reason)
    }
}

fn mode(
    channel: &Channel,
    request: &Request,
    tool: Option<&PreparedTool>,
    caller: Option<&Caller>,
) -> Result<Mode> {
    let is_http = matches!(channel.wire, Wire::Http(_));
    Ok(Mode::Stateless(if is_http { headers::of(request, tool, caller)? } else { Vec::new() }))
}

impl Adapter for ModernAdapter {
    fn is_multiplexed(&self, wire: &Wire) -> bool {
        !matches!(wire, Wire::Http(_))
    }

    /// This era has no ping.
    fn cheapest_method(&self) -> &'static str {
        method::DISCOVER
    }

    fn has_param_headers(&self) -> bool {
        true
    }

    fn prepare_request(
        &self,
        channel: &Channel,
        request: &mut Request,
        caller: Option<&Caller>,
        tool: Option<&PreparedTool>,
    ) -> Result<Mode> {
        let (capabilities, info) = match caller {
            Some(caller) => (caller.capabilities().clone(), caller.info().cloned()),
            None => (ClientCapabilities::new(Object::new().into(), detect::MODERN), Some(own_info())),
        };
        Stamp { revision: detect::MODERN, capabilities, info, log_level: caller.and_then(Caller::log_level) }
            .apply(request);
        if let Some(oauth) = &channel.peer.oauth {
            oauth.stamp(request);
        }
        mode(channel, request, tool, caller)
    }

    fn prepare_notification(
        &self,
        channel: &Channel,
        notification: &mut Notification,
        caller: &Caller,
    ) -> Result<Option<Mode>> {
        if caller.revision().era() == Era::Legacy {
            Stamp::remove(notification);
        }
        (!is_about_one_client(notification)).then(|| mode(channel, notification, None, None)).transpose()
    }

    fn read_error(&self, _: &Channel, request: &Request, error: RpcError) -> Error {
        let is_not_found = error.code() == code::INVALID_PARAMS && request.method() == method::READ_RESOURCE;
        Error::from_rpc(if is_not_found { ErrorKind::ResourceNotFound } else { ErrorKind::Rpc }, error)
    }

    fn read_result(&self, channel: &Channel, mut reply: Reply) -> Result<Outcome, String> {
        match reply.result().present("resultType") {
            Some(kind) if kind.as_str().as_deref() == Some("input_required") => {
                let is_local = matches!(channel.wire, Wire::Pipe(_));
                return InputRound::read(reply, channel.peer.options.input_timeout, is_local)
                    .map(Outcome::InputRequired);
            }
            Some(_) => {}
            None => reply.result_mut().set("resultType", "complete"),
        }
        Ok(Outcome::Complete(reply))
    }

    fn on_request(&self, channel: &Arc<Channel>, _: Id, request: Result<Request, RpcError>, _: Option<u64>) {
        if request.is_ok() {
            channel.peer.complain("it sent a request, which a modern server must not do");
        }
    }

    /// The server ends a subscription.
    fn on_cancelled(&self, channel: &Channel, id: &Id) {
        channel.complete(id, Err(channel.peer.error(ErrorKind::Unreachable, "it ended the request")));
    }

    fn follow_lists(&self, Connection { channel, description, .. }: &Connection) {
        let announced: Filter =
            Filter::lists().iter().filter(|change| description.announces(change)).cloned().collect();
        if announced.is_empty() {
            return channel.changes_settled.cancel();
        }
        channel.spawn(listener::listen_to_lists(Arc::clone(channel), announced));
    }

    fn promised_lists<'a>(
        &'a self,
        connection: &'a Connection,
        wanted: &'a Filter,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Filter> {
        Box::pin(async {
            // Only a modern client is told what was promised, so no legacy handshake has to wait for this.
            if caller.revision().era() == Era::Modern {
                connection.channel.changes_settled.cancelled().await;
            }
            wanted.iter().filter(|change| connection.announces(change)).cloned().collect()
        })
    }

    fn subscriber(&self, channel: Arc<Channel>) -> Box<dyn Subscriber> {
        Box::new(ModernSubscriber { channel, listeners: Vec::new(), subscribed: HashSet::new() })
    }
}
