//! A server of one era that reports progress, asks, logs, holds state and announces changes, and keeps a journal.

mod http;
mod methods;
mod session;
mod tools;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};

use self::session::Session;
use super::journal::Journal;
use super::message::{CANCELLED, INITIALIZED, Message};
use crate::protocol::Era;

const SUBCOMMAND: &str = "soak-server";

/// How often each subscribed resource changes.
const CHANGE_INTERVAL: Duration = Duration::from_millis(25);
const QUEUED_MESSAGES: usize = 64;
const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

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
    /// The definitions of the tools. They are made before serving, so that the time of a list is the gateway's.
    tools: String,
}

pub async fn serve(options: Options) -> Result<()> {
    let (journal, tools) = (Journal::open(&options.journal)?, tools::definitions(options.tools));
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
    tokio::spawn(Arc::clone(&session).serve_standalone(out.clone()));
    loop {
        tokio::select! {
            biased;
            Some(message) = queued.recv() => io::stdout().write_all((message + "\n").as_bytes())?,
            line = lines.next_line() => match line? {
                Some(line) => server.receive(&session, Message::parse(&line)?, out.clone()),
                None => break,
            },
        }
    }
    // The last line may have been a cancellation, which its request has yet to record.
    tokio::task::yield_now().await;
    Ok(())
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
            None if message.method == INITIALIZED || message.method == ROOTS_CHANGED => {
                tokio::spawn(Arc::clone(session).ask_for_roots());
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
