//! The options that say where a server is, and how to connect to it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::{Error, ErrorKind, Question, Result};
use eraspan_proto::{Era, Json, Revision};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncRead, AsyncWrite};
use url::Url;

use super::oauth::OAuth;
use super::secrets;
use crate::secrets::SHORTEST_SECRET;
use crate::{Command, Observer};

/// Which era or revision to speak to a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Find out.
    #[default]
    Auto,
    /// This era, with no detection.
    Era(Era),
    /// Exactly this revision.
    Revision(Revision),
}

impl Protocol {
    pub(crate) fn era(self) -> Option<Era> {
        match self {
            Protocol::Auto => None,
            Protocol::Era(era) => Some(era),
            Protocol::Revision(revision) => Some(revision.era()),
        }
    }
}

impl From<Era> for Protocol {
    fn from(era: Era) -> Protocol {
        Protocol::Era(era)
    }
}

impl From<Revision> for Protocol {
    fn from(revision: Revision) -> Protocol {
        Protocol::Revision(revision)
    }
}

impl std::str::FromStr for Protocol {
    type Err = Error;

    fn from_str(name: &str) -> Result<Protocol> {
        match name {
            "auto" => Ok(Protocol::Auto),
            "legacy" => Ok(Protocol::Era(Era::Legacy)),
            "modern" => Ok(Protocol::Era(Era::Modern)),
            _ => Revision::from_name(name).map(Protocol::Revision).ok_or_else(|| {
                Error::new(
                    ErrorKind::Config,
                    format!(
                        "the protocol must be auto, legacy, modern or one of {}",
                        Revision::join(Revision::ALL)
                    ),
                )
            }),
        }
    }
}

/// How messages travel to a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// Lines on a child's stdin and stdout, or on any pair of streams.
    Stdio,
    /// Streamable HTTP.
    Http,
    /// The HTTP+SSE transport of 2024-11-05.
    Sse,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Transport::Stdio => "stdio",
            Transport::Http => "http",
            Transport::Sse => "sse",
        })
    }
}

/// When a server at a URL is tried on the HTTP+SSE transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SseAttempt {
    /// Before Streamable HTTP.
    First,
    /// After Streamable HTTP was refused.
    Last,
    /// Not at all.
    Never,
}

pub type Streams = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

#[derive(Clone)]
pub enum Target {
    Command(Command),
    Streams(Arc<dyn Fn() -> Streams + Send + Sync>),
    Url { url: Url, only_sse: bool },
}

/// Where a server is, and how to treat it.
#[derive(Clone)]
#[non_exhaustive]
pub struct UpstreamOptions {
    pub(crate) target: Target,
    pub(crate) headers: HeaderMap,
    pub(crate) secrets: Vec<String>,
    /// When a server at a URL is tried on the HTTP+SSE transport. The default is last.
    pub sse_attempt: SseAttempt,
    /// How to log in to a server at a URL that wants a token. The default is not to.
    ///
    /// It has no effect beside an `Authorization` header, or a password in the URL.
    pub oauth: Option<OAuth>,
    /// The era or revision to speak. The default is to find out.
    pub protocol: Protocol,
    /// Whether only status 400 makes an HTTP server count as legacy. The default is that any 4xx may.
    pub strict_fallback: bool,
    /// How long a child may ignore the probe before it gets a handshake too. The default is 3 seconds.
    /// At most half of `startup_timeout` is used.
    pub probe_timeout: Duration,
    /// How long the server may take to start. The default is 60 seconds.
    pub startup_timeout: Duration,
    /// How long a request may go without a reply or progress. The default is 5 minutes.
    pub call_timeout: Duration,
    /// How long a client may take to answer a question. The default is 10 minutes.
    pub input_timeout: Duration,
    /// How long it may go with no call and no subscription before it is stopped. The next call starts it again.
    pub idle_timeout: Option<Duration>,
    /// Starts it only for its first call. Until then it is listed from what this folder remembers of it.
    pub lazy_folder: Option<PathBuf>,
    /// Is told what happens to the server, beside the log.
    pub observer: Option<Observer>,
    /// How many requests may be in flight; more wait. The default is 1,024.
    pub concurrency: usize,
    /// The largest message accepted from the server. The default is 64 MiB.
    pub max_message_bytes: usize,
    /// The most child processes of all upstreams in this program, beside which no other starts. The default is 256.
    pub max_children: usize,
    /// The folder for a rotated log of the child's stderr, `server-<name>.log`. The default is to keep none.
    pub log_folder: Option<PathBuf>,
    /// What a shared legacy connection declares, in place of form elicitation and sampling.
    pub capabilities: Option<Json>,
    /// The array of roots with which a legacy server's `roots/list` is answered, in place of any client's.
    pub roots: Option<Json>,
    /// Whether the connection belongs to its first caller, unless that is an anonymous modern HTTP request.
    ///
    /// It then declares that client's capabilities and passes everything both ways, so the handshake
    /// waits for the first request. The default is that many clients share it.
    pub exclusive: bool,
}

impl UpstreamOptions {
    fn new(target: Target) -> UpstreamOptions {
        let found = match &target {
            Target::Command(command) => secrets::of_command(command),
            Target::Url { url, .. } => secrets::in_text(url.as_str()),
            Target::Streams(_) => Vec::new(),
        };
        let mut options = UpstreamOptions {
            target,
            headers: HeaderMap::new(),
            secrets: Vec::new(),

            sse_attempt: SseAttempt::Last,
            oauth: None,
            protocol: Protocol::Auto,
            strict_fallback: false,
            probe_timeout: Duration::from_secs(3),
            startup_timeout: Duration::from_secs(60),
            call_timeout: Duration::from_secs(300),
            input_timeout: Question::DEFAULT_TIMEOUT,
            observer: None,
            idle_timeout: None,
            lazy_folder: None,
            concurrency: 1_024,
            max_message_bytes: eraspan_core::MAX_MESSAGE_BYTES,
            max_children: 256,
            log_folder: None,
            capabilities: None,
            roots: None,
            exclusive: false,
        };
        found.iter().for_each(|secret| options.add_secret(secret));
        options
    }

    /// A server on a child's stdin and stdout.
    ///
    /// Passwords in URLs, and the values of variables and flags whose names mark a secret, count as secrets.
    pub fn command(command: Command) -> UpstreamOptions {
        UpstreamOptions::new(Target::Command(command))
    }

    /// A server on any pair of streams. `connect` is called for each connection.
    pub fn streams<R, W>(connect: impl Fn() -> (R, W) + Send + Sync + 'static) -> UpstreamOptions
    where
        R: AsyncRead + Send + Unpin + 'static,
        W: AsyncWrite + Send + Unpin + 'static,
    {
        UpstreamOptions::new(Target::Streams(Arc::new(move || {
            let (input, output) = connect();
            (Box::new(input), Box::new(output))
        })))
    }

    /// A server at an http or https URL, on Streamable HTTP or else HTTP+SSE.
    pub fn url(url: &str) -> Result<UpstreamOptions> {
        Ok(UpstreamOptions::new(Target::Url { url: parse_url(url)?, only_sse: false }))
    }

    /// A server that is known to use the HTTP+SSE transport.
    pub fn sse_url(url: &str) -> Result<UpstreamOptions> {
        Ok(UpstreamOptions::new(Target::Url { url: parse_url(url)?, only_sse: true }))
    }

    /// What to call a server that was given no name: its program or its host.
    pub fn name(&self) -> String {
        match &self.target {
            Target::Command(Command { program, .. }) => {
                std::path::Path::new(program).file_name().unwrap_or(program).to_string_lossy().into_owned()
            }
            Target::Url { url, .. } => url.host_str().unwrap_or_default().to_owned(),
            Target::Streams(_) => "streams".into(),
        }
    }

    /// Sends a header with every HTTP request. Its value counts as a secret.
    pub fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let invalid = |why| Error::new(ErrorKind::Config, format!("the header \"{name:.80}\" {why}"));
        let parsed =
            HeaderName::try_from(name.trim()).map_err(|_| invalid("has a name that HTTP does not allow"))?;
        let mut header = HeaderValue::from_str(value.trim())
            .map_err(|_| invalid("has a line break or another control character in its value"))?;
        header.set_sensitive(true);
        self.headers.try_append(parsed, header).map_err(|_| invalid("is one too many"))?;
        self.add_secret(value.trim().rsplit(' ').next().unwrap_or_default());
        Ok(())
    }

    /// Masks a text wherever the server's own words are quoted in an error or the log.
    pub fn add_secret(&mut self, secret: &str) {
        self.secrets.extend(secret.lines().filter(|line| line.len() >= SHORTEST_SECRET).map(String::from));
        self.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    /// Whether the server is a child process.
    pub fn is_command(&self) -> bool {
        matches!(self.target, Target::Command(_))
    }

    /// Whether the server is at a URL.
    pub fn is_url(&self) -> bool {
        matches!(self.target, Target::Url { .. })
    }

    /// The command, if the server is a child process.
    pub fn command_mut(&mut self) -> Option<&mut Command> {
        if let Target::Command(command) = &mut self.target { Some(command) } else { None }
    }
}

impl From<Command> for UpstreamOptions {
    fn from(command: Command) -> UpstreamOptions {
        UpstreamOptions::command(command)
    }
}

macro_rules! try_from_url {
    ($($text:ty),*) => {$(
        impl TryFrom<$text> for UpstreamOptions {
            type Error = Error;

            fn try_from(url: $text) -> Result<UpstreamOptions> {
                UpstreamOptions::url(&url)
            }
        }
    )*};
}
try_from_url!(&str, &String, String);

fn parse_url(url: &str) -> Result<Url> {
    let invalid = |why: &dyn fmt::Display| {
        Error::new(
            ErrorKind::Config,
            format!("the URL cannot be used ({why}); write it like https://example.com/mcp"),
        )
    };
    let mut url = Url::parse(url).map_err(|error| invalid(&error))?;
    url.set_fragment(None);
    if matches!(url.scheme(), "http" | "https") {
        Ok(url)
    } else {
        Err(invalid(&"it is neither http nor https"))
    }
}

impl fmt::Debug for UpstreamOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpstreamOptions").field("protocol", &self.protocol).finish_non_exhaustive()
    }
}
