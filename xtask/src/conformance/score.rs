//! Strict scoring, which knows nothing of what was started.
//!
//! The suite's own verdict passes a scenario in which nothing was checked, or whose client crashed.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

/// Checks with this prefix only say that no message was malformed, which holds when there was none.
const SCHEMA_CHECK: &str = "wire-schema-";

/// What one scenario left behind.
pub struct Evidence {
    /// The text of its `checks.json`.
    pub checks: String,
    pub ending: Ending,
}

/// How our client ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The scenario tests a server.
    NoClient,
    /// As a shell reports it.
    Exited(u8),
    Unfinished,
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub warning_passes: bool,
}

impl Rules {
    pub const STRICT: Rules = Rules { warning_passes: false };

    /// Passes a scenario with its warnings, or says why it does not count. A client must exit with `exit_code`.
    pub fn judge(self, evidence: &Evidence, exit_code: u8) -> Result<Vec<String>> {
        let checks: Vec<Value> =
            serde_json::from_str(&evidence.checks).context("its checks cannot be read")?;
        let (mut has_own_check, mut faults, mut warnings) = (false, Vec::new(), Vec::new());
        for check in &checks {
            match check["status"].as_str() {
                Some("SUCCESS") => {}
                Some("WARNING") if self.warning_passes => warnings.push(describe(check)),
                Some("INFO" | "SKIPPED") => continue,
                _ => faults.push(describe(check)),
            }
            has_own_check |= check["id"].as_str().is_some_and(|id| !id.starts_with(SCHEMA_CHECK));
        }
        ensure!(faults.is_empty(), "{}", faults.join("; "));
        ensure!(has_own_check, "it made no check of its own");
        match evidence.ending {
            Ending::NoClient => Ok(warnings),
            Ending::Exited(code) if code == exit_code => Ok(warnings),
            Ending::Exited(code) => bail!("the client exited with {code}, and not {exit_code}"),
            Ending::Unfinished => bail!("the client did not end in time"),
        }
    }
}

/// As JSON, so that the suite's words stay text on a terminal.
fn describe(check: &Value) -> String {
    let why = check.get("errorMessage").unwrap_or(&check["description"]);
    format!("{} in {}: {:.400}", check["status"], check["id"], why.to_string())
}

/// The verdicts on a list of scenarios.
pub struct Score(Vec<(String, Result<Vec<String>>)>);

impl Score {
    pub fn new<'a>(
        scenarios: impl Iterator<Item = &'a str>,
        judge: impl Fn(&str) -> Result<Vec<String>>,
    ) -> Score {
        Score(scenarios.map(|scenario| (scenario.to_owned(), judge(scenario))).collect())
    }

    /// Whether there are this many scenarios, and none failed but the excused ones.
    pub fn reaches(&self, scenarios: usize, excused: &[&str]) -> bool {
        self.0.len() == scenarios && self.failed().all(|scenario| excused.contains(&scenario))
    }

    fn failed(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, verdict)| verdict.is_err()).map(|(scenario, _)| scenario.as_str())
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.0.len() - self.failed().count(), self.0.len())?;
        self.0.iter().try_for_each(|(scenario, verdict)| match verdict {
            Ok(warnings) if warnings.is_empty() => Ok(()),
            Ok(warnings) => write!(f, "\n  passed {scenario}, with {}", warnings.join("; ")),
            Err(why) => write!(f, "\n  failed {scenario}: {why:#}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const LENIENT: Rules = Rules { warning_passes: true };
    const SUCCESS: (&str, &str) = ("ping", "SUCCESS");

    fn judge(rules: Rules, checks: &[(&str, &str)], ending: Ending) -> Result<Vec<String>> {
        let checks: Value = checks.iter().map(|(id, status)| json!({"id": id, "status": status})).collect();
        rules.judge(&Evidence { checks: checks.to_string(), ending }, 0)
    }

    #[test]
    fn a_success_passes_beside_notes_and_skipped_checks() {
        let checks = [SUCCESS, ("note", "INFO"), ("other", "SKIPPED")];
        assert!(judge(Rules::STRICT, &checks, Ending::NoClient).unwrap().is_empty());
    }

    #[test]
    fn a_failure_or_an_unknown_status_fails_under_any_rules() {
        for status in ["FAILURE", "BROKEN"] {
            let why =
                judge(LENIENT, &[SUCCESS, ("wire-schema-valid", status)], Ending::NoClient).unwrap_err();
            assert!(why.to_string().contains("wire-schema-valid"), "{why}");
        }
    }

    #[test]
    fn a_warning_passes_only_where_the_rules_say_so_and_is_reported() {
        for checks in [&[SUCCESS, ("should", "WARNING")][..], &[("should", "WARNING")]] {
            assert!(judge(Rules::STRICT, checks, Ending::NoClient).is_err());
            assert_eq!(judge(LENIENT, checks, Ending::NoClient).unwrap().len(), 1);
        }
    }

    #[test]
    fn a_scenario_that_checked_nothing_fails() {
        for checks in [&[][..], &[("wire-schema-valid", "SUCCESS")], &[("ping", "SKIPPED")]] {
            assert!(judge(Rules::STRICT, checks, Ending::Exited(0)).is_err(), "{checks:?}");
        }
        assert!(Rules::STRICT.judge(&Evidence { checks: "[{".into(), ending: Ending::NoClient }, 0).is_err());
    }

    #[test]
    fn a_client_must_exit_with_zero() {
        assert!(judge(Rules::STRICT, &[SUCCESS], Ending::Exited(0)).is_ok());
        for ending in [Ending::Exited(1), Ending::Exited(101), Ending::Exited(137), Ending::Unfinished] {
            assert!(judge(Rules::STRICT, &[SUCCESS], ending).is_err(), "{ending:?}");
        }
    }

    #[test]
    fn a_client_that_should_refuse_must_do_just_that() {
        let checks = json!([{"id": "refused", "status": "SUCCESS"}]).to_string();
        for (code, passes) in [(3, true), (0, false), (1, false), (101, false)] {
            let evidence = Evidence { checks: checks.clone(), ending: Ending::Exited(code) };
            assert_eq!(Rules::STRICT.judge(&evidence, 3).is_ok(), passes, "{code}");
        }
    }

    #[test]
    fn a_goal_needs_every_scenario_and_excuses_only_by_name() {
        let score = Score::new(["good", "bad"].into_iter(), |scenario| {
            ensure!(scenario == "good", "it broke");
            Ok(Vec::new())
        });
        assert_eq!(score.to_string(), "1 of 2\n  failed bad: it broke");
        assert!(score.reaches(2, &["bad"]));
        assert!(!score.reaches(2, &[]));
        assert!(!score.reaches(2, &["good"]));
        assert!(!score.reaches(3, &["bad"]));
    }
}
