//! Decides a server's era from its reply to `server/discover`.

use bytes::Bytes;

use crate::message::{Answer, Message, Payload};
use crate::{Era, Json, Object, Revision, RpcError, code};

/// The revision of the probe.
pub const MODERN: Revision = Revision::V2026_07_28;
/// The revision that a handshake offers. It is fixed: no later one has a handshake.
pub const HANDSHAKE: Revision = Revision::V2025_11_25;
/// How much of an HTTP error's body is read.
pub const MAX_ERROR_BODY: usize = 64 << 10;

#[derive(Clone, Debug)]
pub enum Verdict {
    /// A discover result that names our revision.
    Modern(Object),
    /// An error that names the very revision that was sent.
    ProbeAgain,
    /// The server understood the probe and names only legacy revisions, or none.
    Legacy { named: Vec<String> },
    /// An error that any legacy server might give.
    Refused(RpcError),
    /// The server is not legacy, and cannot be used; the text says why.
    Unusable(String),
}

pub fn judge(answer: Answer) -> Verdict {
    let (named, result) = match answer {
        Ok(result) => match result.present("resultType") {
            Some(kind) if kind.as_str().as_deref() != Some("complete") => {
                return Verdict::Unusable(format!(
                    "it answered server/discover with resultType {:.80}",
                    kind.to_string()
                ));
            }
            _ => (names(result.get("supportedVersions")), Some(result)),
        },
        Err(error) if error.code() == code::UNSUPPORTED_REVISION => {
            (names(error.data().and_then(|data| data.to_object()?.get("supported"))), None)
        }
        Err(error) if error.is_modern() => {
            return Verdict::Unusable(format!(
                "it is a modern server, and refused server/discover with {error}"
            ));
        }
        Err(error) => return Verdict::Refused(error),
    };
    let known = || named.iter().filter_map(|name| Revision::from_name(name));
    if known().any(|revision| revision == MODERN) {
        result.map_or(Verdict::ProbeAgain, Verdict::Modern)
    } else if named.is_empty() || known().any(|revision| revision.era() == Era::Legacy) {
        Verdict::Legacy { named }
    } else {
        let (theirs, ours) = (named.join(", "), Revision::join(Revision::ALL));
        Verdict::Unusable(format!(
            "no revision in common: it speaks {theirs:.200}, and eraspan speaks {ours}"
        ))
    }
}

fn names(list: Option<Json>) -> Vec<String> {
    let list = list.and_then(|list| list.to_array()).unwrap_or_default();
    list.iter().filter_map(|name| name.as_str().map(String::from)).collect()
}

/// Whether a `Content-Type` names this media type.
pub fn is_media_type(header: &[u8], media_type: &str) -> bool {
    if header == media_type.as_bytes() {
        return true;
    }
    let essence = header.split(|&byte| byte == b';').next().unwrap_or_default();
    essence.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes())
}

/// The JSON-RPC error in the body of an HTTP error, if it is one in every respect and has our id.
pub fn error_for(id: u64, content_type: &[u8], body: &Bytes) -> Option<RpcError> {
    if !is_media_type(content_type, "application/json") || body.len() > MAX_ERROR_BODY {
        return None;
    }
    match Payload::parse(body.clone()) {
        Ok(Payload::Single(Message::Response(Some(theirs), Err(error)))) if theirs == id.into() => {
            Some(error)
        }
        _ => None,
    }
}

/// What an HTTP error status means while the era is unknown, when the body holds no modern error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// 400: the answer that the specification expects of a legacy server.
    Legacy,
    /// Another 4xx, as real legacy servers give.
    ProbablyLegacy,
    Unauthorized,
    /// It says nothing about the era.
    Undecided,
}

pub fn judge_status(status: u16) -> Status {
    match status {
        400 => Status::Legacy,
        401 | 403 => Status::Unauthorized,
        408 | 429 => Status::Undecided,
        402..=499 => Status::ProbablyLegacy,
        _ => Status::Undecided,
    }
}
