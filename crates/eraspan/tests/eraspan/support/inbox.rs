use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::{Notify, mpsc};

use super::{assert_says, soon};

/// A message as JSON, and as it was written.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub raw: String,
    pub json: Value,
}

impl Deref for Message {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl Message {
    pub fn parse(raw: String) -> Message {
        let json = serde_json::from_str(&raw).unwrap_or_else(|error| panic!("{error}: {raw:.500}"));
        Message { raw, json }
    }

    pub fn answers(&self, id: &Value) -> bool {
        self.get("id") == Some(id) && self.get("method").is_none()
    }

    pub fn meta(&self) -> &Value {
        &self["params"]["_meta"]
    }

    #[track_caller]
    pub fn result(&self) -> &Value {
        assert!(self.get("result").is_some(), "no result: {:.2000}", self.raw);
        &self["result"]
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        self.result()["content"][0]["text"].as_str().unwrap_or(&self.raw)
    }

    #[track_caller]
    pub fn assert_error(&self, code: i64, words: &str) {
        assert_eq!(self["error"]["code"], code, "{:.2000}", self.raw);
        assert_says(self["error"]["message"].as_str().unwrap(), words);
    }
}

/// Everything that a peer received, each with whether a test has taken it.
pub struct Inbox<T> {
    items: Mutex<Vec<(T, bool)>>,
    arrived: Notify,
}

impl<T: Clone + Debug> Inbox<T> {
    pub fn new() -> Arc<Inbox<T>> {
        Arc::new(Inbox { items: Mutex::default(), arrived: Notify::new() })
    }

    pub fn push(&self, item: T) {
        self.items.lock().push((item, false));
        self.arrived.notify_waiters();
    }

    /// Waits for the first wanted item that has not been taken yet.
    pub async fn take(&self, what: &str, wanted: impl Fn(&T) -> bool) -> T {
        let wait = async {
            loop {
                let arrived = self.arrived.notified();
                if let Some((item, taken)) =
                    self.items.lock().iter_mut().find(|(item, taken)| !taken && wanted(item))
                {
                    *taken = true;
                    return item.clone();
                }
                arrived.await;
            }
        };
        soon(what, wait).await
    }

    pub fn all(&self, wanted: impl Fn(&T) -> bool) -> Vec<T> {
        self.items.lock().iter().map(|(item, _)| item).filter(|item| wanted(item)).cloned().collect()
    }
}

pub type Outlet = mpsc::Sender<Vec<u8>>;

/// Passes each line of `stream` to `receive`. Dropping the outlet closes the writing side.
pub fn attach(stream: DuplexStream, mut receive: impl FnMut(Message) + Send + 'static) -> Outlet {
    let (input, mut output) = tokio::io::split(stream);
    let (outlet, mut queue) = mpsc::channel::<Vec<u8>>(1_024);
    tokio::spawn(async move {
        let mut lines = BufReader::new(input).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            receive(Message::parse(line));
        }
    });
    tokio::spawn(async move {
        while let Some(bytes) = queue.recv().await {
            _ = output.write_all(&bytes).await;
        }
        _ = output.shutdown().await;
    });
    outlet
}
