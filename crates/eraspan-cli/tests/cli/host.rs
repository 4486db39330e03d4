//! Plays a host: keeps its files in a scratch home, and starts their entries.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::scripts::{Script, batch_file};
use crate::support::{BINARY, Ran, Sandbox, initialize, legacy};

/// The binary's path as `connect` writes it.
pub fn binary() -> String {
    std::path::absolute(BINARY).unwrap().to_str().unwrap().to_owned()
}

/// The same inside a JSON string.
pub fn escaped_binary() -> String {
    binary().replace('\\', r"\\")
}

/// A path as a message shows it.
pub fn shown(path: &str) -> String {
    path.replace('/', std::path::MAIN_SEPARATOR_STR)
}

impl Sandbox {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(shown(name))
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
        let starts = self.path("starts").display().to_string();
        let sh = format!(
            "echo \"$REGION ${{PWD##*/}}\" >> '{starts}'\necho hello from stderr >&2\nexec \"$0\" demo --era $1"
        );
        let cmd = format!(
            r#"for %%F in ("%CD%") do set "FOLDER=%%~nxF"
            >> "{starts}" echo %REGION% %FOLDER%
            >&2 echo hello from stderr
            "$0" demo --era %1"#
        );
        let mut words = self.write_server(Script { sh: &sh, cmd: &cmd });
        words.push(era.into());
        json!({"command": words[0], "args": words[1..]})
    }

    /// Writes or replaces the script of that entry, and returns the words that run it.
    pub fn write_server(&self, script: Script) -> Vec<String> {
        let path = |name| self.path(name).to_str().unwrap().to_owned();
        if cfg!(windows) {
            self.write("server.cmd", batch_file(script.cmd));
            vec![path("server.cmd")]
        } else {
            self.write("server", script.sh.replace("\"$0\"", &format!("'{BINARY}'")));
            vec!["sh".into(), path("server")]
        }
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
        // Nothing on Windows can open a socket without it.
        command.envs(std::env::var_os("SYSTEMROOT").map(|folder| ("SYSTEMROOT", folder)));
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
