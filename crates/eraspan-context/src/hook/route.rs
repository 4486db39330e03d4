//! `POST /hook`: an event from `hook --gateway`, which counts for the token's principal.

use clap::ValueEnum;
use eraspan_edge::http::{Access, Page};
use http::{Method, Response, StatusCode, header};

use super::Handlers;
use super::remote::{HOOK_HEADER, HOOK_PATH};
use crate::engine::Engine;
use crate::hook_event::Dialect;
use crate::{Hook, Runtime};

const TEXT: &str = "text/plain; charset=utf-8";

/// Whether this is a request for the route, from someone whom the edge has admitted.
pub fn is_hook_request(request: &Page) -> bool {
    request.head.uri.path() == HOOK_PATH && !matches!(request.access, Access::Refused(_))
}

impl<P> Runtime<P> {
    /// Records an event that a hook has reported, with no handlers.
    #[doc(hidden)]
    pub async fn respond_to_hook(&self, request: Page) -> Response<String> {
        respond(&self.engine, &[], request).await
    }
}

pub(crate) async fn respond(engine: &Engine, handlers: &Handlers, request: Page) -> Response<String> {
    let Page { head, principal, body, .. } = request;
    let refuse = |status, why: &str| Page::response(status, TEXT, format!("{why}\n"));
    if head.method != Method::POST {
        return refuse(StatusCode::METHOD_NOT_ALLOWED, "a hook's event needs POST");
    }
    // A browser puts `Origin` on each POST, and no page has a reason to send this one, not even an allowed one.
    let Some(host) = head.headers.get(HOOK_HEADER).filter(|_| !head.headers.contains_key(header::ORIGIN))
    else {
        let why = "a hook's event needs the header X-Eraspan-Hook, and must not come from a page";
        return refuse(StatusCode::FORBIDDEN, why);
    };
    let dialect = <Dialect as ValueEnum>::from_str(host.to_str().unwrap_or_default(), false).ok();
    let said = match Hook::read(body.into(), dialect) {
        Ok(Some(hook)) => super::handle(engine, handlers, principal.as_deref(), &hook).await,
        Ok(None) => Ok(None),
        Err(error) => return refuse(StatusCode::BAD_REQUEST, error.summary()),
    };
    match said {
        Ok(Some(output)) => Page::response(StatusCode::OK, "application/json", output.to_string()),
        Ok(None) => Page::response(StatusCode::NO_CONTENT, TEXT, String::new()),
        Err(error) if error.is_store_down() => refuse(StatusCode::SERVICE_UNAVAILABLE, error.summary()),
        Err(error) => refuse(StatusCode::INTERNAL_SERVER_ERROR, error.summary()),
    }
}
