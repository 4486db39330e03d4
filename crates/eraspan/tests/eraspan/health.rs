//! The status of a server that is connected, and may have stopped answering.

use std::time::Duration;

use crate::support::*;

fn cheapest_method(era: Era) -> &'static str {
    if era == Legacy { "ping" } else { DISCOVER }
}

fn is_ready(bridge: &Bridge) -> bool {
    matches!(bridge.0.status(), Status::Ready { .. })
}

async fn failure_of(bridge: &Bridge) -> eraspan::Error {
    let failed = async {
        loop {
            match bridge.0.status() {
                Status::Failed(error) => return error,
                _ => quiet().await,
            }
        }
    };
    soon("the server to count as failed", failed).await
}

/// A connected server that answers nothing from now on.
async fn frozen(era: Era) -> (Bridge, Client, Server) {
    let server = Server::plain(era);
    let bridge = Bridge::new(&server);
    let client = bridge.client(Legacy).await;
    server.holds(cheapest_method(era));
    server.holds("tools/list");
    (bridge, client, server)
}

#[tokio::test(start_paused = true)]
async fn a_frozen_server_is_not_ready_and_keeps_its_process_until_it_answers_again() {
    for era in ERAS {
        let (bridge, client, server) = frozen(era).await;
        let pings = server.count(cheapest_method(era));
        pass(40).await;
        assert_says(failure_of(&bridge).await, "stopped answering");
        pass(3_600).await;
        assert_eq!(server.count(cheapest_method(era)), pings + 1);
        client.assert_served_by(&server).await;
        assert_eq!((is_ready(&bridge), server.connections()), (true, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_to_the_ping_makes_a_server_ready_again() {
    let (bridge, _client, server) = frozen(Legacy).await;
    pass(100).await;
    assert!(!is_ready(&bridge));
    server.reply(&server.next("ping").await, json!({}));
    quiet().await;
    assert!(is_ready(&bridge));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_silent_during_a_call_is_ready_until_the_call_times_out() {
    let (bridge, client, server) = frozen(Legacy).await;
    client.reach(&server, "long").await;
    pass(299).await;
    assert_eq!((is_ready(&bridge), server.count("ping")), (true, 0));
    failure_of(&bridge).await;
}

#[tokio::test(start_paused = true)]
async fn calls_that_overlap_do_not_keep_a_frozen_server_ready() {
    let (bridge, client, _server) = frozen(Legacy).await;
    for _ in 0..4 {
        client.call("t");
        pass(100).await;
    }
    assert!(!is_ready(&bridge));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_waits_for_a_clients_answer_is_ready() {
    let (bridge, client, server) = frozen(Legacy).await;
    client.reach(&server, "t").await;
    server.ask("q");
    pass(590).await;
    assert!(is_ready(&bridge));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_refuses_or_ignores_only_pings_is_ready() {
    for refuses in [true, false] {
        let server = Server::plain(Legacy);
        if refuses {
            server.refuses("ping", error(-32601));
        } else {
            server.holds("ping");
        }
        let bridge = Bridge::new(&server);
        bridge.0.ready().await.unwrap();
        for _ in 0..120 {
            pass(1).await;
            assert!(is_ready(&bridge));
        }
        assert!((4..=8).contains(&server.count("ping")), "{}", server.count("ping"));
    }
}

#[tokio::test(start_paused = true)]
async fn pings_do_not_keep_a_server_from_its_idle_timeout() {
    let server = Server::plain(Legacy);
    let bridge = Bridge::with(&server, |options| options.idle_timeout = Some(Duration::from_secs(60)));
    pass(80).await;
    let pings = server.count("ping");
    assert!(pings > 0 && matches!(bridge.0.status(), Status::Idle));
    pass(600).await;
    assert_eq!((server.count("ping"), server.connections()), (pings, 1));
}

/// Forwards a listener's connections to a site. Aborting the task closes them and the listener.
#[cfg(target_os = "linux")]
fn relay(listener: tokio::net::TcpListener, site: &Site) -> tokio::task::JoinHandle<()> {
    let target = site.url.trim_start_matches("http://").trim_end_matches("/mcp").to_owned();
    tokio::spawn(async move {
        let mut connections = tokio::task::JoinSet::new();
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = tokio::net::TcpStream::connect(&target).await.unwrap();
            connections.spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    })
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_that_refuses_connections_is_not_ready_and_serves_the_first_call_once_it_is_back() {
    let bind = |address| {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_reuseport(true).unwrap();
        socket.bind(address).unwrap();
        socket
    };
    for era in ERAS {
        // This socket never listens. It keeps the port ours while nothing else does, and for the rest of the process.
        let address = Box::leak(Box::new(bind("127.0.0.1:0".parse().unwrap()))).local_addr().unwrap();
        let site = Site::start(Server::plain(era));
        let network = relay(bind(address).listen(16).unwrap(), &site);
        let bridge = Bridge::to(UpstreamOptions::url(&format!("http://{address}/mcp")).unwrap());
        let client = bridge.client(Legacy).await;
        let handshakes = site.count("initialize");

        network.abort();
        _ = network.await;
        assert!(client.reply(&client.call("t")).await["error"].is_object());
        failure_of(&bridge).await;

        let _network = relay(bind(address).listen(16).unwrap(), &site);
        client.assert_served_by(&site.server).await;
        assert_eq!((is_ready(&bridge), site.count("initialize")), (true, handshakes));
    }
}

#[tokio::test]
async fn a_server_whose_proxy_cannot_reach_it_is_not_ready_until_a_ping_gets_through() {
    let site = Site::start(Server::plain(Legacy));
    let bridge = site.bridge();
    let client = bridge.client(Legacy).await;
    site.on(CALL, |_| Page::empty(502));
    site.on("ping", |_| Page::empty(502));
    client.reply(&client.call("t")).await;
    assert_says(failure_of(&bridge).await, "502");

    site.on("ping", |ping| Page::json(500, failure(&ping["id"], error(-32603))));
    let recovered = async {
        while !is_ready(&bridge) {
            quiet().await;
        }
    };
    soon("the server to be ready", recovered).await;
    assert_eq!(site.count("initialize"), 1);
}
