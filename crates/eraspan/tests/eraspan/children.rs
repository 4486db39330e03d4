//! Real child processes.

use eraspan::upstream::Command;

use crate::support::*;

const EXITED_WITH_3: &str = if cfg!(windows) { "exit code: 3" } else { "exit status: 3" };

async fn failure_of(options: UpstreamOptions) -> eraspan::Error {
    let upstream = Upstream::start("child", options);
    let error = verdict(&upstream).await.unwrap_err();
    upstream.stop().await;
    error
}

#[tokio::test]
async fn a_command_that_is_not_found_is_named_with_where_we_looked() {
    let mut command = Command::new("no-such-mcp-server");
    command.env.push(("PATH".into(), Some("/bare/path".into())));
    let error = failure_of(UpstreamOptions::command(command)).await;
    ["server \"child\"", "no-such-mcp-server", "/bare/path"]
        .iter()
        .for_each(|words| assert_says(&error, words));
}

#[tokio::test]
async fn a_child_that_exits_is_reported_with_its_status_and_its_masked_stderr() {
    let mut options = UpstreamOptions::command(Command::shell("echo bad key hunter22 >&2 && exit 3"));
    options.add_secret("hunter22");
    let error = failure_of(options).await;
    [EXITED_WITH_3, "bad key ***"].iter().for_each(|words| assert_says(&error, words));
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_line_that_was_legacy_is_not_probed_again() {
    // Its revision tells whether it saw a probe.
    let script = r#"
        revision=2025-11-25
        while read -r line; do
            id=${line#*'"id":'}
            start='{"jsonrpc":"2.0","id":'${id%%,*}
            case $line in
                *server/discover*) revision=2025-06-18; echo "$start"',"error":{"code":-32601,"message":"no"}}';;
                *'"initialize"'*) echo "$start"',"result":{"protocolVersion":"'$revision'"}}';;
            esac
        done"#;
    for revision in ["2025-06-18", LEGACY] {
        let upstream =
            Upstream::start("child", UpstreamOptions::command(Command::new("sh").args(["-c", script])));
        assert_eq!(verdict(&upstream).await.unwrap(), (revision, Transport::Stdio));
        upstream.stop().await;
    }
}

async fn failure_with_log(script: &str, folder: &std::path::Path) -> eraspan::Error {
    let mut options = UpstreamOptions::command(Command::shell(script));
    options.add_secret("hunter22");
    (options.protocol, options.log_folder) = (eraspan::Era::Legacy.into(), Some(folder.into()));
    failure_of(options).await
}

#[cfg(unix)]
#[tokio::test]
async fn stderr_goes_masked_and_escaped_to_a_private_log_that_the_failure_names() {
    use std::os::unix::fs::PermissionsExt;

    let home = tempfile::tempdir().unwrap();
    let (folder, log) = (home.path().join("logs"), home.path().join("logs/server-child.log"));
    let script = r"exec >&2; printf 'key hunt'; sleep 0.1; printf 'er22\n\033[2J\n%016381d' 0; printf hunt; sleep 0.1; printf 'er22\nbye'; exit 3";
    let error = failure_with_log(&format!("({script}); exit $?"), &folder).await;
    [EXITED_WITH_3, "bye", log.to_str().unwrap()].iter().for_each(|words| assert_says(&error, words));
    let written = std::fs::read_to_string(&log).unwrap();
    ["] key ***\n", "] \\u{1b}[2J\n", "0…\n", "] bye\n"]
        .iter()
        .for_each(|words| assert_says(&written, words));
    assert!(!written.contains("hun") && !written.contains("r22"));
    assert_eq!(
        [folder, log].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o700, 0o600]
    );
}

/// The failure of a child that writes this many lines to stderr, and then `bye`.
async fn failure_after_lines(count: usize, log_folder: &std::path::Path) -> eraspan::Error {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("lines");
    std::fs::write(&file, "a line of the flood\n".repeat(count) + "bye\n").unwrap();
    let print = if cfg!(windows) { "type" } else { "cat" };
    // The shell keeps stdout open until all is written.
    failure_with_log(&format!("{print} \"{}\" >&2 && exit 0", file.display()), log_folder).await
}

/// Wine's `type` is too slow to make a flood.
#[cfg(unix)]
#[tokio::test]
async fn a_flood_on_stderr_is_thinned_out_and_its_last_words_still_come() {
    let folder = tempfile::tempdir().unwrap();
    let error = failure_after_lines(400_000, folder.path()).await;
    assert_says(error, "| bye");
    assert_says(std::fs::read_to_string(folder.path().join("server-child.log")).unwrap(), "were left out");
}

#[tokio::test]
async fn a_log_that_cannot_be_written_blocks_nothing_and_is_not_named() {
    let no_folder = tempfile::NamedTempFile::new().unwrap();
    // Either is more than a pipe holds. Wine's pipes are too slow for the larger count.
    let error = failure_after_lines(if cfg!(windows) { 5_000 } else { 50_000 }, no_folder.path()).await;
    assert!(error.to_string().ends_with("| bye"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_grandchild_has_time_to_finish_after_its_parent_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    let script = "(trap 'sleep 0.5; echo done > finished; exit' TERM; : > ready; sleep 60 & wait) >/dev/null 2>&1 & \
                  until [ -e ready ]; do sleep 0.01; done";
    let mut command = Command::new("sh").args(["-c", script]);
    command.cwd = Some(folder.path().into());
    let mut options = UpstreamOptions::command(command);
    options.protocol = eraspan::Era::Legacy.into();
    failure_of(options).await;
    assert!(folder.path().join("finished").exists());
}
