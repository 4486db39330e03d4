//! Runs the chosen cases and reports on them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::cases::{self, CONNECTIONS, Case};
use crate::meter::Meter;
use crate::pin::{self, Cores};
use crate::proxy::{Stage, gateway, nginx};
use crate::report::{Report, Row};
use crate::{hook, machine};

#[derive(clap::Args)]
pub struct Options {
    /// Run only the cases whose name contains one of these, such as `stdio` or `http-64B/legacy-to-modern`
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// The eraspan binary [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    gateway: Option<PathBuf>,
    /// The length of one round
    #[arg(long, default_value = "0.2", value_parser = round_length)]
    seconds: Duration,
    /// Rounds per proxy and case
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Run one proxy alone, as when profiling it; no ratio is judged
    #[arg(long, value_name = "PROXY")]
    only: Option<Contender>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Contender {
    Gateway,
    Nginx,
}

/// The programs to measure. One that `--only` leaves out is `None`.
struct Programs {
    gateway: Option<PathBuf>,
    nginx: Option<PathBuf>,
}

pub async fn run(options: &Options) -> Result<()> {
    let cases = options.cases()?;
    let is_run = |(name, _): &(&str, usize)| options.chooses(name) && options.only != Some(Contender::Nginx);
    let hooks: Vec<_> = hook::CASES.into_iter().filter(is_run).collect();
    let mut misses = if hooks.is_empty() { 0 } else { hook::run(&options.gateway()?, &hooks)? };
    if !cases.is_empty() {
        misses += compare(cases, options).await?;
    }
    ensure!(misses == 0, "targets missed: {misses}");
    Ok(())
}

/// Prints the figures, and gives the number of targets missed.
async fn compare(cases: Vec<Case>, options: &Options) -> Result<usize> {
    let programs = options.programs()?;
    let nginx_version = programs.nginx.as_deref().map(nginx::version).transpose()?;
    let machine = machine::describe()?;
    let cores = Cores::choose()?;
    pin::this_thread(cores.load)?;

    let mut rows = Vec::new();
    for case in cases {
        eprintln!("{case}");
        let stage = Stage::start(case, cores).await?;
        let row = measure(case, &stage, &programs, options).await;
        rows.push(row.map_err(|error| anyhow!("{case}: {error:#}{}", stage.echo.log_tail()))?);
    }

    let report = Report(rows);
    println!("{report}");
    println!("Machine: {machine}; {}.", nginx_version.as_deref().unwrap_or("nginx not run"));
    println!(
        "Median of {} rounds of {:?} at {CONNECTIONS} connections; proxy on core {}, load and server on core {}.",
        options.rounds, options.seconds, cores.proxy, cores.load,
    );
    Ok(report.misses())
}

/// Every case gets new processes, so that memory held from one case is not charged to the next.
async fn measure(case: Case, stage: &Stage, programs: &Programs, options: &Options) -> Result<Row> {
    let warmed_up = |proxy| Meter::warmed_up(proxy, case.workload.text_bytes);
    let nginx = match &programs.nginx {
        Some(program) => Some(warmed_up(nginx::start(program, stage).await?).await?),
        None => None,
    };
    let gateway = match &programs.gateway {
        Some(program) => Some(warmed_up(gateway::start(program, stage).await?).await?),
        None => None,
    };
    // Taking turns spreads the machine's slow spells over both.
    let mut meters = [nginx, gateway];
    for _ in 0..options.rounds {
        for meter in meters.iter_mut().flatten() {
            meter.round(options.seconds).await?;
        }
    }
    let [nginx, gateway] = meters.map(|meter| meter.map(Meter::into_figures));
    Ok(Row { case, gateway, nginx })
}

impl Options {
    fn cases(&self) -> Result<Vec<Case>> {
        let names: Vec<String> = cases::all()
            .map(|case| case.to_string())
            .chain(hook::CASES.map(|(name, _)| name.to_owned()))
            .collect();
        for filter in &self.filters {
            let is_known = names.iter().any(|name| name.contains(filter));
            ensure!(is_known, "no case matches `{filter}`; the cases are:\n  {}", names.join("\n  "));
        }
        Ok(cases::all().filter(|case| self.chooses(&case.to_string())).collect())
    }

    fn chooses(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    fn programs(&self) -> Result<Programs> {
        let runs = |contender| self.only.is_none_or(|only| only == contender);
        Ok(Programs {
            gateway: runs(Contender::Gateway).then(|| self.gateway()).transpose()?,
            nginx: runs(Contender::Nginx).then(nginx::find_or_install).transpose()?,
        })
    }

    fn gateway(&self) -> Result<PathBuf> {
        let path = match &self.gateway {
            Some(path) => path.clone(),
            None => std::env::current_exe()?.with_file_name("eraspan"),
        };
        path.canonicalize().with_context(|| {
            format!("no gateway at {} (`cargo xtask bench` builds one; --gateway names one)", path.display())
        })
    }
}

fn round_length(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.05..=600.0).contains(&seconds), "a round lasts from 0.05 to 600 seconds");
    Ok(Duration::from_secs_f64(seconds))
}
