//! Plays a host: keeps its files in a scratch home, and starts their entries.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{BINARY, Ran, Sandbox, initialize, legacy};

impl Sandbox {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// Runs a command that must end with this code.
    pub fn expect(&self, code: i32, arguments: &[&str]) -> Ran {
        let ran = Ran::of(&mut self.as_user(arguments), "");
        assert_eq!(ran.code, Some(code), "{arguments:?}: {ran:?}");
        ran
    }

    /// The entry of a demo server that notes its `REGION` and its folder each time it starts.
    pub fn counted_entry(&self, era: &str) -> Value {
        let note = format!("echo \"$REGION ${{PWD##*/}}\" >> '{}'", self.path("starts").display());
        self.write("server", format!("{note}\necho hello from stderr >&2\nexec '{BINARY}' demo --era $1\n"));
        json!({"command": "sh", "args": [self.path("server"), era]})
    }

    pub fn starts(&self) -> Vec<String> {
        std::fs::read_to_string(self.path("starts")).unwrap_or_default().lines().map(String::from).collect()
    }
}

/// One entry, running. It is ended when this is dropped.
pub struct Window {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Window {
    pub fn open(sandbox: &Sandbox, entry: &Value, folder: &str, variables: &[(&str, &str)]) -> Window {
        let mut command = Command::new(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("ERASPAN_HOME", sandbox.path("home"));
        let own = entry["env"].as_object().into_iter().flatten();
        command
            .envs(own.map(|(name, value)| (name, value.as_str().unwrap())))
            .envs(variables.iter().copied());
        std::fs::create_dir_all(sandbox.path(folder)).unwrap();
        command
            .current_dir(sandbox.path(folder))
            .stderr(std::fs::File::create(sandbox.path("stderr")).unwrap());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut window = Window { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        window.exchange(&initialize());
        window.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        window
    }

    pub fn send(&mut self, message: &Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn exchange(&mut self, request: &Value) -> Value {
        self.send(request);
        let mut messages =
            self.lines.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == request["id"]).unwrap()
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.exchange(&legacy(1, method, params))
    }

    pub fn tools(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", json!({}));
        let tools = listed["result"]["tools"].as_array().unwrap_or_else(|| panic!("{listed}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn echo(&mut self, tool: &str) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": {"text": "hi"}}))
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = self.child.wait();
    }
}
