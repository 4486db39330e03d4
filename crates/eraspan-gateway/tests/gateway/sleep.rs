use std::path::Path;
use std::time::Duration;

use eraspan::Era;
use eraspan_gateway::Config;
use serde_json::json;
use tokio::time::sleep;

use crate::support::{Client, ERAS, Mock};

const MINUTE: Duration = Duration::from_secs(60);

fn rich() -> Mock {
    Mock { prompts: vec!["hi"], resources: vec!["x://1"], ..Mock::named("a") }
}

async fn connect(era: Era, mock: &Mock, lazy_folder: Option<&Path>) -> Client {
    let mut options = mock.options();
    (options.idle_timeout, options.lazy_folder) = (Some(MINUTE), lazy_folder.map(Path::to_owned));
    Client::connect(era, Config::default().with_server("a", options)).await
}

async fn list_everything(client: &mut Client) {
    assert_eq!(client.tools().await, ["a__echo"]);
    assert_eq!(client.listed("prompts/list", "prompts", "name").await, ["a__hi"]);
    assert_eq!(client.listed("resources/list", "resources", "uri").await, ["x://1"]);
    assert_eq!(client.listed("resources/templates/list", "resourceTemplates", "uriTemplate").await, [""; 0]);
}

async fn call(client: &mut Client) {
    assert_eq!(client.result("tools/call", json!({"name": "a__echo"})).await["said"], "a echo");
}

#[tokio::test(start_paused = true)]
async fn an_idle_server_is_stopped_stays_listed_and_is_started_by_a_call() {
    for era in ERAS {
        let mock = rich();
        let mut client = connect(era, &mock, None).await;
        for _ in 0..3 {
            sleep(MINUTE * 3 / 4).await;
            call(&mut client).await;
        }
        sleep(MINUTE * 2).await;
        list_everything(&mut client).await;
        assert_eq!(mock.starts(), 1);
        call(&mut client).await;
        assert_eq!(mock.starts(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_keeps_a_server_running() {
    let mock = rich();
    let mut client = connect(Era::Modern, &mock, None).await;
    client.subscribe(Some("x://1")).await;
    sleep(MINUTE * 5).await;
    call(&mut client).await;
    assert_eq!(mock.starts(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lazy_server_is_listed_from_its_last_run_and_corrected_when_it_starts() {
    let (folder, first) = (tempfile::tempdir().unwrap(), rich());
    connect(Era::Modern, &first, Some(folder.path())).await.tools().await;
    sleep(Duration::from_secs(1)).await;

    let grown = Mock { tools: vec!["echo", "more"], ..rich() };
    let mut client = connect(Era::Legacy, &grown, Some(folder.path())).await;
    list_everything(&mut client).await;
    assert_eq!(grown.starts(), 0);
    assert!(client.hello["instructions"].as_str().unwrap().ends_with("# a\n\nUse a."));
    call(&mut client).await;
    client.notification("notifications/tools/list_changed").await;
    assert_eq!(client.tools().await, ["a__echo", "a__more"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_ends_right_after_its_tools_leaves_a_whole_catalogue() {
    let (folder, mock) = (tempfile::tempdir().unwrap(), Mock { slow: vec!["resources/list"], ..rich() });
    let mut client = connect(Era::Legacy, &mock, Some(folder.path())).await;
    client.tools().await;
    let gateway = client.gateway.clone();
    drop(client);
    gateway.stop().await;
    list_everything(&mut connect(Era::Legacy, &mock, Some(folder.path())).await).await;
    assert_eq!(mock.starts(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_catalogue_that_cannot_be_used_is_made_again() {
    let folder = tempfile::tempdir().unwrap();
    connect(Era::Modern, &rich(), Some(folder.path())).await.tools().await;
    sleep(Duration::from_secs(1)).await;
    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    for content in ["{ torn", r#"{"version": 3, "description": {}}"#] {
        std::fs::write(&file, content).unwrap();
        list_everything(&mut connect(Era::Modern, &rich(), Some(folder.path())).await).await;
        sleep(Duration::from_secs(1)).await;
        assert!(std::fs::read_to_string(&file).unwrap().starts_with(r#"{"version":2,"#));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lazy_server_that_was_started_for_its_lists_is_stopped_unless_nothing_could_start_it_again() {
    for (mock, starts) in [(rich(), 2), (Mock { tools: Vec::new(), ..Mock::named("a") }, 1)] {
        let (folder, mut options) = (tempfile::tempdir().unwrap(), mock.options());
        options.lazy_folder = Some(folder.path().to_owned());
        let mut client = Client::connect(Era::Legacy, Config::single("a", options)).await;
        sleep(MINUTE).await;
        for _ in 0..2 {
            client.result("tools/call", json!({"name": "echo"})).await;
            sleep(MINUTE * 5).await;
        }
        assert_eq!(mock.starts(), starts);
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_catalogue_answers_at_once_and_is_refreshed_in_the_background() {
    let folder = tempfile::tempdir().unwrap();
    connect(Era::Legacy, &rich(), Some(folder.path())).await.tools().await;
    sleep(Duration::from_secs(1)).await;
    for file in folder.path().read_dir().unwrap() {
        let file = std::fs::File::options().write(true).open(file.unwrap().path()).unwrap();
        file.set_modified(std::time::SystemTime::now() - MINUTE * 60 * 25).unwrap();
    }
    let grown = Mock { tools: vec!["echo", "more"], starts_after: MINUTE / 2, ..rich() };
    let (mut client, began) =
        (connect(Era::Legacy, &grown, Some(folder.path())).await, tokio::time::Instant::now());
    list_everything(&mut client).await;
    assert_eq!(began.elapsed(), Duration::ZERO);
    client.notification("notifications/tools/list_changed").await;
    sleep(Duration::from_secs(1)).await;
    assert_eq!(connect(Era::Legacy, &grown, Some(folder.path())).await.tools().await, ["a__echo", "a__more"]);
    assert_eq!(grown.starts(), 1);
}
