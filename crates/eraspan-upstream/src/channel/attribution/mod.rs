//! Attributes a server's question to one of the calls in flight, where the server does not say which it belongs to.
//! Does no I/O and reads no clock.

mod cancelled_calls;
mod marks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use eraspan_core::ClientId;
use tokio::time::Instant;

use self::cancelled_calls::{CancelledCalls, ClientSet};
use self::marks::Marks;
pub use self::marks::{ItemKey, Mark};

struct Candidate {
    client: ClientId,
    target: ItemKey,
    /// Whether a question that may have been its own was put to its client, or was refused.
    had_question: bool,
    /// Whether it was a candidate for a question that was refused as ambiguous.
    had_refusal: bool,
    /// Whether it was a candidate for a question that was never put to anyone.
    was_held_in_vain: bool,
}

struct ServerQuestion {
    /// The calls that were in flight when it arrived, and have neither ended nor been cancelled since.
    candidates: Vec<u64>,
    /// The clients of its cancelled candidates. A server may end a cancelled call and leave its question open, so
    /// these count however long we wait.
    cancelled: ClientSet,
    stage: Stage,
    on_own_stream: bool,
    /// The item that is marked as asking because of this question alone.
    marked: Option<ItemKey>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Held,
    /// It must be refused, because a refusal may have ended its call already.
    Ambiguous,
    /// It is put to the client of this call.
    Asked(u64),
    /// Its call was cancelled while waiting for it, so the server must get no answer.
    Abandoned,
    /// It is answered, refused or withdrawn.
    Settled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Ask(u64),
    /// Calls of several clients are candidates, and one of them may still end.
    Hold,
    /// Calls of several clients are candidates, and waiting cannot tell them apart.
    Ambiguous,
    NoCall,
    /// It may belong to a cancelled call, whichever other calls end.
    Cancelled,
}

#[derive(Default)]
pub struct Attribution {
    calls: BTreeMap<u64, Candidate>,
    cancelled: CancelledCalls,
    marks: Marks,
    questions: BTreeMap<u64, ServerQuestion>,
    last_question: u64,
}

impl Attribution {
    pub fn mark_of(&self, target: ItemKey) -> Option<Mark> {
        self.marks.get(target)
    }

    /// Whether the server is working on no call, as far as we know.
    pub fn has_no_calls(&self) -> bool {
        self.calls.is_empty() && self.cancelled.is_empty()
    }

    /// Whether another call has the turn. A cancelled call has none, since the server may never answer it.
    pub fn must_wait(&self, target: ItemKey) -> bool {
        let is_taken = || self.calls.values().any(|call| self.mark_of(call.target).is_some());
        match self.mark_of(target) {
            Some(Mark::Asks) => is_taken(),
            Some(Mark::Suspect) => self.asked_calls().next().is_none() && is_taken(),
            None => false,
        }
    }

    pub fn begin(&mut self, id: u64, client: ClientId, target: ItemKey) {
        let call =
            Candidate { client, target, had_question: false, had_refusal: false, was_held_in_vain: false };
        self.calls.insert(id, call);
    }

    /// The call goes on as a task. It keeps the questions that are known to be its own, and is a candidate for no other.
    pub fn end_but_for_own_questions(&mut self, id: u64) {
        let own: Vec<_> = self.questions.extract_if(.., |_, question| question.candidates == [id]).collect();
        self.end(id);
        for (number, mut question) in own {
            question.on_own_stream |= question.cancelled == ClientSet::Empty;
            self.questions.insert(number, question);
        }
    }

    /// The server is done with a request.
    pub fn end(&mut self, id: u64) {
        match self.calls.remove(&id) {
            Some(call) if !call.had_question => self.marks.clear(call.target, Mark::Suspect),
            Some(_) => {}
            None => self.cancelled.remove(id),
        }
        for question in self.questions.values_mut() {
            question.candidates.retain(|candidate| *candidate != id);
            // No call waited for it, so it came from the server's background work.
            if question.candidates.is_empty()
                && question.cancelled == ClientSet::Empty
                && matches!(question.stage, Stage::Held | Stage::Asked(_))
                && let Some(target) = question.marked.take()
            {
                self.marks.clear(target, Mark::Asks);
            }
        }
    }

    /// The call stays a candidate until [`Attribution::end`] or `expires`, unless it waits for its own question.
    pub fn cancel(&mut self, id: u64, expires: Instant) {
        let Some(call) = self.calls.remove(&id) else { return self.end(id) };
        let mut is_blocked = false;
        for question in self.questions.values_mut() {
            // Among several calls of one client, the one that was asked is only a guess.
            if question.stage == Stage::Asked(id)
                && question.candidates == [id]
                && question.cancelled == ClientSet::Empty
            {
                question.stage = Stage::Abandoned;
                is_blocked = true;
            }
        }
        for question in self.questions.values_mut().filter(|question| question.candidates.contains(&id)) {
            question.candidates.retain(|candidate| *candidate != id);
            if !is_blocked {
                question.cancelled = question.cancelled.union(ClientSet::One(call.client));
            } else if question.stage == Stage::Asked(id) {
                question.stage = Stage::Abandoned;
            }
        }
        if !is_blocked {
            self.cancelled.add(id, call.client, expires);
        }
    }

    /// The calls that a log message arriving now may go to: all in flight, if every candidate is one client's.
    pub fn sole_clients_calls(&mut self, now: Instant) -> Vec<u64> {
        let in_flight = self.calls.values().map(|call| ClientSet::One(call.client));
        match self.cancelled.clients(now).union_all(in_flight) {
            ClientSet::One(_) => self.calls.keys().copied().collect(),
            _ => Vec::new(),
        }
    }

    pub fn open_questions(&self) -> usize {
        self.questions.len()
    }

    /// The calls that wait for a client's answer.
    pub fn asked_calls(&self) -> impl Iterator<Item = u64> {
        self.questions.values().filter_map(|question| match question.stage {
            Stage::Asked(id) => Some(id),
            _ => None,
        })
    }

    /// Notes a question as it arrives. `origin` is the request on whose own stream it came.
    pub fn open(&mut self, origin: Option<u64>, now: Instant) -> u64 {
        let mut question = ServerQuestion {
            candidates: origin.into_iter().collect(),
            cancelled: ClientSet::Empty,
            stage: Stage::Held,
            on_own_stream: origin.is_some(),
            marked: None,
        };
        if origin.is_none() {
            question.candidates = self.calls.keys().copied().collect();
            question.cancelled = self.cancelled.clients(now);
            if question.cancelled == ClientSet::Empty
                && let Some(target) = self.sole_target()
                && self.marks.set(target, Mark::Asks)
            {
                question.marked = Some(target);
            }
            // It may have been sent together with the refused question.
            if self.calls.values().all(|call| call.had_refusal) && self.judge(&question) == Decision::Hold {
                question.stage = Stage::Ambiguous;
            }
        }
        self.last_question += 1;
        self.questions.insert(self.last_question, question);
        self.last_question
    }

    pub fn candidates(&self, question: u64) -> &[u64] {
        self.questions.get(&question).map_or(&[], |question| &question.candidates)
    }

    /// The candidates whose timeouts stand still while a question is held, since any of them may be waiting for it.
    ///
    /// Once a question was held in vain, its candidates are left out. One question after another would otherwise keep
    /// a hung call alive, and be refused because of it.
    pub fn candidates_to_pause(&self, question: u64) -> Vec<u64> {
        let was_held_in_vain = |id: &u64| self.calls.get(id).is_some_and(|call| call.was_held_in_vain);
        self.candidates(question).iter().copied().filter(|id| !was_held_in_vain(id)).collect()
    }

    /// Says what to do with a question now. Any decision but `Hold` is final.
    pub fn decide(&mut self, number: u64) -> Decision {
        let Some(question) = self.questions.get(&number) else { return Decision::NoCall };
        match self.judge(question) {
            Decision::Hold if self.all_candidates_wait(number) => Decision::Ambiguous,
            Decision::Ask(id) => {
                for candidate in &question.candidates {
                    self.calls.entry(*candidate).and_modify(|call| call.had_question = true);
                }
                self.questions.entry(number).and_modify(|question| question.stage = Stage::Asked(id));
                Decision::Ask(id)
            }
            decision => decision,
        }
    }

    /// Gives up on telling a question's candidates apart. They take turns for now, so that calling again works.
    ///
    /// A call that asked twice may fail at the first refusal, which would leave a bystander as the last candidate for
    /// its second question. So every question that is held must be refused too.
    pub fn refuse_ambiguous(&mut self, number: u64) {
        let is_held = |(number, question): (&u64, &ServerQuestion)| self.is_held(question).then_some(*number);
        let held: Vec<u64> = self.questions.iter().filter_map(is_held).collect();
        for number in held {
            self.questions.entry(number).and_modify(|question| question.stage = Stage::Ambiguous);
        }
        let Some(question) = self.questions.get(&number) else { return };
        for id in &question.candidates {
            if let Some(call) = self.calls.get_mut(id) {
                call.had_question = true;
                call.had_refusal = true;
                self.marks.set(call.target, Mark::Suspect);
            }
        }
    }

    /// The question waits no longer. It returns whether the server may be given an answer.
    pub fn settle(&mut self, number: u64) -> bool {
        let Some(question) = self.questions.get_mut(&number) else { return true };
        match question.stage {
            Stage::Abandoned => return false,
            Stage::Held | Stage::Ambiguous => {
                for id in &question.candidates {
                    self.calls.entry(*id).and_modify(|call| call.was_held_in_vain = true);
                }
            }
            Stage::Asked(_) | Stage::Settled => {}
        }
        question.stage = Stage::Settled;
        true
    }

    pub fn close(&mut self, number: u64) {
        self.questions.remove(&number);
    }

    /// What a question's own candidates say, whatever other questions there are.
    fn judge(&self, question: &ServerQuestion) -> Decision {
        if question.stage == Stage::Ambiguous {
            return Decision::Ambiguous;
        }
        if question.on_own_stream {
            return question.candidates.first().map_or(Decision::NoCall, |id| Decision::Ask(*id));
        }
        let calls = || question.candidates.iter().filter_map(|id| Some((*id, self.calls.get(id)?)));
        let clients = || calls().map(|(_, call)| ClientSet::One(call.client));
        // It can go only to a client that has a call in flight and made all the cancelled ones.
        if question.cancelled != ClientSet::Empty && !clients().any(|client| client == question.cancelled) {
            return Decision::Cancelled;
        }
        if question.cancelled.union_all(clients()) == ClientSet::Several {
            return Decision::Hold;
        }
        // All are one client's, so any would do; the likeliest is best.
        let asked: BTreeSet<u64> = self.asked_calls().collect();
        calls()
            .max_by_key(|(id, call)| (!asked.contains(id), self.mark_of(call.target).is_some(), *id))
            .map_or(Decision::NoCall, |(id, _)| Decision::Ask(id))
    }

    fn is_held(&self, question: &ServerQuestion) -> bool {
        question.stage == Stage::Held && self.judge(question) == Decision::Hold
    }

    /// Whether there are as many held questions as this one has candidates, so that each may be waiting for one.
    ///
    /// The candidates of an earlier question are all among those of a later one, since they are still in flight.
    fn all_candidates_wait(&self, number: u64) -> bool {
        let candidates = self.candidates(number).len();
        let up_to_this = || self.questions.range(..=number).map(|(_, question)| question);
        // The first count is cheap, and nearly always settles it.
        up_to_this().filter(|question| question.stage == Stage::Held).count() >= candidates
            && up_to_this().filter(|question| self.is_held(question)).count() >= candidates
    }

    /// The item that all calls in flight are for, if there is just one.
    fn sole_target(&self) -> Option<ItemKey> {
        let mut targets = self.calls.values().map(|call| call.target);
        let first = targets.next()?;
        targets.all(|target| target == first).then_some(first)
    }
}
