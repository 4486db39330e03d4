//! Reads a request's body within the size and time limits.

use std::time::Duration;

use bytes::Bytes;
use eraspan_core::budget::{BUDGET, Source};
use eraspan_core::io::collect::{self, Readable, Unread};
use eraspan_core::time_slice::TimeSlice;
use eraspan_core::wait;
use eraspan_proto::message::{Invalid, Payload};
use eraspan_proto::{detect, framing};
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http_body_util::BodyExt;

use super::response::Refusal;

/// How long a client may pause within a body.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(30);
const BODY_TIMEOUT: Duration = Duration::from_secs(300);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

pub type Parsed = Result<Payload, Invalid>;

/// A page can send other types to another site without asking first.
pub fn is_json(head: &Parts) -> bool {
    head.headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| detect::is_media_type(value.as_bytes(), "application/json"))
}

/// Most clients read no response until they have sent it all.
fn discard(mut body: impl Readable) {
    tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, async move {
        let mut slice = TimeSlice::default();
        while let Some(Ok(_)) = body.frame().await {
            slice.step().await;
        }
    }));
}

pub async fn read(head: &Parts, mut body: impl Readable, limit: usize) -> Result<Bytes, Refusal> {
    if !is_json(head) {
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the message with \"Content-Type: application/json\"",
        ));
    }
    let read =
        wait::within(BODY_TIMEOUT, collect::body(&mut body, limit, Source::Client, Some(PAUSE_TIMEOUT)))
            .await;
    match read.unwrap_or(Err(Unread::Stalled)) {
        Ok(bytes) => Ok(bytes),
        Err(Unread::TooLarge) => {
            discard(body);
            Err(Refusal::rpc(StatusCode::PAYLOAD_TOO_LARGE, None, framing::too_large(limit)))
        }
        Err(Unread::NoRoom) => {
            discard(body);
            let refusal = Refusal::rpc(StatusCode::SERVICE_UNAVAILABLE, None, BUDGET.refusal());
            Err(refusal.with_header(RETRY_AFTER, "1"))
        }
        Err(Unread::Stalled) => Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            &format!(
                "a request's body must arrive within {BODY_TIMEOUT:?}, with no pause of {PAUSE_TIMEOUT:?}; send it again"
            ),
        )),
        Err(Unread::Broken(error)) => {
            Err(Refusal::new(StatusCode::BAD_REQUEST, &format!("the request's body is incomplete: {error}")))
        }
    }
}
