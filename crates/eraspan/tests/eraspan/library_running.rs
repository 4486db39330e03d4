//! A handler while it runs: progress, logs, cancellation and panics.

use std::sync::Arc;
use std::time::Duration;

use eraspan::server::{Cancellation, Prompt, Resource, State, Tool};
use eraspan::{Caller, ErrorKind, ListKind, LogLevel, testing};
use parking_lot::Mutex;

use crate::support::*;

const LOG: &str = "notifications/message";

fn talkative() -> eraspan::Server {
    serving(Tool::new("t", "Talks.", async |caller: Caller| {
        caller.progress((1, 2));
        caller.log(LogLevel::Debug, "quiet");
        caller.log(LogLevel::Error, json!({"loud": true}));
    }))
}

/// The cancellation of each call so far.
type Calls = Arc<Mutex<Vec<Cancellation>>>;

/// Its tool `t` takes a minute, and `bug` panics.
fn slow() -> (eraspan::Server, Calls) {
    async fn wait(calls: State<Calls>, cancellation: Cancellation) -> &'static str {
        calls.lock().push(cancellation);
        pass(60).await;
        "done"
    }
    async fn bug(calls: State<Calls>, cancellation: Cancellation) -> &'static str {
        calls.lock().push(cancellation);
        quiet().await;
        panic!("the password is hunter22")
    }
    let calls = Calls::default();
    let server = serving(Tool::new("t", "Waits.", wait)).with(Tool::new("bug", "Panics.", bug));
    let server = server.with(Prompt::new("bug", "Panics.", bug)).with(Resource::new("a:bug", "bug", bug));
    (server.state(calls.clone()), calls)
}

fn cancelled(calls: &Calls) -> Vec<bool> {
    calls.lock().iter().map(Cancellation::is_cancelled).collect()
}

#[tokio::test(start_paused = true)]
async fn progress_and_logs_go_out_as_the_client_asked() {
    for era in ERAS {
        let client = Client::of(talkative(), era).await;
        client.call_with("t", json!({})).await.result();
        // A legacy client that has set no level gets every message.
        let unasked = if era == Legacy { 2 } else { 0 };
        assert_eq!((client.count(PROGRESS), client.count(LOG)), (0, unasked));

        let mut meta = json!({"progressToken": "mine"});
        match era {
            Legacy => _ = client.request("logging/setLevel", json!({"level": "info"})).await,
            Modern => meta[LOG_LEVEL] = "info".into(),
        }
        client.request(CALL, json!({"name": "t", "_meta": meta})).await.result();
        assert_eq!(
            client.seen(PROGRESS)[0]["params"],
            json!({"progressToken": "mine", "progress": 1, "total": 2})
        );
        let logs: Vec<_> = client.seen(LOG)[unasked..].iter().map(|log| log["params"].clone()).collect();
        assert_eq!(logs, [json!({"level": "error", "data": {"loud": true}})]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_clients_handlers_hear_progress_and_logs_before_the_result() {
    for era in ERAS {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let (logs, steps) = (heard.clone(), heard.clone());
        let builder =
            eraspan::Client::builder().on_log(LogLevel::Info, move |log| logs.lock().push(json!(log.data())));
        let client = builder.connect(testing::target(talkative(), era)).await.unwrap();
        let call = client.call_tool("t", ());
        call.on_progress(move |step| steps.lock().push(json!([step.done(), step.total()]))).await.unwrap();
        assert_eq!(*heard.lock(), [json!([1.0, 2.0]), json!({"loud": true})], "{era:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_is_stopped_and_gets_no_reply() {
    for era in ERAS {
        let (server, calls) = slow();
        let client = Client::of(server.clone(), era).await;
        let (dropped, kept) = (client.call("t"), client.call("t"));
        quiet().await;
        client.cancel(&dropped);
        assert!(server.remove(ListKind::Tools, "t"));
        pass(61).await;
        assert_eq!((client.reply(&kept).await.text(), client.has_reply(&dropped)), ("done", false));
        assert_eq!(cancelled(&calls), [true, false]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_cancels_a_call_that_it_drops_or_that_times_out() {
    for era in ERAS {
        let (server, calls) = slow();
        let client = testing::connect(server, era).await.unwrap();
        tokio::time::timeout(Duration::from_secs(1), client.call_tool("t", ())).await.unwrap_err();
        let late = client.call_tool("t", ()).timeout(Duration::from_secs(5)).await.unwrap_err();
        assert_eq!(late.kind(), ErrorKind::Timeout);
        assert_eq!(client.call_tool("t", ()).await.unwrap().text(), "done");
        assert_eq!(cancelled(&calls), [true, true, false]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_becomes_an_error_that_quotes_nothing_and_the_server_goes_on() {
    for era in ERAS {
        let (server, calls) = slow();
        let client = Client::of(server, era).await;
        for method in [CALL, "prompts/get", "resources/read"] {
            let reply = client.request(method, json!({"name": "bug", "uri": "a:bug"})).await;
            reply.assert_error(-32603, "panicked");
            assert!(!reply.raw.contains("hunter22"));
        }
        assert_eq!(cancelled(&calls), [true; 3]);
    }
}
