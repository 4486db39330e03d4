//! What a run leaves behind, and whether that is a pass.

use std::collections::BTreeMap;
use std::time::Duration;

use super::journal::Event;
use super::processes::Level;
use super::states::States;
use crate::cases::MIB;

const MIN_SUCCESS_PERCENT: u64 = 90;
/// An allocator keeps some of what was freed, and at the peak the gateway holds many clients' processes. Over a million
/// calls this is 16 bytes for each, or 8 KiB for each client.
const MEMORY_ALLOWANCE: u64 = 16 * MIB as u64;
/// A dead connection may still wait in a pool after an outage, and a cancellation be on its way before one.
const OUTAGE_MARGIN: Duration = Duration::from_millis(500);

/// What must have happened for a run to prove anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Happening {
    Progress,
    Question,
    Log,
    Cancellation,
    LateQuestion,
    LateLog,
    StateRead,
    StateListed,
    RootsRead,
    SessionDeleted,
    SessionAbandoned,
    Subscription,
    CallResumed,
    ListenerResumed,
    ChildKilled,
    HttpServerKilled,
    UpstreamCut,
    ConfigReloaded,
}

impl Happening {
    pub const ALL: [(Self, &str); 18] = [
        (Self::Progress, "calls with progress"),
        (Self::Question, "questions answered"),
        (Self::Log, "logs received"),
        (Self::Cancellation, "calls cancelled"),
        (Self::LateQuestion, "questions of cancelled calls"),
        (Self::LateLog, "logs of cancelled calls"),
        (Self::StateRead, "stored values read back"),
        (Self::StateListed, "stored values listed"),
        (Self::RootsRead, "roots read back"),
        (Self::SessionDeleted, "sessions deleted"),
        (Self::SessionAbandoned, "sessions abandoned"),
        (Self::Subscription, "brief subscriptions"),
        (Self::CallResumed, "calls cut and resumed"),
        (Self::ListenerResumed, "listeners cut and resumed"),
        (Self::ChildKilled, "children killed under a request"),
        (Self::HttpServerKilled, "HTTP servers killed under a request"),
        (Self::UpstreamCut, "upstream cuts under a request"),
        (Self::ConfigReloaded, "reloads"),
    ];
}

/// A stretch of the run at one server.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub server: &'static str,
    pub began: Duration,
    pub ended: Duration,
}

impl Span {
    pub fn meets(&self, other: &Self) -> bool {
        self.server == other.server
            && self.began <= other.ended + OUTAGE_MARGIN
            && other.began <= self.ended + OUTAGE_MARGIN
    }
}

#[derive(Default)]
pub struct Evidence {
    pub calls: u64,
    pub succeeded: Vec<u64>,
    pub cancelled: Vec<(u64, Span)>,
    /// Anonymous calls whose question the gateway refused, since it could not tell whose it was.
    pub unasked: u64,
    /// The request, when it was in flight, and the error that it got.
    pub errors: Vec<(String, Span, String)>,
    /// Each from a kill or a cut until a call succeeded again.
    pub outages: Vec<(Happening, Span)>,
    pub states: States,
    /// The processes that still ran when their clients had ended.
    pub orphans: Vec<i32>,
    noted: BTreeMap<Happening, usize>,
    /// In order of call, then event.
    journal: Vec<(u64, Event)>,
    pub before: Level,
    pub after: Level,
}

impl Evidence {
    pub fn note(&mut self, happening: Happening) {
        *self.noted.entry(happening).or_default() += 1;
    }

    pub fn set_journal(&mut self, mut journal: Vec<(u64, Event)>) {
        journal.retain(|(_, event)| *event != Event::Listed);
        journal.sort_unstable();
        self.journal = journal;
    }

    /// A kill or a cut counts only if a request felt it.
    pub fn count(&self, happening: Happening) -> usize {
        let was_felt = |outage: &Span| self.errors.iter().any(|(_, span, _)| span.meets(outage));
        let felt = self.outages.iter().filter(|(kind, outage)| *kind == happening && was_felt(outage));
        felt.count() + self.noted.get(&happening).unwrap_or(&0)
    }

    pub fn faults(&self) -> Vec<String> {
        let is_recorded = |call, event| self.journal.binary_search(&(call, event)).is_ok();
        let is_excused = |span: &Span| self.outages.iter().any(|(_, outage)| outage.meets(span));
        let mut faults = self.states.faults();
        faults.extend(leaks(self.before, self.after));
        faults.extend(self.orphans.iter().map(|pid| format!("process {pid} outlived its client")));
        if (self.succeeded.len() as u64) * 100 < self.calls * MIN_SUCCESS_PERCENT {
            faults.push(format!("only {} of {} calls succeeded", self.succeeded.len(), self.calls));
        }
        for (_, name) in Happening::ALL.iter().filter(|(happening, _)| self.count(*happening) == 0) {
            faults.push(format!("there were no {name}"));
        }
        for pair in self.journal.windows(2).filter(|pair| pair[0] == pair[1]) {
            faults.push(format!("call {} ran twice ({:?})", pair[0].0, pair[0].1));
        }
        for call in self.succeeded.iter().filter(|call| !is_recorded(**call, Event::Ran)) {
            faults.push(format!("call {call} succeeded, but no server ran it"));
        }
        for (call, span) in &self.cancelled {
            if !is_recorded(*call, Event::Cancelled) && !is_excused(span) {
                faults.push(format!("the cancellation of call {call} never reached its server: {span:.2?}"));
            }
        }
        for (request, span, error) in &self.errors {
            if !is_excused(span) {
                faults.push(format!("{request} failed with no outage: {error:?}, {span:.2?}"));
            } else if !error.contains(span.server) {
                faults
                    .push(format!("the error of {request} does not name its server: {error:?}, {span:.2?}"));
            }
        }
        faults
    }
}

pub fn leaks(before: Level, after: Level) -> Vec<String> {
    let mut leaks = Vec::new();
    if after.anonymous_bytes > before.anonymous_bytes + MEMORY_ALLOWANCE {
        leaks.push(format!("memory grew from {} to {} bytes", before.anonymous_bytes, after.anonymous_bytes));
    }
    if after.descriptors > before.descriptors {
        leaks.push(format!("descriptors grew from {} to {}", before.descriptors, after.descriptors));
    }
    if after.children != before.children {
        leaks.push(format!("children went from {} to {}", before.children, after.children));
    }
    leaks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(server: &'static str, second: u64) -> Span {
        Span { server, began: Duration::from_secs(second), ended: Duration::from_secs(second + 1) }
    }

    /// Of 100 calls, 98 succeeded, one was cancelled, and one met the killing of "files".
    fn passing() -> Evidence {
        let level = Level { anonymous_bytes: 1 << 20, descriptors: 20, children: 3 };
        let mut evidence = Evidence {
            calls: 100,
            succeeded: (1..=98).collect(),
            cancelled: vec![(99, span("files", 1))],
            errors: vec![("call 100".into(), span("files", 10), "server \"files\": it exited".into())],
            outages: vec![(Happening::ChildKilled, span("files", 10))],
            before: level,
            after: Level { anonymous_bytes: 2 << 20, ..level },
            ..Evidence::default()
        };
        evidence.noted = Happening::ALL.iter().map(|(happening, _)| (*happening, 1)).collect();
        evidence.noted.remove(&Happening::ChildKilled);
        let others = [(5, Event::Answered), (99, Event::Cancelled), (0, Event::Listed), (0, Event::Listed)];
        evidence.set_journal((1..=100).map(|call| (call, Event::Ran)).chain(others).collect());
        evidence
    }

    #[track_caller]
    fn assert_fault(expected: &str, spoil: impl FnOnce(&mut Evidence)) {
        let mut evidence = passing();
        spoil(&mut evidence);
        let faults = evidence.faults();
        assert!(matches!(&faults[..], [only] if only.contains(expected)), "{faults:?}");
    }

    #[test]
    fn a_sound_run_passes() {
        assert_eq!(passing().faults(), [""; 0]);
    }

    #[test]
    fn a_call_that_ran_twice_fails_the_run_even_if_it_got_an_error() {
        for again in [(7, Event::Ran), (100, Event::Ran), (5, Event::Answered)] {
            assert_fault("ran twice", |run| run.set_journal([&run.journal[..], &[again]].concat()));
        }
    }

    #[test]
    fn what_no_server_recorded_fails_the_run() {
        assert_fault("no server ran it", |run| run.journal.retain(|(call, _)| *call != 7));
        assert_fault("never reached", |run| run.journal.retain(|(_, event)| *event != Event::Cancelled));
    }

    #[test]
    fn an_error_needs_an_outage_of_its_own_server_at_its_own_time_and_must_name_the_server() {
        for elsewhere in [span("files", 5), span("files", 12), span("docs", 10)] {
            assert_fault("no outage", |run| run.errors.push((String::new(), elsewhere, "files docs".into())));
        }
        assert_fault("does not name", |run| run.errors[0].2 = "internal error".into());
    }

    #[test]
    fn a_run_that_proves_too_little_fails() {
        assert_fault("only 89 of 100", |run| run.succeeded.truncate(89));
        assert_fault("no reloads", |run| _ = run.noted.remove(&Happening::ConfigReloaded));
        assert_fault("no children killed", |run| run.errors.clear());
    }

    #[test]
    fn each_leak_fails_the_run() {
        assert_fault("outlived", |run| run.orphans.push(1));
        assert_fault("memory", |run| run.after.anonymous_bytes += MEMORY_ALLOWANCE);
        assert_fault("descriptors", |run| run.after.descriptors += 1);
        assert_fault("children", |run| run.after.children += 1);
        assert_fault("children", |run| run.after.children -= 1);
    }
}
