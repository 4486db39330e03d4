//! A server of one era that reports progress, asks, can be cancelled and announces changes, and keeps a journal.

mod http;
mod methods;
mod tools;

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};

use super::journal::Journal;
use super::message::{CANCELLED, Message, UPDATED, notification};
use crate::protocol::Era;

const SUBCOMMAND: &str = "soak-server";

/// How often each subscribed resource changes.
const CHANGE_INTERVAL: Duration = Duration::from_millis(25);
const QUEUED_MESSAGES: usize = 64;

/// Where the messages for one stream go.
type Out = mpsc::Sender<String>;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    name: String,
    #[arg(long)]
    era: Era,
    #[arg(long)]
    journal: PathBuf,
    /// How many tools to list, if more than those that work
    #[arg(long)]
    tools: usize,
    /// Serve HTTP on this loopback address instead of stdio. SIGUSR1 then cuts every connection
    #[arg(long)]
    listen: Option<SocketAddr>,
}

/// The arguments that make this program such a server, on stdio.
pub fn arguments(name: &str, era: Era, journal: &Path, tools: usize) -> Vec<String> {
    let (journal, tools) = (journal.to_string_lossy(), tools.to_string());
    [SUBCOMMAND, "--name", name, "--era", era.name(), "--journal", &journal, "--tools", &tools]
        .map(String::from)
        .into()
}

struct Server {
    options: Options,
    journal: Journal,
    /// Made before serving, so that the time of a list is the gateway's.
    tools: String,
}

/// The state of one pipe or HTTP session. The tables are by request id.
#[derive(Default)]
struct Session {
    cancellable: Mutex<HashMap<Value, oneshot::Sender<()>>>,
    questions: Mutex<HashMap<Value, oneshot::Sender<Message>>>,
    subscribed: Mutex<HashSet<String>>,
}

pub async fn serve(options: Options) -> Result<()> {
    let (journal, tools) = (Journal::open(&options.journal)?, tools::list(options.tools));
    let server = Arc::new(Server { options, journal, tools });
    match server.options.listen {
        Some(address) => http::serve(server, address).await,
        None => serve_stdio(server).await,
    }
}

async fn serve_stdio(server: Arc<Server>) -> Result<()> {
    let input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let (mut lines, session) = (BufReader::new(input).lines(), Arc::<Session>::default());
    let (out, mut queued) = mpsc::channel(QUEUED_MESSAGES);
    tokio::spawn(Arc::clone(&session).announce_changes(out.clone()));
    loop {
        tokio::select! {
            biased;
            Some(message) = queued.recv() => io::stdout().write_all((message + "\n").as_bytes())?,
            line = lines.next_line() => match line? {
                Some(line) => server.receive(&session, Message::parse(&line)?, out.clone()),
                None => return Ok(()),
            },
        }
    }
}

impl Server {
    fn receive(self: &Arc<Self>, session: &Arc<Session>, mut message: Message, out: Out) {
        match message.id.take() {
            Some(id) if message.method.is_empty() => {
                if let Some(asker) = session.questions.lock().remove(&id) {
                    _ = asker.send(message);
                }
            }
            Some(id) => {
                let (server, session) = (Arc::clone(self), Arc::clone(session));
                // Before the task starts, since the cancellation may be the next line.
                let (cancel, cancelled) = oneshot::channel();
                session.cancellable.lock().insert(id.clone(), cancel);
                tokio::spawn(async move {
                    let request = Request { server: &server, session: &session, id: &id, out: &out };
                    if let Err(error) = request.serve(&message, cancelled).await {
                        eprintln!("request {id} failed: {error:#}");
                    }
                    session.cancellable.lock().remove(&id);
                });
            }
            None if message.method == CANCELLED => {
                drop(session.cancellable.lock().remove(&message.params.request_id));
            }
            None => {}
        }
    }
}

/// A request that is being served.
struct Request<'a> {
    server: &'a Server,
    session: &'a Session,
    id: &'a Value,
    out: &'a Out,
}

impl Session {
    async fn announce_changes(self: Arc<Self>, out: Out) -> Result<()> {
        while !out.is_closed() {
            tokio::time::sleep(CHANGE_INTERVAL).await;
            let uris = self.subscribed.lock().clone();
            for uri in uris {
                out.send(notification(UPDATED, &json!({"uri": uri}))).await?;
            }
        }
        Ok(())
    }
}
