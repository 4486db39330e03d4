//! What becomes of child processes, and of what they write.

use serde_json::json;

use crate::scripts::{EXITED_WITH_3, Script};
use crate::serve::serve;
use crate::support::{Listening, Ran, Sandbox, demo_entry, eventually, initialize, legacy, modern, text_of};

#[cfg(unix)]
#[test]
fn no_descendant_survives_a_kill_even_in_the_middle_of_a_stop() {
    use std::process::Command;

    for is_stopping in [false, true] {
        let sandbox = Sandbox::new();
        let fifo = sandbox.0.path().join("fifo");
        assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        // The reader ends once no process holds the other end, whoever reaps them.
        let reader = std::thread::spawn(|| std::fs::read(fifo));
        let stubborn =
            r#"exec 3>fifo; (trap '' TERM; exec sleep 60) & trap ': > termed' TERM; "$0" demo; wait; wait"#;
        let entry = json!({"command": "sh", "args": ["-c", stubborn, crate::support::BINARY]});
        let mut gateway = serve(&sandbox, json!({"mcpServers": {"a": entry}}));
        assert!(gateway.post("/mcp", &modern(1, "tools/list", json!({})), &[]).body["result"].is_object());
        if is_stopping {
            let signal = format!("kill -TERM {}", gateway.child.id());
            assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
            eventually("the signal", || sandbox.0.path().join("termed").exists());
        }
        gateway.child.kill().unwrap();
        eventually("the descendants to end", || reader.is_finished());
        assert!(sandbox.0.path().join("termed").exists());
    }
}

#[test]
fn at_the_child_limit_an_idle_session_is_ended_and_a_busy_one_is_not() {
    let sandbox = Sandbox::new();
    let gateway =
        serve(&sandbox, json!({"mcpServers": {"a": demo_entry("legacy")}, "eraspan": {"maxChildren": 2}}));
    let open = || gateway.post("/mcp", &initialize(), &[]).session.unwrap();
    let call = |session: &str| {
        let call = legacy(1, "tools/call", json!({"name": "a__increment"}));
        gateway.post("/mcp", &call, &[("Mcp-Session-Id", session)])
    };
    let stream = |session: &str| {
        gateway.open_stream(
            "GET /mcp",
            &format!("Mcp-Session-Id: {session}\r\nAccept: text/event-stream\r\n"),
            "",
        )
    };
    let [busy, idle, third, fourth] = [(); 4].map(|()| open());
    let _streams = [stream(&busy), stream(&third)];
    for session in [&busy, &idle, &third] {
        assert_eq!(text_of(&call(session).body), "1");
    }
    assert_eq!((call(&idle).status, text_of(&call(&busy).body)), (404, "2"));

    let refusal = call(&fourth).body;
    assert!(refusal["error"]["message"].as_str().unwrap().contains("maxChildren (2)"), "{refusal}");
    gateway.delete(&third);
    eventually("the freed place", || call(&fourth).body["result"].is_object());
}

#[test]
fn a_named_client_has_its_own_process_and_is_told_when_that_was_given_up() {
    let sandbox = Sandbox::new();
    let gateway =
        serve(&sandbox, json!({"mcpServers": {"a": demo_entry("legacy")}, "eraspan": {"maxChildren": 2}}));
    let call = |name: &str| {
        gateway.post(
            "/mcp",
            &modern(1, "tools/call", json!({"name": "a__increment"})),
            &[("Eraspan-Client", name)],
        )
    };
    for (name, count) in [("one", "1"), ("two", "1"), ("one", "2"), ("three", "1"), ("one", "3")] {
        assert_eq!(text_of(&call(name).body), count, "{name}");
    }
    let told = call("two").body;
    assert!(told["error"]["message"].as_str().unwrap().contains("maxChildren was reached"), "{told}");
    assert_eq!(text_of(&call("two").body), "1");
    assert_eq!(call(&"x".repeat(257)).status, 400);
}

#[test]
fn a_server_that_ran_before_is_listed_while_it_starts() {
    let sandbox = Sandbox::new();
    let slow = Script {
        sh: r#"while test -e stuck; do sleep 0.1; done; exec "$0" demo --era legacy"#,
        cmd: r#"if exist stuck "$0" demo --listen 127.0.0.1:0
                "$0" demo --era legacy"#,
    };
    let config = json!({"mcpServers": {"a": slow.entry(&sandbox)}, "eraspan": {"listTimeout": "60s"}});
    let list = |gateway: &Listening| gateway.post("/mcp", &modern(1, "tools/list", json!({})), &[]).text;
    let first = serve(&sandbox, config.clone());
    assert!(list(&first).contains("a__echo"));
    eventually("the catalogue", || {
        let files = sandbox.0.path().join("home/cache/catalogues").read_dir().into_iter().flatten().flatten();
        let mut files =
            files.map(|file| file.path()).filter(|file| file.extension() == Some("json".as_ref()));
        files.any(|file| std::fs::read_to_string(file).is_ok_and(|text| text.contains("tools/list")))
    });
    drop(first);
    sandbox.write("stuck", "");
    assert!(list(&serve(&sandbox, config)).contains("a__echo"));
}

#[test]
fn a_failure_names_the_log_and_quotes_it_except_to_clients_that_authenticate() {
    for (settings, is_told) in
        [(json!({}), true), (json!({"auth": {"tokens": {"a": "a-long-enough-token"}}}), false)]
    {
        let sandbox = Sandbox::new();
        let entry =
            Script { sh: "echo last words >&2; exit 3", cmd: ">&2 echo last words\nexit 3" }.entry(&sandbox);
        let gateway = serve(&sandbox, json!({"mcpServers": {"a": entry}, "eraspan": settings}));
        let log = sandbox.0.path().join("home").join("logs").join("server-a.log");
        for path in ["/mcp", "/servers/a/mcp"] {
            let list = modern(1, "tools/list", json!({}));
            let said = gateway
                .post(path, &list, &[("Authorization", "Bearer a-long-enough-token")])
                .body
                .to_string()
                .replace(r"\\", r"\");
            let told = [EXITED_WITH_3, "last words", log.to_str().unwrap()].map(|words| said.contains(words));
            assert_eq!(told, [true, is_told, is_told], "{said}");
        }
        assert!(std::fs::read_to_string(log).unwrap().ends_with("] last words\n"));
    }
}

#[test]
fn inherited_secrets_and_passwords_in_arguments_are_masked() {
    let sandbox = Sandbox::new();
    let script = Script {
        sh: r#"echo "said $API_TOKEN $DATABASE_URL $1 $REGION" >&2; exit 1"#,
        cmd: ">&2 echo said %API_TOKEN% %DATABASE_URL% %~1 %REGION%\nexit 1",
    };
    let mut command = sandbox.command(&["list", "--"]);
    command.args(script.words(&sandbox)).arg("pg://app:hunter-two@db/x");
    command.envs([
        ("API_TOKEN", "hunter-one"),
        ("DATABASE_URL", "pg://a:hunter-three@db"),
        ("REGION", "eu-north"),
    ]);
    let ran = Ran::of(&mut command, "");
    let log = sandbox.0.path().join("home/logs").read_dir().unwrap().next().unwrap().unwrap();
    let log = std::fs::read_to_string(log.path()).unwrap();
    for text in [ran.stderr, log] {
        assert!(
            text.contains("said *** pg://a:***@db pg://app:***@db/x eu-north") && !text.contains("hunter"),
            "{text}"
        );
    }
}

#[cfg(unix)]
#[test]
fn noise_on_stdout_and_a_dropped_tool_are_logged() {
    let server = r#"echo Welcome; "$0" demo | while read -r line; do
        case $line in *'"tools":['*) line=${line%%'"tools":['*}'"tools":[{},'${line#*'"tools":['};; esac
        printf '%s\n' "$line"
    done"#;
    let ran = Sandbox::new().run(
        &["stdio", "--", "sh", "-c", server, crate::support::BINARY],
        &format!("{}\n", modern(1, "tools/list", json!({}))),
    );
    assert!(ran.response(1)["result"]["tools"][0]["name"].is_string(), "{ran:?}");
    assert!(ran.stderr.contains("skipped: \"Welcome\"") && ran.stderr.contains("left out"), "{ran:?}");
}
