//! The ways in which a request can fail before it gets a JSON-RPC answer.

use std::fmt;

use eraspan_core::{BoxError, Error, ErrorKind};
use eraspan_proto::RpcError;
use eraspan_proto::message::Invalid;
use http::StatusCode;

use crate::peer::Peer;

/// Why an exchange got no JSON-RPC answer in the ordinary way.
#[derive(Debug)]
pub enum Fault {
    /// An HTTP response that is no success, or holds no answer.
    Status {
        status: u16,
        /// The JSON-RPC error for our id that the body holds.
        error: Option<RpcError>,
        /// What the body says, if it is short and readable.
        said: String,
        /// Whether it has a `WWW-Authenticate` header.
        has_challenge: bool,
        /// Whether its body mentions `server/discover`.
        names_probe: bool,
    },
    Failed(Error),
}

/// The cause of a failure that came before anything was sent.
#[derive(Debug)]
pub struct NotConnected(pub BoxError);

impl fmt::Display for NotConnected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("could not connect")
    }
}

impl std::error::Error for NotConnected {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault::Failed(error)
    }
}

impl Fault {
    /// Whether nothing came from the server itself. A proxy in front of it may have said so.
    pub fn is_unanswered(&self) -> bool {
        match self {
            Fault::Status { status, error, .. } => matches!(status, 502..=504) && error.is_none(),
            Fault::Failed(error) => matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Timeout),
        }
    }

    /// Whether the server may have begun the request, and may not have finished it.
    pub fn may_still_run(&self) -> bool {
        match self {
            // A proxy has stopped waiting for the server.
            Fault::Status { status, error, .. } => *status == 504 && error.is_none(),
            Fault::Failed(error) => {
                let was_sent =
                    !std::error::Error::source(error).is_some_and(|cause| cause.is::<NotConnected>());
                was_sent && error.kind() != ErrorKind::Unauthorized
            }
        }
    }

    /// What came back, in words.
    pub fn describe(&self) -> String {
        match self {
            Fault::Status { status, said, .. } => {
                let status = StatusCode::from_u16(*status)
                    .map_or_else(|_| status.to_string(), |status| status.to_string());
                if said.is_empty() { format!("HTTP {status}") } else { format!("HTTP {status} ({said})") }
            }
            Fault::Failed(error) => error.to_string(),
        }
    }

    pub fn into_error(self, peer: &Peer) -> Error {
        let (kind, remedy) = match self {
            Fault::Failed(error) => return error,
            Fault::Status { status: 401 | 403, .. } => {
                (ErrorKind::Unauthorized, "it wants credentials, so check what `add_header` was given")
            }
            Fault::Status { status: 407, .. } => (ErrorKind::Unreachable, "check the proxy's credentials"),
            Fault::Status { status: 408 | 429 | 500.., .. } => (ErrorKind::Unreachable, "try again later"),
            Fault::Status { error: Some(_), .. } => (ErrorKind::Protocol, "see the server's log"),
            Fault::Status { .. } => (ErrorKind::Protocol, "check that the URL is its MCP endpoint"),
        };
        peer.error(kind, format!("it answered {}; {remedy}", self.describe()))
    }
}

pub fn unusable_reply(peer: &Peer, invalid: &Invalid) -> Error {
    peer.error(ErrorKind::Protocol, format!("its reply could not be used: {}", invalid.error.message()))
}
