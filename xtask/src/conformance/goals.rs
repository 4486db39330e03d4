//! The runs, and the figure that each must reach.

use super::score::Rules;
use super::subject::Subject;

pub const LEGACY: &str = "2025-11-25";
pub const MODERN: &str = "2026-07-28";

pub struct Goal {
    pub subject: Subject,
    /// The revision that the suite speaks.
    pub revision: &'static str,
    /// How many scenarios the suite requires, so that a list that was misread cannot pass.
    pub scenarios: usize,
    /// Those of them that cannot pass.
    pub excused: &'static [&'static str],
    /// Scenarios that the suite does not score, and that must pass too.
    pub further: &'static [&'static str],
    pub rules: Rules,
}

impl Goal {
    const fn all(subject: Subject, revision: &'static str, scenarios: usize) -> Goal {
        Goal { subject, revision, scenarios, excused: &[], further: &[], rules: Rules::STRICT }
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.subject.name(), self.revision)
    }
}

/// With what our client must exit: 3, for "not authorized", where the server or its issuer misbehaves.
pub fn exit_code(scenario: &str) -> u8 {
    const REFUSALS: [&str; 7] = [
        "auth/scope-retry-limit",
        "auth/resource-mismatch",
        "auth/iss-supported-missing",
        "auth/iss-wrong-issuer",
        "auth/iss-unexpected",
        "auth/iss-normalized",
        "auth/metadata-issuer-mismatch",
    ];
    if REFUSALS.contains(&scenario) { 3 } else { 0 }
}

const FURTHER_FOR_CLIENTS: &[&str] =
    &["json-schema-2020-12-preservation", "auth/client-credentials-basic", "auth/client-credentials-jwt"];

/// The suite skips its tenth scenario for tasks, `tasks-status-notifications`, whatever the server does.
const FURTHER_FOR_MODERN_SERVERS: &[&str] = &[
    "json-schema-2020-12",
    "http-header-validation",
    "http-custom-header-server-validation",
    "tasks-capability-negotiation",
    "tasks-dispatch-and-envelope",
    "tasks-lifecycle",
    "tasks-mrtr-composition",
    "tasks-mrtr-input",
    "tasks-request-headers",
    "tasks-request-state-removal",
    "tasks-required-task-error",
    "tasks-wire-fields",
];

pub const GOALS: &[Goal] = &[
    Goal {
        further: &["json-schema-2020-12", "server-session-lifecycle"],
        ..Goal::all(Subject::Server, LEGACY, 30)
    },
    Goal { further: FURTHER_FOR_MODERN_SERVERS, ..Goal::all(Subject::Server, MODERN, 37) },
    Goal { further: FURTHER_FOR_CLIENTS, ..Goal::all(Subject::Client, LEGACY, 18) },
    Goal { further: FURTHER_FOR_CLIENTS, ..Goal::all(Subject::Client, MODERN, 32) },
    Goal::all(Subject::Gateway, LEGACY, 30),
    Goal {
        // It expects the server's own key for its question, which a legacy request cannot carry.
        excused: &["input-required-result-basic-elicitation"],
        // Answers that come before their question cannot be given to a legacy server, and the suite warns of that.
        rules: Rules { warning_passes: true },
        ..Goal::all(Subject::Gateway, MODERN, 37)
    },
];
