//! Answers a legacy server's `roots/list` where no client is to be asked, and notes what the server was told.

use std::time::Duration;

use eraspan_core::{Question, Result, wait};
use eraspan_proto::message::Answer;
use eraspan_proto::{Json, Object};
use tokio::time::Instant;

use crate::channel::{Channel, Told};

/// A client that has got a question for its roots answers within this time.
const ANSWER_ON_ITS_WAY: Duration = Duration::from_millis(500);

/// The answer, unless the request is a question for a client.
pub fn answer_here(channel: &Channel) -> Option<Answer> {
    let listing = |roots: &Json| Some(Ok(Object::new().with("roots", roots)));
    let roots = &channel.clients.roots;
    let pending = channel.pending.lock();
    let is_outside_call = pending.attribution.has_no_calls() && pending.tasks.calls.is_empty();
    drop(pending);
    if is_outside_call {
        channel.lists.note_wants_roots(true);
    }
    if let Some(configured) = &channel.peer.options.roots {
        roots.set_told(Told::Answered(Instant::now()));
        return listing(configured);
    }
    let given = roots.state().given.clone();
    if given.is_none() && is_outside_call && channel.clients.owner().is_none() {
        // A server may wait for the answer before it lists anything, so the request cannot be left open.
        roots.set_told(Told::Placeholder);
        return listing(&Json::array::<Json>([]));
    }
    roots.state().involves_client = true;
    if given.is_some() {
        channel.lists.note_roots();
    }
    roots.set_told(if given.is_some() {
        Told::Answered(Instant::now())
    } else {
        Told::Asking(Instant::now())
    });
    listing(&given?)
}

/// Notes that a client has answered.
pub fn note_answer(channel: &Channel) {
    let roots = &channel.clients.roots;
    roots.state().has_lent_roots |= channel.clients.owner().is_none();
    roots.set_told(Told::Answered(Instant::now()));
}

/// A client with no GET stream never sees a question outside a call, so it is asked again once it has a call waiting.
pub async fn ask_on_waiting_call(channel: &Channel, question: Question) -> Result<Object> {
    let roots = &channel.clients.roots;
    let caller = wait::until(&roots.changed, || roots.state().waiting_call.clone()).await;
    tokio::time::sleep(ANSWER_ON_ITS_WAY).await;
    caller.ask(question).await
}
