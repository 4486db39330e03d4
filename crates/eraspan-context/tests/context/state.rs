use eraspan::server::{HandlerResult, Tool};
use eraspan_context::store::MemoryStore;
use eraspan_context::testing::Harness;
use eraspan_context::{App, Context, DispatchError, Lifetime, Reducer, Runtime};
use serde::{Deserialize, Serialize};

use crate::support::{Log, server, within};

#[tokio::test]
async fn a_key_replays_its_first_result_and_conflicts_change_nothing() {
    within(&MemoryStore::new(), "one", async |context| {
        let log = context.state::<Log>();
        assert_eq!(log.read().await.unwrap().revision, 0);
        log.dispatch("a", "first".into()).await.unwrap();
        log.dispatch_at(1, "b", "second".into()).await.unwrap();
        let replay = log.dispatch_at(0, "a", "first".into()).await.unwrap();
        assert_eq!((replay.revision, replay.output, replay.is_replay), (1, 1, true));
        assert!(matches!(log.dispatch("a", "other".into()).await, Err(DispatchError::KeyConflict)));
        assert!(matches!(log.dispatch_at(1, "c", "x".into()).await, Err(DispatchError::RevisionConflict(2))));
        assert_eq!(log.read().await.unwrap().state.0, ["first", "second"]);
    })
    .await;
}

#[tokio::test]
async fn an_event_or_a_state_over_its_limit_commits_nothing() {
    within(&MemoryStore::new(), "one", async |context| {
        let log = context.state::<Log>();
        let refusal = async |size| log.dispatch("key", "x".repeat(size)).await.unwrap_err().to_string();
        assert!(refusal(70_000).await.contains("the event has 70002 bytes, and the limit is 65536"));
        for key in 0..17 {
            log.dispatch(&key.to_string(), "x".repeat(60_000)).await.unwrap();
        }
        assert!(refusal(60_000).await.contains("the limit is 1048576"));
        assert_eq!(log.dispatch("key", "fits".into()).await.unwrap().revision, 18);
    })
    .await;
}

#[derive(Default, Serialize, Deserialize)]
struct Count<const IS_BRIEF: bool>(usize);

impl<const IS_BRIEF: bool> Reducer for Count<IS_BRIEF> {
    const NAME: &str = "log";
    const LIFETIME: Lifetime = if IS_BRIEF { Lifetime::Request } else { Lifetime::Process };
    type Event = ();
    type Output = usize;

    fn reduce(&mut self, (): &()) -> usize {
        self.0 += 1;
        self.0
    }
}

#[tokio::test]
async fn each_lifetime_has_its_own_value() {
    let runtime = Runtime::new("test");
    let count = runtime.handler(async |context: Context| -> HandlerResult<String> {
        let key = &context.invocation().id;
        let of_request = context.state::<Count<true>>().dispatch(key, ()).await?.output;
        let of_process = context.state::<Count<false>>().dispatch(key, ()).await?.output;
        let durable = context.state::<Log>().read().await?.revision;
        Ok(format!("{of_request} {of_process} {durable} {}", context.process().hits))
    });
    let harness = Harness::new(App::new(runtime, server().with(Tool::new("count", "", count))));
    for expected in ["1 1 0 1", "1 2 0 2"] {
        assert_eq!(harness.command("count", ()).await.unwrap().text(), expected);
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Joined(String);

impl Reducer for Joined {
    const NAME: &str = Log::NAME;
    const LIFETIME: Lifetime = Lifetime::Durable;
    const VERSION: u32 = 2;
    type Event = char;
    type Output = ();

    fn reduce(&mut self, letter: &char) {
        self.0.push(*letter);
    }

    fn migrate(_: u32, stored: serde_json::Value) -> HandlerResult<Joined> {
        Ok(Joined(serde_json::from_value::<Log>(stored)?.0.concat()))
    }
}

#[tokio::test]
async fn an_older_state_is_migrated_and_a_newer_one_is_refused() {
    within(&MemoryStore::new(), "one", async |context| {
        context.state::<Log>().dispatch("a", "old".into()).await.unwrap();
        context.state::<Joined>().dispatch("b", '!').await.unwrap();
        let read = context.state::<Joined>().read().await.unwrap();
        assert_eq!((read.revision, &*read.state.0), (2, "old!"));
        assert!(context.state::<Log>().read().await.unwrap_err().to_string().contains("upgrade"));
    })
    .await;
}
