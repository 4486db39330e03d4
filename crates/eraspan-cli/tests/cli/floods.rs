//! A stderr that nobody reads, and more messages than the budget has room for.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{ChildStderr, Command};

use serde_json::json;

use crate::support::*;

/// Their audit lines are more than a pipe holds.
const CALLS: u64 = 1_000;

/// A gateway whose stderr has been filled by audit lines, and which has then been told to stop.
fn with_full_stderr(sandbox: &Sandbox) -> (Listening, BufReader<ChildStderr>) {
    let mut command = sandbox.command(&["serve", "--demo", "--listen", "127.0.0.1:0"]);
    let mut child = command.env("ERASPAN_LOG", "eraspan::audit=debug").spawn().unwrap();
    let (mut stderr, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    stderr.read_line(&mut line).unwrap();
    let address = line.split_once("://").unwrap().1.trim_end().trim_end_matches("/mcp").to_owned();
    let gateway = Listening { child, address, log: Default::default() };
    for id in 0..CALLS {
        let reply =
            gateway.post("/mcp", &modern(id, "tools/call", json!({"name": "legacy__increment"})), &[]);
        assert_eq!(text_of(&reply.body), (id + 1).to_string());
    }
    assert!(Command::new("kill").arg(gateway.child.id().to_string()).status().unwrap().success());
    (gateway, stderr)
}

#[test]
fn a_stderr_that_nobody_reads_stops_neither_calls_nor_the_exit() {
    let sandbox = Sandbox::new();
    let (mut gateway, _unread) = with_full_stderr(&sandbox);
    eventually("the exit", || gateway.child.try_wait().unwrap().is_some());
    assert_eq!(gateway.child.wait().unwrap().code(), Some(143));
}

#[test]
fn lines_that_have_waited_for_stderr_are_written_before_the_exit() {
    let (sandbox, mut log) = (Sandbox::new(), String::new());
    let (_gateway, mut stderr) = with_full_stderr(&sandbox);
    stderr.read_to_string(&mut log).unwrap();
    assert_eq!(log.lines().filter(|line| line.contains(" audit ")).count() as u64, CALLS);
}

#[test]
fn a_message_beyond_the_budget_is_refused_by_name_and_the_next_call_is_served() {
    let sandbox = Sandbox::new();
    let config = json!({"mcpServers": {"a": demo_entry("modern")}, "eraspan": {"maxBufferedBytes": 1 << 20}});
    sandbox.write("mcp.json", config);
    let small = modern(2, "tools/call", json!({"name": "a__increment"}));
    let large =
        modern(1, "tools/call", json!({"name": "a__increment", "arguments": {"x": "x".repeat(3 << 20)}}));

    let ran = sandbox.run(&["stdio", "--config", "mcp.json"], &format!("{large}\n{small}\n"));
    assert!(ran.response(1)["error"]["message"].as_str().unwrap().contains("maxBufferedBytes (1048576)"));
    assert_eq!(text_of(&ran.response(2)), "1");

    let gateway =
        Listening::start(&mut sandbox.command(&["serve", "--config", "mcp.json", "--listen", "127.0.0.1:0"]));
    let mut upload = TcpStream::connect(&gateway.address).unwrap();
    let headers = "host: localhost\r\ncontent-type: application/json\r\ncontent-length: 3000000";
    write!(upload, "POST /mcp HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let mut refusal = BufReader::new(upload).split(b'}');
    let refusal = String::from_utf8(refusal.next().unwrap().unwrap()).unwrap();
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("maxBufferedBytes"), "{refusal}");
    assert_eq!(text_of(&gateway.post("/mcp", &small, &[]).body), "1");
}
