use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use eraspan::server::{HandlerResult, State, Tool, blocking};
use eraspan::{Caller, Era};
use eraspan_context::store::{MemoryStore, SqliteStore};
use eraspan_context::testing::Harness;
use eraspan_context::{
    Address, App, Context, Draft, Hook, HookKind, Host, Observed, Provided, Provider, Runtime, View,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Log, server, within};

type Trace = Arc<Mutex<Vec<String>>>;

/// Gives the surface and the host that it saw.
struct Seen<const IS_FIRST: bool>(Trace);

impl<const IS_FIRST: bool> Provider for Seen<IS_FIRST> {
    const KEY: &str = if IS_FIRST { "a" } else { "b" };
    type Value = String;

    async fn provide(&self, view: View) -> HandlerResult<String> {
        self.0.lock().push(Self::KEY.into());
        tokio::task::yield_now().await;
        self.0.lock().push("done".into());
        let host = serde_json::to_value(&view.identity().host)?;
        let host = host["value"]["name"].as_str().or(host["reason"].as_str()).unwrap();
        match host {
            "failing" => Err("no luck".into()),
            "panicking" => panic!("no luck"),
            _ => Ok(format!("{:?} {host}", view.invocation().kind)),
        }
    }
}

fn harness(trace: &Trace) -> Harness<impl Sized + use<>> {
    async fn tool(_: Value, _: Caller, seen: Provided<Seen<false>>, _: Provided<Seen<true>>) -> String {
        seen.to_string()
    }
    async fn hook(_: Hook, seen: Provided<Seen<true>>) -> HandlerResult<Option<String>> {
        Ok(Some(seen.to_string()))
    }
    async fn script(words: Vec<String>, seen: Provided<Seen<true>>) -> HandlerResult<ExitCode> {
        Err(format!("{} {}", *seen, words.concat()).into())
    }
    let runtime =
        Runtime::new("test").provider(Seen::<false>(trace.clone())).provider(Seen::<true>(trace.clone()));
    let seen = Tool::new("seen", "", runtime.handler(tool)).input_schema(json!({"type": "object"}));
    let server = server().with(seen).with(Tool::new("plain", "", async || "plain"));
    Harness::new(App::new(runtime, server).on(HookKind::Prompt, hook).script("seen", "", script))
}

fn prompt() -> Value {
    json!({"hook_event_name": "UserPromptSubmit", "session_id": "root", "turn_id": "1"})
}

#[tokio::test]
async fn providers_run_once_each_in_order_on_every_surface() {
    let trace = Trace::default();
    let harness = harness(&trace);
    for era in [Era::Legacy, Era::Modern] {
        let client = harness.connect(era).await.unwrap();
        assert_eq!(client.call_tool("seen", ()).await.unwrap().text(), "Mcp eraspan");
    }
    assert_eq!(harness.command("seen", ()).await.unwrap().text(), "Command unsupported-surface");
    assert_eq!(harness.script("seen", &["x"]).await.unwrap_err().to_string(), "Script unsupported-surface x");
    let output = json!({"hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": "Hook codex"}});
    assert_eq!(harness.hook(prompt()).await.unwrap(), Some(output));
    assert_eq!(*trace.lock(), ["a", "done", "b", "done"].repeat(5));
}

#[tokio::test]
async fn a_tool_with_no_context_runs_no_provider_and_opens_no_store() {
    let (trace, folder) = (Trace::default(), tempfile::tempdir().unwrap());
    let harness = harness(&trace).store(SqliteStore::new(folder.path().join("store")));
    let client = harness.connect(Era::Modern).await.unwrap();
    assert_eq!(client.call_tool("plain", ()).await.unwrap().text(), "plain");
    assert_eq!((trace.lock().len(), folder.path().read_dir().unwrap().count()), (0, 0));
}

#[tokio::test]
async fn the_first_failure_names_its_provider_and_nothing_follows_it() {
    for (host, why) in [("failing", "no luck"), ("panicking", "it panicked")] {
        let (trace, store) = (Trace::default(), MemoryStore::new());
        let draft = Draft::new(Address::conversation("root"), "wait");
        within(&store, "one", async |context| context.notices().publish(draft).await.unwrap()).await;
        let failing = harness(&trace).store(store.clone());
        let failing = failing.identity(move |identity| identity.host = Observed::native(Host::new(host)));
        let result = failing.command("seen", ()).await.unwrap();
        assert_eq!((result.is_error(), result.text()), (true, format!("the provider \"a\" failed: {why}")));
        assert_eq!(*trace.lock(), ["a", "done"]);
        failing.hook(prompt()).await.unwrap_err();
        let output = harness(&trace).store(store).hook(prompt()).await.unwrap().unwrap();
        assert!(output.to_string().contains("wait"), "{output}");
    }
}

#[tokio::test]
async fn a_finished_value_takes_its_providers_place() {
    let trace = Trace::default();
    let harness = harness(&trace).provided::<Seen<false>>("given".into());
    assert_eq!(harness.command("seen", ()).await.unwrap().text(), "given");
    assert_eq!(*trace.lock(), ["a", "done"]);
}

#[tokio::test(start_paused = true)]
async fn handles_close_when_the_handler_returns_fails_or_is_cancelled() {
    let kept = Arc::new(Mutex::new(None::<Context>));
    let slot = kept.clone();
    let script = move |words: Vec<String>, context: Context| {
        *slot.lock() = Some(context);
        async move {
            match &*words[0] {
                "return" => Ok(ExitCode::SUCCESS),
                "fail" => Err("failed".into()),
                _ => std::future::pending().await,
            }
        }
    };
    let harness = Harness::new(App::new(Runtime::new("test"), server()).script("keep", "", script));
    for end in ["return", "fail", "hang"] {
        _ = tokio::time::timeout(Duration::from_secs(1), harness.script("keep", &[end])).await;
        let context = kept.lock().take().unwrap();
        assert_eq!(context.is_cancelled(), end == "hang");
        assert!(context.notices().inbox().await.unwrap_err().to_string().contains("has ended"));
        context.state::<Log>().dispatch("key", "late".into()).await.unwrap_err();
    }
}

#[tokio::test]
async fn a_named_list_of_providers_serves_a_blocking_handler_whose_state_is_checked() {
    fn runtime() -> Runtime<eraspan_context::providers![Seen<true>, Seen<false>]> {
        Runtime::new("test")
            .provider(Seen::<true>(Trace::default()))
            .provider(Seen::<false>(Trace::default()))
    }
    let runtime = runtime();
    let tell = |seen: Provided<Seen<true>>, count: State<u8>| format!("{} {}", *seen, *count);
    let server =
        eraspan::Server::new("test", "1").with(Tool::new("t", "Tells.", runtime.handler(blocking(tell))));
    let harness = Harness::new(App::new(runtime, server.clone()));
    assert!(harness.command("t", ()).await.unwrap_err().to_string().contains("no state of type u8"));
    _ = server.state(7_u8);
    assert_eq!(harness.command("t", ()).await.unwrap().text(), "Command unsupported-surface 7");
}
