//! Plain functions that block, as handlers.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use eraspan::server::{Cancellation, Elicit, State, Tool, blocking};
use eraspan::types::Elicited;
use eraspan::{Caller, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Reply {
    answer: String,
}

/// It goes on only once the client has seen its progress.
fn crunch(caller: Caller, seen: State<Mutex<Receiver<()>>>, form: Elicit<Reply>) -> Result<String> {
    caller.progress((1, 2));
    seen.lock().recv_timeout(Duration::from_secs(20)).unwrap();
    Ok(tokio::runtime::Handle::current().block_on(form.ask("Go on?"))?.accepted().unwrap().answer)
}

#[tokio::test]
async fn its_progress_arrives_over_http_while_it_blocks_and_it_can_ask() {
    let (tell, seen): (SyncSender<()>, _) = sync_channel(1);
    let server = serving(Tool::new("crunch", "Blocks.", blocking(crunch))).state(Mutex::new(seen));
    let front = Front::of(axum::Router::new().route_service("/mcp", server.into_http_service())).await;
    for era in ERAS {
        let mut options = UpstreamOptions::url(&front.url("/mcp")).unwrap();
        options.protocol = era.into();
        let builder =
            eraspan::Client::builder().on_form(async |_| Ok(Elicited::Accepted(json!({"answer": "yes"}))));
        let (client, tell) = (builder.connect(options).await.unwrap(), tell.clone());
        let call = client.call_tool("crunch", ()).on_progress(move |_| tell.send(()).unwrap());
        assert_eq!(call.await.unwrap().text(), "yes");
    }
}

#[tokio::test]
async fn it_hears_of_its_cancellation_and_its_panic_is_an_error() {
    static STARTED: Notify = Notify::const_new();
    static STOPPED: Notify = Notify::const_new();
    let spin = |cancellation: Cancellation| {
        STARTED.notify_one();
        while !cancellation.is_cancelled() {
            std::thread::sleep(Duration::from_millis(1));
        }
        STOPPED.notify_one();
    };
    let server = serving(Tool::new("spin", "Spins.", blocking(spin))).with(Tool::new(
        "panic",
        "Panics.",
        blocking(|| -> () { panic!("on purpose") }),
    ));
    let client = Client::of(server, Modern).await;
    let call = client.call("spin");
    soon("its start", STARTED.notified()).await;
    client.cancel(&call);
    soon("its end", STOPPED.notified()).await;
    client.call_with("panic", json!({})).await.assert_error(-32603, "panicked");
}
