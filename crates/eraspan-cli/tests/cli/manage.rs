//! `add`, `remove`, `enable`, `disable`, `doctor` and `logs`, and the commands that take a server's name.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::host::shown;
use crate::scripts::Script;
use crate::support::{BINARY, Ran, Sandbox, demo_entry};

const OWN: &str = "home/mcp.json";

#[test]
fn the_config_is_edited_and_the_rest_of_it_stays() {
    let (sandbox, text) = (
        Sandbox::new(),
        "\u{feff}{\r\n  // mine\r\n  \"mcpServers\": {\r\n    \"a\": {\"command\": \"x\"}\r\n  }\r\n}\r\n",
    );
    sandbox.write(OWN, text);
    sandbox.expect(0, &["add", "db", "--env", "K=a=b", "--", BINARY, "demo"]);
    assert!(sandbox.text(OWN).contains("\"K\": \"a=b\"\r\n"));
    assert_eq!(sandbox.expect(0, &["call", "db__echo", "text=hi"]).stdout, "hi\n");
    for mistake in
        [&["db", "--", "x"][..], &["b", "npx"], &["b", "ftp://x"], &["b", "-e", "K", "--", "x"], &["b"]]
    {
        sandbox.expect(2, &[&["add"], mistake].concat());
    }
    let added = sandbox.text(OWN);
    sandbox.expect(0, &["disable", "db"]);
    sandbox.expect(2, &["status", "db"]);
    sandbox.expect(0, &["enable", "db"]);
    assert_eq!(sandbox.text(OWN), added);
    assert!(sandbox.expect(2, &["remove", "dc"]).stderr.contains("did you mean \"db\""));
    sandbox.expect(0, &["remove", "db"]);
    assert_eq!(sandbox.text(OWN), text);
}

#[test]
fn a_relative_script_is_added_by_its_full_path() {
    let sandbox = Sandbox::new();
    sandbox.write("server.py", "");
    sandbox.expect(0, &["add", "a", "--", "./run", "server.py", ".", "@scope/name"]);
    sandbox.expect(0, &["add", "b", "https://a.example/mcp", "--header", "K: ${V}"]);
    let a = json!({"command": sandbox.path("run"), "args": [sandbox.path("server.py"), ".", "@scope/name"]});
    assert_eq!(
        sandbox.json(OWN)["mcpServers"],
        json!({"a": a, "b": {"url": "https://a.example/mcp", "headers": {"K": "${V}"}}})
    );
}

#[test]
fn status_and_list_take_a_name_and_status_fits_a_terminal() {
    let (sandbox, long) = (Sandbox::new(), "long".repeat(30));
    sandbox.write(OWN, json!({"mcpServers": {"db": demo_entry("legacy"), &long: {"command": long}}}));
    let all = sandbox.expect(4, &["status"]).stdout;
    assert!(all.starts_with("long") && all.lines().all(|line| line.chars().count() <= 80), "{all}");
    assert!(sandbox.expect(0, &["status", "db"]).stdout.starts_with("db  ready"));
    assert!(sandbox.expect(0, &["list", "db"]).stdout.contains("db__echo("));
    for words in [["list", "resources", "db"], ["list", "db", "resources"]] {
        assert!(sandbox.expect(0, &words).stdout.contains("demo://legacy/counter"));
    }
    assert!(sandbox.expect(2, &["list", "tool"]).stderr.contains("tools, prompts"));
}

#[test]
fn doctor_names_each_fault_with_its_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write(OWN, json!({"mcpServers": {"fine": demo_entry("modern")}}));
    sandbox.write("user/.cursor/mcp.json", json!({"mcpServers": {"db": sandbox.counted_entry("legacy")}}));
    sandbox.expect(0, &["connect", "--yes"]);
    assert_eq!(sandbox.expect(0, &["doctor"]).stdout.matches("starts, and has 4 tools").count(), 2);

    assert!(sandbox.expect(0, &["hook", "install", "--host", "codex"]).stderr.contains("/hooks"));
    sandbox.write_server(Script { sh: "echo no database >&2; exit 3", cmd: ">&2 echo no database\nexit 3" });
    let mut imported = demo_entry("modern");
    imported["cwd"] = json!(sandbox.path("user"));
    sandbox
        .write(OWN, json!({"mcpServers": {"imported": imported, "absent": {"command": "no-such-program"}}}));
    let said = sandbox.expect(1, &["doctor"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in ["remove that key", "install it", "no database", "eraspan logs db", "/hooks", "4 faults"] {
        assert!(said.contains(words), "{words}: {said}");
    }

    let (hooks, mut trust) = (sandbox.path("user/.codex/hooks.json"), String::new());
    for event in sandbox.json("user/.codex/hooks.json")["hooks"].as_object().unwrap().keys() {
        trust += &format!(
            "[hooks.state.'{}:{}:0:0']\ntrusted_hash = 'x'\n",
            hooks.display(),
            event.to_lowercase()
        );
    }
    sandbox.write("user/.codex/config.toml", trust);
    assert!(sandbox.expect(1, &["doctor"]).stdout.contains("3 faults"));
}

#[test]
fn a_log_is_followed_and_an_unknown_name_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("home/logs/server-db.log", "old\nlast \x1b[2J\n");
    assert!(sandbox.expect(2, &["logs", "dbb"]).stderr.contains("did you mean \"db\""));
    let mut following = sandbox.as_user(&["logs", "db", "-n", "1", "--follow"]).spawn().unwrap();
    let mut lines = BufReader::new(following.stdout.take().unwrap()).lines().map(Result::unwrap);
    let first = lines.next();
    sandbox.write("home/logs/server-db.log", sandbox.text("home/logs/server-db.log") + "new\n");
    let second = lines.next();
    following.kill().and_then(|()| following.wait()).unwrap();
    assert_eq!([first.unwrap(), second.unwrap()], ["last \\u{1b}[2J", "new"]);
}

#[test]
fn only_the_words_that_are_paths_get_their_full_path() {
    let sandbox = Sandbox::new();
    for file in ["run", "server.py", "srv/server.py"] {
        sandbox.write(file, "");
    }
    for (command, expected) in [
        ("docker run -i img server.py", "run -i img server.py"),
        ("uv run server.py", "run @/server.py"),
        ("uv --directory ./srv run server.py", "--directory @/srv run server.py"),
        ("uv --directory=srv run server.py", "--directory=@/srv run server.py"),
        ("sh run ./srv srv", "@/run @/srv srv"),
    ] {
        sandbox.expect(0, &[vec!["add", "a", "--"], command.split(' ').collect()].concat());
        let expected =
            expected.split(' ').map(|word| shown(word).replace('@', sandbox.0.path().to_str().unwrap()));
        assert_eq!(sandbox.json(OWN)["mcpServers"]["a"]["args"], json!(expected.collect::<Vec<_>>()));
        sandbox.expect(0, &["remove", "a"]);
    }
}

#[test]
fn a_disabled_server_is_to_be_enabled_and_not_added() {
    let sandbox = Sandbox::new();
    sandbox.write("user/.cursor/mcp.json", json!({"mcpServers": {"db": {"command": "x"}}}));
    sandbox.expect(0, &["connect", "--combined", "--yes"]);
    sandbox.expect(0, &["disable", "db"]);
    let says_enable = |code, arguments: &[&str]| {
        let ran = sandbox.expect(code, arguments);
        let said = format!("{} {}", ran.stdout, ran.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(said.contains("`eraspan enable db`"), "{said}");
    };
    says_enable(1, &["doctor"]);
    says_enable(2, &["status", "db"]);
    says_enable(2, &["connect", "codex", "--all", "--yes"]);
    sandbox.expect(0, &["add", "other", "--", "x"]);
    says_enable(2, &["stdio", "--server", "db"]);
}

#[test]
fn doctor_starts_a_wrapped_server_with_the_variables_that_codex_passes_on() {
    let (sandbox, file) = (Sandbox::new(), "user/.codex/config.toml");
    let words = sandbox.write_server(Script {
        sh: r#"test -n "$TOKEN" && exec "$0" demo"#,
        cmd: r#"if defined TOKEN "$0" demo"#,
    });
    sandbox
        .write(file, format!("[mcp_servers.db]\ncommand = '{}'\nargs = {}\n", words[0], json!(words[1..])));
    sandbox.expect(0, &["connect", "--yes"]);
    let doctor = || Ran::of(sandbox.as_user(&["doctor"]).env("TOKEN", "abc"), "");
    let withheld = doctor();
    assert!(withheld.code == Some(1) && withheld.stdout.contains("env_vars"), "{withheld:?}");
    sandbox.write(file, sandbox.text(file) + "env_vars = ['TOKEN']\n");
    assert_eq!(doctor().code, Some(0));
}

#[test]
fn doctor_accepts_a_whole_command_line_beside_arguments() {
    let sandbox = Sandbox::new();
    let words = sandbox.write_server(Script { sh: r#""$0" $1 --era $2"#, cmd: r#""$0" %1 --era %2"# });
    let entry = json!({"command": format!("\"{}\" demo", words.join("\" \"")), "args": ["legacy"]});
    sandbox.write("user/.cursor/mcp.json", json!({"mcpServers": {"db": entry}}));
    sandbox.expect(0, &["connect", "--yes"]);
    assert!(sandbox.expect(0, &["doctor"]).stdout.contains("starts, and has 4 tools"));
}
