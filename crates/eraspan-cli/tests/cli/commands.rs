use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::scripts::Script;
use crate::support::{BINARY, Listening, Ran, Sandbox, demo_entry};

fn demo(arguments: &[&str]) -> Ran {
    Sandbox::new().run(&[arguments, &["--demo"]].concat(), "")
}

fn assert_fails(ran: &Ran, code: i32, words: &str) {
    assert!(ran.code == Some(code) && ran.stderr.contains(words) && ran.stdout.is_empty(), "{ran:?}");
}

#[test]
fn status_gives_each_servers_era_or_its_error() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "home/mcp.json",
        json!({"mcpServers": {"old": demo_entry("legacy"), "gone": {"command": "no-such-program"}}}),
    );
    let ran = sandbox.run(&["status", "--json"], "");
    let servers = serde_json::from_str::<Value>(&ran.stdout).unwrap()["servers"].take();
    let old = ["name", "state", "era", "revision", "transport", "tools", "error"]
        .map(|key| servers[0][key].clone());
    assert_eq!(json!(old), json!(["old", "ready", "legacy", "2025-11-25", "stdio", 4, null]));
    assert!(
        servers[1]["state"] == "failed" && servers[1]["error"].as_str().unwrap().contains("no-such-program")
    );
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(4), ""));

    let listed = sandbox.run(&["list"], "");
    assert!(listed.stdout.starts_with("old__echo(text: string)\n    Returns the text.\n"), "{listed:?}");
    assert!(listed.code == Some(0) && listed.stderr.starts_with("warning: server \"gone\""), "{listed:?}");
}

#[test]
fn a_call_prints_its_text_and_nothing_else() {
    let ran = demo(&["call", "legacy__echo", "text=007"]);
    assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (Some(0), "007\n", ""));
    assert_eq!(
        demo(&["call", "legacy__echo", "text=a", "--json"]).stdout,
        "{\"content\":[{\"type\":\"text\",\"text\":\"a\"}]}\n"
    );
    assert_eq!(demo(&["read", "demo://modern/counter"]).stdout, "0\n");
}

#[test]
fn arguments_come_from_json_a_file_or_stdin() {
    let sandbox = Sandbox::new();
    sandbox.write("arguments.json", r#"{"text": "file"}"#);
    for (source, expected) in
        [(r#"{"text": "inline"}"#, "inline\n"), ("@arguments.json", "file\n"), ("-", "piped\n")]
    {
        assert_eq!(
            sandbox
                .run(&["call", "echo", "--args", source, "--", BINARY, "demo"], r#"{"text": "piped"}"#)
                .stdout,
            expected
        );
    }
    assert_fails(&demo(&["call", "legacy__echo", "--args", "[]"]), 2, "JSON object");
}

#[test]
fn a_mistake_gets_a_suggestion_or_the_signature() {
    assert_fails(&demo(&["call", "legacy__ehco"]), 2, "did you mean legacy__echo?");
    assert_fails(&demo(&["call", "legacy__echo"]), 2, "legacy__echo(text: string)");
    assert!(
        demo(&["call", "legacy__echo", "--help"])
            .stdout
            .contains("text=<string>  required\n      What to return.")
    );
    assert!(demo(&["call", "--help"]).stdout.contains("Examples:"));
}

#[test]
fn a_question_is_answered_by_a_flag_or_fails_the_call_in_both_eras() {
    for tool in ["legacy__greet", "modern__greet"] {
        assert_eq!(demo(&["call", tool, "--answer", "name=you"]).stdout, "Hello, you!\n");
        assert_eq!(demo(&["call", tool, "--answer", "action=decline"]).stdout, "Hello, stranger!\n");
        assert_fails(&demo(&["call", tool]), 1, "--answer name=<string>");
    }
}

#[test]
fn a_misspelt_argument_or_answer_fails_the_command() {
    assert_fails(&demo(&["call", "legacy__echo", "text=a", "txet=b"]), 2, "did you mean text?");
    for tool in ["legacy__greet", "modern__greet"] {
        let answering = |other| demo(&["call", tool, "--answer", "name=you", "--answer", other]);
        assert_fails(&answering("action=declin"), 1, "accept, decline or cancel");
        let ran = answering("colour=red");
        assert!(ran.code == Some(1) && ran.stderr.contains("--answer colour fits no field"), "{ran:?}");
    }
}

#[test]
fn an_answer_that_nothing_asked_for_is_never_passed_over() {
    let ran = demo(&["call", "modern__increment", "--answer", "dry_run=true"]);
    assert!(ran.code == Some(1) && ran.stderr.contains("--answer dry_run fits no field"), "{ran:?}");
    let ran = demo(&["call", "modern__increment", "--answer", "action=decline"]);
    assert!(ran.code == Some(0) && ran.stderr.contains("asked nothing"), "{ran:?}");
}

#[test]
fn a_stray_answer_confirms_no_tool() {
    let (sandbox, mut entry) = (Sandbox::new(), demo_entry("modern"));
    entry["confirmTools"] = json!(["*"]);
    sandbox.write("home/mcp.json", json!({"mcpServers": {"a": entry}}));
    let call =
        |tool, answer| sandbox.run(&["call", tool, "--answer", "action=accept", "--answer", answer], "");
    let ran = call("a__increment", "dry_run=true");
    assert!(
        ran.code == Some(1) && ran.stderr.contains("write form.dry_run") && ran.stdout != "1\n",
        "{ran:?}"
    );
    let ran = call("a__greet", "form.name=you");
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(0), "Hello, you!\n"), "{ran:?}");
}

#[test]
fn a_servers_control_sequences_are_escaped_unless_exact_output_is_asked_for() {
    let text = "text=\x1b]0;title\x07\u{9b}2J";
    let ran = demo(&["call", "modern__echo", text]);
    assert!(!ran.stdout.contains(['\x1b', '\u{9b}']) && ran.stderr.contains("--output"), "{ran:?}");
    assert_eq!(demo(&["call", "modern__echo", text, "--output", "-"]).stdout, text["text=".len()..]);
}

#[test]
fn only_the_server_that_a_call_needs_is_started() {
    let sandbox = Sandbox::new();
    let other = Script { sh: "touch started", cmd: "echo yes> started" }.entry(&sandbox);
    sandbox.write("home/mcp.json", json!({"mcpServers": {"other": other, "a": demo_entry("dual")}}));
    assert_eq!(sandbox.run(&["call", "a__work"], "").stdout, "done\n");
    assert!(!sandbox.0.path().join("started").exists());
    assert_fails(&sandbox.run(&["call", "other__x"], ""), 4, "it exited");
    assert!(sandbox.0.path().join("started").exists());
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for arguments in [&["list", "--demo"][..], &["completions", "bash"]] {
        let (sandbox, (reader, writer)) = (Sandbox::new(), std::io::pipe().unwrap());
        drop(reader);
        let ran = Ran::of(sandbox.command(arguments).stdout(writer), "");
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    }
}

#[test]
fn watch_prints_each_update_with_its_contents() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&mut sandbox.command(&["demo", "--listen", "127.0.0.1:0"]));
    let url = format!("http://{}/mcp", server.address);
    let child = sandbox.command(&["watch", "demo://dual/counter", "--json", "--url", &url]).spawn().unwrap();
    let mut watch = Listening { child, address: String::new(), log: Default::default() };
    let mut notes = BufReader::new(watch.child.stderr.take().unwrap()).lines();
    assert!(notes.any(|line| line.unwrap().starts_with("watching")));
    assert_eq!(sandbox.run(&["call", "increment", "--url", &url], "").stdout, "1\n");
    let line = BufReader::new(watch.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let update: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(
        (&update["uri"], &update["result"]["contents"][0]["text"]),
        (&json!("demo://dual/counter"), &json!("1"))
    );
    assert_fails(&sandbox.run(&["watch", "demo://none", "--url", &url], ""), 1, "demo://none");
}
