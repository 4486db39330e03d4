use eraspan::Era;
use serde_json::{Value, json};

use crate::resources::read;
use crate::support::{Client, ERAS, Mock, config_of};

/// The URI with which the client gets a link that this server gives.
async fn link(client: &mut Client, server: &str, uri: &str) -> String {
    let give = json!({"content": [{"type": "resource_link", "uri": uri, "name": "n"}]});
    let result = client
        .result("tools/call", json!({"name": format!("{server}__echo"), "arguments": {"give": give}}))
        .await;
    result["content"][0]["uri"].as_str().unwrap().to_owned()
}

fn having(name: &'static str, uri: &'static str) -> Mock {
    Mock { unlisted: vec![uri], ..Mock::named(name) }
}

#[tokio::test(start_paused = true)]
async fn a_link_is_rewritten_only_where_its_uri_would_lead_elsewhere() {
    for era in ERAS {
        let servers = [having("a", "x://1"), having("b", "x://1")];
        let mut client = Client::connect(era, config_of(&servers)).await;
        assert_eq!(link(&mut client, "b", "x://1").await, "x://1");
        assert_eq!(link(&mut client, "a", "x://1").await, "a+x://1");
        assert_eq!(link(&mut client, "b", "x://1").await, "x://1");
        assert_eq!(read(&mut client, "x://1").await, "b x://1");
        assert_eq!(servers[0].count("resources/read"), 0);
        assert_eq!(read(&mut client, "a+x://1").await, "a x://1");
    }
}

#[tokio::test(start_paused = true)]
async fn embedded_resources_and_prompts_are_rewritten_and_nothing_else_is() {
    let listing = |name| Mock { resources: vec!["x://1"], prompts: vec!["hi"], ..Mock::named(name) };
    let mut client = Client::connect(Era::Legacy, config_of(&[listing("a"), listing("b")])).await;
    let result = |uri: &str| {
        let embedded = json!({"type": "resource", "resource": {"uri": uri, "text": "x://1"}});
        json!({"content": [{"type": "text", "text": "\"resource x://1"}, embedded], "messages": [{"role": "user", "content": embedded}]})
    };
    for (method, name) in [("tools/call", "b__echo"), ("prompts/get", "b__hi")] {
        let given: Value =
            client.result(method, json!({"name": name, "arguments": {"give": result("x://1")}})).await;
        assert_eq!(given, result("b+x://1"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_outranks_anothers_template_unless_both_servers_have_that() {
    let any_file = |name| Mock { templates: vec!["file:///{path}"], ..Mock::named(name) };
    let servers = [any_file("a"), any_file("twin"), having("b", "file:///b")];
    let mut client = Client::connect(Era::Modern, config_of(&servers)).await;
    assert_eq!(link(&mut client, "b", "file:///b").await, "file:///b");
    assert_eq!(read(&mut client, "file:///b").await, "b file:///b");
    assert_eq!(link(&mut client, "twin", "file:///c").await, "twin+file:///c");
    assert_eq!(read(&mut client, "file:///c").await, "a file:///c");
}

#[tokio::test(start_paused = true)]
async fn the_link_of_a_server_with_no_resources_stays_as_it_is_and_reaches_no_bystander() {
    let other = Mock { resources: vec!["x://1"], ..Mock::named("a") };
    let mut client = Client::connect(Era::Modern, config_of(&[other.clone(), Mock::named("b")])).await;
    for uri in ["https://files.invalid/?signature=1", "x://1"] {
        assert_eq!(link(&mut client, "b", uri).await, uri);
    }
    assert!(
        client.request("resources/read", json!({"uri": "https://files.invalid/?signature=1"})).await["error"]
            .is_object()
    );
    assert_eq!(other.count("resources/read"), 0);
    assert_eq!(read(&mut client, "x://1").await, "a x://1");
}

#[tokio::test(start_paused = true)]
async fn a_link_keeps_its_meaning_when_another_server_lists_its_uri_later() {
    let later = Mock { resources: vec!["z://1"], added: vec!["x://1"], ..Mock::named("a") };
    let mut client = Client::connect(Era::Modern, config_of(&[later, having("b", "x://1")])).await;
    assert_eq!(link(&mut client, "b", "x://1").await, "x://1");
    client.result("tools/call", json!({"name": "a__echo"})).await;
    assert_eq!(client.listed("resources/list", "resources", "uri").await, ["z://1", "a+x://1"]);
    assert_eq!(read(&mut client, "x://1").await, "b x://1");
}

#[tokio::test(start_paused = true)]
async fn a_signed_link_reaches_no_other_server_by_its_template_or_after_it_is_forgotten() {
    const SIGNED: &str = "https://files.invalid/x?signature=1";
    let by_template = Mock { templates: vec!["https://{+rest}"], ..Mock::named("a") };
    let by_scheme = Mock { resources: vec!["https://a.invalid/"], ..Mock::named("a") };
    for (other, is_remembered) in [(by_template, true), (by_scheme, false)] {
        let mut client = Client::connect(Era::Modern, config_of(&[other.clone(), Mock::named("b")])).await;
        if is_remembered {
            assert_eq!(link(&mut client, "b", SIGNED).await, SIGNED);
        }
        assert!(client.request("resources/read", json!({"uri": SIGNED})).await["error"].is_object());
        assert_eq!(other.count("resources/read"), 0);
    }
}
