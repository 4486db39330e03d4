//! One child process or HTTP session. Every request to it passes through [`Channel::exchange`].

mod adapter;
mod attribution;
mod cancel;
mod clients;
mod connection;
mod factory;
mod inbound;
mod liveness;
mod pending;
mod roots;
mod tasks;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use eraspan_core::{Caller, Error, ErrorKind, PreparedTool, wait};
use eraspan_proto::message::{self, Answer};
use eraspan_proto::{Change, Filter, Json, LogLevel, Object, Request, meta, method};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

pub use self::adapter::{Adapter, IsWanted, Refusals, Subscriber, is_about_one_client, refuse_all};
pub use self::attribution::Decision;
use self::attribution::{ItemKey, Mark};
use self::cancel::Registered;
pub use self::clients::Clients;
pub use self::connection::Connection;
pub use self::factory::{ChannelFactory, OwnedChannel};
pub use self::liveness::Liveness;
pub use self::pending::Clock;
use self::pending::{Pending, PendingRequest};
pub use self::roots::{Roots, Told};
pub use self::tasks::{FollowedTask, TaskRole};
use super::peer::Peer;
use crate::deadline;
use crate::lists::Lists;
use crate::transport::{Fault, Mode, Wire};

/// How long our own small requests and notifications may take.
pub const INTERNAL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_QUEUED_SENDS: usize = 4_096;

pub struct Channel {
    pub peer: Arc<Peer>,
    pub wire: Wire,
    pub lists: Arc<Lists>,
    pub clients: Arc<Clients>,
    /// Takes the messages that come before the era is known.
    opening_adapter: Box<dyn Adapter>,
    /// Set once, when the era is known.
    chosen_adapter: OnceLock<Box<dyn Adapter>>,
    pub pending: Mutex<Pending>,
    pub liveness: Liveness,
    /// Notified when a request ends.
    pub completed: Notify,
    /// Queues the calls that wait for a turn, so that the first to come is the first to go.
    turns: tokio::sync::Mutex<()>,
    queued_sends: Arc<Semaphore>,
    /// The lists whose changes would reach us now.
    followed: Mutex<Filter>,
    /// Cancelled once the first attempt to open the stream of changes has ended, either way.
    pub changes_settled: CancellationToken,
    /// Notified when the stream of changes is back after a gap, in which updates to resources may have been lost.
    pub updates_missed: Notify,
    pub closed: CancellationToken,
    /// Cancelled when new requests should use a new channel. Closing does that too.
    pub retired: CancellationToken,
    /// Whether a slow `tools/list` is being read in the background.
    pub tools_are_overdue: AtomicBool,
}

/// A request, and how to send it.
pub struct Exchange<'a> {
    pub request: &'a mut Request,
    pub caller: Option<&'a Caller>,
    /// The called tool, for its headers.
    pub tool: Option<&'a PreparedTool>,
    pub clock: Option<Clock>,
    pub acknowledged: Option<oneshot::Sender<Filter>>,
    /// In place of the channel's own, for a probe of the other era.
    pub adapter: Option<&'a dyn Adapter>,
    pub task: Option<TaskRole>,
    /// Gets the legacy task that the request has created.
    pub followed: Option<&'a mut Option<FollowedTask>>,
}

impl<'a> Exchange<'a> {
    /// A request of our own, with no timeout.
    pub fn own(request: &'a mut Request) -> Exchange<'a> {
        Exchange {
            request,
            caller: None,
            tool: None,
            clock: None,
            acknowledged: None,
            adapter: None,
            task: None,
            followed: None,
        }
    }

    pub fn internal(request: &'a mut Request) -> Exchange<'a> {
        Exchange { clock: Some(Clock::start(INTERNAL_TIMEOUT)), ..Exchange::own(request) }
    }
}

/// How we introduce ourselves where no client speaks through us.
pub fn own_info() -> Json {
    Object::new().with("name", "eraspan").with("version", env!("CARGO_PKG_VERSION")).into()
}

/// How these callers can stop sharing a connection.
pub fn sharing_remedy<'a>(callers: impl IntoIterator<Item = &'a Caller>) -> &'static str {
    // An HTTP request outside a session may be anonymous, and then no setting alone tells its client from others.
    let mut callers = callers.into_iter().peekable();
    if callers.peek().is_none()
        || callers.any(|caller| caller.address().is_some() && caller.session().is_none())
    {
        "give each HTTP client an `exclusive` upstream"
    } else {
        "give each client an `exclusive` upstream"
    }
}

impl Channel {
    pub fn adapter(&self) -> &dyn Adapter {
        &**self.chosen_adapter.get().unwrap_or(&self.opening_adapter)
    }

    /// Fails all that is in flight, and lets the wire's task clean up. The first reason stands.
    pub fn close(&self, why: Error) {
        let (why, pending) = {
            let mut pending = self.pending.lock();
            pending.attribution = Default::default();
            (pending.failure.get_or_insert(why).clone(), std::mem::take(&mut pending.by_id))
        };
        pending
            .into_values()
            .filter_map(|entry| entry.reply)
            .for_each(|reply| _ = reply.send(Err(why.clone())));
        self.closed.cancel();
        self.completed.notify_waiters();
    }

    pub fn failure(&self) -> Option<Error> {
        self.pending.lock().failure.clone()
    }

    pub fn follows(&self, change: &Change) -> bool {
        self.followed.lock().contains(change)
    }

    /// Records which list changes reach us from now on. What was read before may have missed one.
    pub fn set_followed(&self, lists: Filter) {
        if !lists.is_empty() {
            self.lists.outdate_all();
            self.lists.resync.notify_one();
        }
        *self.followed.lock() = lists;
    }

    /// Makes sure that the server sends the log messages that this caller asked for.
    pub async fn apply_log_level(self: &Arc<Channel>, wanted: Option<LogLevel>) {
        if let Some(wanted) = wanted {
            self.clients.want_log_level(wanted);
            self.adapter().send_log_level(self).await;
        }
    }

    /// Runs a task that ends with the channel.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.peer.tasks.spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    /// Sends a request and waits for its answer. Dropping the future cancels the request.
    pub async fn exchange(self: &Arc<Channel>, exchange: Exchange<'_>) -> Result<Answer, Fault> {
        let Exchange { request, caller, tool, clock, acknowledged, adapter, task, followed } = exchange;
        let adapter = adapter.unwrap_or_else(|| self.adapter());
        let mode = adapter.prepare_request(self, request, caller, tool)?;
        let (sender, reply) = oneshot::channel();
        let entry =
            PendingRequest { caller: caller.cloned(), reply: Some(sender), clock, acknowledged, task };
        let name = || request.target().map(|name| ItemKey::new(request.method(), &name));
        let target = adapter.is_multiplexed(&self.wire).then(name).flatten();
        let id = self.register(entry, target).await?;
        let cancellable = !matches!(request.method(), method::DISCOVER | method::INITIALIZE | method::PING);
        let mut registered = Registered { channel: self, id, cancel: false };

        if caller.is_some_and(Caller::wants_progress) {
            request.params_mut().edit(meta::KEY, |meta| meta.set(meta::PROGRESS_TOKEN, id));
        }
        let message = message::request_in_pieces(id, request);
        registered.cancel = cancellable;
        let ended = tokio::select! {
            biased;
            reply = reply => reply.unwrap_or_else(|_| Err(self.peer.stopped())).map_err(Fault::Failed),
            answered = self.wire.request(id, message, mode, self) => answered,
            timeout = self.time_up(id, clock) => Err(Fault::Failed(timeout)),
        };
        if let (Some(followed), Ok(Ok(result))) = (followed, &ended)
            && let Some(task) = eraspan_proto::task::created_in_legacy(result)
        {
            *followed = Some(FollowedTask::new(self, id, task));
            // The task takes the request out of the tables when it ends.
            std::mem::forget(registered);
            self.liveness.note_message();
            return ended;
        }
        registered.cancel &= ended.as_ref().is_err_and(Fault::may_still_run);
        if !ended.as_ref().is_err_and(Fault::is_unanswered) {
            self.liveness.note_message();
        } else if cancellable {
            // The other requests are pings and probes, whose failure must not call for one more.
            self.liveness.doubted.notify_one();
        }
        ended
    }

    /// [`Channel::exchange`], where one sort of failure is as good as another.
    pub async fn request(self: &Arc<Channel>, exchange: Exchange<'_>) -> Result<Object, Error> {
        Ok(self.exchange(exchange).await.map_err(|fault| fault.into_error(&self.peer))??)
    }

    /// Mints an id, once the call's turn has come.
    async fn register(&self, entry: PendingRequest, target: Option<ItemKey>) -> Result<u64, Error> {
        let is_shared = !self.clients.is_owned();
        let mark =
            target.filter(|_| is_shared).and_then(|target| self.pending.lock().attribution.mark_of(target));
        let waits_for = mark.and(target);
        let remedy = mark.map(|_| sharing_remedy(&entry.caller));
        let (deadline, mut entry) = (entry.clock.map(|clock| clock.deadline()), Some(entry));
        let mut try_register = || {
            let mut pending = self.pending.lock();
            if let Some(failure) = &pending.failure {
                return Some(Err(failure.clone()));
            }
            if waits_for.is_some_and(|target| pending.attribution.must_wait(target)) {
                return None;
            }
            let entry = entry.take()?;
            pending.last_id += 1;
            let id = pending.last_id;
            if let (Some(target), Some(caller)) = (target, &entry.caller) {
                pending.attribution.begin(id, eraspan_core::caller::profile(caller).client, target);
            }
            pending.tasks.are_used |= entry.task.is_some();
            pending.by_id.insert(id, entry);
            Some(Ok(id))
        };
        let (Some(deadline), Some(remedy)) = (deadline, remedy) else {
            return wait::until(&self.completed, try_register).await;
        };
        let in_turn = async {
            // A suspect stays out of the queue, whose head may be waiting for a client's answer.
            let _head_of_queue = if mark == Some(Mark::Asks) { Some(self.turns.lock().await) } else { None };
            wait::until(&self.completed, &mut try_register).await
        };
        Box::pin(tokio::time::timeout_at(deadline, in_turn)).await.unwrap_or_else(|_| {
            let why = format!(
                "the call did not run: `call_timeout` passed while another call that asks questions had its turn; \
                 try again, or {remedy}"
            );
            Err(self.peer.error(ErrorKind::Timeout, why))
        })
    }

    async fn time_up(&self, id: u64, clock: Option<Clock>) -> Error {
        let Some(mut clock) = clock else { return std::future::pending().await };
        let mut check = Some(clock.deadline());
        while let Some(at) = check {
            deadline::passed(at).await;
            clock = self.pending.lock().clock(id).map_or(clock, |current| *current);
            check = clock.next_check();
        }
        clock.expired(&self.peer)
    }

    /// Sends a message that gets no answer, and waits until it is on its way.
    pub async fn send(&self, message: Bytes, mode: Mode) -> Result<(), Error> {
        let sent = deadline::within(INTERNAL_TIMEOUT, self.wire.send(message, mode)).await;
        let stuck =
            || self.peer.error(ErrorKind::Timeout, format!("it took no message for {INTERNAL_TIMEOUT:?}"));
        sent.ok_or_else(stuck)?.map_err(|fault| fault.into_error(&self.peer))
    }

    /// [`Channel::send`] without waiting. A failure is logged.
    pub fn send_in_background(self: &Arc<Channel>, message: Bytes) {
        let unsent = self.wire.offer(message);
        let (Ok(permit), Ok(runtime)) =
            (self.queued_sends.clone().try_acquire_owned(), tokio::runtime::Handle::try_current())
        else {
            return self.peer.complain("it is so far behind that a message to it was dropped");
        };
        let channel = self.clone();
        let internal = async move {
            if let Some(message) = unsent
                && let Err(error) = channel.send(message, Mode::Session).await
            {
                channel.peer.complain(format!("a message did not reach it ({error})"));
            }
            drop(permit);
        };
        self.peer.tasks.spawn_on(internal, &runtime);
    }

    /// Waits until each message of [`Channel::send_in_background`] has been sent, or has failed.
    pub async fn sends_done(&self) {
        _ = self.queued_sends.acquire_many(MAX_QUEUED_SENDS as u32).await;
    }
}
