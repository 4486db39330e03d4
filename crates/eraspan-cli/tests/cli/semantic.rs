//! Tool search with the real model, which is downloaded from the Hugging Face hub.

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, demo_entry, modern, text_of};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

fn configure(sandbox: &Sandbox, search: Value) {
    sandbox.write(
        "home/mcp.json",
        json!({"mcpServers": {"a": demo_entry("modern")}, "eraspan": {"search": search}}),
    );
}

fn only_entry(folder: &Path) -> PathBuf {
    let [entry] = <[_; 1]>::try_from(folder.read_dir().unwrap().collect::<Vec<_>>()).unwrap();
    entry.unwrap().path()
}

#[test]
fn the_model_finds_a_tool_that_shares_no_word_with_the_query_and_then_needs_no_network() {
    let sandbox = Sandbox::new();
    let (hub, vectors) = (sandbox.0.path().join("hub"), sandbox.0.path().join("home/cache/vectors"));
    let run = |arguments: &[&str], input: &str, is_offline: bool| {
        let mut command = sandbox.command(arguments);
        command
            .env("HF_HUB_CACHE", &hub)
            .env("HF_HUB_OFFLINE", is_offline.to_string())
            .env("ERASPAN_LOG", "trace");
        Ran::of(&mut command, input)
    };
    configure(&sandbox, json!(true));
    assert_eq!(run(&["search", "say hello"], "", false).code, Some(1));
    assert!(!hub.exists());

    configure(&sandbox, json!({"model": MODEL, "modelTimeout": "10m"}));
    assert!(run(&["search", "echo"], "", true).stderr.contains("HF_HUB_OFFLINE is set"));
    let mut search =
        modern(1, "tools/call", json!({"name": "eraspan__search", "arguments": {"query": "say hello"}}));
    search["params"]["_meta"]["progressToken"] = "mine".into();
    let mut gateway = sandbox.command(&["stdio"]).env("HF_HUB_CACHE", &hub).spawn().unwrap();
    std::io::Write::write_all(gateway.stdin.as_mut().unwrap(), format!("{search}\n").as_bytes()).unwrap();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(gateway.stdout.take().unwrap()));
    let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert!(messages.next().unwrap()["params"]["message"].as_str().unwrap().contains("the model"));
    let answer = messages.find(|message| message["id"] == 1).unwrap();
    assert!(
        text_of(&answer).starts_with("a__greet(") && !text_of(&answer).contains("words alone"),
        "{answer}"
    );
    gateway.wait().unwrap();

    let saved_at = || only_entry(&vectors).metadata().unwrap().modified().unwrap();
    let folder = only_entry(&hub.join(format!("models--{}/snapshots", MODEL.replace('/', "--"))));
    let first_saved_at = saved_at();
    for model in [json!(MODEL), json!(folder)] {
        configure(&sandbox, json!({"model": model}));
        let ran = run(&["search", "bump the tally"], "", true);
        assert!(ran.stdout.starts_with("a__increment("), "{}", ran.stdout);
        assert!(!ran.stderr.contains("tally") && !ran.stderr.contains('\x1b'));
    }
    assert_eq!(saved_at(), first_saved_at);
}

#[test]
fn a_hub_that_never_answers_holds_a_search_up_only_for_the_timeout() {
    let (sandbox, silent) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    for (timeout, stall_seconds, expected) in
        [("50ms", "600", "still loading the model"), ("10m", "1", "nothing came for 1s")]
    {
        configure(&sandbox, json!({"model": MODEL, "modelTimeout": timeout}));
        let mut command = sandbox.command(&["search", "echo"]);
        command.env("HF_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()));
        command
            .env("HF_HUB_CACHE", sandbox.0.path().join("hub"))
            .env("HF_HUB_DOWNLOAD_TIMEOUT", stall_seconds);
        let ran = Ran::of(command.env_remove("HF_HUB_OFFLINE"), "");
        assert!(ran.stdout.starts_with("a__echo(") && ran.stdout.contains("by words alone"), "{ran:?}");
        assert!((ran.stdout.clone() + &ran.stderr).contains(expected), "{ran:?}");
    }
}
