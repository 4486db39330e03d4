use serde_json::{Value, json};

use crate::offered::{echoes, list};
use crate::scripts::batch_file;
use crate::support::{BINARY, Ran, Sandbox, demo_entry};

fn run_beside_a_server(sandbox: &Sandbox, entry: Value) -> Ran {
    sandbox.write("home/mcp.json", json!({"mcpServers": {"a": demo_entry("modern"), "gateway": entry}}));
    list(&mut sandbox.command(&["stdio"]))
}

#[test]
fn an_entry_for_eraspan_on_the_same_file_is_skipped() {
    for entry in [
        json!({"command": BINARY, "args": ["stdio"]}),
        json!({"command": BINARY, "args": ["stdio", "--config=home/../home/mcp.json"]}),
        json!({"command": "eraspan stdio --config home/mcp.json"}),
        json!({"command": "sh", "args": ["-c", "exec eraspan stdio --config home/mcp.json"]}),
    ] {
        let ran = run_beside_a_server(&Sandbox::new(), entry);
        assert!(echoes(&ran) == ["a__echo"] && ran.stderr.contains("is skipped"), "{ran:?}");
    }
}

#[test]
fn an_entry_for_eraspan_on_other_servers_runs() {
    let ran = run_beside_a_server(
        &Sandbox::new(),
        json!({"command": BINARY, "args": ["stdio", "--", BINARY, "demo"]}),
    );
    assert_eq!(echoes(&ran), ["a__echo", "gateway__echo"]);
}

#[test]
fn behind_a_script_it_refuses_its_parents_file() {
    let sandbox = Sandbox::new();
    let entry = if cfg!(windows) {
        sandbox.write("again.cmd", batch_file(r#""$0" stdio"#));
        json!({"command": sandbox.0.path().join("again.cmd")})
    } else {
        sandbox.write("again.sh", format!("exec '{BINARY}' stdio"));
        json!({"command": "sh", "args": ["again.sh"]})
    };
    let ran = run_beside_a_server(&sandbox, entry);
    assert!(echoes(&ran) == ["a__echo"] && ran.stdout.contains("nested inside itself"), "{ran:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn nesting_ends_even_if_a_wrapper_clears_the_environment() {
    let sandbox = Sandbox::new();
    let chain = |depth| {
        let mut arguments = ["stdio", "--", "/usr/bin/env", "-i", BINARY].repeat(depth);
        arguments.push("demo");
        list(&mut sandbox.command(&arguments))
    };
    assert_eq!(echoes(&chain(4)), ["echo"]);
    let too_deep = chain(5);
    assert!(too_deep.response(1).get("error").is_some(), "{too_deep:?}");
}
