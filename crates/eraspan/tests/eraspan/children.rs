//! Real child processes.

use eraspan::upstream::Command;

use crate::support::*;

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

#[cfg(unix)]
#[tokio::test]
async fn a_child_that_exits_is_reported_with_its_status_and_its_masked_stderr() {
    let mut options =
        UpstreamOptions::command(Command::new("sh").args(["-c", "echo bad key hunter22 >&2; exit 3"]));
    options.add_secret("hunter22");
    let error = failure_of(options).await;
    ["exit status: 3", "bad key ***"].iter().for_each(|words| assert_says(&error, words));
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
