//! Runs the binary in a folder of its own, and speaks to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_eraspan");
/// The variable that names the user's home folder.
pub const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

/// A working directory, which also holds `ERASPAN_HOME`.
pub struct Sandbox(pub TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, content: impl std::fmt::Display) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content.to_string()).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(self.0.path()).env("ERASPAN_HOME", self.0.path().join("home"));
        command.env_remove("ERASPAN_TOKEN").env_remove("ERASPAN_LOG").env("NO_PROXY", "127.0.0.1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// A command whose home folder is `user`, so that it sees no real host's files.
    #[cfg(any(target_os = "linux", windows))]
    pub fn as_user(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        for moved in ["XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "COPILOT_HOME", "GEMINI_CLI_HOME"]
        {
            command.env_remove(moved);
        }
        command.env(HOME, self.0.path().join("user"));
        if cfg!(windows) {
            // The hosts' files are then at the same places as on Linux.
            command.env("APPDATA", self.0.path().join("user").join(".config"));
        }
        command
    }

    /// Runs a command to its end, with this text on stdin.
    pub fn run(&self, arguments: &[&str], input: &str) -> Ran {
        Ran::of(&mut self.command(arguments), input)
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command, input: &str) -> Ran {
        let mut child = command.spawn().unwrap();
        // A command that fails at once may never read it.
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        Ran {
            code: status.code(),
            stdout: String::from_utf8(stdout).unwrap(),
            stderr: String::from_utf8(stderr).unwrap(),
        }
    }

    /// The response with this id among the lines of stdout.
    pub fn response(&self, id: u64) -> Value {
        let mut messages = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        messages.find(|message| message["id"] == id).unwrap_or_else(|| panic!("no response {id}: {self:?}"))
    }
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn demo_entry(era: &str) -> Value {
    json!({"command": BINARY, "args": ["demo", "--era", era]})
}

pub fn legacy(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn initialize() -> Value {
    legacy(
        0,
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    )
}

pub fn modern(id: u64, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    });
    legacy(id, method, params)
}

pub fn text_of(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {response}"))
}

/// A command that listens, which is ended when this is dropped.
pub struct Listening {
    pub child: Child,
    pub address: String,
    pub log: Arc<Mutex<String>>,
}

pub struct Reply {
    pub status: u16,
    pub session: Option<String>,
    pub body: Value,
    pub text: String,
    head: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }
}

impl Listening {
    pub fn start(command: &mut Command) -> Listening {
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("://")?.1.strip_suffix("/mcp")?.to_owned()));
        let log = Arc::<Mutex<String>>::default();
        let written = log.clone();
        std::thread::spawn(move || lines.for_each(|line| *written.lock().unwrap() += &format!("{line}\n")));
        Listening { child, address: address.unwrap(), log }
    }

    /// What it has written to stderr since it began to listen.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn delete(&self, session: &str) {
        assert_eq!(self.send("DELETE /mcp", &format!("Mcp-Session-Id: {session}\r\n"), "").status, 200);
    }

    /// POSTs a message, with the headers that a modern one needs.
    pub fn post(&self, path: &str, message: &Value, headers: &[(&str, &str)]) -> Reply {
        self.send(&format!("POST {path}"), &Listening::headers_for(message, headers), &message.to_string())
    }

    pub fn headers_for(message: &Value, headers: &[(&str, &str)]) -> String {
        let params = &message["params"];
        let mirrored = [
            ("MCP-Protocol-Version", params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str()),
            ("Mcp-Method", message["method"].as_str()),
            ("Mcp-Name", params["name"].as_str().or(params["uri"].as_str())),
        ];
        let headers = mirrored
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .chain(headers.iter().copied());
        let headers: String = headers.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        headers + "Content-Type: application/json\r\nAccept: application/json\r\n"
    }

    fn begin(&self, request: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let fixed = format!("Host: localhost\r\nConnection: close\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{request} HTTP/1.1\r\n{fixed}\r\n{headers}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    /// The lines of a stream that has opened. One that goes on for a minute fails its test.
    pub fn open_stream(
        &self,
        request: &str,
        headers: &str,
        body: &str,
    ) -> impl Iterator<Item = String> + use<> {
        let (mut lines, began) = (BufReader::new(self.begin(request, headers, body)).lines(), Instant::now());
        assert_eq!(lines.next().unwrap().unwrap(), "HTTP/1.1 200 OK");
        lines.map(move |line| {
            assert!(began.elapsed() < Duration::from_secs(60), "the stream does not end");
            line.unwrap()
        })
    }

    /// `request` is the method and the path, and each of the `headers` ends its line.
    pub fn send(&self, request: &str, headers: &str, body: &str) -> Reply {
        let mut response = String::new();
        self.begin(request, headers, body).read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        Reply {
            status: head[9..12].parse().unwrap(),
            session: head.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).map(String::from),
            body: serde_json::from_str(body).unwrap_or_default(),
            text: body.to_owned(),
            head: head.to_owned(),
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
