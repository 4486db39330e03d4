//! The cookies of one session. A balancer may use one to send the session to the same server each time.

use cookie_store::CookieStore;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue, Uri};
use parking_lot::Mutex;
use url::Url;

/// These are the least that RFC 6265 asks a client to keep.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4_096;

/// There is no store until a cookie comes, so that other servers' calls pay nothing for it.
#[derive(Default)]
pub struct Jar(Mutex<Option<CookieStore>>);

impl Jar {
    /// Returns whether the response had a cookie that could be kept.
    pub fn keep(&self, uri: &Uri, response: &HeaderMap) -> bool {
        let mut has_kept = false;
        for cookie in response.get_all(SET_COOKIE).iter().filter(|cookie| cookie.len() <= MAX_COOKIE_BYTES) {
            let (Ok(cookie), Ok(url)) = (cookie.to_str(), Url::parse(&uri.to_string())) else { continue };
            let mut store = self.0.lock();
            let store = store.get_or_insert_default();
            has_kept |= store.parse(cookie, &url).is_ok();
            // Those that came first stay, since the one that pins the session is among them.
            if store.iter_any().count() > MAX_COOKIES
                && let Ok(newest) = cookie_store::Cookie::parse(cookie, &url)
            {
                store.remove(&String::from(&newest.domain), &newest.path, newest.name());
            }
        }
        has_kept
    }

    /// The `Cookie` header for a request, unless no cookie is kept for it. A configured cookie wins over a kept one.
    pub fn header(&self, uri: &Uri, configured: Option<&HeaderValue>) -> Option<HeaderValue> {
        let store = self.0.lock();
        let (store, url) = (store.as_ref()?, Url::parse(&uri.to_string()).ok()?);
        let configured = configured.map_or(Some(""), |cookies| cookies.to_str().ok())?;
        let is_configured =
            |name: &str| configured.split(';').any(|pair| pair.trim().split('=').next() == Some(name));
        let kept = store.get_request_values(&url).filter(|(name, _)| !is_configured(name));
        let mut pairs: Vec<String> = kept.map(|(name, value)| format!("{name}={value}")).collect();
        if pairs.is_empty() {
            return None;
        }
        pairs.extend((!configured.is_empty()).then(|| configured.to_owned()));
        HeaderValue::from_str(&pairs.join("; ")).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URI: &str = "http://mcp.invalid/team/mcp";

    fn jar_with(cookies: impl IntoIterator<Item = String>) -> Jar {
        let jar = Jar::default();
        let headers = cookies.into_iter().map(|cookie| (SET_COOKIE, cookie.parse().unwrap())).collect();
        jar.keep(&Uri::from_static(URI), &headers);
        jar
    }

    #[test]
    fn only_the_cookies_for_this_address_are_sent_beside_the_configured_ones() {
        let cookies =
            ["a=1", "b=2; Path=/other", "c=3; Secure", "d=4; Domain=other.invalid", "e=5; Max-Age=0", "f=6"];
        let header =
            jar_with(cookies.map(String::from)).header(&Uri::from_static(URI), Some(&"f=7".parse().unwrap()));
        assert_eq!(header.unwrap(), "a=1; f=7");
    }

    #[test]
    fn the_first_cookies_stay_when_the_jar_is_full() {
        let jar = jar_with((0..2 * MAX_COOKIES).map(|number| format!("c{number}=x")));
        let header = jar.header(&Uri::from_static(URI), None).unwrap();
        let pairs: Vec<&str> = header.to_str().unwrap().split("; ").collect();
        assert!(pairs.len() == MAX_COOKIES && pairs.contains(&"c0=x"), "{pairs:?}");
    }
}
