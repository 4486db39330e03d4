//! What many quiet clients cost: their sessions, their streams, and telling them all of a change.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;
use tempfile::TempDir;

use crate::cases::{CONNECTIONS, MIB};
use crate::load::{Client, Connection, Endpoint, Work};
use crate::meter::Subject;
use crate::pin::Cores;
use crate::protocol::{Era, TOOLS_CHANGED};
use crate::proxy::{gateway, stdio_entry};
use crate::report::{Figure, Verdict, median};
use crate::soak::message::ACKNOWLEDGED;
use crate::soak::stream::Stream;
use crate::{usage, waiting};

const CROWD: usize = 10_000;
const MAX_SESSIONS_MIB: f64 = 20.0;
const MAX_STREAM_KIB: f64 = 20.0;
const SUBSCRIBERS: usize = 1_000;
/// For ten times the subscribers: linear growth is 10, and quadratic growth is 100.
const MAX_GROWTH: f64 = 15.0;
const CHANGES: usize = 21;
const RUN_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub enum Case {
    Sessions,
    Streams(Era),
    FanOut(Era),
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sessions => write!(formatter, "crowd/sessions"),
            Self::Streams(era) => write!(formatter, "crowd/streams-{}", era.name()),
            Self::FanOut(era) => write!(formatter, "crowd/fan-out-{}", era.name()),
        }
    }
}

pub fn cases() -> impl Iterator<Item = Case> {
    [Case::Sessions].into_iter().chain(Era::BOTH.map(Case::Streams)).chain(Era::BOTH.map(Case::FanOut))
}

pub async fn measure(case: Case, program: &Path, cores: Cores) -> Result<Figure> {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    ensure!(most_files > CROWD as u64 + 100, "{CROWD} streams need as many files; raise `ulimit -Hn`");
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let folder = TempDir::with_prefix("eraspan-bench-")?;
    let mut config = json!({"mcpServers": {"bench": stdio_entry(cores, Era::Legacy, &["--announce"])?}});
    if !matches!(case, Case::Sessions) {
        // Only the clients of one process hear of its changes.
        gateway::share_server(&mut config);
    }
    // The client that causes the changes is modern, so that it takes none of the sessions.
    let prepared = gateway::prepare_with(program, cores.subject, &config, Era::Modern, folder.path())?;
    let gateway = prepared.start(folder.path()).await?;
    let measured = async {
        let mut crowd = Crowd::before(&gateway).await?;
        match case {
            Case::Sessions => crowd.sessions().await,
            Case::Streams(era) => crowd.streams(era).await,
            Case::FanOut(era) => crowd.fan_out(era).await,
        }
    };
    let (what, verdict) = waiting::within_time(&gateway, RUN_TIMEOUT, measured).await?;
    Ok(Figure { case: case.to_string(), what, verdict })
}

struct Crowd<'a> {
    gateway: &'a Subject,
    caller: Client,
    listeners: Vec<(Client, Stream)>,
    bytes_before: u64,
}

impl Crowd<'_> {
    async fn before(gateway: &Subject) -> Result<Crowd<'_>> {
        let mut caller = Client::connect(&gateway.endpoint, 0).await?;
        caller.perform(Work::SMALL_CALL).await?;
        let bytes_before = usage::anonymous_bytes(gateway.process.pid())?;
        Ok(Crowd { gateway, caller, listeners: Vec::new(), bytes_before })
    }

    fn added_bytes(&self) -> Result<f64> {
        Ok(usage::anonymous_bytes(self.gateway.process.pid())?.saturating_sub(self.bytes_before) as f64)
    }

    async fn sessions(&self) -> Result<(String, Verdict)> {
        let endpoint = Endpoint { era: Era::Legacy, ..self.gateway.endpoint };
        let mut connection = Connection::open(endpoint.address).await?;
        for number in 0..CROWD {
            connection = Client::on(connection, &endpoint, number).await?.into_connection();
        }
        let verdict = Verdict { measured: self.added_bytes()? / MIB as f64, target: MAX_SESSIONS_MIB };
        Ok((format!("MiB for {CROWD} idle sessions"), verdict))
    }

    async fn streams(&mut self, era: Era) -> Result<(String, Verdict)> {
        self.grow_to(CROWD, era).await?;
        self.change().await?;
        let verdict =
            Verdict { measured: self.added_bytes()? / 1024.0 / CROWD as f64, target: MAX_STREAM_KIB };
        Ok((format!("KiB for each of {CROWD} open streams"), verdict))
    }

    async fn fan_out(&mut self, era: Era) -> Result<(String, Verdict)> {
        let few = self.micros_per_change(SUBSCRIBERS / 10, era).await?;
        let many = self.micros_per_change(SUBSCRIBERS, era).await?;
        let what = format!(
            "CPU for a change with {SUBSCRIBERS} subscribers ({many:.0} µs) over that with a tenth ({few:.0} µs)"
        );
        Ok((what, Verdict { measured: many / few, target: MAX_GROWTH }))
    }

    async fn micros_per_change(&mut self, listeners: usize, era: Era) -> Result<f64> {
        self.grow_to(listeners, era).await?;
        let (pid, mut micros) = (self.gateway.process.pid(), Vec::new());
        for _ in 0..CHANGES {
            let before = usage::cpu_time(pid)?;
            self.change().await?;
            micros.push((usage::cpu_time(pid)? - before).as_secs_f64() * 1e6);
        }
        median(micros).context("no change was made")
    }

    async fn grow_to(&mut self, listeners: usize, era: Era) -> Result<()> {
        let endpoint = &Endpoint { era, ..self.gateway.endpoint };
        let listen = async |number| {
            let mut client = Client::connect(endpoint, number).await?;
            let mut stream = Stream::new(client.listen().await?);
            if era == Era::Modern {
                expect(&mut stream, ACKNOWLEDGED).await?;
            }
            anyhow::Ok((client, stream))
        };
        let joining = stream::iter(self.listeners.len()..listeners).map(listen).buffer_unordered(CONNECTIONS);
        self.listeners.extend(joining.try_collect::<Vec<_>>().await?);
        Ok(())
    }

    /// Causes one change, and waits until every listener has heard of it.
    async fn change(&mut self) -> Result<()> {
        self.caller.perform(Work::SMALL_CALL).await?;
        for (_, stream) in &mut self.listeners {
            expect(stream, TOOLS_CHANGED).await?;
        }
        Ok(())
    }
}

async fn expect(stream: &mut Stream, method: &str) -> Result<()> {
    let message = stream.next().await?.context("a stream ended")?;
    ensure!(message.method == method, "a stream got {message:?} instead of {method}");
    Ok(())
}
