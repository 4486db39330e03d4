//! A library server as a real process.
//!
//! Each test starts this test binary again to run just that test, which then plays the child.

use std::process::{ExitCode, Stdio};

use eraspan::edge::StdoutGuard;
use eraspan::server::{self, Environment, Program, Tool};
use eraspan::upstream::Command;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

const ROLE: &str = "ERASPAN_TEST_IS_CHILD";
/// Parts the test harness's own words on stdout from the child's.
const START: &str = "\nthe child starts\n";

/// In the child, runs `main` and exits. In the parent, gives the command for that child.
fn child(test: &str, main: impl FnOnce() -> ExitCode) -> Command {
    if std::env::var_os(ROLE).is_some() {
        print!("{START}");
        std::process::exit(i32::from(main() != ExitCode::SUCCESS));
    }
    let command = Command::new(std::env::current_exe().unwrap());
    let mut command =
        command.args(["--exact", &format!("library_child::{test}"), "--nocapture"]).env(ROLE, "1");
    command.env.extend(["ERASPAN_ENV_FILE", "ERASPAN_TOKEN"].map(|name| (name.into(), None)));
    command
}

/// The child starts a runtime of its own, so a test cannot be inside one from its start.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(soon("the child", work))
}

fn spawn(command: &Command) -> tokio::process::Child {
    let mut process = tokio::process::Command::new(&command.program);
    for (name, value) in &command.env {
        match value {
            Some(value) => process.env(name, value),
            None => process.env_remove(name),
        };
    }
    process.args(&command.args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    process.kill_on_drop(true).spawn().unwrap()
}

/// Whether it succeeded, its stdout and its stderr.
async fn finish(child: tokio::process::Child) -> (bool, String, String) {
    let output = child.wait_with_output().await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.success(), stdout.split_once(START).unwrap().1.into(), stderr)
}

#[cfg(unix)]
fn write_as_c_does(bytes: &[u8]) {
    rustix::io::write(rustix::stdio::stdout(), bytes).unwrap();
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "only the C runtime has descriptors on Windows")]
fn write_as_c_does(bytes: &[u8]) {
    // SAFETY: The pointer and the length are those of one slice.
    assert!(unsafe { libc::write(1, bytes.as_ptr().cast(), bytes.len().try_into().unwrap()) } > 0);
}

#[test]
fn whatever_is_printed_lands_on_stderr_and_the_protocol_stays_whole() {
    let noisy = async || {
        println!("from println");
        write_as_c_does(b"from descriptor 1, with no line break");
        let shell = Command::shell("echo from a grandchild");
        std::process::Command::new(shell.program).args(shell.args).status().unwrap().success()
    };
    let command = child("whatever_is_printed_lands_on_stderr_and_the_protocol_stays_whole", || {
        server::run(async |_| {
            println!("from the first line of user code");
            Ok(serving(Tool::new("noisy", "Prints.", noisy)))
        })
    });
    let call = json!({"name": "noisy"});
    let legacy = vec![request(0, "initialize", greeting(LEGACY, json!({}))), request(1, CALL, call.clone())];
    for requests in [legacy, vec![request(1, CALL, stamped(call, &json!({})))]] {
        let (succeeded, stdout, stderr) = block_on(async {
            let mut child = spawn(&command);
            let input: String = requests.iter().map(|request| format!("{request}\n")).collect();
            child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
            finish(child).await
        });
        let replies: Vec<_> = stdout.lines().map(|line| Message::parse(line.into())).collect();
        assert_eq!((succeeded, replies.len()), (true, requests.len()), "{stdout}{stderr}");
        assert_eq!(replies.iter().find(|reply| reply["id"] == 1).unwrap().text(), "true");
        for words in ["from the first line", "from println", "from descriptor 1", "from a grandchild"] {
            assert_says(&stderr, words);
        }
    }
}

#[test]
fn a_second_guard_adopts_the_first_and_a_stale_one_restores_nothing() {
    let command = child("a_second_guard_adopts_the_first_and_a_stale_one_restores_nothing", || {
        let (first, adopted) = (StdoutGuard::install().unwrap(), StdoutGuard::install().unwrap());
        println!("guarded");
        println!("restored {}", adopted.restore().unwrap());
        println!("again {}", first.restore().unwrap());
        let newer = StdoutGuard::install().unwrap();
        println!("stale {}", first.restore().unwrap());
        println!("newer {}", newer.restore().unwrap());
        drop(StdoutGuard::install());
        println!("dropped");
        ExitCode::SUCCESS
    });
    let (succeeded, stdout, stderr) = block_on(async { finish(spawn(&command)).await });
    assert_eq!((succeeded, &*stdout), (true, "restored true\nagain false\nnewer true\n"));
    assert_eq!(stderr, "guarded\nstale false\ndropped\n");
}

#[test]
fn the_environment_is_layered_before_user_code_runs() {
    const NAMES: [&str; 5] = ["LAYER_A", "LAYER_B", "LAYER_C", "LAYER_D", "LAYER_E"];
    let build = async |environment: Environment| {
        let values = NAMES.map(|name| environment.get(name).unwrap());
        assert_eq!(NAMES.map(|name| std::env::var(name).unwrap()), values, "other crates see other values");
        Ok(eraspan::Server::new("layers", "1").instructions(&values.join(" ")))
    };
    let command = child("the_environment_is_layered_before_user_code_runs", || {
        NAMES.iter().fold(Program::new(), |program, name| program.default_var(name, "default")).run(build)
    });
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        (".env", "LAYER_B=env\nLAYER_C=env\nLAYER_D=env\nLAYER_E=env"),
        (".env.local", "LAYER_C=local\nLAYER_D=local"),
        ("other", "LAYER_A=$other"),
        ("broken", "secret words"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = command.env("LAYER_D", "process").env("LAYER_E", "default");
    command.cwd = Some(folder.path().into());
    let values = |command: Command| {
        block_on(async {
            let client = eraspan::Client::connect(command).await?;
            let values = client.describe().await?.instructions().unwrap();
            client.close().await;
            eraspan::Result::<_>::Ok(values)
        })
    };
    let with_files = |files| values(command.clone().env("ERASPAN_ENV_FILE", files));
    assert_eq!(values(command.clone()).unwrap(), "default env local process env");
    assert_eq!(
        with_files(if cfg!(windows) { "other;.env.local" } else { "other:.env.local" }).unwrap(),
        "$other default local process default"
    );
    assert_eq!(with_files("none").unwrap(), "default default default process default");
    let error = with_files("broken").unwrap_err().to_string();
    assert!(error.contains("broken") && error.contains("line 1") && !error.contains("secret"), "{error}");
}

#[test]
fn only_a_named_file_sets_a_variable_that_changes_what_children_run() {
    let command = child("only_a_named_file_sets_a_variable_that_changes_what_children_run", || {
        server::run(async |environment| {
            let in_process = ["GIT_EXTERNAL_DIFF", "NOTES_COLOUR"].map(|name| std::env::var(name).ok());
            let seen = format!("{in_process:?} {:?}", environment.get("GIT_EXTERNAL_DIFF"));
            Ok(eraspan::Server::new("layers", "1").instructions(&seen))
        })
    });
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(".env"), "GIT_EXTERNAL_DIFF=x\nNOTES_COLOUR=red").unwrap();
    for (files, expected) in
        [("", r#"[None, Some("red")] Some("x")"#), (".env", r#"[Some("x"), Some("red")] Some("x")"#)]
    {
        let mut command = command.clone().env("ERASPAN_ENV_FILE", files);
        command.cwd = Some(folder.path().into());
        block_on(async {
            let client = eraspan::Client::connect(command).await.unwrap();
            assert_eq!(client.describe().await.unwrap().instructions().unwrap(), expected);
            client.close().await;
        });
    }
}

#[test]
fn a_program_that_lacks_a_state_does_not_start() {
    let command = child("a_program_that_lacks_a_state_does_not_start", || {
        server::run(async |_| Ok(serving(Tool::new("t", "Reads.", async |_: server::State<u8>| ()))))
    });
    let (succeeded, stdout, stderr) = block_on(async { finish(spawn(&command)).await });
    assert_eq!((succeeded, &*stdout), (false, ""));
    assert_says(stderr, "error: \"t\" cannot be served: the server has no state of type u8");
}

#[test]
fn a_program_serves_http_with_its_token_and_keeps_its_stdout() {
    let command = child("a_program_serves_http_with_its_token_and_keeps_its_stdout", || {
        let tool = Tool::new("t", "Prints.", async || println!("on stdout"));
        Program::new().listen("127.0.0.1:0").run(async |_| Ok(serving(tool)))
    });
    block_on(async {
        let mut child = spawn(&command.env("ERASPAN_TOKEN", "a-token-of-this-test"));
        let mut stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        let line = stderr.next_line().await.unwrap().unwrap();
        let mut options = UpstreamOptions::url(line.strip_prefix("listening on ").unwrap()).unwrap();
        let refusal = eraspan::Client::connect(options.clone()).await.unwrap_err();
        assert_eq!(refusal.kind(), eraspan::ErrorKind::Unauthorized);
        options.add_header("authorization", "Bearer a-token-of-this-test").unwrap();
        eraspan::Client::connect(options).await.unwrap().call_tool("t", ()).await.unwrap();
        child.start_kill().unwrap();
        assert_eq!(finish(child).await.1, "on stdout\n");
    });
}
