//! Gets a client's roots to a legacy server that asks for them outside any call, before the client's call goes out.

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::{Caller, ErrorKind, Result, wait};
use eraspan_proto::{Json, Notification, Object, Request, message, method};
use tokio::sync::OwnedRwLockReadGuard;
use tokio::time::Instant;

use super::UpstreamState;
use crate::channel::{Channel, Clock, Connection, Exchange, Told};
use crate::transport::Mode;

/// How long after its handshake a server is given to show that it wants roots.
const FIRST_REQUEST_WAIT: Duration = Duration::from_millis(500);
/// How long a server that is known to want roots is given to ask, and later to answer a ping.
const REQUEST_WAIT: Duration = Duration::from_secs(1);
/// How long a call waits for a legacy client to answer.
const ANSWER_WAIT: Duration = Duration::from_secs(5);
/// No message says that a server has applied its roots, and some check each folder first.
const SETTLING: Duration = Duration::from_millis(200);

/// Keeps a process on the roots of one call until that call ends.
pub struct RootsGuard {
    _calls: OwnedRwLockReadGuard<()>,
}

/// Sends the server's `roots/list` to this call's stream for as long as it lasts.
pub struct WaitingCall<'a>(&'a UpstreamState);

impl WaitingCall<'_> {
    pub fn new<'a>(state: &'a UpstreamState, caller: &Caller) -> WaitingCall<'a> {
        let roots = &state.clients.roots;
        let _earlier = roots.state().waiting_call.replace(caller.clone());
        roots.changed.notify_waiters();
        WaitingCall(state)
    }
}

impl Drop for WaitingCall<'_> {
    fn drop(&mut self) {
        let _call = self.0.clients.roots.state().waiting_call.take();
    }
}

impl Channel {
    /// A server may keep the roots that it got during a call, and the next modern call may be another project's.
    /// So it is told that they have changed.
    pub(super) fn take_back_roots(self: &Arc<Channel>) {
        let has_lent_roots = std::mem::take(&mut self.clients.roots.state().has_lent_roots);
        if has_lent_roots
            && self.clients.declaration().is_some_and(|declaration| declaration.announces_roots())
        {
            self.send_in_background(message::encode_notification(&Notification::new(
                method::ROOTS_CHANGED,
                Object::new(),
            )));
        }
    }
}

impl UpstreamState {
    /// Before a request is sent again on a new connection, gives that the roots which the old one had.
    pub async fn restore_roots(&self, caller: &Caller) -> Result<()> {
        if self.lists.catalogue.as_ref().and_then(|catalogue| catalogue.wants_roots()) != Some(true) {
            return Ok(());
        }
        let _waiting = WaitingCall::new(self, caller);
        self.settle_roots(caller).await
    }

    /// Whether the server asks for roots outside any call. The first time, this waits a moment to find out.
    pub async fn wants_roots(&self, caller: &Caller) -> Result<bool> {
        let known = || self.lists.catalogue.as_ref().and_then(|catalogue| catalogue.wants_roots());
        if known() == Some(true) {
            return Ok(true);
        }
        self.ready(Some(caller)).await?;
        self.let_lists_be_read().await;
        if let (None, Told::MayAsk(since)) = (known(), self.clients.roots.told()) {
            self.told_changes(Told::MayAsk(since), since + FIRST_REQUEST_WAIT).await;
            self.lists.note_wants_roots(false);
        }
        Ok(known() == Some(true))
    }

    /// Makes these the server's roots, once the calls that run with others have ended.
    pub async fn give_roots(&self, roots: Json, caller: &Caller) -> Result<RootsGuard> {
        let are_given = || self.clients.roots.state().given.as_ref() == Some(&roots);
        let timeout = self.peer.options.call_timeout;
        let blocked = || {
            let why = "the call did not run: `call_timeout` passed while a call with the client's earlier roots was still \
                       open; finish or cancel that one";
            self.peer.error(ErrorKind::Timeout, why)
        };
        let calls =
            wait::within(timeout, self.calls_with_roots.clone().read_owned()).await.ok_or_else(blocked)?;
        if are_given() {
            self.settle_roots(caller).await?;
            return Ok(RootsGuard { _calls: calls });
        }
        drop(calls);
        let mut no_calls = std::pin::pin!(self.calls_with_roots.clone().write_owned());
        // Another call may bring the same roots meanwhile, and this one need not wait for that to end.
        let no_calls = tokio::select! {
            biased;
            no_calls = &mut no_calls => no_calls,
            () = tokio::time::sleep(timeout) => return Err(blocked()),
            () = wait::until(&self.clients.roots.changed, || are_given().then_some(())) => {
                return Box::pin(self.give_roots(roots.clone(), caller)).await;
            }
        };
        {
            let mut state = self.clients.roots.state();
            state.given = Some(roots.detached());
            // Noted in the state, so that the server is told even if this call is cancelled.
            if matches!(state.told, Told::Answered(_) | Told::Settled) {
                state.told = Told::Placeholder;
            }
        }
        self.clients.roots.changed.notify_waiters();
        let calls = no_calls.downgrade();
        self.settle_roots(caller).await?;
        Ok(RootsGuard { _calls: calls })
    }

    /// Waits until the server has asked for the roots, has got them, and has had time to apply them.
    pub async fn settle_roots(&self, caller: &Caller) -> Result<()> {
        let roots = &self.clients.roots;
        if roots.state().given.is_none()
            && self.clients.owner().is_none()
            && self.peer.options.roots.is_none()
        {
            return Ok(());
        }
        let mut must_ask_again = false;
        loop {
            let connection = self.ready(Some(caller)).await?;
            match roots.told() {
                Told::Nothing | Told::Settled => return Ok(()),
                Told::Placeholder if self.clients.declaration().is_some_and(|it| it.announces_roots()) => {
                    self.let_lists_be_read().await;
                    if roots.told() == Told::Placeholder {
                        must_ask_again = true;
                        roots.set_told(Told::MayAsk(Instant::now()));
                        let changed = Notification::new(method::ROOTS_CHANGED, Object::new());
                        connection
                            .channel
                            .send(message::encode_notification(&changed), Mode::Session)
                            .await?;
                    }
                }
                Told::Placeholder => self.start_again_for_roots(&connection, Told::Placeholder),
                seen @ Told::MayAsk(since) => match self.told_changes(seen, since + REQUEST_WAIT).await {
                    true => {}
                    false if std::mem::take(&mut must_ask_again) => {
                        self.start_again_for_roots(&connection, seen)
                    }
                    false => roots.settle(seen),
                },
                seen @ Told::Asking(since) => {
                    if !self.told_changes(seen, since + ANSWER_WAIT).await {
                        roots.settle(seen);
                    }
                }
                seen @ Told::Answered(at) => {
                    if at.elapsed() < REQUEST_WAIT {
                        let_settle(&connection).await;
                    }
                    roots.settle(seen);
                    return Ok(());
                }
            }
        }
    }

    /// A server that asks only after its handshake gets a new one, unless it has been used with real roots.
    fn start_again_for_roots(&self, connection: &Connection, seen: Told) {
        if self.lists.is_used() && self.clients.roots.state().involves_client {
            self.peer.complain(
                "it did not ask for its client's new roots, so it keeps the old ones until it is restarted",
            );
            return self.clients.roots.settle(seen);
        }
        self.peer.note("it is started again, so that it asks for its client's roots");
        connection.channel.retired.cancel();
    }

    /// Whether the state is no longer `seen` by the deadline.
    async fn told_changes(&self, seen: Told, deadline: Instant) -> bool {
        let roots = &self.clients.roots;
        let changed = wait::until(&roots.changed, || (roots.told() != seen).then_some(()));
        tokio::time::timeout_at(deadline, changed).await.is_ok()
    }
}

/// The ping's answer shows that a busy server has read what came before it.
async fn let_settle(connection: &Connection) {
    let mut ping = Request::new(method::PING, Object::new());
    let clock = Some(Clock::start(REQUEST_WAIT));
    _ = Arc::clone(&connection.channel).exchange(Exchange { clock, ..Exchange::own(&mut ping) }).await;
    tokio::time::sleep(SETTLING).await;
}
