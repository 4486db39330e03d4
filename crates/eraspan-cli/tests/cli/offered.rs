//! What the binary offers a client on stdio.

use std::process::Command;

use serde_json::json;

use crate::support::{Ran, Sandbox, modern};

/// Asks for the tools, as request 1.
pub fn list(command: &mut Command) -> Ran {
    Ran::of(command, &format!("{}\n", modern(1, "tools/list", json!({}))))
}

/// The offered names of the demo's `echo`, which stand for the servers that run.
pub fn echoes(listed: &Ran) -> Vec<String> {
    let response = listed.response(1);
    let tools = response["result"]["tools"].as_array().unwrap_or_else(|| panic!("no tools: {listed:?}"));
    let names = tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned());
    names.filter(|name| name.ends_with("echo")).collect()
}

/// A script that records its `X`, first argument and folder in `seen`, and then is a demo server.
#[cfg(unix)]
pub fn write_recorder(sandbox: &Sandbox, name: &str) {
    use std::os::unix::fs::PermissionsExt;
    let (seen, binary) = (sandbox.0.path().join("seen"), crate::support::BINARY);
    let record = format!("printf '%s|%s|%s' \"$X\" \"$1\" \"${{PWD##*/}}\" > '{}'", seen.display());
    sandbox.write(name, format!("#!/bin/sh\n{record}\nexec '{binary}' demo\n"));
    std::fs::set_permissions(sandbox.0.path().join(name), std::fs::Permissions::from_mode(0o755)).unwrap();
}

#[cfg(unix)]
pub fn recorded(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.0.path().join("seen")).unwrap_or_default()
}

/// `cmd` writes text in a code page of its own, so the folder's name is recorded as the name of another folder.
#[cfg(windows)]
pub fn write_recorder(sandbox: &Sandbox, name: &str) {
    let script = r#"for %%F in ("%CD%") do set "FOLDER=%%~nxF"
        mkdir "SEEN-in\%FOLDER%"
        > "SEEN" echo ^|%X%^|%~1^|
        "$0" demo"#;
    let script = script.replace("SEEN", sandbox.0.path().join("seen").to_str().unwrap());
    sandbox.write(&format!("{name}.cmd"), crate::scripts::batch_file(&script));
}

#[cfg(windows)]
pub fn recorded(sandbox: &Sandbox) -> String {
    let text = std::fs::read_to_string(sandbox.0.path().join("seen")).unwrap_or_default();
    let folders = sandbox.0.path().join("seen-in").read_dir().into_iter().flatten().flatten();
    folders.fold(text.trim_end().replacen('|', "", 1), |text, folder| {
        text + folder.file_name().to_str().unwrap()
    })
}
