//! `eraspan hook`, with bad input, and its installing.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::scripts::Script;
use crate::support::{HOME, Ran, Sandbox};

const START: &str = r#"{"hook_event_name": "SessionStart", "session_id": "root"}"#;

fn read(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.0.path().join(name)).unwrap()
}

#[test]
fn a_hook_that_fails_exits_with_0_prints_nothing_and_logs_why() {
    let sandbox = Sandbox::new();
    sandbox.write("home/state/gateway/context.sqlite", "garbage ".repeat(100));
    let (deep, large) = ("[".repeat(100_000), format!("{START}{}", " ".repeat(16 << 20)));
    for (arguments, input, why) in [
        (&["hook"][..], "", "no JSON object"),
        (&["hook"], &deep, "no JSON object"),
        (&["hook"], r#"{"hook_event_name": 7}"#, "is no string"),
        (&["hook"], &large, "larger than 16 MiB"),
        (&["hook", "--host", "unheard-of"], START, "unheard-of"),
        (&["hook"], START, "it is corrupt"),
    ] {
        let ran = sandbox.run(arguments, input);
        assert!((ran.code, &*ran.stdout) == (Some(0), "") && ran.stderr.contains(why), "{ran:?}");
        assert!(read(&sandbox, "home/state/gateway/hook.log").lines().last().unwrap().contains(why));
    }
    assert_eq!(read(&sandbox, "home/state/gateway/context.sqlite"), "garbage ".repeat(100));
}

#[test]
fn an_event_that_is_not_followed_opens_no_store() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&["hook"], r#"{"hook_event_name": "PreCompact", "session_id": "root"}"#);
    assert_eq!((ran.code, ran.stdout + &ran.stderr), (Some(0), String::new()));
    assert!(!sandbox.0.path().join("home").exists());
}

fn change(sandbox: &Sandbox, line: &str) -> Ran {
    let mut command = sandbox.command(&line.split(' ').collect::<Vec<_>>());
    Ran::of(command.env(HOME, sandbox.0.path()).env_remove("CLAUDE_CONFIG_DIR").env_remove("CODEX_HOME"), "")
}

const SETTINGS: &str = r#"{
    // Mine.
    "env": {"KEY": "a secret"},
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "guard hook"}]}
        ]
    },
    "limit": 1.50
}
"#;

#[test]
fn installing_shows_its_change_keeps_the_rest_and_is_undone_exactly() {
    let (sandbox, name) = (Sandbox::new(), ".claude/settings.json");
    for settings in [SETTINGS.to_owned(), format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n"))] {
        sandbox.write(name, &settings);
        let file = sandbox.0.path().join(name);
        #[cfg(unix)]
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
        let permissions = file.metadata().unwrap().permissions();
        let shown = change(&sandbox, "hook install --host claude-code --dry-run").stdout;
        assert!(shown.contains("hook --host claude-code") && !shown.contains("a secret"), "{shown}");
        assert_eq!(read(&sandbox, name), settings);
        assert_eq!(change(&sandbox, "hook install --host claude-code").stdout, shown);
        assert!(change(&sandbox, "hook install --host claude-code").stderr.contains("already"));
        change(&sandbox, "hook install --host claude-code --principal ann");
        let counts =
            ["hook --host", "--principal ann"].map(|text| read(&sandbox, name).matches(text).count());
        assert_eq!(counts, [9, 9]);
        assert_eq!(change(&sandbox, "hook uninstall --host claude-code").code, Some(0));
        assert_eq!((read(&sandbox, name), file.metadata().unwrap().permissions()), (settings, permissions));
    }
}

#[test]
fn each_host_gets_a_command_that_runs_in_its_own_format() {
    let sandbox = Sandbox::new();
    for (host, pointer) in
        [("codex", "/hooks/SessionStart/0/hooks/0/command"), ("cursor", "/hooks/sessionStart/0/command")]
    {
        assert!(change(&sandbox, &format!("hook uninstall --host {host}")).stderr.contains("has none"));
        change(&sandbox, &format!("hook install --host {host}"));
        let written: Value = serde_json::from_str(&read(&sandbox, &format!(".{host}/hooks.json"))).unwrap();
        assert_eq!(written["version"], if host == "cursor" { json!(1) } else { Value::Null });
        sandbox.write("event", START);
        let line = format!("{} < event", written.pointer(pointer).unwrap().as_str().unwrap());
        let words = Script { sh: &line, cmd: &line }.words(&sandbox);
        let mut shell = std::process::Command::new(&words[0]);
        shell.args(&words[1..]).current_dir(sandbox.0.path());
        let output = shell.env("ERASPAN_HOME", sandbox.0.path().join(host)).output().unwrap();
        assert!(sandbox.0.path().join(host).join("state/gateway/context.sqlite").exists(), "{output:?}");
    }
}

#[test]
fn cursors_empty_file_is_what_it_was_after_an_undo() {
    let (sandbox, empty) = (Sandbox::new(), json!({"version": 1, "hooks": {}}));
    sandbox.write("hooks.json", empty.to_string());
    for verb in ["install", "uninstall"] {
        let ran = change(&sandbox, &format!("hook {verb} --host cursor --file hooks.json"));
        assert!(ran.stderr.contains("was changed:"), "{ran:?}");
    }
    assert_eq!(serde_json::from_str::<Value>(&read(&sandbox, "hooks.json")).unwrap(), empty);
}

#[test]
fn settings_that_cannot_be_understood_are_left_alone() {
    let sandbox = Sandbox::new();
    for settings in [
        "{\"hooks\": ",
        "[]",
        r#"{"a": 1 "b": 2}"#,
        r#"{"hooks": []}"#,
        r#"{"hooks": {"Stop": 1}}"#,
        &"[".repeat(100_000),
    ] {
        sandbox.write("settings.json", settings);
        let ran = change(&sandbox, "hook install --host claude --file settings.json");
        assert!(ran.code == Some(1) && ran.stderr.contains("nothing was changed"), "{ran:?}");
        assert_eq!(read(&sandbox, "settings.json"), settings);
    }
    assert_eq!(change(&sandbox, "hook install").code, Some(2));
}
