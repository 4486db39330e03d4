//! The time of a whole `eraspan hook` process, beside `eraspan --version` and one disk sync.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::report::median;

const CONVERSATIONS: usize = 1_000;
const ROUNDS: usize = 200;
const MAX_STARTS: f64 = 5.0;

/// Each case's name, with the number of roots among its conversations.
pub const CASES: [(&str, usize); 3] = [("hook/1000-roots", 1_000), ("hook/20-roots", 20), ("hook/1-root", 1)];

struct Stage<'a> {
    program: &'a Path,
    home: tempfile::TempDir,
}

impl Stage<'_> {
    /// Milliseconds from starting the process until it has exited.
    fn time(&self, argument: &str, event: Option<Value>) -> Result<f64> {
        let (mut command, input) = (Command::new(self.program), event.map(|event| event.to_string()));
        command.arg(argument).env("ERASPAN_HOME", self.home.path());
        let start = Instant::now();
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().context("no stdin")?.write_all(input.unwrap_or_default().as_bytes())?;
        let output = child.wait_with_output()?;
        let time = start.elapsed();
        // A hook that fails exits with 0 too, and says so on stderr.
        ensure!(
            output.status.success() && output.stderr.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(time.as_secs_f64() * 1e3)
    }

    fn hook(&self, name: &str, root: usize, mut event: Value) -> Result<f64> {
        event["hook_event_name"] = name.into();
        event["session_id"] = format!("00000000-0000-4000-8000-{root:012}").into();
        event["cwd"] = "/home/user/projects/example".into();
        self.time("hook", Some(event))
    }

    fn fill(&self, roots: usize) -> Result<()> {
        for conversation in 0..CONVERSATIONS {
            let root = conversation % roots;
            if conversation < roots {
                self.hook("SessionStart", root, json!({}))?;
                continue;
            }
            let spawn = json!({"tool_name": "Agent", "tool_use_id": format!("toolu_{conversation:024}")});
            self.hook("PreToolUse", root, spawn)?;
            self.hook(
                "SubagentStart",
                root,
                json!({"agent_id": format!("a{conversation:016}"), "agent_type": "worker"}),
            )?;
        }
        Ok(())
    }
}

fn sync(file: &mut File) -> Result<f64> {
    let start = Instant::now();
    file.write_all(&[1; 4_096])?;
    file.sync_all()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// Prints a table, and gives the number of targets missed.
pub fn run(program: &Path, cases: &[(&str, usize)]) -> Result<usize> {
    let mut misses = 0;
    println!(
        "| Case | `--version` | Sync | Target | `PreToolUse` | `Stop` | |\n|---|--:|--:|--:|--:|--:|---|"
    );
    for (name, roots) in cases {
        let stage = Stage { program, home: tempfile::tempdir()? };
        stage.fill(*roots)?;
        let (mut file, mut times) =
            (File::create(stage.home.path().join("synced"))?, [const { Vec::new() }; 4]);
        for round in 0..ROUNDS {
            // Both write: one a record of the call, and the other the root's whole tree.
            let call = json!({"tool_name": "mcp__bench__echo", "tool_use_id": format!("call-{round}"), "tool_input": {}});
            times[0].push(stage.time("--version", None)?);
            times[1].push(sync(&mut file)?);
            times[2].push(stage.hook("PreToolUse", round % roots, call)?);
            times[3].push(stage.hook("Stop", round % roots, json!({}))?);
        }
        let [version, sync, call, stop] = times.map(|times| median(times).unwrap_or(f64::NAN));
        let target = MAX_STARTS * version + sync;
        let is_met = call.max(stop) <= target;
        misses += usize::from(!is_met);
        let verdict = if is_met { "met" } else { "**missed**" };
        println!(
            "| {name} | {version:.2} ms | {sync:.2} ms | {target:.2} ms | {call:.2} ms | {stop:.2} ms | {verdict} |"
        );
    }
    println!("\nMedians of {ROUNDS} rounds, with {CONVERSATIONS} conversations stored.\n");
    Ok(misses)
}
