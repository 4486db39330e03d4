//! The interface behind which all differences between a server's eras lie.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use eraspan_core::{BoxFuture, Caller, Error, Outcome, PreparedTool, Reply, Result};
use eraspan_proto::message::Id;
use eraspan_proto::{Filter, Notification, Request, RpcError, method};

use super::{Channel, Connection};
use crate::transport::{Mode, Wire};

/// The URIs that could not be subscribed to, each with its reason.
pub type Refusals = HashMap<String, Error>;

/// Says whether any client still wants a resource's updates.
pub type IsWanted<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// One era's way to speak to a server. A channel gets its adapter once, when it connects.
pub trait Adapter: Send + Sync {
    /// Whether the server's messages can come outside any request's own stream.
    fn is_multiplexed(&self, wire: &Wire) -> bool;

    /// The method of the request that costs a server least.
    fn cheapest_method(&self) -> &'static str;

    /// Whether a call mirrors some of its arguments in HTTP headers, for which its tool's definition is needed.
    fn has_param_headers(&self) -> bool {
        false
    }

    /// Gives a request this era's `_meta`, and says how it travels. Every request passes here once.
    fn prepare_request(
        &self,
        channel: &Channel,
        request: &mut Request,
        caller: Option<&Caller>,
        tool: Option<&PreparedTool>,
    ) -> Result<Mode>;

    /// The same for a client's notification. It gives nothing if the server must not get that.
    fn prepare_notification(
        &self,
        channel: &Channel,
        notification: &mut Notification,
        caller: &Caller,
    ) -> Result<Option<Mode>>;

    /// Gives the server's error its era-neutral form.
    fn read_error(&self, channel: &Channel, request: &Request, error: RpcError) -> Error;

    /// Gives the server's result its era-neutral form. The error says what is wrong with it.
    fn read_result(&self, channel: &Channel, reply: Reply) -> Result<Outcome, String>;

    /// Takes a request from the server, or the reason why it cannot be read.
    fn on_request(
        &self,
        channel: &Arc<Channel>,
        id: Id,
        request: Result<Request, RpcError>,
        origin: Option<u64>,
    );

    /// Takes the server's `notifications/cancelled`.
    fn on_cancelled(&self, channel: &Channel, id: &Id);

    /// Tells the server the level that its clients want, in an era that has one level for a connection.
    fn send_log_level<'a>(&'a self, _: &'a Arc<Channel>) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// Starts receiving the changes to the server's lists, and cancels `changes_settled` after the first attempt.
    fn follow_lists(&self, connection: &Connection);

    /// Those of these list changes that a subscriber can be promised.
    fn promised_lists<'a>(
        &'a self,
        connection: &'a Connection,
        wanted: &'a Filter,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Filter>;

    fn subscriber(&self, channel: Arc<Channel>) -> Box<dyn Subscriber>;
}

/// Holds the subscriptions to resources on one channel.
pub trait Subscriber: Send + Sync {
    /// The URIs that are subscribed to now.
    fn subscribed(&self) -> &HashSet<String>;

    fn subscribe<'a>(&'a mut self, new: &'a [String], is_wanted: IsWanted<'a>) -> BoxFuture<'a, Refusals>;

    /// Ends the subscriptions that nobody wants any more.
    fn release<'a>(&'a mut self, is_wanted: IsWanted<'a>) -> BoxFuture<'a, ()>;
}

pub fn refuse_all(uris: &[String], why: &Error) -> Refusals {
    uris.iter().map(|uri| (uri.clone(), why.clone())).collect()
}

/// Whether a notification concerns what one client told the server, which only the owner of a session has done.
pub fn is_about_one_client(notification: &Notification) -> bool {
    matches!(notification.method(), method::ROOTS_CHANGED | method::PROGRESS | method::TASK_STATUS)
}
