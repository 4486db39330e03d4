//! A modern request over HTTP: its headers, its status, and cancellation by hanging up.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::io::ForwardedHeaders;
use eraspan_core::outbox::Outbox;
use eraspan_core::{KnownClient, PreparedTool, Result};
use eraspan_proto::message::{self, Id};
use eraspan_proto::{Notification, Object, Request, RpcError, code, header, meta, method};
use http::{HeaderMap, StatusCode};
use tokio_util::task::AbortOnDropHandle;

use super::HttpRequest;
use super::header_names;
use super::response::{self, Events, Refusal, Response};
use crate::modern::ModernRequest;

/// The status depends on the answer, so the head waits this long for it.
const HOLD_HEAD: Duration = Duration::from_secs(15);

pub async fn post(
    incoming: HttpRequest,
    client: Option<Arc<KnownClient>>,
    id: Id,
    request: Request,
) -> Result<Response, Refusal> {
    let HttpRequest { edge, identity, head } = incoming;
    let refuse = |error| Refusal::rpc(StatusCode::BAD_REQUEST, Some(&id), error);
    check_revision_header(&head.headers, &request).map_err(refuse)?;
    let stamp = edge.modern.read_stamp(&request).map_err(refuse)?;
    check_standard_headers(&head.headers, &request).map_err(refuse)?;

    let stream = Arc::new(Outbox::default());
    let reader = stream.attach();
    let in_use = client.as_ref().map(KnownClient::begin_use);
    let mut accepted = ModernRequest::new(&request, stamp, client, identity, stream.clone());
    // Only these are needed while the work runs, and most requests have none.
    let params: HeaderMap = (head.headers.iter())
        .filter(|(name, _)| name.as_str().starts_with(header::PARAM_PREFIX))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    let request_id = id.clone();
    let mut work = Box::pin(async move {
        let _in_use = in_use;
        let answer = async {
            if request.method() == method::CALL_TOOL
                && let Some(name) = request.target()
            {
                let tool = edge.modern.service.tool(&name, &accepted.caller).await;
                tool.iter().try_for_each(|tool| check_param_headers(&params, tool, &request))?;
                let is_declared = |name: &str| tool.as_ref().is_some_and(|tool| tool.declares_header(name));
                let unknown = params.iter().filter(|(name, _)| !is_declared(name.as_str()));
                let unknown: Vec<_> = unknown.map(|(name, value)| (name.clone(), value.clone())).collect();
                if !unknown.is_empty() {
                    accepted.caller = accepted.caller.with_extension(ForwardedHeaders(unknown));
                }
            }
            edge.modern.answer(&request_id, request, &accepted).await
        };
        let answer = answer.await;
        (status(&answer), answer.map_err(|error| error.to_wire(&accepted.caller)))
    });

    let answered = response::hold_head(&mut work, &reader, &head, HOLD_HEAD).await;
    if let Some((status, answer)) = &answered
        // An error with a status of its own matters more than the notifications before it.
        && (stream.is_empty() || *status != StatusCode::OK)
    {
        return Ok(response::json(*status, message::response_in_pieces(Some(&id), answer)));
    }
    // In a task of its own, so that its timeouts run even while the client does not read.
    let rest = tokio::spawn(async move {
        let (_, answer) = match answered {
            Some(answered) => answered,
            None => work.await,
        };
        stream.put(message::response_in_pieces(Some(&id), &answer));
        stream.finish();
    });
    Ok(Events::new(reader, AbortOnDropHandle::new(rest)).into())
}

pub async fn on_notification(
    incoming: HttpRequest,
    client: Option<Arc<KnownClient>>,
    notification: Notification,
) -> Response {
    if let Some(rest) = incoming.edge.modern.on_notification(notification, client, incoming.identity) {
        rest.await;
    }
    response::empty(StatusCode::ACCEPTED)
}

fn status(answer: &Result<Object>) -> StatusCode {
    let Err(error) = answer else { return StatusCode::OK };
    match error.rpc() {
        _ if error.is_store_down() => StatusCode::SERVICE_UNAVAILABLE,
        Some(rpc) if rpc.code() == code::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
        Some(rpc) if rpc.is_modern() => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

fn mismatch(name: &str, fault: &str) -> RpcError {
    RpcError::new(code::HEADER_MISMATCH, format!("the {name} header {fault}"))
}

/// A header's name, as a string or as a `HeaderName`.
trait Name: http::header::AsHeaderName + AsRef<str> + Copy {}

impl<N: http::header::AsHeaderName + AsRef<str> + Copy> Name for N {}

/// A header's one value.
fn single(headers: &HeaderMap, name: impl Name) -> Result<Option<&[u8]>, RpcError> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (_, Some(_)) => Err(mismatch(name.as_ref(), "occurs twice; send it once")),
        (value, None) => Ok(value.map(|value| value.as_bytes())),
    }
}

fn decoded(headers: &HeaderMap, name: impl Name) -> Result<Option<Cow<'_, str>>, RpcError> {
    let malformed = || mismatch(name.as_ref(), "is malformed; send visible ASCII, or UTF-8 as =?base64?…?=");
    single(headers, name)?.map(|value| header::decode(value).ok_or_else(malformed)).transpose()
}

fn expect(name: &str, source: &str, matches: Option<bool>) -> Result<(), RpcError> {
    match matches {
        Some(true) => Ok(()),
        Some(false) => Err(mismatch(name, &format!("differs from {source}; send the same in both"))),
        None => Err(mismatch(name, &format!("is missing; it must repeat {source}"))),
    }
}

/// A body that names no revision is malformed, which is another error than a mismatch.
fn check_revision_header(headers: &HeaderMap, request: &Request) -> Result<(), RpcError> {
    let meta = request.meta();
    let Some(named) = meta.as_ref().and_then(|meta| meta.str(meta::REVISION)) else { return Ok(()) };
    let matches = single(headers, &header_names::REVISION)?.map(|value| value == named.as_bytes());
    expect("MCP-Protocol-Version", "the version in params._meta", matches)
}

fn check_standard_headers(headers: &HeaderMap, request: &Request) -> Result<(), RpcError> {
    let matches = single(headers, &header_names::METHOD)?.map(|value| value == request.method().as_bytes());
    expect("Mcp-Method", "the body's method", matches)?;
    let Some(name) = header::name_of(request) else { return Ok(()) };
    expect(
        "Mcp-Name",
        "the name, uri or taskId in params",
        decoded(headers, &header_names::NAME)?.map(|value| value == name),
    )
}

fn check_param_headers(headers: &HeaderMap, tool: &PreparedTool, call: &Request) -> Result<(), RpcError> {
    for (name, argument) in tool.mirrored(call)? {
        match (argument, decoded(headers, name)?) {
            (None, None) => {}
            (None, Some(_)) => return Err(mismatch(name, "has no argument to match; leave it out")),
            (Some(argument), value) => {
                expect(
                    name,
                    "the argument that x-mcp-header marks",
                    value.map(|value| header::param_matches(&argument, &value)),
                )?;
            }
        }
    }
    Ok(())
}
