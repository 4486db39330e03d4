//! What the server holds for one pipe or HTTP session, and what it sends there outside any call.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use super::{CHANGE_INTERVAL, Out};
use crate::soak::message::{LIST_ROOTS, Message, State, UPDATED, notification};

/// The tables are by request id.
#[derive(Default)]
pub struct Session {
    pub cancellable: Mutex<HashMap<Value, oneshot::Sender<()>>>,
    pub questions: Mutex<HashMap<Value, oneshot::Sender<Message>>>,
    pub subscribed: watch::Sender<HashSet<String>>,
    pub state: Mutex<State>,
    /// Whether the client declared roots.
    pub has_roots: AtomicBool,
    roots_requests: AtomicU64,
    /// The pipe, or the latest GET stream.
    standalone: watch::Sender<Option<Out>>,
}

impl Session {
    /// Makes `out` the stream for messages outside any call, and announces changes there until it closes.
    pub async fn serve_standalone(self: Arc<Self>, out: Out) -> Result<()> {
        self.standalone.send_replace(Some(out.clone()));
        tokio::select! {
            () = out.closed() => Ok(()),
            failed = self.announce_changes(&out) => failed,
        }
    }

    async fn announce_changes(&self, out: &Out) -> Result<()> {
        let mut subscribed = self.subscribed.subscribe();
        loop {
            // Most processes have no subscription, and their timers would add up to much of the load.
            subscribed.wait_for(|uris| !uris.is_empty()).await?;
            tokio::time::sleep(CHANGE_INTERVAL).await;
            let uris = subscribed.borrow().clone();
            for uri in uris {
                out.send(notification(UPDATED, &json!({"uri": uri}))).await?;
            }
        }
    }

    /// Waits until a stream for messages outside any call is open.
    pub async fn standalone(&self) -> Result<Out> {
        let mut latest = self.standalone.subscribe();
        let open = latest.wait_for(|out| out.as_ref().is_some_and(|out| !out.is_closed())).await?;
        open.clone().context("there is no stream")
    }

    /// Asks outside any call, and asks again if the stream is cut before the answer has come.
    pub async fn ask_for_roots(self: Arc<Self>) -> Result<()> {
        while self.has_roots.load(Relaxed) {
            let out = self.standalone().await?;
            let id = format!("roots-{}", self.roots_requests.fetch_add(1, Relaxed));
            tokio::select! {
                Ok(answer) = self.ask(&out, id.into(), LIST_ROOTS, json!({})) => {
                    self.state.lock().roots = answer.result.unwrap_or_default().roots;
                    break;
                }
                () = out.closed() => {}
            }
        }
        Ok(())
    }

    pub async fn ask(&self, out: &Out, id: Value, method: &str, params: Value) -> Result<Message> {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let (asker, answer) = oneshot::channel();
        self.questions.lock().insert(id, asker);
        out.send(request.to_string()).await?;
        Ok(answer.await?)
    }
}
