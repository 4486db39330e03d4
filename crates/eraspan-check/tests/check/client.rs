use std::time::Duration;

use eraspan_check::client::{Options, check};
use eraspan_check::{Check, Status};
use serde_json::{Value, json};

use crate::support::{failed, find, post};

const MODERN: &str = "2026-07-28";

/// A client that lists tools. As it comes, it does everything right.
#[derive(Clone, Copy)]
struct Client {
    probes: bool,
    omitted_header: &'static str,
    /// Gets the status, and whether the body is a modern error for the request.
    falls_back: fn(u16, bool) -> bool,
    offers: &'static str,
    takes_any_revision: bool,
    follows: fn(&str) -> bool,
    detects_again: bool,
}

const CORRECT: Client = Client {
    probes: true,
    omitted_header: "",
    falls_back: |status, is_modern| status == 400 && !is_modern,
    offers: "2025-11-25",
    takes_any_revision: false,
    follows: |_| true,
    detects_again: true,
};

impl Client {
    async fn ask(&self, url: &str, is_modern: bool, method: &str, mut params: Value) -> (u16, Value) {
        let mut headers =
            vec![("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
        if is_modern {
            params["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}});
            headers.extend([("mcp-protocol-version", MODERN), ("mcp-method", method)]);
        }
        headers.retain(|(name, _)| *name != self.omitted_header);
        let response = post(
            url,
            &headers,
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string(),
        )
        .await;
        (response.status().as_u16(), serde_json::from_slice(response.body()).unwrap_or_default())
    }

    async fn run(&self, url: &str) {
        let mut is_modern = false;
        if self.probes {
            let (status, body) = self.ask(url, true, "server/discover", json!({})).await;
            is_modern = body["result"].is_object();
            let has_modern_code =
                body["error"]["code"].as_i64().is_some_and(|code| (-32022..=-32020).contains(&code));
            if !is_modern
                && !(self.falls_back)(status, has_modern_code && body["jsonrpc"] == "2.0" && body["id"] == 1)
            {
                return;
            }
        }
        if !is_modern {
            let (_, body) = self.ask(url, false, "initialize", json!({"protocolVersion": self.offers})).await;
            if body["result"]["protocolVersion"] != self.offers && !self.takes_any_revision {
                return;
            }
        }
        let (_, mut page) = self.ask(url, is_modern, "tools/list", json!({})).await;
        while let Some(cursor) = page["result"]["nextCursor"].as_str().filter(|cursor| (self.follows)(cursor))
        {
            page = self.ask(url, is_modern, "tools/list", json!({"cursor": cursor})).await.1;
        }
        if page["error"]["code"] == -32022 && self.detects_again {
            self.ask(url, true, "tools/list", json!({})).await;
        }
    }

    async fn checked(self, strict: bool) -> Vec<Check> {
        let run = async |url: &str| {
            self.run(url).await;
            Ok("it ended".into())
        };
        check(run, Options { strict, ..Options::default() }).await.unwrap()
    }
}

fn with_prefix(checks: &[Check], prefix: &str) -> Vec<&'static str> {
    checks.iter().map(|check| check.id).filter(|id| id.starts_with(prefix)).collect()
}

#[tokio::test]
async fn a_correct_client_passes_everything_that_is_scored() {
    let checks = CORRECT.checked(true).await;
    let others: Vec<_> =
        checks.iter().filter(|check| check.status != Status::Pass).map(Check::detail).collect();
    assert_eq!(
        others,
        [
            "it keeps the era within a run, and probes again in the next",
            "it detects the era again when a server turns modern"
        ]
    );
}

#[tokio::test]
async fn opening_with_a_handshake_fails() {
    assert_eq!(failed(&Client { probes: false, ..CORRECT }.checked(false).await), ["modern-first"]);
}

#[tokio::test]
async fn a_missing_header_fails_by_name() {
    for omitted_header in ["mcp-method", "mcp-protocol-version", "accept", "content-type"] {
        let checks = Client { omitted_header, ..CORRECT }.checked(false).await;
        let first = find(&checks, "modern-first");
        assert!(
            first.status == Status::Fail && first.detail().to_lowercase().contains(omitted_header),
            "{first:?}"
        );
    }
}

#[tokio::test]
async fn no_fallback_or_one_to_another_revision_fails_each_fallback() {
    for client in [Client { falls_back: |_, _| false, ..CORRECT }, Client { offers: "2025-06-18", ..CORRECT }]
    {
        let checks = client.checked(false).await;
        assert_eq!((failed(&checks), failed(&checks).len()), (with_prefix(&checks, "fallback-"), 6));
    }
}

#[tokio::test]
async fn always_falling_back_fails_each_case_that_forbids_it() {
    let checks = Client { falls_back: |_, _| true, ..CORRECT }.checked(false).await;
    assert_eq!((failed(&checks), failed(&checks).len()), (with_prefix(&checks, "no-fallback-"), 8));
}

#[tokio::test]
async fn a_fallback_on_another_status_fails_only_when_strict() {
    let lenient = Client {
        falls_back: |status, is_modern| [200, 400, 404, 405].contains(&status) && !is_modern,
        ..CORRECT
    };
    assert!(failed(&lenient.checked(false).await).is_empty());
    assert_eq!(failed(&lenient.checked(true).await), ["status-404", "status-405", "status-200"]);
}

#[tokio::test]
async fn taking_an_unknown_revision_fails() {
    assert_eq!(
        failed(&Client { takes_any_revision: true, ..CORRECT }.checked(false).await),
        ["unknown-revision"]
    );
}

#[tokio::test]
async fn stopping_at_an_empty_cursor_or_at_any_fails_in_different_words() {
    for (client, words) in [
        (Client { follows: |cursor| !cursor.is_empty(), ..CORRECT }, "empty string"),
        (Client { follows: |_| false, ..CORRECT }, "follows none"),
    ] {
        let checks = client.checked(false).await;
        assert_eq!(failed(&checks), ["empty-cursor"]);
        assert!(find(&checks, "empty-cursor").detail().contains(words));
    }
}

#[tokio::test]
async fn not_detecting_again_is_only_noted() {
    let checks = Client { detects_again: false, ..CORRECT }.checked(true).await;
    assert!(failed(&checks).is_empty() && find(&checks, "era-change").detail().contains("does not"));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_hangs_is_stopped_and_fails() {
    let checks = check(async |_| std::future::pending().await, Options::default()).await.unwrap();
    assert_eq!(failed(&checks), ["modern-first"]);
    assert!(checks[0].detail().contains("no request, then it was stopped after 30s"));
}

#[tokio::test]
async fn a_client_that_stays_on_is_judged_once_it_is_quiet() {
    let run = async |url: &str| {
        post(url, &[], "{}").await;
        std::future::pending().await
    };
    let checks = check(run, Options { quiet: Duration::from_millis(1), ..Options::default() }).await.unwrap();
    assert!(checks[0].detail().contains("of silence"), "{checks:?}");
}

#[tokio::test]
async fn fixtures_refuse_scalar_and_oversized_bodies_and_close_afterwards() {
    let urls = parking_lot::Mutex::new(Vec::new());
    let run = async |url: &str| {
        for scalar in ["1", "null", "\"text\"", "[]"] {
            assert_eq!(post(url, &[], scalar).await.status(), 400);
        }
        assert_eq!(post(url, &[("content-length", "2000000")], "").await.status(), 413);
        urls.lock().push(url.parse::<http::Uri>().unwrap());
        Ok(String::new())
    };
    let checks = check(run, Options::default()).await.unwrap();
    assert!(checks[0].detail().contains("one JSON-RPC message"));
    // Another test may take a port as soon as it is free, but hardly all of them.
    let is_free = |url: &http::Uri| std::net::TcpListener::bind(url.authority().unwrap().as_str()).is_ok();
    assert!(urls.lock().iter().any(is_free));
}
