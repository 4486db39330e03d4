use eraspan::{Era, ErrorKind};
use eraspan_gateway::Config;
use serde_json::json;

use crate::support::{Client, Mock};

fn read(files: &[&[u8]]) -> eraspan::Result<Config> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..files.len()).map(|number| folder.path().join(format!("{number}.json"))).collect();
    paths.iter().zip(files).for_each(|(path, content)| std::fs::write(path, content).unwrap());
    Config::read(&paths)
}

/// The servers that are unavailable beside a good one, as `name: error`.
async fn failures(files: &[&[u8]]) -> Vec<String> {
    let config = read(files).unwrap().with_server("good", Mock::named("good").options());
    let result = Client::connect(Era::Modern, config).await.result("tools/list", json!({})).await;
    assert_eq!(result["tools"][0]["name"], "good__echo");
    let unavailable = result["_meta"]["eraspan/unavailable"].as_array().unwrap();
    unavailable.iter().map(|failure| failure["error"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_bad_entry_fails_alone_with_its_key_and_line() {
    for (entry, words) in [
        (r#"{"comand": "x"}"#, "comand"),
        (r#"{"command": "x", "url": "http://127.0.0.1/"}"#, "both"),
        (r#"{"command": "x", "args": "-v"}"#, "\"args\""),
        (r#"{"command": "x", "callTimeout": 30}"#, "unit"),
        (r#"{"command": "x", "isolation": "none"}"#, "principal, session, shared"),
        (r#"{"command": "x", "protocol": "2020-01-01"}"#, "2026-07-28"),
        (r#"{"command": "x", "excludeTools": ["a"], "excludeTools": ["b"]}"#, "written twice"),
        (r#"{"command": "x", "disabled": true, "disabled": false}"#, "written twice"),
        (r#"{"url": "ftp://127.0.0.1/"}"#, "neither http nor https"),
        (r#"{"url": "http://127.0.0.1/", "headers": {"K": "${ERASPAN_TEST_UNSET}"}}"#, "ERASPAN_TEST_UNSET"),
    ] {
        let failures = failures(&[format!("{{\"mcpServers\": {{\n\"bad\": {entry}}}}}").as_bytes()]).await;
        assert!(
            ["server \"bad\"", "0.json:2", words].iter().all(|part| failures[0].contains(part)),
            "{failures:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_entry_wins_and_may_disable_an_earlier_one() {
    let first = br#"{"mcpServers": {"a": {"first": 1}, "b": {"first": 1}}}"#;
    let failures =
        failures(&[first, br#"{"mcpServers": {"a": {"second": 1}, "b": {"disabled": true}}}"#]).await;
    assert!(failures.len() == 1 && failures[0].contains("second"), "{failures:?}");
}

#[tokio::test(start_paused = true)]
async fn comments_marks_and_encodings_change_nothing() {
    let text = "\u{feff}// mine\r\n{\"mcpServers\": {\"naïve\": {\"x\": [1,],},}, /* theirs */ \"theme\": 1}";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [text.as_bytes(), &utf16] {
        let failures = failures(&[file]).await;
        assert!(failures[0].contains("server \"naïve\"") && failures[0].contains("0.json:2"), "{failures:?}");
    }
}

#[test]
fn a_file_that_cannot_be_used_is_refused_whole() {
    for (content, words) in [
        (&b"{\n  \"mcpServers\": ]"[..], "0.json:2:17"),
        (b"", "empty"),
        (b"\x80", "UTF-8"),
        (b"{}", "no enabled server"),
        (b"# mine\nmcpServers:\n  a:\n    command: x\n", "is YAML"),
        (br#"{"eraspan": {"maxSessions": NaN}}"#, "JSON has no NaN; write a finite number"),
        (br#"{"eraspan": {"maxSessions": -Infinity}}"#, "JSON has no Infinity"),
        (br#"{"mcpServers": {"a": {"disabled": True}}}"#, "lower case"),
        (br#"{"mcpServers": {"a": {"env": None}}}"#, "write null"),
        (br#"{"eraspan": {"auth": {"principals": {}}, "auth": null}}"#, "written twice"),
        (br#"{"eraspan": {"auth": {"principals": {}, "principals": {}}}}"#, "written twice"),
        (br#"{"eraspan": {"auth": {"principals": {"a": {"servers": []}, "a": {}}}}}"#, "written twice"),
        (br#"{"eraspan": {"maxSesions": 1}}"#, "maxSesions"),
        (br#"{"eraspan": {"auth": {"tokens": {}}}}"#, "no token"),
        (br#"{"eraspan": {"auth": {"tokens": {"a": "twice-the-same-token", "b": "twice-the-same-token"}}}}"#, "an earlier token"),
    ] {
        let Err(error) = read(&[content]) else { panic!("accepted where {words:?} was expected") };
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(words), "{error}");
    }
}
