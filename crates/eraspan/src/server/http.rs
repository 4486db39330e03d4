//! The HTTP request's head, as a handler's parameter.

use http::HeaderMap;
use http::request::Parts;

use super::{Extract, Invocation};
use crate::{Error, ErrorKind, Result};

fn head<'a>(invocation: &'a Invocation<'_>) -> Option<&'a Parts> {
    invocation.caller().extensions().get()
}

fn not_http() -> Error {
    Error::new(ErrorKind::Internal, "this handler reads the HTTP request, so it must be called over HTTP")
}

/// The method, URI, headers and extensions. It fails on stdio, where an `Option` of it is `None`.
impl Extract for Parts {
    fn extract(invocation: &Invocation<'_>) -> Result<Parts> {
        head(invocation).cloned().ok_or_else(not_http)
    }
}

impl Extract for Option<Parts> {
    fn extract(invocation: &Invocation<'_>) -> Result<Option<Parts>> {
        Ok(head(invocation).cloned())
    }
}

/// The headers. It fails on stdio, where an `Option` of it is `None`.
impl Extract for HeaderMap {
    fn extract(invocation: &Invocation<'_>) -> Result<HeaderMap> {
        Option::extract(invocation)?.ok_or_else(not_http)
    }
}

impl Extract for Option<HeaderMap> {
    fn extract(invocation: &Invocation<'_>) -> Result<Option<HeaderMap>> {
        Ok(head(invocation).map(|head| head.headers.clone()))
    }
}

/// A value that a tower layer has put in the request's extensions.
pub(super) fn extension<'a, T: Send + Sync + 'static>(invocation: &'a Invocation<'_>) -> Option<&'a T> {
    head(invocation)?.extensions.get()
}
