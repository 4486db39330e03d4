//! Decides whether the state and the roots that each client found at a server were its own.

use std::collections::HashMap;
use std::sync::Arc;

use super::identity::{Identity, Kind};
use super::message::State;
use super::verdict::Span;

#[derive(Default)]
pub struct States {
    /// Who made each call that stores its number, whether or not it succeeded.
    pub writers: HashMap<u64, Arc<Identity>>,
    /// In the order in which they ended.
    pub readings: Vec<Reading>,
    /// Who saw which stored call in a list of tools.
    pub listings: Vec<(Arc<Identity>, u64)>,
    /// The kills and reloads, in which a server loses its state.
    pub restarts: Vec<Span>,
}

/// What a call found when it stored its own number.
pub struct Reading {
    pub client: Arc<Identity>,
    pub call: u64,
    pub span: Span,
    pub found: State,
}

impl States {
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for Reading { client, call, span, found } in &self.readings {
            if let Some(writer) = found.stored.and_then(|stored| self.other_writer(client, stored)) {
                faults.push(format!("{client} read the state of {writer} in call {call}: {span:.2?}"));
            }
            if found.roots.iter().any(|root| Some(root) != client.root.as_ref()) {
                faults.push(format!("{client} found the roots {:?} in call {call}: {span:.2?}", found.roots));
            }
        }
        for (client, stored) in &self.listings {
            if let Some(writer) = self.other_writer(client, *stored) {
                faults.push(format!("{client} listed the state of {writer}, from call {stored}"));
            }
        }
        faults.extend(self.losses());
        faults
    }

    /// Who stored this call, unless the reader may see it. Anonymous clients share what they store if their roots agree.
    fn other_writer(&self, reader: &Identity, stored: u64) -> Option<String> {
        let Some(writer) = self.writers.get(&stored) else { return Some("an unknown client".into()) };
        let are_anonymous = reader.kind == Kind::Anonymous && writer.kind == Kind::Anonymous;
        let may_see = writer.number == reader.number || are_anonymous && writer.root == reader.root;
        (!may_see).then(|| writer.to_string())
    }

    /// A client must find its roots and what it stored last, unless the server was restarted.
    fn losses(&self) -> Vec<String> {
        let was_restarted = |span: &Span| self.restarts.iter().any(|restart| restart.meets(span));
        let (mut losses, mut latest) = (Vec::new(), HashMap::new());
        for Reading { client, call, span, found } in &self.readings {
            if client.root.is_some() && found.roots.is_empty() && !was_restarted(span) {
                losses.push(format!("{client} found no roots in call {call}: {span:.2?}"));
            }
            let Some((earlier, began)) = latest.insert((client.number, span.server), (*call, span.began))
            else {
                continue;
            };
            // A later number is that of a call which failed after it had run, or of another anonymous client.
            let is_kept = match client.kind {
                Kind::Anonymous => found.stored.is_some(),
                _ => found.stored >= Some(earlier),
            };
            if !is_kept && !was_restarted(&Span { began, ..*span }) {
                losses.push(format!("{client} lost what call {earlier} stored, by call {call}: {span:.2?}"));
            }
        }
        losses
    }

    /// The processes whose last reader was a client with an end that the gateway can tell.
    pub fn processes_that_must_end(&self) -> Vec<i32> {
        let kinds: HashMap<_, _> = self.readings.iter().map(|it| (it.found.pid, it.client.kind)).collect();
        let ending = kinds.into_iter().filter(|(_, kind)| !matches!(kind, Kind::Named | Kind::Anonymous));
        ending.map(|(pid, _)| pid).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::soak::message::Root;

    fn client(kind: Kind, number: u64, root: Option<&str>) -> Arc<Identity> {
        Arc::new(Identity::numbered(kind, number, root.map(|uri| Root { uri: uri.into() })))
    }

    fn at(second: u64) -> Span {
        Span { server: "files", began: Duration::from_secs(second), ended: Duration::from_secs(second) }
    }

    /// The first client stores call 10 at second 10. The other stores call 20 at second 20, and finds `stored`.
    fn two_calls(first: &Arc<Identity>, second: &Arc<Identity>, stored: Option<u64>) -> States {
        let mut states = States::default();
        for (client, call, stored) in [(first, 10, None), (second, 20, stored)] {
            let found = State { stored, roots: client.root.iter().cloned().collect(), pid: call as i32 };
            states.writers.insert(call, client.clone());
            states.readings.push(Reading { client: client.clone(), call, span: at(call), found });
        }
        states
    }

    #[track_caller]
    fn assert_fault(states: &States, expected: &str) {
        let faults = states.faults();
        assert!(matches!(&faults[..], [only] if only.contains(expected)), "{faults:?}");
    }

    #[test]
    fn only_anonymous_clients_with_the_same_roots_may_share_state() {
        let (anonymous, named) = (client(Kind::Anonymous, 1, None), client(Kind::Named, 2, None));
        assert_eq!(two_calls(&named, &named, Some(10)).faults(), [""; 0]);
        assert_eq!(two_calls(&anonymous, &client(Kind::Anonymous, 3, None), Some(10)).faults(), [""; 0]);
        for (writer, reader) in [
            (&named, &client(Kind::Named, 3, None)),
            (&named, &anonymous),
            (&anonymous, &named),
            (&anonymous, &client(Kind::Anonymous, 3, Some("a"))),
        ] {
            assert_fault(&two_calls(writer, reader, Some(10)), "read the state of");
            let mut states = two_calls(writer, reader, None);
            states.listings.push((reader.clone(), 10));
            assert_fault(&states, "listed the state of");
        }
    }

    #[test]
    fn another_clients_roots_are_a_fault_even_in_a_restart() {
        for root in [None, Some("b")] {
            let mut states = two_calls(&client(Kind::Sse, 1, Some("a")), &client(Kind::Sse, 2, root), None);
            states.readings[1].found.roots = states.readings[0].found.roots.clone();
            states.restarts.push(at(20));
            assert_fault(&states, "found the roots");
        }
    }

    #[test]
    fn state_and_roots_may_be_missing_only_through_a_restart() {
        let session = client(Kind::Session, 1, Some("a"));
        let mut states = two_calls(&session, &session, None);
        states.restarts.push(at(5));
        assert_fault(&states, "lost what call 10 stored");
        states.restarts.push(at(15));
        states.readings[1].found.roots.clear();
        assert_fault(&states, "found no roots");
        states.restarts.push(at(20));
        assert_eq!(states.faults(), [""; 0]);
    }

    #[test]
    fn a_sessions_process_must_end_and_a_named_clients_need_not() {
        let states = two_calls(&client(Kind::Session, 1, None), &client(Kind::Named, 2, None), None);
        assert_eq!(states.processes_that_must_end(), [10]);
    }
}
