//! Builds for Windows, and runs the tests under Wine.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::tools::target::{self, Target};
use crate::tools::wine::Wine;
use crate::tools::{process, read};
use crate::workspace;

const TRIPLE: &str = "x86_64-pc-windows-gnu";
const LIMIT: Duration = Duration::from_secs(30 * 60);
/// More failures than this are not Wine's doing, and are not run again.
const MAX_REPEATED: usize = 3;
const USAGE: &str = "usage: cargo xtask windows [--build-std] [--package NAME] [FILTER]…

  --build-std      build the standard library from its source, as happens when rustup cannot add the target
  --package NAME   check and test only this crate
  FILTER           run only the tests whose names contain this, and leave clippy out

It needs Linux on x86-64, and apt-get unless Wine and MinGW-w64 are on PATH.";

/// The tests that fail under Wine 8 through no fault of ours, each with the reason.
const BEYOND_WINE: [(&str, &str); 5] = [
    (
        "a_client_that_stops_reading_is_dropped_with_its_call",
        "Wine sends no reset when a socket closes without lingering",
    ),
    ("each_common_mistake_names_itself", "It runs rustc, and there is none for Windows here"),
    ("https_is_served_and_a_renewed_certificate_needs_no_restart", NO_OWN_ROOTS),
    ("node_extra_ca_certs_adds_roots", NO_OWN_ROOTS),
    ("writers_that_share_a_file_lose_and_tear_no_line", "Wine loses appends that happen at the same time"),
];
const NO_OWN_ROOTS: &str = "Wine refuses to verify certificates against roots of our own";

pub fn run(arguments: &[String]) -> Result<()> {
    let (mut builds_std, mut selection, mut filters) = (false, Vec::new(), Vec::new());
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        match argument {
            "--build-std" => builds_std = true,
            "--package" if let Some(name) = arguments.next() => selection.extend([argument, name]),
            _ if argument.starts_with('-') => bail!(USAGE),
            _ => filters.push(argument),
        }
    }
    ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), USAGE);
    let target = Target::install(TRIPLE, builds_std)?;
    let wine = Wine::find_or_install()?;

    if filters.is_empty() {
        for packages in target::linted(&selection) {
            let mut clippy = target.cargo("clippy");
            workspace::run(clippy.args(packages).args(target::CLIPPY_FLAGS))?;
        }
    }
    workspace::run(target.cargo("test").args(&selection).arg("--no-run"))?;

    let run_tests = |log: &str, flags: &[&str]| {
        let mut tests = target.cargo("test");
        tests.env(target.variable("RUNNER"), "wine").args(&selection).args(["--no-fail-fast", "--"]);
        wine.configure(tests.args(flags));
        let log = workspace::target_dir().join(log);
        let report = log.with_added_extension("stdout");
        eprintln!("running the tests under Wine; their output goes to {}", report.display());
        let outcome = process::run(&mut tests, &log, LIMIT);
        read(&report).map(|report| (outcome, report))
    };
    let skips = BEYOND_WINE.iter().flat_map(|(name, _)| ["--skip", name]);
    let (mut outcome, report) = run_tests("windows", &Vec::from_iter(skips.chain(filters.clone())))?;
    let failures = failures(&report);
    failures.iter().for_each(|name| println!("failed: {name}"));
    // Wine sometimes fails to start a process while it is starting others. A program that crashed has no summary.
    let has_all_summaries = report.matches("\nrunning ").count() == report.matches("\ntest result: ").count();
    if has_all_summaries && (1..=MAX_REPEATED).contains(&failures.len()) {
        let flags = [&["--test-threads=1", "--exact"], &failures[..]].concat();
        let (repeated, report) = run_tests("windows-repeated", &flags)?;
        if repeated.is_ok() && total(&report, "passed") >= failures.len() {
            println!("each of those passed when it was run again alone");
            outcome = repeated;
        }
    }
    for (name, reason) in BEYOND_WINE {
        println!("not run: {name}\n  {reason}.");
    }
    let [passed, failed, ignored, skipped] =
        ["passed", "failed", "ignored", "filtered out"].map(|word| total(&report, word));
    println!("{passed} passed, {failed} failed, {ignored} ignored, {skipped} not run");
    outcome?;
    ensure!(passed > 0, "no test was run; check the filter");
    ensure!(
        skipped == BEYOND_WINE.len() || !selection.is_empty() || !filters.is_empty(),
        "each name in BEYOND_WINE must match exactly one test; correct that list in xtask/src/windows.rs"
    );
    Ok(())
}

fn failures(report: &str) -> Vec<&str> {
    report.lines().filter_map(|line| line.strip_prefix("test ")?.strip_suffix(" ... FAILED")).collect()
}

/// Adds up one figure of every test program's summary.
fn total(report: &str, word: &str) -> usize {
    let summaries = report.lines().filter_map(|line| line.strip_prefix("test result: "));
    let figures = summaries.flat_map(|summary| summary.split([';', '.']));
    figures.filter_map(|figure| figure.strip_suffix(word)?.trim().parse::<usize>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::{failures, total};

    #[test]
    fn the_summaries_of_all_test_programs_are_added_up() {
        let report = "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 2 filtered out; finished in 0.1s\n\
                      test a ... FAILED\n\
                      test result: FAILED. 40 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 2.0s";
        assert_eq!(["passed", "failed", "filtered out"].map(|word| total(report, word)), [43, 1, 2]);
        assert_eq!(failures(report), ["a"]);
    }
}
