//! Servers that are merged into another, or mounted in it.

use eraspan::server::{ChangeToken, Prompt, Resource, Server, State, Tool};
use eraspan::{Change, ListKind, testing};

use crate::support::*;

fn shop(region: &'static str) -> Server {
    let tell = async |region: State<&'static str>, tax: State<u8>| format!("{} {}", *region, *tax);
    let grow = async |server: Server| server.add(Tool::new("grown", "Came later.", async || "grown"));
    Server::new("shop", "1")
        .state(region)
        .with(Tool::new("tell", "Tells.", tell).task_required())
        .with(Tool::new("grow", "Adds a tool.", grow))
        .with(Prompt::new("tell", "Tells.", tell))
}

async fn names(client: &eraspan::Client) -> String {
    client.tools().await.unwrap().iter().map(|tool| tool.name()).collect::<Vec<_>>().join(" ")
}

#[tokio::test(start_paused = true)]
async fn mounted_servers_keep_their_own_state_and_share_the_outer_one() {
    for era in ERAS {
        let world = Server::new("world", "1").mount("us", shop("us"));
        let server = Server::new("all", "1")
            .merge(shop("home"))
            .mount("eu", shop("eu"))
            .mount("far", world)
            .state(7_u8);
        let client = testing::connect(server, era).await.unwrap();
        assert_eq!(names(&client).await, "tell grow eu__tell eu__grow far__us__tell far__us__grow");
        for (name, text) in [("tell", "home 7"), ("eu__tell", "eu 7"), ("far__us__tell", "us 7")] {
            assert_eq!(client.call_tool(name, ()).await.unwrap().text(), text);
            assert_eq!(client.get_prompt(name, ()).await.unwrap().messages()[0].text(), text);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_mounted_server_changes_later_shows_in_the_outer_one() {
    for era in ERAS {
        let token = ChangeToken::new();
        let inner = shop("eu").with(Resource::new("shop://stock", "stock", async || "full").changes(&token));
        let outer = Server::new("all", "1").state(7_u8).mount("eu", inner.clone());
        let client = testing::connect(outer.clone(), era).await.unwrap();
        let stock = Change::Resource("shop://stock".into());
        let mut changes = client.subscribe([Change::Tools, stock.clone()]).await.unwrap();
        token.changed();
        assert_eq!(soon("the update", changes.next()).await, Some(stock));

        client.call_tool("eu__grow", ()).await.unwrap();
        assert_eq!(soon("the change", changes.next()).await, Some(Change::Tools));
        assert_eq!(client.call_tool("eu__grown", ()).await.unwrap().text(), "grown");
        assert!(!client.call_tool("eu__grow", ()).await.unwrap().is_error());

        outer.add(Tool::new("eu__tell", "Replaces.", async || "outer")).unwrap();
        assert!(inner.remove(ListKind::Tools, "tell") && inner.remove(ListKind::Tools, "grown"));
        quiet().await;
        assert_eq!(names(&client).await, "eu__tell eu__grow");
        assert_says(
            inner.add(Tool::new("tell", "Collides.", async || ())).unwrap_err(),
            "already has \"eu__tell\"",
        );
        assert!(!inner.remove(ListKind::Tools, "tell"));
    }
}

#[test]
fn a_state_that_no_server_has_is_found() {
    assert_says(
        Server::new("all", "1").mount("eu", shop("eu")).check().unwrap_err(),
        "\"eu__tell\" cannot be served",
    );
}

#[test]
#[should_panic = "already has \"tell\"; it comes from \"shop\"; rename it, or mount"]
fn a_name_that_both_have_stops_the_program() {
    _ = shop("eu").merge(shop("us"));
}

#[test]
#[should_panic = "this one has '/'"]
fn a_prefix_that_spoils_a_name_stops_the_program() {
    _ = Server::new("all", "1").mount("/eu", shop("eu"));
}

#[test]
#[should_panic = "cannot contain itself"]
fn a_server_cannot_contain_itself() {
    let inner = shop("eu");
    let outer = Server::new("all", "1").mount("eu", inner.clone());
    _ = inner.mount("all", outer);
}
