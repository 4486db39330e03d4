//! Handles a legacy server's requests: finds the client that each is for, asks it, and returns its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use eraspan_core::caller::MAX_OPEN_QUESTIONS;
use eraspan_core::question::name_asker;
use eraspan_core::{Caller, ErrorKind, Question, settings, wait};
use eraspan_proto::message::{self, Answer, Id};
use eraspan_proto::{Object, Request, Revision, RpcError, code, convert, method};
use futures_util::future::OptionFuture;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::roots;
use crate::channel::{Channel, Decision, sharing_remedy};
use crate::deadline;
use crate::transport::Mode;

/// The answer to a request that no client needs to see, or may see.
fn answer_here(channel: &Channel, request: &Request) -> Option<Answer> {
    let capability = match request.method() {
        method::PING => return Some(Ok(Object::new())),
        method::LIST_ROOTS => "roots",
        method::ELICIT => "elicitation",
        method::SAMPLE => "sampling",
        _ => return None,
    };
    let clients = &channel.clients;
    let is_declared =
        clients.declaration().is_some_and(|declaration| declaration.capabilities.declares(capability));
    if is_declared && request.method() == method::LIST_ROOTS {
        return roots::answer_here(channel);
    }
    // A modern client declares its capabilities in each request, so its call has the last word.
    let has_modern_owner = clients.is_owned() && clients.owner().is_none();
    (!is_declared && !has_modern_owner).then(|| {
        let why = format!("the {capability} capability was not declared on this connection");
        Err(RpcError::new(code::METHOD_NOT_FOUND, why))
    })
}

pub fn take(channel: &Arc<Channel>, revision: Revision, id: Id, request: Request, origin: Option<u64>) {
    let reply = |answer: Answer| channel.send_in_background(message::encode_response(Some(&id), &answer));
    if let Some(answer) = answer_here(channel, &request) {
        return reply(answer);
    }
    let (keep, withdrawn) = oneshot::channel();
    let mut pending = channel.pending.lock();
    if pending.attribution.open_questions() >= MAX_OPEN_QUESTIONS {
        drop(pending);
        return reply(Err(eraspan_core::caller::too_many_questions().to_rpc()));
    }
    // Here and not in the task: the candidates are the calls in flight at this moment.
    let number = pending.attribution.open(origin, Instant::now());
    pending.questions.insert(number, (id.clone(), keep));
    let to_pause = pending.attribution.candidates_to_pause(number);
    drop(pending);
    let mut open = OpenQuestion { channel: channel.clone(), revision, number, paused: Vec::new() };
    open.pause_clocks(to_pause);
    channel.spawn(async move {
        let is_for_roots = request.method() == method::LIST_ROOTS;
        let answer = tokio::select! {
            biased;
            _ = withdrawn => return,
            answer = open.resolve(request) => answer,
        };
        open.resume_clocks();
        if !open.settle() {
            return;
        }
        if let Err(error) =
            open.channel.send(message::encode_response(Some(&id), &answer), Mode::Session).await
        {
            open.fail_sole_call(error.clone());
            open.channel.peer.complain(format!("an answer did not reach it ({error})"));
        }
        if is_for_roots {
            roots::note_answer(&open.channel);
        }
    });
}

struct OpenQuestion {
    channel: Arc<Channel>,
    revision: Revision,
    number: u64,
    paused: Vec<u64>,
}

impl OpenQuestion {
    async fn resolve(&mut self, mut request: Request) -> Answer {
        if request.method() == method::LIST_ROOTS {
            self.channel.lists.prepare_for_roots().await;
        }
        let caller = self.find_caller().await?;
        let channel = self.channel.clone();
        let candidates = channel.pending.lock().attribution.candidates(self.number).to_vec();
        let task =
            candidates.first().and_then(|call| channel.pending.lock().tasks.of_call(*call).map(String::from));
        let is_for_owners_roots = request.method() == method::LIST_ROOTS
            && candidates.is_empty()
            && channel.clients.roots.state().waiting_call.is_none();
        self.pause_clocks(candidates);
        name_asker(&mut request, &channel.peer.name, &caller);
        // Some calls wait for their turn only while no question is put to a client.
        channel.completed.notify_waiters();
        let method = request.owned_method();
        // A task's own client answers in its own time.
        let is_for_task =
            eraspan_core::task::TaskControl::of(&caller).is_some_and(|task| task.has_reported());
        let timeout = if is_for_task { std::time::Duration::MAX } else { channel.peer.options.input_timeout };
        let question = Question::new(request).with_timeout(timeout);
        let asked_again = is_for_owners_roots.then(|| roots::ask_on_waiting_call(&channel, question.clone()));
        let asked = caller.ask(question);
        let answered = tokio::select! {
            biased;
            answered = asked => answered,
            Some(answered) = OptionFuture::from(asked_again) => answered,
            () = self.calls_ended() => return Err(RpcError::new(code::INTERNAL_ERROR, "the call ended before its question was answered")),
        };
        match answered {
            Ok(mut answer) => {
                // A retry may have asked for more log messages than the first request did.
                channel.apply_log_level(caller.log_level()).await;
                convert::answer_for(self.revision, &method, &mut answer)?;
                if let Some(task) = task {
                    eraspan_proto::task::set_related(&mut answer, &task);
                }
                Ok(answer)
            }
            Err(error) => {
                // The call is cancelled and gets no answer, which the server might take as leave to go on.
                if error.kind() == ErrorKind::Timeout && self.fail_sole_call(error.clone()) {
                    self.calls_ended().await;
                }
                let error = error.to_rpc();
                Err(if error.is_modern() { error.with_code(code::METHOD_NOT_FOUND) } else { error })
            }
        }
    }

    async fn find_caller(&self) -> Result<Caller, RpcError> {
        let (channel, number) = (&self.channel, self.number);
        let refusal = match (self.hold().await, channel.clients.owner()) {
            (Ok(caller), _) => return Ok(caller),
            (Err(_), Some(owner)) => {
                return Ok(channel.clients.roots.state().waiting_call.as_ref().unwrap_or(owner).clone());
            }
            (Err(refusal), None) => refusal,
        };
        if refusal == Decision::NoCall && channel.clients.is_owned() {
            let message = "a question was refused because it came outside any call, where a 2026-07-28 client cannot be asked";
            channel.peer.complain(message);
            return Err(RpcError::new(code::INTERNAL_ERROR, message));
        }
        channel.clients.had_question_for_nobody.fetch_or(refusal == Decision::NoCall, Relaxed);
        let mut pending = channel.pending.lock();
        let why = match refusal {
            Decision::NoCall => "it came outside any call, and no one client has this connection",
            Decision::Cancelled => "it may belong to a call that was cancelled",
            _ => {
                pending.attribution.refuse_ambiguous(number);
                "calls of several clients are in flight, and the server does not say whose it is"
            }
        };
        let remedy = sharing_remedy(
            pending.attribution.candidates(number).iter().filter_map(|id| pending.caller(*id)),
        );
        drop(pending);
        channel.completed.notify_waiters();
        let message = format!("a question was refused because {why}; call again later, or {remedy}");
        channel.peer.complain(&message);
        Err(RpcError::new(code::INTERNAL_ERROR, settings::named(message)))
    }

    /// Waits until the candidates are one client's, for as long as any of them may still end.
    ///
    /// Their clocks are paused, so this also ends once all of them have been silent for `call_timeout`. That happens
    /// when the server keeps the other calls waiting for the one that asked.
    async fn hold(&self) -> Result<Caller, Decision> {
        let (channel, began) = (&self.channel, Instant::now());
        let mut decided = std::pin::pin!(wait::until(&channel.completed, || {
            let mut pending = channel.pending.lock();
            match pending.attribution.decide(self.number) {
                Decision::Hold => None,
                Decision::Ask(id) => Some(pending.caller(id).cloned().ok_or(Decision::NoCall)),
                refusal => Some(Err(refusal)),
            }
        }));
        let time_left = || {
            let for_input = channel.peer.options.input_timeout.saturating_sub(began.elapsed());
            channel.pending.lock().longest_time_left(self.number).min(for_input)
        };
        loop {
            match deadline::within(time_left(), &mut decided).await {
                Some(decided) => return decided,
                None if time_left().is_zero() => return Err(Decision::Ambiguous),
                None => {}
            }
        }
    }

    /// Returns whether the server gets the answer. A cancelled call that has none cannot go on and ask again.
    ///
    /// An owner's server always gets it, since whatever it asks next is for the same client.
    fn settle(&self) -> bool {
        self.channel.pending.lock().attribution.settle(self.number) || self.channel.clients.is_owned()
    }

    /// An owner's question need not belong to any call, so it outlives them.
    async fn calls_ended(&self) {
        let channel = &self.channel;
        let ended = || {
            channel.clients.owner().is_none()
                && channel.pending.lock().attribution.candidates(self.number).is_empty()
        };
        wait::until(&channel.completed, || ended().then_some(())).await;
    }

    /// Fails the call that asked, if it is certain which that is.
    fn fail_sole_call(&self, why: eraspan_core::Error) -> bool {
        let mut pending = self.channel.pending.lock();
        let (&[id], None) = (pending.attribution.candidates(self.number), self.channel.clients.owner())
        else {
            return false;
        };
        pending.abort(id, why);
        true
    }

    /// Pauses the clocks of these calls, in place of those that this question had paused before.
    fn pause_clocks(&mut self, calls: Vec<u64>) {
        let mut pending = self.channel.pending.lock();
        for id in &calls {
            if let Some(clock) = pending.clock(*id) {
                clock.pause();
            }
        }
        for id in std::mem::replace(&mut self.paused, calls) {
            if let Some(clock) = pending.clock(id) {
                clock.resume();
            }
        }
    }

    fn resume_clocks(&mut self) {
        self.pause_clocks(Vec::new());
    }
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        self.resume_clocks();
        let mut pending = self.channel.pending.lock();
        pending.attribution.close(self.number);
        pending.questions.remove(&self.number);
    }
}
