use std::sync::Arc;

use eraspan::upstream::oauth::OAuth;
use eraspan::upstream::{Status, Upstream, UpstreamOptions};
use eraspan::{Client, ErrorKind};

use super::*;

#[tokio::test]
async fn a_login_outlasts_the_startup_timeout_and_concurrent_calls_share_one_refresh() {
    let hosted = Hosted::start();
    let mut options = UpstreamOptions::url(&hosted.url()).unwrap();
    options.startup_timeout = Duration::from_secs(4);
    options.oauth = Some(OAuth::default());
    assert_eq!(Client::connect(options.clone()).await.unwrap_err().kind(), ErrorKind::Unauthorized);

    options.oauth = Some(OAuth::default().on_login(async |url| {
        tokio::time::sleep(Duration::from_millis(4_500)).await;
        Ok(Some(consent(&url)))
    }));
    let client = Client::connect(options).await.unwrap();
    client.tools().await.unwrap();
    hosted.state().access.clear();
    let call = async || client.call_tool("read", ()).await.unwrap().text();
    assert_eq!(<[_; 3]>::from(tokio::join!(call(), call(), call())), ["done"; 3]);
    assert_eq!(hosted.grants(), ["authorization_code", "refresh_token"]);
    assert_eq!(hosted.state().ran.len(), 3);
}

#[tokio::test]
async fn a_ping_whose_token_is_refused_starts_no_login() {
    let hosted = Hosted::start();
    let mut options = UpstreamOptions::url(&hosted.url()).unwrap();
    options.oauth = Some(OAuth::default().on_login(async |url| Ok(Some(consent(&url)))));
    let upstream = Upstream::start("hosted", options);
    upstream.ready().await.unwrap();
    let until_ready_is = async |wanted: bool| {
        let wait = async {
            while matches!(upstream.status(), Status::Ready { .. }) != wanted {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
    };

    // A server that is down is pinged again and again, so the test need not wait for it to be idle.
    hosted.state().pages.insert("/mcp", hosted::page(502, "", ""));
    Client::builder().attach(Arc::new(upstream.clone())).call_tool("read", ()).await.unwrap_err();
    until_ready_is(false).await;
    hosted.state().access.clear();
    hosted.state().refresh.clear();
    hosted.state().pages.clear();
    until_ready_is(true).await;
    assert_eq!(hosted.grants(), ["authorization_code"]);
}
