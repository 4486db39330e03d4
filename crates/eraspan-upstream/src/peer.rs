//! One server as every transport sees it: its name, its options, and how to speak of it without its secrets.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use eraspan_core::text::Throttle;
use eraspan_core::{BoxFuture, Error, ErrorKind, printable, settings};
use eraspan_proto::LogLevel;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::net::proxy::name_proxy;
use crate::oauth::Authorizer;
use crate::options::Target;
use crate::workaround::Workaround;
use crate::{Topic, UpstreamOptions};

/// Is called when `max_children` is reached. It may stop an idle child, and tells whether it did.
pub type MakeRoom = Box<dyn Fn() -> bool + Send + Sync>;

/// Is called when a start has failed. It may stop children that hold what this one needs, and tells whether it did.
pub type StopRivals = Box<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>;

/// A server's identity and settings, which outlive any one connection to it.
pub struct Peer {
    /// No other upstream in this program has it.
    pub(crate) id: u64,
    pub name: String,
    pub options: UpstreamOptions,
    pub(crate) oauth: Option<Arc<Authorizer>>,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
    pub(crate) make_room: Option<MakeRoom>,
    complaints: Throttle,
    pub(crate) workarounds: Mutex<BTreeSet<Workaround>>,
}

impl Peer {
    pub fn new(name: impl Into<String>, options: UpstreamOptions) -> Arc<Peer> {
        Peer::in_pool(name.into(), options, None)
    }

    pub(crate) fn in_pool(name: String, options: UpstreamOptions, make_room: Option<MakeRoom>) -> Arc<Peer> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        eraspan_core::budget::BUDGET.allow_messages_of(options.max_message_bytes);
        let (stopping, tasks) = (CancellationToken::new(), TaskTracker::new());
        let oauth = match (&options.target, &options.oauth) {
            (Target::Url { url, .. }, Some(settings)) => {
                Authorizer::new(url, settings, &options.headers, &stopping, &tasks)
            }
            _ => None,
        };
        Arc::new(Peer {
            id,
            name,
            options,
            oauth,
            stopping,
            tasks,
            make_room,
            complaints: Throttle::default(),
            workarounds: Mutex::default(),
        })
    }

    /// Stops every child and ends every session, and waits until they are gone.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// The same failure of a login, with the server's name and without its secrets.
    pub(crate) fn login_error(&self, error: &Error) -> Error {
        self.error(error.kind(), error).with_login_hint(error.login_command())
    }

    /// A failure that names the server. Whatever it quotes has its secrets masked.
    pub fn error(&self, kind: ErrorKind, what: impl Display) -> Error {
        let what = match &self.options.target {
            Target::Url { url, .. } if kind != ErrorKind::Internal => name_proxy(url, what.to_string()),
            _ => what.to_string(),
        };
        Error::new(kind, format!("server \"{}\": {}", self.name, self.mask(what)))
    }

    pub fn stopped(&self) -> Error {
        self.error(ErrorKind::Unreachable, "it was stopped")
    }

    pub fn mask(&self, text: String) -> String {
        let text = self.oauth.iter().fold(text, |text, oauth| oauth.mask(text));
        self.options
            .secrets
            .iter()
            .fold(text, |text, secret| if text.contains(secret) { text.replace(secret, "***") } else { text })
    }

    /// The start of something that the server wrote, safe to show. It is masked before it is cut.
    pub fn excerpt(&self, bytes: &[u8]) -> String {
        let text = self.mask(String::from_utf8_lossy(&bytes[..bytes.len().min(8 << 10)]).into_owned());
        eraspan_core::text::printable(&format!("{:.300}", text.trim()))
    }

    pub fn warn(&self, what: impl Display) {
        self.observe(Topic::Protocol, LogLevel::Warning, &what);
        self.log_warning(what);
    }

    pub fn log_warning(&self, what: impl Display) {
        tracing::warn!("{}", self.error(ErrorKind::Protocol, what));
    }

    pub(crate) fn observe(&self, topic: Topic<'_>, level: LogLevel, what: impl Display) {
        if let Some(observer) = &self.options.observer {
            observer(topic, level, &self.mask(settings::named(what.to_string())));
        }
    }

    /// Logs and reports a step in the server's life.
    pub(crate) fn note(&self, what: impl Display) {
        tracing::info!(target: "eraspan_upstream::supervisor", "server \"{}\": {what}", printable(&self.name));
        self.observe(Topic::Lifecycle, LogLevel::Info, what);
    }

    /// [`Peer::warn`] for what the server can repeat at will, so that the log gets ever fewer of them.
    pub(crate) fn complain(&self, what: impl Display) {
        self.complain_apart(&what, &what);
    }

    /// Tells the observer `summary`, and only the log `what`.
    pub(crate) fn complain_apart(&self, summary: impl Display, what: impl Display) {
        self.observe(Topic::Protocol, LogLevel::Warning, summary);
        match self.complaints.admit() {
            Some(1) => self.log_warning(what),
            Some(count) => self.log_warning(format!("{what} ({count} such warnings so far)")),
            None => {}
        }
    }
}
