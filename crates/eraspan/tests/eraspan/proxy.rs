//! The proxy variables, for plain http.

use eraspan_upstream::raw::Peer;

use crate::support::*;

const TARGET: &str = "ERASPAN_TEST_PROXIED_URL";
/// Only the tests' own proxy is ever asked for it.
const REMOTE: &str = "http://server.invalid/mcp";

/// Setting a variable in this process would be unsafe, so a test runs itself again as the one who connects.
async fn run_again(test: &str, url: &str, proxy: &str, no_proxy: &str) -> String {
    let mut child = tokio::process::Command::new(std::env::current_exe().unwrap());
    child.args([test, "--nocapture"]).kill_on_drop(true);
    // The name in lower case wins unless it is empty. On Windows both are one variable, so the winner is set last.
    child.envs([(TARGET, url), ("http_proxy", ""), ("HTTP_PROXY", proxy)]);
    child.envs([
        ("NO_PROXY", if no_proxy.is_empty() { "" } else { "server.invalid" }),
        ("no_proxy", no_proxy),
    ]);
    String::from_utf8(soon("the child", child.output()).await.unwrap().stdout).unwrap()
}

#[tokio::test]
async fn http_proxy_is_used_but_not_for_loopback_and_errors_name_it() {
    if let Ok(url) = std::env::var(TARGET) {
        let bridge = Bridge::to(UpstreamOptions::url(&url).unwrap());
        return println!("{:?}", verdict(&bridge.0).await.map_err(|error| error.to_string()));
    }
    let [origin, proxy] = [(); 2].map(|()| Site::start(Server::plain(Modern)));
    let address = proxy.url.replace("/mcp", "");
    let with_credentials = address.replace("//", "//user:word@");
    let connect = |url| run_again("http_proxy_is_used_but_not", url, &with_credentials, "");
    let by_name = origin.url.replace("127.0.0.1", "localhost");
    for (url, probes) in [(REMOTE, (0, 1)), (&origin.url, (1, 1)), (&by_name, (2, 1))] {
        assert!(connect(url).await.contains("Ok("), "{url}");
        assert_eq!((origin.count(DISCOVER), proxy.count(DISCOVER)), probes);
    }
    let proxied = proxy.next(DISCOVER).await;
    assert_eq!(proxied.head.uri.to_string(), REMOTE);
    assert_eq!(proxied.header("proxy-authorization"), Some("Basic dXNlcjp3b3Jk"));
    assert_eq!(origin.next(DISCOVER).await.header("proxy-authorization"), None);

    for status in [502, 407, 200] {
        for method in [DISCOVER, "initialize"] {
            proxy.on(method, move |_| Page::new(status, "text/html", "<p>blocked"));
        }
        let said = connect(REMOTE).await;
        assert!(said.contains(&format!("the proxy {address}")) && !said.contains("word"), "{said}");
    }
}

/// A proxy that cannot be used shows whether it was chosen, before anything is connected to.
#[tokio::test]
async fn no_proxy_exempts_a_host() {
    if let Ok(url) = std::env::var(TARGET) {
        return println!("direct: {}", Peer::new("a", UpstreamOptions::url(&url).unwrap()).http().is_ok());
    }
    for (no_proxy, is_direct) in
        [("", false), ("other.invalid", false), ("server.invalid", true), ("*", true)]
    {
        let said = run_again("no_proxy_exempts_a_host", REMOTE, "socks5://127.0.0.1:1", no_proxy).await;
        assert!(said.contains(&format!("direct: {is_direct}")), "{no_proxy}: {said}");
    }
}
