use serde_json::{Value, json};

use crate::support::{BINARY, Listening, Ran, Sandbox, demo_entry};

fn with_status(ran: &Ran, status: &str) -> Vec<Value> {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == status).cloned().collect()
}

#[test]
fn the_demo_passes_in_each_era_on_each_transport() {
    let sandbox = Sandbox::new();
    for era in ["legacy", "modern", "dual"] {
        let demo = Listening::start(&mut sandbox.command(&["demo", "--era", era, "--listen", "127.0.0.1:0"]));
        let mut servers =
            json!({"stdio": demo_entry(era), "http": {"url": format!("http://{}/mcp", demo.address)}});
        if era != "modern" {
            servers["sse"] = json!({"url": format!("http://{}/sse", demo.address)});
        }
        sandbox.write("mcp.json", json!({"mcpServers": servers}));
        let ran = sandbox.run(&["check", "--json", "--config", "mcp.json"], "");
        assert_eq!((ran.code, with_status(&ran, "fail")), (Some(0), vec![]));
        let eras: Vec<_> =
            with_status(&ran, "pass").into_iter().filter(|check| check["id"] == "eras").collect();
        assert_eq!(eras.len(), servers.as_object().unwrap().len());
        assert!(
            eras.iter()
                .all(|check| check["detail"].as_str().unwrap().contains(check["server"].as_str().unwrap()))
        );
    }
}

#[test]
fn a_server_that_will_not_start_exits_4_alone_and_fails_among_others() {
    let sandbox = Sandbox::new();
    let alone = sandbox.run(&["check", "--", "no-such-program"], "");
    assert!(
        alone.code == Some(4) && alone.stdout.is_empty() && alone.stderr.contains("no-such-program"),
        "{alone:?}"
    );
    sandbox.write(
        "mcp.json",
        json!({"mcpServers": {"a": {"command": "no-such-program"}, "b": demo_entry("modern")}}),
    );
    let ran = sandbox.run(&["check", "--json", "--config", "mcp.json"], "");
    assert_eq!(
        (ran.code, &with_status(&ran, "fail")[0]["server"], &with_status(&ran, "pass")[0]["server"]),
        (Some(1), &json!("a"), &json!("b"))
    );
}

#[test]
fn a_report_is_plain_when_piped_and_survives_a_closed_pipe() {
    let sandbox = Sandbox::new();
    let command = || {
        let mut command = sandbox.command(&["check", "--", BINARY, "demo"]);
        command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
        command
    };
    let plain = Ran::of(&mut command(), "").stdout;
    assert!(
        plain.contains("  pass  eras") && plain.contains("0 failed") && !plain.contains('\x1b'),
        "{plain}"
    );
    assert!(Ran::of(command().env("CLICOLOR_FORCE", "1"), "").stdout.contains('\x1b'));
    let mut child = command().spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_client_that_never_connects_fails_with_its_last_words() {
    let ran = Sandbox::new().run(&["check-client", "--json", "--", BINARY, "demo"], "");
    let failed = with_status(&ran, "fail");
    assert!(ran.code == Some(1) && failed[0]["detail"].as_str().unwrap().contains("--help"), "{ran:?}");
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_no_child() {
    use std::process::{Command, Stdio};

    let signal = |name, id: &str| {
        Command::new("sh")
            .args(["-c", "kill -$0 $1", name, id])
            .stderr(Stdio::null())
            .status()
            .unwrap()
            .success()
    };
    for command in ["check", "check-client", "tap"] {
        let sandbox = Sandbox::new();
        let mut child = sandbox
            .command(&[command, "--", "sh", "-c", "echo $$ > new; mv new pid; exec sleep 60"])
            .spawn()
            .unwrap();
        let grandchild = loop {
            match std::fs::read_to_string(sandbox.0.path().join("pid")) {
                Ok(id) => break id,
                Err(_) => assert!(child.try_wait().unwrap().is_none()),
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        };
        assert!(signal("TERM", &child.id().to_string()));
        assert_eq!(child.wait().unwrap().code(), Some(143), "{command}");
        assert!(!signal("0", grandchild.trim()), "{command}");
    }
}
