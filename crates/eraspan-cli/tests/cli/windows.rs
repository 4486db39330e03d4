//! What only Windows has: `.cmd` shims, the quoting of `cmd`, job objects, and variables whose case does not count.

use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::offered::{echoes, list};
use crate::scripts::Script;
use crate::serve::serve;
use crate::support::{BINARY, Listening, Ran, Sandbox, demo_entry, eventually, modern};

const FOLDER: &str = "Program Files (x86)";

/// Puts a copy of the binary into a folder with spaces and brackets in its name, and returns its path.
fn install(sandbox: &Sandbox) -> PathBuf {
    let folder = sandbox.0.path().join(FOLDER).join("tool");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(BINARY, folder.join("eraspan.exe")).unwrap();
    folder.join("eraspan.exe")
}

#[test]
fn a_bare_name_finds_its_shim_which_passes_the_arguments_on_intact() {
    let sandbox = Sandbox::new();
    install(&sandbox);
    // As npm does, with a script for Unix shells under the bare name.
    sandbox.write(&format!("{FOLDER}/npx"), "#!/bin/sh\nexit 1\n");
    sandbox
        .write(&format!("{FOLDER}/npx.cmd"), "@ECHO off\r\nSETLOCAL\r\n\"%~dp0\\tool\\eraspan.exe\" %*\r\n");
    let awkward = "a b & (c) ^d.json";
    sandbox.write(awkward, json!({"mcpServers": {"inner": demo_entry("legacy")}}));
    let entry = json!({"command": "npx", "args": ["stdio", "--config", awkward]});
    sandbox.write("mcp.json", json!({"mcpServers": {"outer": entry}}));
    for has_extensions in [true, false] {
        let mut command = sandbox.command(&["stdio", "--config", "mcp.json"]);
        command.env("PATH", sandbox.0.path().join(FOLDER));
        if !has_extensions {
            command.env_remove("PATHEXT");
        }
        assert_eq!(echoes(&list(&mut command)), ["outer__inner__echo"]);
    }
}

#[test]
fn a_line_for_the_shell_keeps_its_quotes() {
    let sandbox = Sandbox::new();
    let line = format!(r#""{}" demo --era "legacy""#, install(&sandbox).display());
    let gateway = Listening::start(&mut sandbox.command(&["--stdio", &line, "--port", "0"]));
    let listed = gateway.post("/mcp", &modern(1, "tools/list", json!({})), &[]).body;
    assert!(listed["result"]["tools"].is_array(), "{listed}");
}

#[test]
fn a_hook_runs_from_a_folder_with_spaces_and_is_recognised_again() {
    let sandbox = Sandbox::new();
    let binary = install(&sandbox);
    let change = |verb: &str| {
        let mut command = std::process::Command::new(&binary);
        command.args(["hook", verb, "--host", "cursor", "--file"]).arg(sandbox.0.path().join("hooks.json"));
        assert!(command.output().unwrap().status.success());
        serde_json::from_slice::<Value>(&std::fs::read(sandbox.0.path().join("hooks.json")).unwrap()).unwrap()
    };
    let line =
        format!("{} < event", change("install")["hooks"]["sessionStart"][0]["command"].as_str().unwrap());
    sandbox.write(
        "event",
        json!({"hook_event_name": "sessionStart", "conversation_id": "root", "session_id": "root"}),
    );
    let mut shell = std::process::Command::new(&Script { sh: "", cmd: &line }.words(&sandbox)[0]);
    let output = shell.current_dir(sandbox.0.path()).env("ERASPAN_HOME", sandbox.0.path()).output().unwrap();
    assert!(sandbox.0.path().join("state/gateway/context.sqlite").exists(), "{line}: {output:?}");
    assert_eq!(change("uninstall")["hooks"], json!({}));
}

/// A server whose shim leaves a process behind, which reads no stdin and listens for as long as it lives.
const WITH_DESCENDANT: Script = Script {
    sh: "",
    cmd: r#"start "" /B "$0" demo --listen 127.0.0.1:0 2> listening
            "$0" demo"#,
};

fn address_of_descendant(sandbox: &Sandbox) -> String {
    let address = || {
        let said = std::fs::read_to_string(sandbox.0.path().join("listening")).ok()?;
        Some(said.split_once("://")?.1.split_once("/mcp")?.0.to_owned())
    };
    eventually("the descendant", || address().is_some());
    let address = address().unwrap();
    assert!(TcpStream::connect(&address).is_ok());
    address
}

#[test]
fn no_descendant_survives_a_kill() {
    let sandbox = Sandbox::new();
    let mut gateway = serve(&sandbox, json!({"mcpServers": {"a": WITH_DESCENDANT.entry(&sandbox)}}));
    let address = address_of_descendant(&sandbox);
    gateway.child.kill().unwrap();
    eventually("the descendant to end", || TcpStream::connect(&address).is_err());
}

#[test]
fn no_descendant_survives_the_removal_of_its_server() {
    let sandbox = Sandbox::new();
    let mut gateway = serve(&sandbox, json!({"mcpServers": {"a": WITH_DESCENDANT.entry(&sandbox)}}));
    let address = address_of_descendant(&sandbox);
    sandbox.write("servers.json", json!({"mcpServers": {"b": demo_entry("modern")}}));
    eventually("the descendant to end", || TcpStream::connect(&address).is_err());
    assert_eq!(gateway.child.try_wait().unwrap(), None);
}

#[test]
fn a_secret_is_withheld_in_any_case_and_the_base_variables_pass() {
    for inherits in [true, false] {
        let sandbox = Sandbox::new();
        let mut entry = Script { sh: "", cmd: "set > environment\n\"$0\" demo" }.entry(&sandbox);
        entry["inheritEnv"] = inherits.into();
        sandbox.write("mcp.json", json!({"mcpServers": {"a": entry}}));
        let mut command = sandbox.command(&["list", "--config", "mcp.json"]);
        command.envs([
            ("eraspan_key", "hunter22"),
            ("Eraspan_Input_A", "hunter22"),
            ("LocalAppData", "kept"),
        ]);
        let ran = Ran::of(&mut command, "");
        assert_eq!(ran.code, Some(0), "{ran:?}");
        let environment = std::fs::read(sandbox.0.path().join("environment")).unwrap();
        let environment = String::from_utf8_lossy(&environment).to_lowercase();
        assert!(!environment.contains("hunter22"));
        for passed in ["localappdata=kept", "programfiles=", "systemdrive=", "homedrive=", "username="] {
            assert!(environment.contains(passed), "{passed}");
        }
    }
}
