use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

const ASK: ItemKey = ItemKey(1);
const SLOW: ItemKey = ItemKey(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// The calls get the ids 1, 2 and so on.
fn in_flight(calls: &[(u64, ItemKey)]) -> (Attribution, Instant) {
    let mut attribution = Attribution::default();
    for (id, (client, target)) in (1..).zip(calls) {
        attribution.begin(id, ClientId(*client), *target);
    }
    (attribution, Instant::now())
}

#[test]
fn a_question_is_held_until_the_other_calls_end_and_marks_none_of_them() {
    let (mut attribution, now) = in_flight(&[(1, ASK), (2, SLOW)]);
    let question = attribution.open(None, now);
    attribution.begin(3, ClientId(3), SLOW);
    assert_eq!(attribution.decide(question), Decision::Hold);
    attribution.end(2);
    assert_eq!(attribution.decide(question), Decision::Ask(1));
    assert_eq!((attribution.mark_of(ASK), attribution.mark_of(SLOW)), (None, None));
}

#[test]
fn a_tool_is_known_to_ask_unless_its_call_ends_without_the_answer() {
    for (waits, mark) in [(true, Some(Mark::Asks)), (false, None)] {
        let (mut attribution, now) = in_flight(&[(1, ASK)]);
        let question = attribution.open(None, now);
        assert_eq!(attribution.decide(question), Decision::Ask(1));
        assert!(attribution.must_wait(ASK));
        if waits {
            attribution.settle(question);
        }
        attribution.end(1);
        assert_eq!(attribution.mark_of(ASK), mark);
    }
}

#[test]
fn a_cancelled_call_counts_until_it_is_answered_or_expires() {
    for is_answered in [true, false] {
        let (mut attribution, mut now) = in_flight(&[(1, ASK), (2, SLOW)]);
        attribution.cancel(1, now + CALL_TIMEOUT);
        let early = attribution.open(None, now);
        assert!(attribution.sole_clients_calls(now).is_empty());
        if is_answered {
            attribution.end(1);
        } else {
            now += CALL_TIMEOUT;
        }
        let late = attribution.open(None, now);
        assert_eq!(attribution.decide(early), Decision::Cancelled);
        assert_eq!(attribution.decide(late), Decision::Ask(2));
        assert_eq!(attribution.sole_clients_calls(now), [2]);
    }
}

#[test]
fn a_clients_own_cancelled_call_does_not_cost_it_a_question() {
    let (mut attribution, now) = in_flight(&[(1, SLOW), (1, ASK), (2, SLOW)]);
    attribution.cancel(1, now + CALL_TIMEOUT);
    let question = attribution.open(None, now);
    assert_eq!(attribution.decide(question), Decision::Hold);
    attribution.end(3);
    assert_eq!(attribution.decide(question), Decision::Ask(2));
}

#[test]
fn a_cancelled_call_stops_counting_only_if_the_open_question_is_surely_its_own() {
    let (mut attribution, now) = in_flight(&[(1, ASK)]);
    let question = attribution.open(None, now);
    attribution.decide(question);
    attribution.cancel(1, now + CALL_TIMEOUT);
    assert!(!attribution.settle(question));
    assert_eq!(attribution.cancelled.clients(now), ClientSet::Empty);

    let (mut attribution, now) = in_flight(&[(1, ASK), (1, SLOW)]);
    let question = attribution.open(None, now);
    assert_eq!(attribution.decide(question), Decision::Ask(2));
    attribution.cancel(2, now + CALL_TIMEOUT);
    assert!(attribution.settle(question));
    assert_eq!(attribution.cancelled.clients(now), ClientSet::One(ClientId(1)));
}

#[test]
fn a_call_whose_question_is_about_to_be_asked_may_still_end() {
    let (mut attribution, now) = in_flight(&[(1, ASK), (2, SLOW)]);
    let first = attribution.open(None, now);
    attribution.begin(3, ClientId(3), ASK);
    let second = attribution.open(None, now);
    attribution.end(2);
    assert_eq!(attribution.decide(second), Decision::Hold);
    assert_eq!(attribution.decide(first), Decision::Ask(1));
}

#[test]
fn a_call_that_a_refusal_ends_leaves_no_question_to_a_bystander() {
    let (mut attribution, now) = in_flight(&[(1, ASK), (2, SLOW)]);
    let (first, second) = (attribution.open(None, now), attribution.open(None, now));
    assert_eq!(attribution.decide(second), Decision::Ambiguous);
    attribution.refuse_ambiguous(second);
    let third = attribution.open(None, now);
    attribution.end(1);
    assert_eq!([attribution.decide(first), attribution.decide(third)], [Decision::Ambiguous; 2]);
}

#[test]
fn a_suspect_takes_turns_until_one_of_its_calls_ends_with_no_question() {
    let (mut attribution, now) = in_flight(&[(1, ASK), (2, SLOW)]);
    let question = attribution.open(None, now);
    attribution.refuse_ambiguous(question);
    attribution.close(question);
    attribution.end(2);
    assert!(attribution.must_wait(SLOW));
    attribution.end(1);
    attribution.begin(3, ClientId(2), SLOW);
    attribution.end(3);
    assert_eq!((attribution.mark_of(SLOW), attribution.mark_of(ASK)), (None, Some(Mark::Suspect)));
}

#[test]
fn a_question_on_its_own_stream_marks_nothing() {
    let (mut attribution, now) = in_flight(&[(1, ASK), (2, ASK)]);
    let question = attribution.open(Some(2), now);
    assert_eq!((attribution.decide(question), attribution.mark_of(ASK)), (Decision::Ask(2), None));
}

/// A call as the model server knows it.
struct Work {
    id: u64,
    client: ClientId,
    target: ItemKey,
    /// When the server will have stopped working on it, if it was cancelled.
    expires: Option<Instant>,
    /// Its one open question, and whether that has been put to a client.
    question: Option<(u64, bool)>,
}

/// A server that ignores cancellations, and whose calls neither end nor ask again while they wait for an answer.
struct Model {
    attribution: Attribution,
    now: Instant,
    working: Vec<Work>,
    have_asked: Vec<ItemKey>,
}

impl Model {
    fn step(&mut self, id: u64, kind: u8, client: ClientId, pick: Index) {
        let Model { attribution, now, working, have_asked } = self;
        if kind == 0 || working.is_empty() {
            let target = ItemKey(pick.index(3) as u64);
            if !attribution.must_wait(target) {
                attribution.begin(id, client, target);
                working.push(Work { id, client, target, expires: None, question: None });
            }
            return;
        }
        let index = pick.index(working.len());
        let work = &mut working[index];
        let may_ask = work.expires.is_none_or(|expires| *now < expires);
        match (kind, work.question) {
            (1 | 2, None) if may_ask => {
                work.question = Some((attribution.open(None, *now), false));
                have_asked.push(work.target);
            }
            (3, _) if work.expires.is_none() => {
                attribution.cancel(work.id, *work.expires.insert(*now + CALL_TIMEOUT));
            }
            (4, None) => attribution.end(working.remove(index).id),
            (5, Some((number, true))) => {
                work.question = None;
                if !attribution.settle(number) {
                    working.remove(index);
                }
                attribution.close(number);
            }
            (6, _) => *now += CALL_TIMEOUT / 2,
            _ => {}
        }
    }

    /// Returns whether any question was decided.
    fn decide(&mut self) -> bool {
        let mut has_decided = false;
        for index in 0..self.working.len() {
            let Some((number, false)) = self.working[index].question else { continue };
            match self.attribution.decide(number) {
                Decision::Hold => continue,
                Decision::Ask(id) => {
                    let asked = self.working.iter().find(|work| work.id == id).unwrap();
                    assert_eq!((asked.client, asked.expires), (self.working[index].client, None));
                    self.working[index].question = Some((number, true));
                }
                refusal => {
                    assert_ne!(refusal, Decision::NoCall);
                    if refusal == Decision::Ambiguous {
                        self.attribution.refuse_ambiguous(number);
                    }
                    self.attribution.close(number);
                    self.working[index].question = None;
                }
            }
            has_decided = true;
        }
        has_decided
    }

    fn check(&mut self) {
        let is_held = |work: &Work| matches!(work.question, Some((_, false)));
        for work in self.working.iter().filter(|work| is_held(work)) {
            let candidates = self.attribution.candidates(work.question.unwrap().0);
            let may_end = |other: &Work| candidates.contains(&other.id) && !is_held(other);
            let waits_later = |other: &Work| is_held(other) && other.question > work.question;
            assert!(self.working.iter().any(|other| may_end(other) || waits_later(other)), "a deadlock");
        }
        for target in (0..3).map(ItemKey).filter(|target| !self.have_asked.contains(target)) {
            assert_ne!(self.attribution.mark_of(target), Some(Mark::Asks));
            let form_is_open = self.attribution.asked_calls().next().is_some();
            assert!(!(form_is_open && self.attribution.must_wait(target)), "a form holds a bystander");
        }
        for id in self.attribution.sole_clients_calls(self.now) {
            let client = self.working.iter().find(|work| work.id == id).unwrap().client;
            let may_log = |work: &&Work| {
                work.expires.is_none_or(|expires| self.now < expires && work.question.is_none())
            };
            assert!(self.working.iter().filter(may_log).all(|work| work.client == client), "a log leaks");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2_000))]

    #[test]
    fn nothing_goes_to_another_client_and_nothing_waits_in_vain(
        steps in prop::collection::vec((0..7_u8, 0..3_u64, any::<Index>()), 0..80),
    ) {
        let (attribution, now) = in_flight(&[]);
        let mut model = Model { attribution, now, working: Vec::new(), have_asked: Vec::new() };
        for (id, (kind, client, pick)) in (1..).zip(steps) {
            model.step(id, kind, ClientId(client), pick);
            while model.decide() {}
            model.check();
        }
    }
}
