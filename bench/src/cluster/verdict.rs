//! Decides whether each failure of the drill has its cause, and whether any call ran twice.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use crate::protocol::Era;
use crate::soak::journal::Event;

/// A request that is relayed this soon after a kill may still be taken for delivered.
const DEATH_NOTICED_WITHIN: Duration = Duration::from_secs(1);

/// A call, or a handshake, that ended without a wrong reply.
#[derive(Debug)]
pub struct Attempt {
    /// A handshake has none.
    pub call: Option<u64>,
    pub era: Era,
    /// Whether it is of a session, or its retry goes back to the replica that asked.
    pub needs_store: bool,
    pub time: Range<Duration>,
    /// Where the balancer sent its requests.
    pub replicas: Vec<SocketAddr>,
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Evidence {
    pub attempts: Vec<Attempt>,
    pub killed: Option<(SocketAddr, Duration)>,
    /// From the store's death until every replica is ready again.
    pub outage: Range<Duration>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    pub succeeded: usize,
    pub failed_with_replica: usize,
    pub failed_with_store: usize,
    pub served_without_store: usize,
    pub faults: Vec<String>,
}

impl Evidence {
    fn was_on_dead_replica(&self, attempt: &Attempt) -> bool {
        self.killed
            .is_some_and(|(victim, time)| attempt.replicas.contains(&victim) && attempt.time.end >= time)
    }

    /// A session's requests are relayed to the replica of its processes, which the balancer knows nothing of.
    fn was_relayed_to_dead_replica(&self, attempt: &Attempt, why: &str) -> bool {
        let overlaps =
            |(_, time)| attempt.time.start <= time + DEATH_NOTICED_WITHIN && attempt.time.end >= time;
        attempt.era == Era::Legacy
            && why.contains("the replica that held")
            && self.killed.is_some_and(overlaps)
    }

    fn lacked_store(&self, attempt: &Attempt, why: &str) -> bool {
        // A relayed request can be broken off at its far end, and then only that replica knows why.
        let is_explained = why.contains("the store at") || why.contains("stopped answering");
        let overlaps = attempt.time.start <= self.outage.end && attempt.time.end >= self.outage.start;
        attempt.needs_store && overlaps && is_explained
    }

    pub fn judge(&self, journal: &[(u64, Event)]) -> Verdict {
        let (mut verdict, mut counts) = (Verdict::default(), HashMap::<_, u64>::new());
        for (call, event) in journal.iter().filter(|(_, event)| matches!(event, Event::Ran | Event::Answered))
        {
            let count = counts.entry((*call, *event == Event::Ran)).or_default();
            *count += 1;
            if *count == 2 {
                verdict.faults.push(format!("call {call} reached its server twice"));
            }
        }
        for attempt in &self.attempts {
            match (&attempt.failure, attempt.call) {
                (None, Some(call)) if !counts.contains_key(&(call, true)) => {
                    verdict.faults.push(format!("call {call} succeeded and never ran"));
                }
                (None, _) => {
                    verdict.succeeded += 1;
                    verdict.served_without_store +=
                        usize::from(attempt.era == Era::Modern && self.outage.contains(&attempt.time.start));
                }
                (Some(why), _)
                    if self.was_on_dead_replica(attempt)
                        || self.was_relayed_to_dead_replica(attempt, why) =>
                {
                    verdict.failed_with_replica += 1;
                }
                (Some(why), _) if self.lacked_store(attempt, why) => verdict.failed_with_store += 1,
                (Some(_), _) => verdict.faults.push(format!("nothing excuses {attempt:?}")),
            }
        }
        if verdict.failed_with_store == 0 || verdict.served_without_store == 0 {
            verdict.faults.push("the store's outage did not both refuse and serve calls".into());
        }
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOWN: &str = "the store at 127.0.0.1:1 is not available";
    const RELAYED: &str = "the replica that held this session stopped answering";

    fn replica(port: u16) -> SocketAddr {
        ([127, 0, 0, 1], port).into()
    }

    fn attempt(call: u64, era: Era, second: u64, port: u16, failure: Option<&str>) -> Attempt {
        let (time, failure) = (Duration::from_secs(second), failure.map(String::from));
        let (needs_store, replicas) = (era == Era::Legacy, vec![replica(port)]);
        Attempt { call: Some(call), era, needs_store, time: time..time, replicas, failure }
    }

    /// Replica 1 dies at second 10, and the store is down from 20 to 30.
    fn faults(further: Attempt, runs: &[u64]) -> Vec<String> {
        let evidence = Evidence {
            attempts: vec![
                attempt(1, Era::Modern, 25, 2, None),
                attempt(2, Era::Legacy, 25, 2, Some(DOWN)),
                further,
            ],
            killed: Some((replica(1), Duration::from_secs(10))),
            outage: Duration::from_secs(20)..Duration::from_secs(30),
        };
        let journal: Vec<_> = [1].iter().chain(runs).map(|call| (*call, Event::Ran)).collect();
        evidence.judge(&journal).faults
    }

    #[test]
    fn a_call_may_fail_with_its_replica() {
        assert_eq!(faults(attempt(3, Era::Modern, 10, 1, Some("cut")), &[3]), [""; 0]);
        assert_eq!(faults(attempt(3, Era::Legacy, 10, 2, Some(RELAYED)), &[3]), [""; 0]);
    }

    #[test]
    fn any_other_failure_is_a_fault() {
        for failed in [
            attempt(3, Era::Modern, 9, 1, Some("cut")),
            attempt(3, Era::Legacy, 10, 2, Some("cut")),
            attempt(3, Era::Legacy, 12, 2, Some(RELAYED)),
            attempt(3, Era::Modern, 25, 2, Some(DOWN)),
            attempt(3, Era::Legacy, 25, 2, Some("no reason")),
            attempt(3, Era::Legacy, 31, 2, Some(DOWN)),
        ] {
            assert!(faults(failed, &[])[0].starts_with("nothing excuses"));
        }
    }

    #[test]
    fn a_call_runs_once_if_it_succeeds_and_never_twice() {
        assert_eq!(faults(attempt(3, Era::Modern, 1, 1, None), &[]), ["call 3 succeeded and never ran"]);
        let failed = attempt(3, Era::Modern, 10, 1, Some("cut"));
        assert_eq!(faults(failed, &[3, 3]), ["call 3 reached its server twice"]);
    }
}
