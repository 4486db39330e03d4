use std::time::Duration;

use eraspan::Era;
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

async fn read(client: &mut Client, uri: &str) -> String {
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
async fn an_unlisted_uri_is_tried_at_each_server() {
    for (era, code) in [(Era::Legacy, -32002), (Era::Modern, -32602)] {
        let [first, _] = twins();
        let servers =
            [first, Mock::named("no-resources"), Mock { unlisted: vec!["z://hidden"], ..Mock::named("c") }];
        let mut client = Client::connect(era, config_of(&servers)).await;
        assert_eq!(read(&mut client, "z://hidden").await, "c z://hidden");
        let error = client.request("resources/read", json!({"uri": "z://none"})).await["error"].take();
        assert_eq!((&error["code"], &error["data"]["uri"]), (&json!(code), &json!("z://none")));
    }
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

#[tokio::test(start_paused = true)]
async fn a_hung_server_hardly_delays_an_unlisted_uri_of_another() {
    let hung = Mock { resources: vec!["x://1"], ..Mock::named("hung") };
    let other = Mock { unlisted: vec!["z://1"], ..Mock::named("b") };
    let mut client = Client::connect(Era::Legacy, config_of(&[hung.clone(), other])).await;
    client.result("resources/list", json!({})).await;
    client.result("resources/templates/list", json!({})).await;
    hung.is_frozen.store(true, std::sync::atomic::Ordering::Relaxed);
    let began = Instant::now();
    assert_eq!(read(&mut client, "z://1").await, "b z://1");
    client.subscribe(Some("z://1")).await;
    assert_eq!(began.elapsed().as_secs(), 4);
}
