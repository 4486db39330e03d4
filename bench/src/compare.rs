//! Runs the chosen cases and reports on them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::OptionFuture;
use tempfile::TempDir;

use crate::cases::{self, CONNECTIONS, LIBRARY_TEXT_BYTES, MAX_LIBRARY_RATIO, Workload};
use crate::meter::{Figures, Meter, Subject};
use crate::pin::{self, Cores};
use crate::proxy::{Stage, gateway, nginx};
use crate::report::{Report, Row};
use crate::{library, machine};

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
    let cores = Cores::choose()?;
    pin::this_thread(cores.load)?;

    let (gateway, nginx_version) = compare_gateway(options, cores).await?;
    let reports = [gateway, compare_library(options, cores).await?];
    reports.iter().filter(|report| !report.rows.is_empty()).for_each(|report| println!("{report}"));
    println!("Machine: {machine}; {}.", nginx_version.as_deref().unwrap_or("nginx not run"));
    println!(
        "Median of {} rounds of {:?} at {CONNECTIONS} connections; measured on core {}, the rest on core {}.",
        options.rounds, options.seconds, cores.subject, cores.load,
    );
    let misses: usize = reports.iter().map(Report::misses).sum();
    ensure!(misses == 0, "targets missed: {misses}");
    Ok(())
}

/// Every case gets new processes, so that memory held from one case is not charged to the next.
async fn compare_gateway(options: &Options, cores: Cores) -> Result<(Report, Option<String>)> {
    let cases: Vec<_> = cases::gateway().filter(|case| options.chooses(case)).collect();
    let runs = |contender| !cases.is_empty() && options.runs(contender);
    let gateway =
        runs(Contender::Gateway).then(|| program("eraspan", options.gateway.as_deref())).transpose()?;
    let nginx = runs(Contender::Nginx).then(nginx::find_or_install).transpose()?;

    let mut rows = Vec::new();
    for case in cases.into_iter().filter(|_| gateway.is_some() || nginx.is_some()) {
        eprintln!("{case}");
        let Workload { text_bytes, max_ratio, max_anonymous_mib, .. } = *case.workload;
        let stage = Stage::start(case, cores).await?;
        let measured = async {
            let rival = OptionFuture::from(nginx.as_deref().map(|program| nginx::start(program, &stage)));
            let ours = OptionFuture::from(gateway.as_deref().map(|program| gateway::start(program, &stage)));
            take_turns([rival.await.transpose()?, ours.await.transpose()?], text_bytes, options).await
        };
        let [rival, ours] =
            measured.await.map_err(|error| anyhow!("{case}: {error:#}{}", stage.echo.log_tail()))?;
        rows.push(Row { case: case.to_string(), max_ratio, max_anonymous_mib, ours, rival });
    }
    Ok((Report { ours: "Gateway", rival: "nginx", rows }, nginx.as_deref().map(nginx::version).transpose()?))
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
        let [rival, ours] = take_turns(subjects, LIBRARY_TEXT_BYTES, options).await.context(case)?;
        rows.push(Row {
            case: case.to_string(),
            max_ratio: MAX_LIBRARY_RATIO,
            max_anonymous_mib: None,
            ours,
            rival,
        });
    }
    Ok(Report { ours: "Library", rival: "rmcp", rows })
}

/// Taking turns spreads the machine's slow spells over both. One that `--only` leaves out is `None`.
async fn take_turns(
    subjects: [Option<Subject>; 2],
    text_bytes: usize,
    options: &Options,
) -> Result<[Option<Figures>; 2]> {
    let mut meters = [None, None];
    for (meter, subject) in meters.iter_mut().zip(subjects) {
        if let Some(subject) = subject {
            *meter = Some(Meter::warmed_up(subject, text_bytes).await?);
        }
    }
    for _ in 0..options.rounds {
        for meter in meters.iter_mut().flatten() {
            meter.round(options.seconds).await?;
        }
    }
    Ok(meters.map(|meter| meter.map(Meter::into_figures)))
}

impl Options {
    fn check_filters(&self) -> Result<()> {
        let library = cases::library().map(|case| case.to_string());
        let names: Vec<String> = cases::gateway().map(|case| case.to_string()).chain(library).collect();
        for filter in &self.filters {
            let is_known = names.iter().any(|name| name.contains(filter));
            ensure!(is_known, "no case matches `{filter}`; the cases are:\n  {}", names.join("\n  "));
        }
        Ok(())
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
