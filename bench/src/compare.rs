//! Runs the chosen cases and reports on them.

use std::iter::zip;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::OptionFuture;
use tempfile::TempDir;

use crate::cases::{self, CONNECTIONS, Case, MAX_LIBRARY_RATIO, Measure, Workload};
use crate::chart::Chart;
use crate::load::Work;
use crate::meter::{Figures, Meter, Subject};
use crate::pin::{self, Cores};
use crate::proxy::peers::{Peer, Programs};
use crate::proxy::{Prepared, Stage, gateway, nginx};
use crate::report::{Figure, Report, Row};
use crate::{cluster, crowd, floods, hook, library, machine, waiting, windows};

const WARM_UP: Duration = Duration::from_millis(300);
/// Long enough for Node.js to compile its hot paths.
const PEER_WARM_UP: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// Run only the cases whose name contains one of these, such as `library` or `http-64B/legacy-to-modern`
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// The eraspan binary [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    gateway: Option<PathBuf>,
    /// The length of one round
    #[arg(long, default_value = "0.2", value_parser = round_length)]
    seconds: Duration,
    /// Rounds per program and case
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Run one program alone, as when profiling it; no ratio is judged
    #[arg(long, value_name = "PROGRAM")]
    only: Option<Contender>,
    /// Fail only on a wrong reply, and not on a missed target
    #[arg(long)]
    ignore_targets: bool,
    /// Leave out the other gateways
    #[arg(long)]
    no_peers: bool,
    #[command(flatten)]
    peers: Programs,
    #[command(flatten)]
    reference_servers: windows::ReferenceServers,
    /// The valkey-server or redis-server of the `store` cases
    #[arg(long, value_name = "PATH", default_value = "redis-server")]
    store: PathBuf,
    /// Draw the CPU per call into this SVG file
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Contender {
    Gateway,
    Nginx,
    Library,
    Rmcp,
}

pub async fn run(options: &Options) -> Result<()> {
    options.check_filters()?;
    let machine = machine::describe()?;
    // Before the pinning, since a host runs its hooks and its servers on any core.
    let hook_misses = time_hooks(options)?;
    let windows_misses = match options.chooses(&windows::CASE) && options.only.is_none() {
        true => windows::run(&options.gateway()?, &options.reference_servers).await?,
        false => 0,
    };
    let cores = Cores::choose()?;
    pin::this_thread(cores.load)?;

    let proxies = Proxies::find(options, cores)?;
    let reports = [
        proxies.compare(Measure::Cpu, "CPU per request").await?,
        proxies.compare(Measure::Latency, "Median latency").await?,
        proxies.compare(Measure::ColdStart, "Start to first reply").await?,
        compare_library(options, cores).await?,
    ];
    let mut figures: Vec<Figure> = reports[0].rows.iter().filter_map(Row::memory).collect();
    for case in crowd::cases().filter(|case| options.chooses(case) && options.runs(Contender::Gateway)) {
        eprintln!("{case}");
        figures.push(crowd::measure(case, &options.gateway()?, cores).await.context(case)?);
    }
    for case in floods::cases().filter(|case| options.chooses(case) && options.runs(Contender::Gateway)) {
        eprintln!("{case}");
        figures.extend(floods::measure(case, &options.gateway()?, cores).await.context(case)?);
    }

    reports.iter().filter(|report| !report.rows.is_empty()).for_each(|report| println!("{report}"));
    if !figures.is_empty() {
        println!(
            "{}\n{}",
            Figure::HEADING,
            figures.iter().map(|figure| format!("{figure}\n")).collect::<String>()
        );
    }
    price_the_store(options, cores).await?;
    if let Some(file) = &options.chart {
        let chart = Chart::of(&reports[0]).to_string();
        std::fs::write(file, chart).with_context(|| format!("could not write {}", file.display()))?;
    }
    let nginx_version = proxies.nginx.as_deref().map(nginx::version).transpose()?;
    println!("Machine: {machine}; {}.", nginx_version.as_deref().unwrap_or("nginx not run"));
    println!(
        "Median of {} rounds of {:?} at {CONNECTIONS} connections; measured on core {}, the rest on core {}.",
        options.rounds, options.seconds, cores.subject, cores.load,
    );
    let misses = hook_misses
        + windows_misses
        + reports.iter().map(Report::misses).sum::<usize>()
        + figures.iter().filter(|figure| !figure.verdict.is_met()).count();
    ensure!(misses == 0 || options.ignore_targets, "targets missed: {misses}");
    Ok(())
}

fn time_hooks(options: &Options) -> Result<usize> {
    let cases: Vec<_> = hook::CASES.into_iter().filter(|(name, _)| options.chooses(name)).collect();
    if cases.is_empty() || !options.runs(Contender::Gateway) {
        return Ok(0);
    }
    hook::run(&options.gateway()?, &cases)
}

async fn price_the_store(options: &Options, cores: Cores) -> Result<()> {
    let cases: Vec<_> = cluster::cost::CASES.into_iter().filter(|case| options.chooses(&case.name)).collect();
    if cases.is_empty() || !options.runs(Contender::Gateway) {
        return Ok(());
    }
    let programs = cluster::Programs { gateway: options.gateway()?, store: options.store.clone() };
    cluster::cost::run(&programs, &cases, cores, (options.rounds, options.seconds)).await
}

/// The gateway and nginx, as far as the chosen cases need them.
struct Proxies<'a> {
    options: &'a Options,
    cores: Cores,
    gateway: Option<PathBuf>,
    nginx: Option<PathBuf>,
}

impl Proxies<'_> {
    fn find(options: &Options, cores: Cores) -> Result<Proxies<'_>> {
        let runs = |contender| cases::gateway().any(|case| options.chooses(&case)) && options.runs(contender);
        let gateway = runs(Contender::Gateway).then(|| options.gateway()).transpose()?;
        let nginx = runs(Contender::Nginx).then(nginx::find_or_install).transpose()?;
        Ok(Proxies { options, cores, gateway, nginx })
    }

    /// Every case gets new processes, so that memory held from one case is not charged to the next.
    async fn compare(&self, measure: Measure, heading: &'static str) -> Result<Report> {
        let runs_any = self.gateway.is_some() || self.nginx.is_some();
        let is_chosen =
            |case: &Case| runs_any && case.workload.measure == measure && self.options.chooses(case);
        let mut rows = Vec::new();
        for case in cases::gateway().filter(is_chosen) {
            eprintln!("{case}");
            let stage = Stage::start(case, self.cores).await?;
            let mut peers = Vec::new();
            let measured = match measure {
                Measure::Cpu => self.cpu(&stage, &mut peers).await,
                Measure::Latency => self.latency(&stage).await,
                Measure::ColdStart => self.cold_start(&stage).await,
            };
            let [rival, ours] =
                measured.map_err(|error| anyhow!("{case}: {error:#}{}", stage.echo.log_tail()))?;
            let Workload { max_ratio, max_anonymous_mib, .. } = *case.workload;
            rows.push(Row { case: case.to_string(), max_ratio, max_anonymous_mib, ours, rival, peers });
        }
        Ok(Report { measure: heading, ours: "Gateway", rival: "nginx", rows })
    }

    fn prepare(&self, stage: &Stage) -> Result<[Option<Prepared>; 2]> {
        Ok([
            self.nginx.as_deref().map(|program| nginx::prepare(program, stage)).transpose()?,
            self.gateway.as_deref().map(|program| gateway::prepare(program, stage)).transpose()?,
        ])
    }

    async fn start(&self, stage: &Stage) -> Result<[Option<Subject>; 2]> {
        let start =
            |proxy: Option<Prepared>| OptionFuture::from(proxy.map(|proxy| proxy.start(stage.folder())));
        let [rival, ours] = self.prepare(stage)?.map(start);
        Ok([rival.await.transpose()?, ours.await.transpose()?])
    }

    async fn cpu(
        &self,
        stage: &Stage,
        peers: &mut Vec<Result<Figures, String>>,
    ) -> Result<[Option<Figures>; 2]> {
        let (options, Workload { work, title, .. }) = (self.options, *stage.case.workload);
        let mut others = Vec::new();
        for peer in
            Peer::ALL.into_iter().filter(|_| title.is_some() && !options.no_peers && options.only.is_none())
        {
            others.push(match peer.start(&options.peers, stage).await {
                Ok(subject) => Ok(Meter::warmed_up(subject, work, PEER_WARM_UP).await?),
                Err(why) => Err(format!("{why:#}").split_whitespace().collect::<Vec<_>>().join(" ")),
            });
        }
        let figures = take_turns(self.start(stage).await?, &mut others, work, options).await?;
        peers.extend(others.into_iter().map(|meter| meter.map(Meter::into_figures)));
        Ok(figures)
    }

    async fn latency(&self, stage: &Stage) -> Result<[Option<Figures>; 2]> {
        let (subjects, mut figures) = (self.start(stage).await?, [None, None]);
        for subject in subjects.iter().flatten() {
            waiting::latency(subject, WARM_UP).await?;
        }
        for _ in 0..self.options.rounds {
            for (subject, figures) in zip(&subjects, &mut figures) {
                let Some(subject) = subject else { continue };
                Figures::add_round(figures, waiting::latency(subject, self.options.seconds).await?);
            }
        }
        Ok(figures)
    }

    async fn cold_start(&self, stage: &Stage) -> Result<[Option<Figures>; 2]> {
        let mut figures = [None, None];
        for _ in 0..self.options.rounds {
            for (proxy, figures) in zip(self.prepare(stage)?, &mut figures) {
                let Some(proxy) = proxy else { continue };
                Figures::add_round(figures, waiting::cold_start(proxy, stage.folder()).await?);
            }
        }
        Ok(figures)
    }
}

async fn compare_library(options: &Options, cores: Cores) -> Result<Report> {
    let runs_any = options.runs(Contender::Library) || options.runs(Contender::Rmcp);
    let mut rows = Vec::new();
    for case in cases::library().filter(|case| runs_any && options.chooses(case)) {
        eprintln!("{case}");
        let folder = TempDir::with_prefix("eraspan-bench-")?;
        let start = async |contender, name, binary| {
            if !options.runs(contender) {
                return Ok(None);
            }
            library::start(name, &program(binary, None)?, case.0, cores.subject, folder.path())
                .await
                .map(Some)
        };
        let subjects = [
            start(Contender::Rmcp, "rmcp", "echo-rmcp").await?,
            start(Contender::Library, "library", "echo-eraspan").await?,
        ];
        let [rival, ours] = take_turns(subjects, &mut [], Work::SMALL_CALL, options).await.context(case)?;
        rows.push(Row {
            case: case.to_string(),
            max_ratio: MAX_LIBRARY_RATIO,
            max_anonymous_mib: None,
            ours,
            rival,
            peers: Vec::new(),
        });
    }
    Ok(Report { measure: "CPU per call", ours: "Library", rival: "rmcp", rows })
}

/// Taking turns spreads the machine's slow spells over all. One that `--only` leaves out is `None`.
async fn take_turns(
    subjects: [Option<Subject>; 2],
    others: &mut [Result<Meter, String>],
    work: Work,
    options: &Options,
) -> Result<[Option<Figures>; 2]> {
    let mut meters = [None, None];
    for (meter, subject) in meters.iter_mut().zip(subjects) {
        if let Some(subject) = subject {
            *meter = Some(Meter::warmed_up(subject, work, WARM_UP).await?);
        }
    }
    for _ in 0..options.rounds {
        for meter in meters.iter_mut().flatten().chain(others.iter_mut().flatten()) {
            meter.round(options.seconds).await?;
        }
    }
    Ok(meters.map(|meter| meter.map(Meter::into_figures)))
}

impl Options {
    fn check_filters(&self) -> Result<()> {
        let library = cases::library().map(|case| case.to_string());
        let names: Vec<String> = cases::gateway()
            .map(|case| case.to_string())
            .chain(library)
            .chain(crowd::cases().map(|case| case.to_string()))
            .chain(floods::cases().map(|case| case.to_string()))
            .chain([windows::CASE.to_owned()])
            .chain(hook::CASES.map(|(name, _)| name.to_owned()))
            .chain(cluster::cost::CASES.map(|case| case.name.to_owned()))
            .collect();
        for filter in &self.filters {
            let is_known = names.iter().any(|name| name.contains(filter));
            ensure!(is_known, "no case matches `{filter}`; the cases are:\n  {}", names.join("\n  "));
        }
        Ok(())
    }

    fn gateway(&self) -> Result<PathBuf> {
        program("eraspan", self.gateway.as_deref())
    }

    fn chooses(&self, case: &impl ToString) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| case.to_string().contains(filter))
    }

    fn runs(&self, contender: Contender) -> bool {
        self.only.is_none_or(|only| only == contender)
    }
}

/// The program that was named, or else the one beside this program.
fn program(binary: &str, named: Option<&Path>) -> Result<PathBuf> {
    let path = named.map_or(std::env::current_exe()?.with_file_name(binary), Path::to_owned);
    path.canonicalize()
        .with_context(|| format!("no {binary} at {} (`cargo xtask bench` builds it)", path.display()))
}

fn round_length(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.05..=600.0).contains(&seconds), "a round lasts from 0.05 to 600 seconds");
    Ok(Duration::from_secs_f64(seconds))
}
