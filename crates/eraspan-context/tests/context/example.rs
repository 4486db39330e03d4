//! `worktree-proximity`, with real worktrees and a process for each step.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use eraspan::upstream::{self, UpstreamOptions};
use eraspan::{Client, Era};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A repository with the linked worktrees `one` and `two`, and an agent of the same name in each.
struct Project(TempDir);

fn example() -> PathBuf {
    let file =
        std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/worktree-proximity");
    assert!(file.exists(), "build it first: cargo build -p eraspan-context --examples");
    file
}

impl Project {
    fn new() -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        let author = "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false";
        for line in [
            "init -q main",
            "init -q unrelated",
            &format!("-C main {author} commit -q --allow-empty -m start"),
            "-C main worktree add -q ../one",
            "-C main worktree add -q ../two",
        ] {
            assert!(
                Command::new("git").args(line.split(' ')).current_dir(&project.0).status().unwrap().success()
            );
        }
        for agent in ["one", "two"] {
            project.hook("PreToolUse", "main", json!({"tool_name": "Agent", "tool_use_id": agent}));
            project.hook("SubagentStart", agent, json!({}));
        }
        project
    }

    fn start(&self, words: &[&str]) -> Child {
        let mut command = Command::new(example());
        command.args(words).current_dir(&self.0).env("ERASPAN_HOME", self.0.path().join("home"));
        command.env_remove("ERASPAN_TOKEN");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn run(&self, words: &[&str]) -> Output {
        self.start(words).wait_with_output().unwrap()
    }

    /// The context that a hook from this worktree's agent gives. The root works in `main`.
    fn hook(&self, name: &str, worktree: &str, event: Value) -> String {
        self.hook_with(&["hook"], name, worktree, event)
    }

    fn hook_with(&self, words: &[&str], name: &str, worktree: &str, mut event: Value) -> String {
        event["hook_event_name"] = name.into();
        event["session_id"] = "root".into();
        event["cwd"] = json!(self.0.path().join(worktree));
        event["agent_id"] = Some(worktree).filter(|worktree| *worktree != "main").into();
        let mut child = self.start(words);
        child.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let Ok(output) = serde_json::from_slice::<Value>(&output.stdout) else { return String::new() };
        let context = output["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
        assert_eq!(
            output,
            json!({"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}})
        );
        context.to_owned()
    }

    fn edit(&self, agent: &str, path: &str, id: &str) -> String {
        let input = json!({"file_path": self.0.path().join(agent).join(path)});
        self.hook("PostToolUse", agent, json!({"tool_name": "Edit", "tool_use_id": id, "tool_input": input}))
    }

    fn read(&self, agent: &str) -> String {
        self.hook("PreToolUse", agent, json!({"tool_name": "Read"}))
    }
}

#[test]
fn the_second_editor_is_warned_and_the_first_gets_one_notice() {
    let project = Project::new();
    assert_eq!(project.edit("one", "src/a.rs", "1"), "");
    assert_eq!(project.edit("two", "src/b.rs", "2") + &project.edit("two", "../unrelated/src/a.rs", "3"), "");
    let warning = project.edit("two", "src/a.rs", "4");
    assert!(warning.starts_with(r#"Agent "one" is also editing "src/a.rs""#), "{warning}");
    assert_eq!(project.edit("two", "src/a.rs", "4") + &project.edit("two", "src/a.rs", "5"), "");
    let notice = project.read("one");
    assert!(notice.lines().count() == 1 && notice.contains(r#"another agent ("two")"#), "{notice}");
    assert_eq!(project.read("one"), "");

    project.hook("SubagentStop", "one", json!({}));
    let patch = json!({"command": "*** Begin Patch\n*** Update File: src/a.rs\n*** End Patch"});
    let warning =
        project.hook("PostToolUse", "main", json!({"tool_name": "apply_patch", "tool_input": patch}));
    assert!(warning.lines().count() == 1 && warning.starts_with(r#"Agent "two""#), "{warning}");
    project.hook("SessionEnd", "main", json!({}));
    assert_eq!(
        summary(&serde_json::from_slice(&project.run(&["report"]).stdout).unwrap()),
        "unsupported-surface; "
    );
}

#[test]
fn of_two_edits_at_once_exactly_one_is_warned() {
    let project = Project::new();
    for path in ["a", "b", "c", "d"] {
        let edit = |agent| {
            project.edit(agent, path, "same").lines().filter(|line| line.starts_with("Agent")).count()
        };
        let warned = std::thread::scope(|scope| {
            let other = scope.spawn(|| edit("one"));
            edit("two") + other.join().unwrap()
        });
        assert_eq!(warned, 1);
    }
}

fn summary(status: &Value) -> String {
    let list = |part: &str, key: &str| {
        let items = status[part]["value"].as_array().into_iter().flatten();
        let items: Vec<&str> = items.map(|item| item[key].as_str().unwrap()).collect();
        status[part]["reason"].as_str().map_or(items.join(" "), String::from)
    };
    format!("{}; {}", list("agents", "conversation"), list("intent", "path"))
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

#[tokio::test]
async fn the_provider_sees_each_surface_for_what_it_is() {
    let project = Project::new();
    project.edit("one", "a.rs", "1");
    project.hook("PreToolUse", "two", json!({"tool_name": "mcp__proximity__status", "tool_use_id": "call"}));

    let mut server = Running(project.start(&["serve", "--listen", "127.0.0.1:0"]));
    let announced = BufReader::new(server.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let http = UpstreamOptions::url(announced.strip_prefix("listening on ").unwrap()).unwrap();
    let stdio = upstream::Command::new(example()).env("ERASPAN_HOME", project.0.path().join("home"));
    for (mut options, era) in
        [(stdio.clone().into(), Era::Legacy), (stdio.into(), Era::Modern), (http, Era::Modern)]
    {
        options.protocol = era.into();
        let client = Client::connect(options).await.unwrap();
        for (id, seen) in [("call", "root one; a.rs"), ("unknown", "id-not-resolvable; a.rs")] {
            let result = client.call_tool("status", ()).meta("claudecode/toolUseId", id).await.unwrap();
            assert_eq!(summary(&result.structured().unwrap()), seen);
        }
        client.close().await;
    }

    let json = |words: &[&str]| serde_json::from_slice::<Value>(&project.run(words).stdout).unwrap();
    let command = json(&["status"])["structuredContent"].take();
    for status in [command, json(&["call", "status", "--text"]), json(&["run", "report"])] {
        assert_eq!(summary(&status), "unsupported-surface; a.rs");
    }
}

#[test]
fn an_app_that_serves_http_runs_its_handlers_for_the_hooks_that_report_to_it() {
    let project = Project::new();
    project.edit("one", "a.rs", "1");
    let mut server = Running(project.start(&["serve", "--listen", "127.0.0.1:0"]));
    let announced = BufReader::new(server.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let words = ["hook", "--gateway", announced.strip_prefix("listening on ").unwrap()];
    let report = |name, agent, event| project.hook_with(&words, name, agent, event);

    project.edit("two", "a.rs", "2");
    let notice = report("PreToolUse", "one", json!({"tool_name": "Read"}));
    assert!(notice.contains(r#"another agent ("two")"#), "{notice}");
    // The app's handler drops the claims of an agent that has stopped.
    let claims = || summary(&serde_json::from_slice(&project.run(&["report"]).stdout).unwrap());
    let before = claims();
    report("SessionEnd", "main", json!({}));
    assert_eq!((&*before, &*claims()), ("unsupported-surface; a.rs a.rs", "unsupported-surface; "));
}

#[test]
fn the_command_line_lists_helps_and_refuses() {
    let project = Project::new();
    let text = |words: &[&str]| {
        let Output { status, stdout, stderr } = project.run(words);
        (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
    };
    for (words, code, expected) in [
        (&["list"][..], 0, "report (a script)"),
        (&["call", "status", "--help"], 0, "Shows the live agents"),
        (&["stauts"], 2, "did you mean status?"),
        (&["status", "--nothing"], 2, "there is no flag --nothing"),
        (&["hook", "--nothing"], 0, "the hook failed: unexpected argument"),
    ] {
        let ran = text(words);
        assert!(ran.0 == code && ran.1.contains(expected), "{words:?}: {ran:?}");
    }
}
