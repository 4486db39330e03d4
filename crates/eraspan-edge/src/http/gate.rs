//! The traits through which a gateway authenticates and authorizes each request.

use std::any::Any;
use std::sync::Arc;

use eraspan_core::{BoxFuture, ClientAddress};
use eraspan_proto::message::{self, Id, Message, Payload};
use eraspan_proto::{Request, method};
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};

use super::HttpRequest;
use super::body::Parsed;
use super::response::{self, Body, Refusal, Response};

/// Judges each request, once its `Host` and `Origin` are checked.
pub trait Gate: Send + Sync + 'static {
    /// `mount` is the base of the MCP endpoint that the path names. Any other path has none.
    fn admit<'a>(
        &'a self,
        head: &'a Parts,
        token: Option<&'a str>,
        mount: Option<&'a str>,
        address: Option<ClientAddress>,
    ) -> BoxFuture<'a, Result<Arc<dyn Grant>, Denial>>;
}

/// What one HTTP request may do. Its callers have it as the extension `Arc<dyn Grant>`.
pub trait Grant: Any + Send + Sync {
    fn principal(&self) -> Arc<str>;

    /// Counts the JSON-RPC requests of a body, before any of them runs.
    fn charge<'a>(&'a self, requests: Vec<&'a Request>) -> BoxFuture<'a, Result<(), Denial>>;

    /// A refusal that the service came upon, and that HTTP has a status for.
    fn late_denial(&self) -> Option<Denial>;

    /// Completes when its token expires or is revoked, or when a rule takes away what its stream carries.
    fn revoked(self: Arc<Self>) -> BoxFuture<'static, ()>;
}

/// An HTTP error.
#[derive(Clone, Debug)]
pub struct Denial {
    pub status: StatusCode,
    pub message: String,
    pub header: Option<(HeaderName, HeaderValue)>,
}

impl Denial {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Denial {
        Denial { status, message: message.into(), header: None }
    }

    #[must_use]
    pub fn with_header(self, name: HeaderName, value: &str) -> Denial {
        Denial { header: HeaderValue::from_str(value).ok().map(|value| (name, value)), ..self }
    }

    pub fn no_token() -> Denial {
        let message = "a valid token is needed; send it as \"Authorization: Bearer <token>\"";
        Denial::new(StatusCode::UNAUTHORIZED, message)
    }

    /// With the challenge of an edge that has only static tokens.
    pub fn bad_token(was_sent: bool) -> Denial {
        let challenge = if was_sent { r#"Bearer error="invalid_token""# } else { "Bearer" };
        Denial::no_token().with_header(http::header::WWW_AUTHENTICATE, challenge)
    }

    pub fn not_found() -> Denial {
        let message = "nothing is served at this path; use /mcp, /sse or /servers/<name>/mcp";
        Denial::new(StatusCode::NOT_FOUND, message)
    }

    fn answering(self, id: Option<&Id>) -> Refusal {
        let error = response::error_for(self.status, &self.message);
        let mut response = Response::from(Refusal::rpc(self.status, id, error));
        response.headers_mut().extend(self.header);
        response.into()
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Refusal {
        denial.answering(None)
    }
}

/// How long a request's stream may stay open.
pub struct StreamLimit {
    grant: Arc<dyn Grant>,
    /// The id of a modern call, which ends with its stream and so is owed an error. Other streams can be reopened.
    call: Option<Id>,
}

impl StreamLimit {
    pub fn of(incoming: &HttpRequest) -> Option<StreamLimit> {
        Some(StreamLimit { grant: incoming.grant()?.clone(), call: None })
    }

    pub fn note_request(&mut self, incoming: &HttpRequest, payload: &Parsed) {
        if let Ok(Payload::Single(Message::Request(id, request))) = payload
            && request.method() != method::LISTEN
            && incoming.is_modern(payload)
        {
            self.call = Some(id.clone());
        }
    }

    /// A stream that is relayed from another replica is ended there.
    pub fn limit(self, response: &mut Response) {
        let Body::Events(events) = response.body_mut() else { return };
        events.end_when(async move {
            self.grant.revoked().await;
            let why = "the request was cancelled, and may have had effects: its token has expired or lost its rights";
            Some(message::encode_response(
                Some(&self.call?),
                &Err(response::error_for(StatusCode::FORBIDDEN, why)),
            ))
        });
    }
}

/// Marks a request that another replica has already counted against the rate limit.
#[derive(Clone, Copy)]
pub struct Prepaid;

/// A body whose requests were counted against the rate limit.
pub struct Charged {
    grant: Arc<dyn Grant>,
    /// Only a request that comes alone can have a status of its own.
    id: Option<Id>,
}

impl Charged {
    pub async fn new(grant: Arc<dyn Grant>, head: &Parts, payload: &Parsed) -> Result<Charged, Refusal> {
        fn request(message: &Message) -> Option<&Request> {
            if let Message::Request(_, request) = message { Some(request) } else { None }
        }
        let (id, requests) = match payload {
            Ok(Payload::Single(Message::Request(id, request))) => (Some(id.clone()), vec![request]),
            Ok(Payload::Batch(batch)) => (None, batch.iter().flatten().filter_map(request).collect()),
            _ => (None, Vec::new()),
        };
        if !requests.is_empty() && head.extensions.get::<Prepaid>().is_none() {
            grant.charge(requests).await.map_err(|denial| denial.answering(id.as_ref()))?;
        }
        Ok(Charged { grant, id })
    }

    pub fn settle(self, response: Response) -> Result<Response, Refusal> {
        match self.id.and_then(|id| Some((self.grant.late_denial()?, id))) {
            Some((denial, id)) => Err(denial.answering(Some(&id))),
            None => Ok(response),
        }
    }
}
