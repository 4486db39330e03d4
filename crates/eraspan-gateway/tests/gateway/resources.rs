use std::time::Duration;

use eraspan::Era;
use eraspan::upstream::UpstreamOptions;
use eraspan_gateway::Config;
use serde_json::json;
use tokio::time::Instant;

use crate::support::{Client, ERAS, Mock, config_of};

fn twins() -> [Mock; 2] {
    ["a", "b"].map(|name| Mock {
        resources: vec!["x://1"],
        templates: vec!["x://items/{id}"],
        ..Mock::named(name)
    })
}

pub async fn read(client: &mut Client, uri: &str) -> String {
    let content = client.result("resources/read", json!({"uri": uri})).await["contents"][0].take();
    assert_eq!(content["uri"], uri);
    content["text"].as_str().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_uri_that_two_servers_have_is_offered_under_an_alias() {
    for era in ERAS {
        let mut client = Client::connect(era, config_of(&twins())).await;
        assert_eq!(read(&mut client, "b+x://1").await, "b x://1");
        assert_eq!(read(&mut client, "x://1").await, "a x://1");
        assert_eq!(read(&mut client, "b+x://items/7").await, "b x://items/7");
        assert_eq!(client.listed("resources/list", "resources", "uri").await, ["x://1", "b+x://1"]);
        let reference = json!({"ref": {"type": "ref/resource", "uri": "b+x://items/{id}"}});
        assert_eq!(client.result("completion/complete", reference).await["said"], "b x://items/{id}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_carries_the_alias_and_comes_only_from_its_owner() {
    for era in ERAS {
        let mut client = Client::connect(era, config_of(&twins())).await;
        client.subscribe(Some("b+x://1")).await;
        for name in ["a__echo", "b__echo"] {
            client.result("tools/call", json!({"name": name, "arguments": {"touch": "x://1"}})).await;
        }
        assert_eq!(client.notification("notifications/resources/updated").await["uri"], "b+x://1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_goes_by_template_before_any_server_is_tried() {
    let (first, second) = (
        Mock { unlisted: vec!["y://items/1"], ..Mock::named("a") },
        Mock { templates: vec!["y://items/{id}"], ..Mock::named("b") },
    );
    let mut client = Client::connect(Era::Modern, config_of(&[first, second])).await;
    assert_eq!(read(&mut client, "y://items/1").await, "b y://items/1");
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_uri_goes_only_to_a_server_that_alone_could_have_it() {
    for (era, code) in [(Era::Legacy, -32002), (Era::Modern, -32602)] {
        let [first, _] = twins();
        let hidden =
            Mock { resources: vec!["z://1"], unlisted: vec!["z://hidden", "y://hidden"], ..Mock::named("c") };
        let mut client = Client::connect(era, config_of(&[Mock::named("none"), hidden.clone()])).await;
        assert_eq!(read(&mut client, "y://hidden").await, "c y://hidden");

        let mut client = Client::connect(era, config_of(&[first.clone(), hidden.clone()])).await;
        assert_eq!(read(&mut client, "z://hidden").await, "c z://hidden");
        let error = client.request("resources/read", json!({"uri": "y://hidden"})).await["error"].take();
        assert_eq!((&error["code"], &error["data"]["uri"]), (&json!(code), &json!("y://hidden")));
        assert!(error["message"].as_str().unwrap().ends_with("a+y://hidden or c+y://hidden"), "{error}");
        assert_eq!(read(&mut client, "c+y://hidden").await, "c y://hidden");
        assert_eq!((first.count("resources/read"), hidden.count("resources/read")), (0, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn the_template_that_fixes_most_wins_and_a_tie_is_an_error() {
    let with = |name, templates| Mock { templates, ..Mock::named(name) };
    let servers =
        [with("a", vec!["db://{table}"]), with("b", vec!["db://{name}{?query}", "db://users/{id}"])];
    let mut client = Client::connect(Era::Legacy, config_of(&servers)).await;
    assert_eq!(read(&mut client, "db://users/7").await, "b db://users/7");
    assert!(client.request("resources/read", json!({"uri": "db://orders"})).await["error"].is_object());
    assert_eq!(servers[0].count("resources/read"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_down_keeps_the_uris_of_its_catalogue() {
    let (folder, [prod, test]) = (tempfile::tempdir().unwrap(), twins());
    let config = |mut options: UpstreamOptions| {
        options.lazy_folder = Some(folder.path().to_owned());
        Config::default().with_server("a", options).with_server("b", test.options())
    };
    let mut client = Client::connect(Era::Legacy, config(prod.options())).await;
    read(&mut client, "x://1").await;
    client.gateway.stop().await;

    let down = UpstreamOptions::streams(|| (tokio::io::empty(), tokio::io::sink()));
    let mut client = Client::connect(Era::Legacy, config(down)).await;
    client.request("tools/call", json!({"name": "a__echo"})).await;
    for uri in ["x://1", "x://items/7"] {
        let error = client.request("resources/read", json!({"uri": uri})).await["error"].take();
        assert!(error["message"].as_str().unwrap().contains("server \"a\""), "{error}");
    }
    assert_eq!(client.listed("resources/list", "resources", "uri").await, ["b+x://1"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_cannot_list_a_uri_under_anothers_alias() {
    let first = Mock { resources: vec!["b+x://1"], ..Mock::named("a") };
    let second = Mock { unlisted: vec!["x://1"], ..Mock::named("b") };
    let mut client = Client::connect(Era::Legacy, config_of(&[first, second])).await;
    assert_eq!(client.listed("resources/list", "resources", "uri").await, ["a+b+x://1"]);
    assert_eq!(read(&mut client, "b+x://1").await, "b x://1");
    assert_eq!(read(&mut client, "a+b+x://1").await, "a b+x://1");
}

#[tokio::test(start_paused = true)]
async fn not_found_is_not_said_while_a_server_is_down() {
    let down = Mock { starts_after: Duration::from_secs(500), ..Mock::named("down") };
    let [first, _] = twins();
    let mut client = Client::connect(Era::Legacy, config_of(&[first, down])).await;
    let error = client.request("resources/read", json!({"uri": "z://none"})).await["error"].take();
    assert!(error["code"] == -32603 && error["message"].as_str().unwrap().contains("\"down\""), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_delays_reads_by_anothers_template_briefly_and_once() {
    let starting = Mock { starts_after: Duration::from_secs(500), ..Mock::named("b") };
    let deaf = Mock {
        resources: vec!["z://1"],
        ignored: vec!["resources/list", "resources/templates/list"],
        ..Mock::named("b")
    };
    for slow in [starting, deaf] {
        let [first, _] = twins();
        let mut client = Client::connect(Era::Modern, config_of(&[first, slow])).await;
        for seconds in [5, 0] {
            let began = Instant::now();
            assert_eq!(read(&mut client, "x://items/7").await, "a x://items/7");
            assert!(began.elapsed() <= Duration::from_secs(seconds), "{:?}", began.elapsed());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_a_server_lacks_is_not_asked_for_on_every_read() {
    let server = Mock { unlisted: vec!["z://1"], ..Mock::named("a") };
    let mut client = Client::connect(Era::Modern, config_of(std::slice::from_ref(&server))).await;
    for _ in 0..3 {
        read(&mut client, "z://1").await;
    }
    assert_eq!(
        server.methods.lock().iter().filter(|method| *method == "resources/templates/list").count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_resource_is_read_from_the_server_that_announced_it() {
    let [first, _] = twins();
    let second = Mock { resources: vec!["z://1"], added: vec!["x://items/new"], ..Mock::named("b") };
    let mut client = Client::connect(Era::Modern, config_of(&[first, second])).await;
    client.result("resources/list", json!({})).await;
    client.result("tools/call", json!({"name": "b__echo"})).await;
    assert_eq!(read(&mut client, "x://items/new").await, "b x://items/new");
}

#[tokio::test(start_paused = true)]
async fn a_scheme_that_looks_like_an_alias_is_read_as_it_is() {
    let git = Mock { unlisted: vec!["git+ssh://host/repo"], ..Mock::named("git") };
    let mut client = Client::connect(Era::Modern, config_of(&[git])).await;
    assert_eq!(read(&mut client, "git+ssh://host/repo").await, "git git+ssh://host/repo");
}

#[tokio::test(start_paused = true)]
async fn a_subscription_does_not_wait_for_one_at_another_server() {
    let deaf = Mock { resources: vec!["z://1"], ignored: vec!["resources/subscribe"], ..Mock::named("deaf") };
    let [first, _] = twins();
    let mut client = Client::connect(Era::Legacy, config_of(&[first, deaf])).await;
    let began = Instant::now();
    client.send("resources/subscribe", json!({"uri": "z://1"})).await;
    client.subscribe(Some("x://1")).await;
    assert_eq!(began.elapsed(), Duration::ZERO);
}
