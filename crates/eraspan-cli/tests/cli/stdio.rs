use serde_json::{Value, json};

use crate::scripts::{EXITED_WITH_3, Script};
use crate::support::{BINARY, Listening, Ran, Sandbox, demo_entry, initialize, legacy, modern, text_of};

fn lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\n")).collect()
}

fn echo(name: &str) -> Value {
    json!({"name": name, "arguments": {"text": name}})
}

#[test]
fn both_eras_reach_both_demo_servers_and_every_reply_is_written_before_the_exit() {
    let requests = [
        modern(1, "tools/call", echo("legacy__echo")),
        modern(2, "tools/call", echo("modern__echo")),
        initialize(),
        legacy(3, "tools/call", echo("legacy__echo")),
        legacy(4, "tools/call", echo("modern__echo")),
    ];
    let ran = Sandbox::new().run(&["stdio", "--demo"], &lines(&requests));
    assert!(ran.code == Some(0) && !ran.stderr.contains("ERROR"), "{ran:?}");
    for (id, text) in (1..).zip(["legacy__echo", "modern__echo", "legacy__echo", "modern__echo"]) {
        assert_eq!(text_of(&ran.response(id)), text);
    }
}

#[test]
fn a_url_or_a_command_gives_one_transparent_server() {
    let sandbox = Sandbox::new();
    let demo =
        Listening::start(&mut sandbox.command(&["demo", "--era", "modern", "--listen", "127.0.0.1:0"]));
    let url = format!("http://{}/mcp", demo.address);
    for arguments in [&["stdio", "--url", &url][..], &["stdio", "--", BINARY, "demo", "--era", "modern"]] {
        let ran = sandbox.run(arguments, &lines(&[initialize(), legacy(1, "tools/call", echo("echo"))]));
        assert_eq!(ran.response(0)["result"]["serverInfo"]["name"], "eraspan-demo-modern");
        assert_eq!(text_of(&ran.response(1)), "echo");
    }
}

#[test]
fn a_server_that_cannot_start_is_named_while_the_others_serve() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "home/mcp.json",
        json!({"mcpServers": {"gone": {"command": "no-such-program"}, "here": demo_entry("legacy")}}),
    );
    let ran = sandbox.run(&["stdio"], &lines(&[modern(1, "tools/list", json!({}))]));
    let result = &ran.response(1)["result"];
    assert_eq!(result["tools"][0]["name"], "here__echo");
    assert!(result["_meta"]["eraspan/unavailable"].to_string().contains("not in PATH"));
    assert!(ran.stderr.contains("server \"gone\": could not start \"no-such-program\""), "{ran:?}");
}

#[test]
fn a_config_in_the_working_directory_is_not_run() {
    let sandbox = Sandbox::new();
    sandbox.write("mcp.json", json!({"mcpServers": {"a": demo_entry("dual")}}));
    let ran = sandbox.run(&["stdio"], "");
    assert!(ran.code == Some(2) && ran.stderr.contains("--config FILE"), "{ran:?}");
}

#[test]
fn a_child_gets_its_variables_and_none_of_our_secrets_and_its_words_are_masked() {
    let sandbox = Sandbox::new();
    let script = Script {
        sh: r#"echo "token=[$ERASPAN_TOKEN] kept=$KEPT key=$KEY" >&2; exit 3"#,
        cmd: ">&2 echo token=[%ERASPAN_TOKEN%] kept=%KEPT% key=%KEY%\nexit 3",
    };
    let mut entry = script.entry(&sandbox);
    entry["env"] = json!({"KEY": "${SOURCE}"});
    sandbox.write("a.json", json!({"mcpServers": {"a": entry}}));
    let mut command = sandbox.command(&["stdio", "--config", "a.json"]);
    command.envs([("ERASPAN_TOKEN", "ours"), ("KEPT", "yes"), ("SOURCE", "a-long-secret")]);
    let message =
        Ran::of(&mut command, &lines(&[modern(1, "tools/list", json!({}))])).response(1)["error"].to_string();
    assert!(message.contains(EXITED_WITH_3) && message.contains("token=[] kept=yes key=***"), "{message}");
}
