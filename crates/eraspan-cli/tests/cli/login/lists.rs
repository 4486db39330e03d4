//! Private lists, when the token that read them changes.

use std::sync::{Arc, Mutex};

use eraspan::upstream::UpstreamOptions;
use eraspan::upstream::oauth::OAuth;
use eraspan::{Change, Client};

use super::*;
use crate::support::{Listening, modern, text_of};

/// A client of a server that lists by scope, and the changes that it is told of from now on.
async fn watching_client(hosted: &Hosted) -> (Client, Arc<Mutex<Vec<Change>>>) {
    hosted.state().lists_by_scope = true;
    let mut options = UpstreamOptions::url(&hosted.url()).unwrap();
    options.protocol = "legacy".parse().unwrap();
    options.oauth = Some(OAuth::default().on_login(async |url| Ok(Some(consent(&url)))));
    let client = Client::connect(options).await.unwrap();
    let mut subscription = client.subscribe([Change::Tools]).await.unwrap();
    assert_eq!(names(&client).await, ["read"]);
    let changes = Arc::new(Mutex::new(Vec::new()));
    let heard = changes.clone();
    tokio::spawn(async move {
        while let Some(change) = subscription.next().await {
            heard.lock().unwrap().push(change);
        }
    });
    (client, changes)
}

async fn names(client: &Client) -> Vec<String> {
    client.tools().await.unwrap().iter().map(|tool| tool.name().to_string()).collect()
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.unwrap();
}

fn readings(hosted: &Hosted) -> usize {
    hosted.hits("/mcp").iter().filter(|hit| hit.json["method"] == "tools/list").count()
}

#[tokio::test]
async fn a_step_up_announces_the_tools_that_it_adds() {
    let hosted = Hosted::start();
    let (client, changes) = watching_client(&hosted).await;
    client.call_tool("write", ()).await.unwrap();
    until(|| !changes.lock().unwrap().is_empty()).await;
    assert_eq!(names(&client).await, ["read", "write"]);
}

#[tokio::test]
async fn a_refresh_announces_only_a_list_that_is_different() {
    let hosted = Hosted::start();
    let (client, changes) = watching_client(&hosted).await;
    let before = readings(&hosted);
    hosted.state().access.clear();
    client.call_tool("read", ()).await.unwrap();
    until(|| readings(&hosted) > before).await;
    assert_eq!(names(&client).await, ["read"]);
    client.call_tool("read", ()).await.unwrap();
    assert!(changes.lock().unwrap().is_empty());

    hosted.state().access.clear();
    hosted.state().refresh.values_mut().for_each(|scopes| scopes.push_str(" admin"));
    client.call_tool("read", ()).await.unwrap();
    until(|| !changes.lock().unwrap().is_empty()).await;
    assert_eq!(names(&client).await, ["read", "admin"]);
}

#[test]
fn a_new_login_reaches_the_lists_of_every_process_and_of_the_catalogue() {
    let user = User::logged_in();
    user.hosted.state().lists_by_scope = true;
    let docs = json!({"url": user.hosted.url(), "protocol": "legacy"});
    user.sandbox.write("home/mcp.json", json!({"mcpServers": {"docs": docs}}));
    let gateway = Listening::start(&mut user.command(&["serve", "--listen", "127.0.0.1:0"]));
    let post = |client: &str, method: &str, params: Value| {
        gateway.post("/mcp", &modern(1, method, params), &[("Eraspan-Client", client)]).body
    };
    let count =
        |client: &str| post(client, "tools/list", json!({}))["result"]["tools"].as_array().unwrap().len();
    let call = |client: &str, tool: &str| post(client, "tools/call", json!({"name": tool}));
    let [first, second, idle, late] = ["first", "second", "idle", "late"];
    for client in [first, second] {
        assert_eq!(text_of(&call(client, "docs__read")), "done");
    }
    assert_eq!([count(first), count(second), count(idle)], [1; 3]);

    let direct = modern(1, "tools/call", json!({"name": "write"}));
    let write = || gateway.post("/servers/docs/mcp", &direct, &[("Eraspan-Client", first)]).body;
    assert!(write().to_string().contains("more scopes (write)"));
    user.log_in();
    assert_eq!(text_of(&write()), "done");
    assert_eq!([count(first), count(second), count(idle), count(late)], [2; 4]);
}
