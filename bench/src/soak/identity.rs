//! Who a client is, and which messages are its own although they belong to no request in flight.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::message::{self, CANCELLED, LIST_ROOTS, LOG, Message, QUESTION, Root, UPDATED};
use super::verdict::Happening;
use crate::protocol::Era;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A legacy session on Streamable HTTP.
    Session,
    /// A legacy client on HTTP+SSE.
    Sse,
    /// Modern HTTP requests with one `Eraspan-Client` header.
    Named,
    /// Modern HTTP requests without that header.
    Anonymous,
    /// A client that starts its own `eraspan stdio`.
    Stdio(Era),
}

impl Kind {
    pub fn era(self) -> Era {
        match self {
            Self::Session | Self::Sse => Era::Legacy,
            Self::Named | Self::Anonymous => Era::Modern,
            Self::Stdio(era) => era,
        }
    }
}

pub struct Identity {
    pub kind: Kind,
    pub number: u64,
    pub root: Option<Root>,
    pub wants_logs: bool,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// Its cancelled calls that the server goes on with.
    lingering: HashSet<u64>,
    /// A change may still be on its way when a subscription ends, so these are never removed.
    subscribed: HashSet<String>,
    happenings: Vec<Happening>,
}

/// What to do with a message.
#[derive(Debug)]
pub enum Handling {
    Nothing,
    Send(String),
    /// It is a fault unless it belongs to the request in flight.
    PassToRequest(Box<Message>),
}

impl Identity {
    /// A client that has no roots and asks for no logs.
    pub fn new(kind: Kind) -> Self {
        Self { kind, number: 0, root: None, wants_logs: false, history: Mutex::default() }
    }

    pub fn numbered(kind: Kind, number: u64, root: Option<Root>) -> Self {
        Self { number, root, wants_logs: true, ..Self::new(kind) }
    }

    pub fn capabilities(&self) -> &'static str {
        match self.root {
            Some(_) => r#"{"elicitation":{"form":{}},"roots":{}}"#,
            None => r#"{"elicitation":{"form":{}}}"#,
        }
    }

    /// To the gateway each anonymous request is a client, so what a cancelled one sends is no other request's.
    pub fn note_lingering(&self, call: u64) {
        if self.kind != Kind::Anonymous {
            self.history.lock().lingering.insert(call);
        }
    }

    pub fn note_subscription(&self, uri: &str) {
        self.history.lock().subscribed.insert(uri.to_owned());
    }

    pub fn note(&self, happening: Happening) {
        self.history.lock().happenings.push(happening);
    }

    pub fn take_happenings(&self) -> Vec<Happening> {
        std::mem::take(&mut self.history.lock().happenings)
    }

    /// The answer, if the question is for this client's roots or is that of a call which it cancelled.
    pub fn answer(&self, method: &str, text: &str) -> Option<Value> {
        match method {
            LIST_ROOTS => Some(json!({"roots": [self.root.as_ref()?]})),
            QUESTION => {
                let call = self.lingering_call_in(text)?;
                self.note(Happening::LateQuestion);
                Some(message::answer(call))
            }
            _ => None,
        }
    }

    pub fn handle(&self, message: Message) -> Result<Handling> {
        let Message { id, method, params, .. } = &message;
        if let Some(answer) = self.answer(method, &params.message) {
            let id = id.as_ref().context("the question has no id")?;
            return Ok(Handling::Send(message::response(id, &answer)));
        }
        match method.as_str() {
            LOG if self.lingering_call_in(&params.data).is_some() => self.note(Happening::LateLog),
            UPDATED if self.history.lock().subscribed.contains(&params.uri) => {}
            // A question is withdrawn when its server is lost.
            CANCELLED => {}
            method if method.ends_with("/list_changed") => {}
            _ => return Ok(Handling::PassToRequest(Box::new(message))),
        }
        Ok(Handling::Nothing)
    }

    fn lingering_call_in(&self, text: &str) -> Option<u64> {
        message::call_named_in(text).filter(|call| self.history.lock().lingering.contains(call))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let roots = if self.root.is_some() { ", with roots" } else { "" };
        write!(out, "client {} ({:?}{roots})", self.number, self.kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a client that has cancelled call 7 takes the question and the log of `call` as its own.
    fn accepts(kind: Kind, call: u64) -> [bool; 2] {
        let identity = Identity::new(kind);
        identity.note_lingering(7);
        let question =
            json!({"id": 1, "method": QUESTION, "params": {"message": message::question_text(call)}});
        let log = json!({"method": LOG, "params": {"data": message::log_text(call)}});
        [question, log].map(|message| {
            let handling = identity.handle(Message::parse(&message.to_string()).unwrap()).unwrap();
            !matches!(handling, Handling::PassToRequest(_))
        })
    }

    #[test]
    fn a_client_accepts_the_question_and_log_only_of_a_call_that_it_cancelled() {
        assert_eq!(accepts(Kind::Named, 7), [true, true]);
        assert_eq!(accepts(Kind::Named, 8), [false, false]);
    }

    #[test]
    fn an_anonymous_request_accepts_nothing_of_an_earlier_one() {
        assert_eq!(accepts(Kind::Anonymous, 7), [false, false]);
    }
}
