//! A server's whole stack in front of a modern server in memory, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use eraspan::server::{ChangeToken, Resource, Tool};
use eraspan::upstream::UpstreamOptions;
use eraspan::{
    BoxFuture, Caller, Change, ClientCapabilities, ErrorKind, Extensions, Filter, ListKind, LogLevel,
    Notification, Object, Question, Request, Result, Revision, Server, Service, method,
};
use eraspan_core::caller::{self, Link, Profile};
use eraspan_core::{ClientId, rounds};
use eraspan_edge::http::Gate as _;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::access::Gate;
use crate::config::Config;
use crate::routing::ServerSet;

const THINKING: Duration = Duration::from_secs(120);
const URI: &str = "file:///note";

/// A user who takes long, and then accepts.
struct SlowUser;

impl Link for SlowUser {
    fn wants_progress(&self) -> bool {
        false
    }

    fn log_level(&self) -> Option<LogLevel> {
        None
    }

    fn notify(&self, _: Notification) {}

    fn ask(&self, _: &Profile, _: Question) -> Result<BoxFuture<'static, Result<Object>>> {
        Ok(Box::pin(async {
            sleep(THINKING).await;
            Ok(Object::new().with("action", "accept").with("content", Object::new()))
        }))
    }
}

fn caller_with(principal: Option<&str>, extensions: Extensions) -> Caller {
    let revision = Revision::ALL[0];
    let capabilities = ClientCapabilities::new(json!({"elicitation": {}}).into(), revision);
    let profile = Profile {
        client: ClientId::next(),
        known: None,
        revision,
        capabilities,
        info: None,
        principal: principal.map(Arc::from),
        session: None,
    };
    caller::new(Arc::new(profile), Arc::new(SlowUser), extensions)
}

fn anonymous() -> Caller {
    caller_with(None, Extensions::default())
}

/// Each running process of the server holds a clone.
#[derive(Default)]
struct Processes(Arc<()>);

impl Processes {
    fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    /// A config whose server `s` has these keys. Its tool `ask` can be finished only by the process that began it.
    fn config(&self, mut entry: Value, settings: Value, starts_after: Duration) -> Config {
        entry["command"] = "unused".into();
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mcp.json");
        std::fs::write(&file, json!({"mcpServers": {"s": entry}, "eraspan": settings}).to_string()).unwrap();
        let mut config = Config::read(&[file]).unwrap();
        let ask = async |caller: Caller| {
            caller
                .ask(Question::form_with_schema("Sure?", json!({"type": "object", "properties": {}})))
                .await
                .map(|_| "asked")
        };
        let server = Server::new("s", "1").with(Tool::new("ask", "Asks.", ask)).with(Tool::new(
            "long",
            "Says much.",
            async || "x".repeat(5_000),
        ));
        let server = server.with(Resource::new(URI, "note", async || "noted").changes(&ChangeToken::new()));
        let running = Arc::downgrade(&self.0);
        let mut options = UpstreamOptions::streams(move || {
            let ((ours, theirs), server, running) =
                (tokio::io::duplex(1 << 16), server.clone(), running.upgrade());
            tokio::spawn(async move {
                sleep(starts_after).await;
                let (input, output) = tokio::io::split(theirs);
                _ = eraspan::edge::serve_streams(Arc::new(server), Default::default(), input, output).await;
                drop(running);
            });
            tokio::io::split(ours)
        });
        options.protocol = eraspan::Era::Modern.into();
        options.idle_timeout = config.servers[0].options.as_ref().unwrap().idle_timeout;
        config.servers[0].options = Ok(options);
        config
    }

    fn start(&self, entry: Value) -> ServerSet {
        start(self.config(entry, json!({}), Duration::ZERO))
    }

    async fn reload(&self, servers: &Mutex<ServerSet>) {
        let config = self.config(json!({"args": ["changed"]}), json!({}), Duration::ZERO);
        ServerSet::update(servers, config.servers).await;
    }
}

fn start(config: Config) -> ServerSet {
    ServerSet::start(config.servers, false, &config.settings, None)
}

async fn call(service: Arc<dyn Service>, tool: &str, caller: &Caller) -> Result<String> {
    let request = Request::new(method::CALL_TOOL, Object::new().with("name", tool));
    Ok(rounds::complete(&*service, request, caller).await?.result().to_string())
}

async fn tools(service: Arc<dyn Service>, caller: &Caller) -> Vec<String> {
    let listing = rounds::complete(&*service, Request::new(ListKind::Tools.method(), Object::new()), caller)
        .await
        .unwrap();
    listing
        .result()
        .array("tools")
        .unwrap()
        .iter()
        .map(|tool| tool.to_object().unwrap().str("name").unwrap().into_owned())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn an_idle_stop_waits_for_an_open_question() {
    let processes = Processes::default();
    let servers = processes.start(json!({"idleTimeout": "1s"}));
    assert!(call(servers.root.clone(), "s__ask", &anonymous()).await.unwrap().contains("asked"));
    sleep(Duration::from_secs(5)).await;
    assert_eq!(processes.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_question_that_nobody_answers_keeps_a_process_only_until_it_expires() {
    let processes = Processes::default();
    let servers = processes.start(json!({"idleTimeout": "1s"}));
    assert!(
        tokio::time::timeout(THINKING / 2, call(servers.root.clone(), "s__ask", &anonymous())).await.is_err()
    );
    assert_eq!(processes.count(), 1);
    sleep(Question::DEFAULT_TIMEOUT).await;
    assert_eq!(processes.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_reload_waits_for_a_question_a_confirmation_and_a_slow_start() {
    let cases = [
        (json!({}), Duration::ZERO),
        (json!({"confirmTools": ["ask"]}), Duration::ZERO),
        (json!({}), Duration::from_secs(50)),
    ];
    for (entry, starts_after) in cases {
        let (processes, caller) = (Processes::default(), anonymous());
        let servers = start(processes.config(entry, json!({}), starts_after));
        let (root, servers) = (servers.root.clone(), Mutex::new(servers));
        let (result, ()) = tokio::join!(call(root, "s__ask", &caller), async {
            sleep(Duration::from_secs(5)).await;
            processes.reload(&servers).await;
        });
        assert!(result.unwrap().contains("asked"));
        sleep(Duration::from_secs(5)).await;
        assert_eq!(processes.count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_are_being_routed_during_a_reload_reach_the_new_process() {
    let (processes, caller) = (Processes::default(), anonymous());
    let behind_a_slow_one = |entry| {
        let mut config = processes.config(json!({}), json!({}), Duration::from_secs(50));
        (config.servers[0].name, config.servers[0].prefix) = ("slow".into(), "slow".into());
        config.servers.extend(processes.config(entry, json!({}), Duration::ZERO).servers);
        config
    };
    let servers = start(behind_a_slow_one(json!({})));
    let (root, alias) = (servers.root.clone(), format!("s+{URI}"));
    let servers = Mutex::new(servers);
    let read = Request::new(method::READ_RESOURCE, Object::new().with("uri", &*alias));
    let (updates, mut updated) = tokio::sync::mpsc::channel(8);
    let sink =
        Arc::new(move |update: &eraspan::Announcement| updates.try_send(update.change().clone()).unwrap());
    let (result, watch, ()) = tokio::join!(
        rounds::complete(&*root, read, &caller),
        root.watch(Filter::from_iter([Change::Resource(alias.clone())]), sink, &caller),
        async {
            sleep(Duration::from_secs(5)).await;
            ServerSet::update(&servers, behind_a_slow_one(json!({"args": ["changed"]})).servers).await;
        }
    );
    assert!(result.unwrap().result().to_string().contains("noted"));
    assert!(watch.as_ref().unwrap().refusal().is_none());
    assert_eq!(tokio::time::timeout(THINKING, updated.recv()).await, Ok(Some(Change::Resource(alias))));
}

#[tokio::test(start_paused = true)]
async fn a_pattern_that_matches_no_tool_is_reported_though_no_client_lists() {
    let processes = Processes::default();
    let servers = processes.start(json!({"excludeTools": ["aks"]}));
    call(servers.servers[0].stack.clone(), "long", &anonymous()).await.unwrap();
    assert!(servers.facilities.events.recent(10, None).to_string().contains("matches none of its tools"));
}

#[tokio::test(start_paused = true)]
async fn both_endpoints_apply_the_same_layers() {
    let (processes, caller) = (Processes::default(), anonymous());
    let servers = processes.start(json!({"excludeTools": ["ask"], "maxResultChars": 1_000}));
    let endpoints: [(Arc<dyn Service>, &str); 2] =
        [(servers.root.clone(), "s__"), (servers.servers[0].stack.clone(), "")];
    for (endpoint, prefix) in endpoints {
        assert_eq!(tools(endpoint.clone(), &caller).await, [format!("{prefix}long")]);
        assert!(
            call(endpoint.clone(), &format!("{prefix}ask"), &caller)
                .await
                .unwrap_err()
                .to_string()
                .contains("unknown tool")
        );
        assert!(
            call(endpoint, &format!("{prefix}long"), &caller)
                .await
                .unwrap()
                .contains("cut to 1000 of its 5000")
        );
    }
    assert_eq!(servers.servers[0].meter.errors(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_rule_hides_a_tool_under_the_clients_name_and_a_reload_ends_a_call() {
    let processes = Processes::default();
    let allowing = |tool: &str| {
        let auth = json!({"tokens": {"ann": "a-long-token-for-ann"}, "principals": {"ann": {"servers": {"s": [tool]}}}});
        processes.config(json!({}), json!({"auth": auth}), Duration::ZERO)
    };
    let config = allowing("ask");
    let gate = Gate::new(&config.settings, ([127, 0, 0, 1], 1).into(), None);
    let (head, ()) = http::Request::new(()).into_parts();
    let mut extensions = Extensions::default();
    extensions.insert(gate.admit(&head, Some("a-long-token-for-ann"), Some(""), None).await.unwrap());
    let (servers, ann) = (start(config), caller_with(Some("ann"), extensions));
    assert_eq!(tools(servers.root.clone(), &ann).await, ["s__ask"]);
    assert_eq!(tools(servers.servers[0].stack.clone(), &ann).await, ["ask"]);
    let refusal = call(servers.root.clone(), "s__long", &ann).await.unwrap_err();
    assert!(refusal.to_string().contains("unknown tool \"s__long\""), "{refusal}");

    let slow = start(processes.config(json!({}), json!({}), Duration::from_secs(50)));
    let (result, _) = tokio::join!(call(slow.servers[0].stack.clone(), "ask", &ann), async {
        sleep(Duration::from_secs(5)).await;
        gate.reload(&allowing("long").settings)
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Unauthorized);
    assert_eq!(slow.servers[0].meter.errors(), 1);
}
