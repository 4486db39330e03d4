//! Which of our variables a child gets.

use std::process::Command;

use serde_json::{Value, json};

use crate::scripts::Script;
use crate::support::{Listening, Ran, Sandbox, demo_entry, eventually, modern};

const TOKEN: &str = "a-long-enough-token";
const VARIABLES: [&str; 6] = ["MINE", "THEIRS", "OF_DISABLED", "IN_FILE", "OF_GATEWAY", "UNUSED"];
const RECORD: Script = Script {
    sh: r#"env > written; mv written environment; exec "$0" demo"#,
    cmd: r#"set > written
            move /Y written environment > NUL
            "$0" demo"#,
};

fn recorder(sandbox: &Sandbox) -> Value {
    let mut entry = RECORD.entry(sandbox);
    entry["env"] = json!({"COPY": "${MINE}"});
    entry
}

fn command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(arguments);
    command.envs(VARIABLES.map(|name| (name, "value")));
    command
}

fn inherited(sandbox: &Sandbox) -> Vec<&'static str> {
    let file = sandbox.0.path().join("environment");
    eventually("the child", || file.exists());
    let environment = String::from_utf8_lossy(&std::fs::read(file).unwrap()).to_uppercase();
    let has = |name: &&str| environment.lines().any(|line| line.starts_with(&format!("{name}=")));
    assert!(has(&"PATH"), "{environment}");
    VARIABLES.into_iter().filter(has).collect()
}

fn serve(sandbox: &Sandbox, config: Value) -> Listening {
    sandbox.write("mcp.json", config);
    Listening::start(&mut command(sandbox, &["serve", "--port", "0", "--config", "mcp.json"]))
}

#[test]
fn a_child_lacks_what_belongs_to_others_and_all_but_the_base_where_clients_authenticate() {
    let auth = json!({"tokens": {"ops": TOKEN}});
    for (inherit, auth, expected) in [
        (Value::Null, &Value::Null, &["MINE", "UNUSED"][..]),
        (Value::Null, &auth, &[]),
        (true.into(), &auth, &VARIABLES),
        (false.into(), &Value::Null, &[]),
    ] {
        let sandbox = Sandbox::new();
        let (mut entry, mut other) = (recorder(&sandbox), demo_entry("modern"));
        entry["inheritEnv"] = inherit;
        other["env"] = json!({"A": "${THEIRS} ${MINE} ${PATH}"});
        other["envFile"] = "variables".into();
        sandbox.write("variables", "B=${IN_FILE}");
        let off = json!({"disabled": true, "bearer_token_env_var": "OF_DISABLED"});
        let settings = json!({"allowedHosts": ["${OF_GATEWAY}"], "auth": auth});
        let _gateway =
            serve(&sandbox, json!({"mcpServers": {"a": entry, "b": other, "c": off}, "eraspan": settings}));
        assert_eq!(inherited(&sandbox), expected);
    }
}

#[test]
fn a_command_behind_the_default_token_inherits_only_on_request() {
    for (flags, expected) in [(&[][..], &[][..]), (&["--pass-environment"], &VARIABLES)] {
        let sandbox = Sandbox::new();
        let mut command = command(&sandbox, &["serve", "--port", "0"]);
        let _gateway = Listening::start(
            command.args(flags).arg("--").args(RECORD.words(&sandbox)).env("ERASPAN_TOKEN", TOKEN),
        );
        assert_eq!(inherited(&sandbox), expected);
    }
}

#[test]
fn a_reload_takes_a_variable_from_a_child_and_never_gives_one_back() {
    let (sandbox, mut other) = (Sandbox::new(), demo_entry("modern"));
    let gateway = serve(&sandbox, json!({"mcpServers": {"a": recorder(&sandbox)}}));
    assert_eq!(inherited(&sandbox), VARIABLES);
    other["env"] = json!({"A": "${THEIRS}"});
    sandbox.write("mcp.json", json!({"mcpServers": {"a": recorder(&sandbox), "b": other}}));
    eventually("the restart", || !inherited(&sandbox).contains(&"THEIRS"));
    sandbox.write("mcp.json", json!({"mcpServers": {"a": recorder(&sandbox)}}));
    eventually("the reload", || gateway.log().contains("no longer in the config"));
    assert!(gateway.post("/mcp", &modern(1, "tools/list", json!({})), &[]).body["result"].is_object());
    assert!(!inherited(&sandbox).contains(&"THEIRS"));
}

#[test]
fn a_provider_lacks_what_belongs_to_others() {
    let (sandbox, mut other) = (Sandbox::new(), demo_entry("modern"));
    other["env"] = json!({"A": "${THEIRS}"});
    other["context"] = true.into();
    let mut provider =
        Script { sh: "env > environment; echo 1", cmd: "set > environment\necho 1" }.entry(&sandbox);
    provider["env"] = json!({"COPY": "${MINE}"});
    sandbox.write("mcp.json", json!({"mcpServers": {"b": other}, "eraspan": {"providers": {"p": provider}}}));
    let ran = Ran::of(&mut command(&sandbox, &["call", "b__increment", "--config", "mcp.json"]), "");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_eq!(inherited(&sandbox), ["MINE", "OF_DISABLED", "IN_FILE", "OF_GATEWAY", "UNUSED"]);
}

#[test]
fn a_failure_names_what_was_withheld() {
    let sandbox = Sandbox::new();
    let failing = Script { sh: "exit 1", cmd: "exit 1" }.entry(&sandbox);
    let servers = json!({"a": failing, "b": {"disabled": true, "args": ["${THEIRS}"]}});
    sandbox.write("mcp.json", json!({"mcpServers": servers}));
    let ran = Ran::of(&mut command(&sandbox, &["list", "--config", "mcp.json"]), "");
    assert!(ran.stderr.contains("withheld from it: THEIRS;") && ran.stderr.contains("inheritEnv"), "{ran:?}");
}

#[test]
fn a_users_server_lacks_what_only_another_project_uses() {
    let (sandbox, other) = (Sandbox::new(), json!({"command": "x", "env": {"A": "${THEIRS}"}}));
    let projects = json!({"/elsewhere": {"mcpServers": {"b": other}}});
    sandbox.write(".claude.json", json!({"mcpServers": {"a": recorder(&sandbox)}, "projects": projects}));
    Ran::of(&mut command(&sandbox, &["list", "--config", ".claude.json"]), "");
    assert_eq!(inherited(&sandbox), ["MINE", "OF_DISABLED", "IN_FILE", "OF_GATEWAY", "UNUSED"]);
}

#[test]
fn the_headers_for_the_gateways_collector_pass_only_on_request() {
    let sandbox = Sandbox::new();
    let mut inheriting = recorder(&sandbox);
    inheriting["inheritEnv"] = true.into();
    sandbox.write("plain.json", json!({"mcpServers": {"a": recorder(&sandbox)}}));
    sandbox.write("inheriting.json", json!({"mcpServers": {"a": inheriting}}));
    for (arguments, is_passed) in [
        (&["--config", "plain.json"][..], false),
        (&["--config", "inheriting.json"], true),
        (&["--"], false),
        (&["--pass-environment", "--"], true),
    ] {
        let child = if arguments.ends_with(&["--"]) { RECORD.words(&sandbox) } else { Vec::new() };
        let ran = Ran::of(
            command(&sandbox, &["list"]).args(arguments).args(child).env("OTEL_EXPORTER_OTLP_HEADERS", "a=b"),
            "",
        );
        assert_eq!(ran.code, Some(0), "{ran:?}");
        let environment = std::fs::read_to_string(sandbox.0.path().join("environment")).unwrap();
        assert_eq!(environment.contains("OTLP_HEADERS"), is_passed, "{arguments:?}");
    }
}
