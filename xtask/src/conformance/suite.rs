//! The suite itself: installing it, running it, and finding what it recorded.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::score::{Ending, Evidence};
use crate::tools::node::Node;
use crate::tools::process::Process;
use crate::tools::read;
use crate::workspace;

const RUN_LIMIT: Duration = Duration::from_secs(300);
/// A shell command, to which the suite appends the URL. The suite itself reads death by a signal as exit code 0.
const RECORD_EXIT: &str = r#"run() { "$CLIENT_PROGRAM" "$1"; echo $? >"$CLIENT_EXIT_FILE"; }; run"#;
/// What ends the name of a scenario's folder, with every digit as 0.
const TIMESTAMP: &str = "-0000-00-00T00-00-00-000Z";

pub struct Suite {
    node: Node,
    package: PathBuf,
}

impl Suite {
    pub fn install() -> Result<Self> {
        let node = Node::find_or_install()?;
        let installed =
            node.install_package("conformance", &workspace::root().join("interop/conformance"))?;
        Ok(Self { node, package: installed.join("node_modules/@modelcontextprotocol/conformance") })
    }

    /// The scenarios that a revision requires of a `server` or a `client`.
    pub fn required(&self, role: &str, revision: &str) -> Result<Vec<String>> {
        Ok(listed_under(role, &read(&self.package.join(format!("requirements/{revision}.yaml")))?))
    }

    /// Runs every server scenario of a revision, also those that the suite does not score.
    pub fn test_server(&self, url: &str, revision: &str, folder: &Path) -> Result<()> {
        let mut command = self.command("server", folder);
        finish(command.args(["--url", url, "--requirements", revision]), &folder.join("suite"))
    }

    /// Runs one client scenario. The suite would run them all at once, which upsets those that measure time.
    pub fn test_client(&self, program: &Path, scenario: &str, revision: &str, folder: &Path) -> Result<()> {
        let mut command = self.command("client", folder);
        command.args(["--command", RECORD_EXIT, "--scenario", scenario, "--spec-version", revision]);
        // An extension's scenarios belong to no revision, and would be skipped.
        command.arg("--force");
        command.env("CLIENT_PROGRAM", program).env("CLIENT_EXIT_FILE", exit_file(scenario, folder));
        finish(&mut command, &folder.join(flat(scenario)))
    }

    fn command(&self, role: &str, folder: &Path) -> Command {
        let mut command = self.node.command(&self.node.program);
        command.arg("--import").arg(workspace::root().join("interop/typescript/loopback.ts"));
        command.arg(self.package.join("dist/index.js")).arg(role).arg("--output-dir").arg(folder);
        command
    }
}

/// The suite's own verdict is not used. If it recorded nothing, that shows in the score.
fn finish(command: &mut Command, log: &Path) -> Result<()> {
    Process::spawn(command, log)?.wait(RUN_LIMIT).map(drop)
}

/// What one scenario left in `folder`.
pub fn evidence(is_client: bool, scenario: &str, folder: &Path) -> Result<Evidence> {
    let (stem, ending) = if is_client {
        let code = read(&exit_file(scenario, folder)).ok().and_then(|code| code.trim().parse().ok());
        (folder.join(scenario), code.map_or(Ending::Unfinished, Ending::Exited))
    } else {
        (folder.join(format!("server-{scenario}")), Ending::NoClient)
    };
    Ok(Evidence { checks: read(&stamped(&stem)?.join("checks.json"))?, ending })
}

/// The one folder whose path is `stem` and a timestamp.
fn stamped(stem: &Path) -> Result<PathBuf> {
    let is_stamped = |path: &PathBuf| {
        let rest = path.to_str().zip(stem.to_str()).and_then(|(path, stem)| path.strip_prefix(stem));
        rest.is_some_and(|rest| rest.replace(|letter: char| letter.is_ascii_digit(), "0") == TIMESTAMP)
    };
    let entries = fs::read_dir(stem.parent().unwrap_or(stem)).context("the suite recorded nothing")?;
    match &entries.flatten().map(|entry| entry.path()).filter(is_stamped).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        found => bail!("the suite recorded {} results", found.len()),
    }
}

fn exit_file(scenario: &str, folder: &Path) -> PathBuf {
    folder.join(format!("{}.exit", flat(scenario)))
}

fn flat(scenario: &str) -> String {
    scenario.replace('/', "-")
}

/// The items of a top-level YAML list of plain words.
fn listed_under(key: &str, yaml: &str) -> Vec<String> {
    let list = yaml.lines().skip_while(|line| line.strip_suffix(':') != Some(key)).skip(1);
    list.map_while(|line| line.strip_prefix("  - ")).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(folder: &Path, name: &str, checks: &str) {
        let result = folder.join(format!("{name}-2026-07-28T09-15-00-123Z"));
        fs::create_dir_all(&result).unwrap();
        fs::write(result.join("checks.json"), checks).unwrap();
    }

    #[test]
    fn a_list_ends_before_the_next_key() {
        let yaml = "# server:\nserver:\n  - ping\n  - caching\n\nclient:\n  - auth/x\n\nnot_scored:\n  - scenario: y";
        assert_eq!(listed_under("server", yaml), ["ping", "caching"]);
        assert_eq!(listed_under("client", yaml), ["auth/x"]);
    }

    #[test]
    fn a_scenario_never_takes_the_checks_of_one_with_a_longer_name() {
        let folder = tempfile::tempdir().unwrap();
        record(folder.path(), "server-json-schema-2020-12", "long");
        assert!(evidence(false, "json-schema", folder.path()).is_err());
        record(folder.path(), "server-json-schema", "short");
        assert_eq!(evidence(false, "json-schema", folder.path()).unwrap().checks, "short");
    }

    #[test]
    fn a_client_that_dies_of_a_signal_is_recorded_so() {
        let folder = tempfile::tempdir().unwrap();
        record(folder.path(), "auth/x", "[]");
        assert_eq!(evidence(true, "auth/x", folder.path()).unwrap().ending, Ending::Unfinished);

        let script = folder.path().join("client.sh");
        fs::write(&script, "kill -KILL $$").unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"{RECORD_EXIT} "$0""#)]).arg(script).env("CLIENT_PROGRAM", "sh");
        shell.env("CLIENT_EXIT_FILE", exit_file("auth/x", folder.path())).output().unwrap();
        assert_eq!(evidence(true, "auth/x", folder.path()).unwrap().ending, Ending::Exited(137));
    }
}
