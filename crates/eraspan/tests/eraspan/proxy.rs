//! The proxy variables, for plain http.

use crate::support::*;

const TARGET: &str = "ERASPAN_TEST_PROXIED_URL";

/// Setting a variable in this process would be unsafe, so the test runs itself again as the one who connects.
#[tokio::test]
async fn http_proxy_is_used_unless_no_proxy_names_the_host() {
    if let Ok(url) = std::env::var(TARGET) {
        let bridge = Bridge::to(UpstreamOptions::url(&url).unwrap());
        return assert_eq!(verdict(&bridge.0).await.unwrap(), (MODERN, Transport::Http));
    }
    let [origin, proxy] = [(); 2].map(|()| Site::start(Server::plain(Modern)));
    let with_credentials = proxy.url.replace("//", "//user:word@").replace("/mcp", "");
    for (no_proxy, probes) in [("", (0, 1)), ("127.0.0.1", (1, 1)), ("*", (2, 1))] {
        let mut child = tokio::process::Command::new(std::env::current_exe().unwrap());
        child.arg("http_proxy_is_used_unless_no_proxy_names_the_host").kill_on_drop(true);
        child.envs([(TARGET, &*origin.url), ("HTTP_PROXY", &with_credentials), ("NO_PROXY", no_proxy)]);
        let output = soon("the child", child.output()).await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        assert_eq!((origin.count(DISCOVER), proxy.count(DISCOVER)), probes);
    }
    let proxied = proxy.next(DISCOVER).await;
    assert_eq!(proxied.head.uri.to_string(), origin.url);
    assert_eq!(proxied.header("proxy-authorization"), Some("Basic dXNlcjp3b3Jk"));
    assert_eq!(origin.next(DISCOVER).await.header("proxy-authorization"), None);
}
