use eraspan::upstream::UpstreamOptions;
use eraspan::upstream::oauth::OAuth;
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
