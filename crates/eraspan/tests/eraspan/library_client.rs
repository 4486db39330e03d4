//! The typed client, against servers that speak raw JSON.

use std::error::Error;
use std::time::Duration;

use eraspan::upstream::Command;
use eraspan::{Change, Client, ErrorKind, Revision, testing};

use crate::support::*;

async fn connect(server: &Server) -> Client {
    Client::connect(server.options()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn it_reports_the_era_the_revision_and_why() {
    for (era, found, revision) in
        [(Legacy, eraspan::Era::Legacy, LEGACY), (Modern, eraspan::Era::Modern, MODERN)]
    {
        let client = connect(&Server::new(era)).await;
        assert_eq!(
            (client.era(), client.revision().name(), client.transport()),
            (found, revision, Transport::Stdio)
        );
        assert_says(client.reason(), DISCOVER);
    }
}

#[tokio::test(start_paused = true)]
async fn the_harness_calls_a_server_in_every_revision() {
    let tool =
        eraspan::server::Tool::new("t", "Tells.", async |caller: eraspan::Caller| caller.revision().name());
    let server = serving(tool);
    for revision in Revision::ALL.iter().copied() {
        let client = testing::connect(server.clone(), revision).await.unwrap();
        assert_eq!(client.call_tool("t", ()).await.unwrap().text(), revision.name());
    }
}

#[tokio::test(start_paused = true)]
async fn typed_results_keep_what_we_do_not_know() {
    for era in ERAS {
        let server = Server::plain(era);
        let tool = json!({"name": "t", "inputSchema": {"type": "object"}, "x-vendor": [1]});
        server.answers("tools/list", json!({"tools": [tool]}));
        let client = connect(&server).await;
        assert_eq!(json!(client.tools().await.unwrap()), json!([tool]));

        let call = tokio::spawn(client.call_tool("t", ()).meta("a/b", 1).into_future());
        let sent = server.next(CALL).await;
        assert_eq!(sent.meta()["a/b"], 1);
        let result = r#"{"content":[{"type":"hologram"}],"x-id":123456789012345678901234567890}"#;
        server.send(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, sent["id"]));
        let result = call.await.unwrap().unwrap();
        assert_eq!(result.content()[0].kind(), "hologram");
        assert_eq!(result.raw().get("x-id").unwrap().to_string(), "123456789012345678901234567890");
    }
}

#[tokio::test(start_paused = true)]
async fn any_method_can_be_sent() {
    for era in ERAS {
        let server = Server::plain(era);
        server.on("vendor/double", |call| {
            Some(success(&call["id"], json!({"twice": [call["params"]["n"], call["params"]["n"]]})))
        });
        let result = connect(&server).await.request("vendor/double", json!({"n": 2})).await.unwrap();
        assert_eq!(json!(result)["twice"], json!([2, 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_comes_whole_and_is_kept_for_its_ttl() {
    let server = Server::plain(Modern);
    server.on("tools/list", |list| {
        let mut page = match list["params"]["cursor"].as_str() {
            None => json!({"tools": [tool("a")], "nextCursor": "b"}),
            Some(cursor) => json!({"tools": [tool(cursor)]}),
        };
        (page["ttlMs"], page["cacheScope"]) = (60_000.into(), "private".into());
        Some(success(&list["id"], page))
    });
    let client = connect(&server).await;
    for (wait, pages_read) in [(0, 2), (59, 2), (2, 4)] {
        pass(wait).await;
        let tools = client.tools().await.unwrap();
        assert_eq!(tools.iter().map(|tool| tool.name()).collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(server.count("tools/list"), pages_read);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_read_again_once_its_change_is_announced() {
    for era in ERAS {
        let server = Server::new(era);
        let client = connect(&server).await;
        let mut changes = client.subscribe([Change::Tools]).await.unwrap();
        assert_eq!(client.tools().await.unwrap().len(), 1);
        server.answers("tools/list", json!({"tools": []}));
        assert_eq!(client.tools().await.unwrap().len(), 1);
        server.announce(TOOLS_CHANGED, json!({}));
        assert_eq!(soon("a change", changes.next()).await, Some(Change::Tools));
        assert_eq!(client.tools().await.unwrap().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_survives_a_reconnect_and_ends_with_the_client() {
    let change = Change::Resource("a:b".into());
    for era in ERAS {
        let server = Server::new(era);
        let client = connect(&server).await;
        let mut changes = client.subscribe([change.clone()]).await.unwrap();
        server.exit();
        assert_eq!(soon("what may have been missed", changes.next()).await.as_ref(), Some(&change));
        pass(1).await;
        assert_eq!(server.connections(), 2);
        tokio::time::timeout(Duration::from_secs(1), changes.next()).await.unwrap_err();
        server.announce(UPDATED, json!({"uri": "a:b"}));
        assert_eq!(soon("an update", changes.next()).await.as_ref(), Some(&change));
        client.close().await;
        assert_eq!(soon("the end", changes.next()).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_to_what_is_not_announced_is_an_error() {
    for era in ERAS {
        let error = connect(&Server::plain(era)).await.subscribe([Change::Tools]).await.unwrap_err();
        assert_says(error, "announces none");
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_error_is_told_from_a_failure_on_the_way() {
    for (era, not_found) in [(Legacy, -32002), (Modern, -32602)] {
        let server = Server::new(era);
        let client = connect(&server).await;
        let kind = async || {
            client.read_resource("a:b").await.map(drop).map_err(|error| (error.kind(), error.rpc().is_some()))
        };
        server.refuses("resources/read", error(4711));
        assert_eq!(kind().await, Err((ErrorKind::Rpc, true)));
        server.refuses("resources/read", json!({"code": not_found, "message": "no", "data": {"uri": "a:b"}}));
        assert_eq!(kind().await, Err((ErrorKind::ResourceNotFound, true)));
        server.answers("resources/read", json!({"stuff": []}));
        assert_eq!(kind().await, Err((ErrorKind::Protocol, false)));
        server.holds("resources/read");
        assert_eq!(kind().await, Err((ErrorKind::Timeout, false)));
        let exit = async {
            quiet().await;
            server.exit();
        };
        assert_eq!(tokio::join!(kind(), exit).0, Err((ErrorKind::Unreachable, false)));
    }
}

#[tokio::test]
async fn a_failure_to_connect_keeps_its_root_cause() {
    // Bound but not listening, so the port is ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let error = Client::connect(format!("http://{}/mcp", socket.local_addr().unwrap())).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last().unwrap();
    assert_eq!(root.downcast_ref::<std::io::Error>().unwrap().kind(), std::io::ErrorKind::ConnectionRefused);

    let site = Site::start(Server::plain(Modern));
    site.on(DISCOVER, |_| Page::empty(401));
    assert_eq!(Client::connect(&site.url).await.unwrap_err().kind(), ErrorKind::Unauthorized);
    assert_eq!(Client::connect("no URL").await.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(
        Client::connect(Command::new("no-such-server")).await.unwrap_err().kind(),
        ErrorKind::Unreachable
    );
}

#[tokio::test]
async fn a_legacy_stream_that_breaks_is_resumed() {
    let site = Site::start(Server::plain(Legacy));
    let client = Client::connect(&site.url).await.unwrap();
    assert_eq!((client.era(), client.transport()), (eraspan::Era::Legacy, Transport::Http));
    site.next("GET").await;
    site.holds("GET");
    let result = tokio::spawn(client.call_tool("t", ()).into_future());
    let call = site.next(CALL).await;
    call.respond(Page::events("retry: 1\nid: e7\ndata:\n\n"));
    let resumed = site.next("GET").await;
    assert_eq!(resumed.header("last-event-id"), Some("e7"));
    resumed.open_stream().send(success(&call["id"], text("done")));
    assert_eq!((result.await.unwrap().unwrap().text(), site.count(CALL)), ("done".into(), 1));
}
