//! JSON-RPC envelopes. Each connection gets its own; what they carry is passed on as it came.

use bytes::Bytes;

pub use crate::json::Pieces;
use crate::json::{Output, Splicer, skip_space, write_string};
use crate::{Json, Notification, Object, Request, RpcError, code, meta};

/// The most messages in one batch.
pub const MAX_BATCH: usize = 1_000;

/// Two parsers could read a repeated key differently, so none that routing reads may repeat.
const ENVELOPE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
const PARAM_KEYS: &[&str] = &[
    "name",
    "uri",
    "ref",
    "arguments",
    meta::KEY,
    "requestState",
    "inputResponses",
    "requestId",
    "progressToken",
];
const RESULT_KEYS: &[&str] = &["resultType", "requestState", "inputRequests", "nextCursor"];
/// The objects that both ends read, by their depth.
const OPENED: &[&[&str]] = &[&["params", "result"], &[meta::KEY]];

/// A request id or progress token, in its sender's spelling. `1` and `"1"` differ.
#[derive(Clone, Debug)]
pub struct Id(Json);

impl Id {
    pub fn new(value: Json) -> Option<Id> {
        (value.is_string() || value.is_number()).then_some(Id(value))
    }

    /// The number, if this could be an id that we minted. Some peers give numbers back as strings.
    pub fn minted(&self) -> Option<u64> {
        match self.0.as_str() {
            Some(text) => text.parse().ok(),
            None => self.0.as_i64()?.try_into().ok(),
        }
    }

    pub fn json(&self) -> &Json {
        &self.0
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Id {
        Id(number.into())
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Id) -> bool {
        let (ours, theirs) = (&self.0, &other.0);
        ours == theirs
            || ours.as_str().is_some_and(|text| Some(text) == theirs.as_str())
            || ours.as_i64().is_some_and(|number| Some(number) == theirs.as_i64())
    }
}

/// What a response says.
pub type Answer = Result<Object, RpcError>;

#[derive(Clone, Debug)]
pub enum Message {
    Request(Id, Request),
    Notification(Notification),
    Response(Option<Id>, Answer),
}

/// What one line, event or body holds.
#[derive(Debug)]
pub enum Payload {
    Single(Message),
    Batch(Vec<Result<Message, Invalid>>),
}

/// A message that cannot be used, with what could be learned of it, so that nobody waits for it.
#[derive(Clone, Debug)]
pub struct Invalid {
    pub id: Option<Id>,
    /// Whether it has a `result` or an `error` and no `method`.
    pub is_response: bool,
    pub error: RpcError,
}

impl Payload {
    pub fn parse(bytes: Bytes) -> Result<Payload, Invalid> {
        let malformed = |cause| {
            let error = RpcError::new(code::PARSE_ERROR, format!("the message is not valid JSON: {cause}"));
            crate::salvage::Salvage::of(&bytes).into_invalid(error)
        };
        if bytes.get(skip_space(&bytes, 0)) == Some(&b'{') {
            return Message::from_envelope(Object::parse_opening(bytes.clone(), OPENED).map_err(malformed)?)
                .map(Payload::Single);
        }
        let refuse = |why: &str| Invalid { id: None, is_response: false, error: invalid_request(why) };
        let items = Json::parse(bytes.clone()).map_err(malformed)?.first_elements(MAX_BATCH + 1);
        let items = items.ok_or_else(|| refuse("it must be an object"))?;
        if items.is_empty() || items.len() > MAX_BATCH {
            return Err(refuse(&format!("a batch holds 1 to {MAX_BATCH} messages")));
        }
        let message = |item: &Json| {
            Message::from_envelope(item.to_object().ok_or_else(|| refuse("it must be an object"))?)
        };
        Ok(Payload::Batch(items.iter().map(message).collect()))
    }
}

fn invalid_request(why: &str) -> RpcError {
    RpcError::new(code::INVALID_REQUEST, format!("not a valid JSON-RPC message: {why}"))
}

fn refuse_repeats(object: &Object, keys: &[&str]) -> Result<(), String> {
    object.repeated(keys).map_or(Ok(()), |key| Err(format!("the key \"{key}\" occurs twice")))
}

impl Message {
    fn from_envelope(mut envelope: Object) -> Result<Message, Invalid> {
        let is_response =
            !envelope.contains("method") && (envelope.contains("result") || envelope.contains("error"));
        Message::read(&mut envelope).map_err(|why| Invalid {
            id: envelope.get("id").and_then(Id::new),
            is_response,
            error: invalid_request(&why),
        })
    }

    fn read(envelope: &mut Object) -> Result<Message, String> {
        let id = envelope.get("id").and_then(Id::new);
        refuse_repeats(envelope, ENVELOPE_KEYS)?;
        if envelope.str("jsonrpc").as_deref() != Some("2.0") {
            return Err("\"jsonrpc\" must be \"2.0\"".into());
        }
        if !envelope.contains("method") {
            return Ok(Message::Response(id, read_answer(envelope)?));
        }
        let mut request = Request::from_object(envelope)?;
        refuse_repeats(request.params(), PARAM_KEYS)?;
        // Opened once here, since both ends read and edit it.
        if let Some(meta) = request.params_mut().object_mut(meta::KEY) {
            refuse_repeats(meta, meta::ROUTED_KEYS)?;
        }
        match id {
            Some(id) => Ok(Message::Request(id, request)),
            None if envelope.contains("id") => Err("\"id\" must be a string or a number".into()),
            None => Ok(Message::Notification(request)),
        }
    }
}

fn read_answer(envelope: &mut Object) -> Result<Answer, String> {
    // Some serialisers write the field that does not apply as null.
    match (envelope.take_object("result"), envelope.present("error")) {
        (Some(result), None) => {
            let result = result.map_err(|()| "\"result\" must be an object")?;
            refuse_repeats(&result, RESULT_KEYS)?;
            Ok(Ok(result))
        }
        (None, Some(error)) => {
            let error = error.to_object().and_then(RpcError::from_object);
            Ok(Err(error.ok_or("\"error\" needs an integer \"code\" and a string \"message\"")?))
        }
        _ => Err("it needs either a \"method\", a \"result\" object or an \"error\"".into()),
    }
}

/// Room for the envelope's own fields.
const ENVELOPE_SIZE: usize = 48;

fn encode(id: Option<&[u8]>, method: Option<&str>, body: Option<(&str, &Object)>) -> Pieces {
    let size =
        id.map_or(0, <[u8]>::len) + method.map_or(0, str::len) + body.map_or(0, |(_, body)| body.size_hint());
    let mut out = Splicer::new(ENVELOPE_SIZE + size);
    let text = out.text();
    text.extend_from_slice(br#"{"jsonrpc":"2.0""#);
    if let Some(id) = id {
        text.extend_from_slice(br#","id":"#);
        text.extend_from_slice(id);
    }
    if let Some(method) = method {
        text.extend_from_slice(br#","method":"#);
        write_string(text, method);
    }
    if let Some((key, body)) = body {
        text.extend_from_slice(key.as_bytes());
        body.write(&mut out);
    }
    out.text().push(b'}');
    out.finish()
}

fn encode_call(id: Option<&[u8]>, request: &Request) -> Pieces {
    encode(id, Some(request.method()), request.written_params().map(|params| (r#","params":"#, params)))
}

pub fn encode_request(id: u64, request: &Request) -> Bytes {
    request_in_pieces(id, request).into()
}

/// [`encode_request`] with an id that need not be a number.
pub fn encode_request_as(id: &Json, request: &Request) -> Bytes {
    encode_call(Some(id.as_bytes()), request).into()
}

pub fn request_in_pieces(id: u64, request: &Request) -> Pieces {
    encode_call(Some(itoa::Buffer::new().format(id).as_bytes()), request)
}

pub fn encode_notification(notification: &Notification) -> Bytes {
    encode_call(None, notification).into()
}

/// With no id, as for a message that could not be read, the response has `"id": null`.
pub fn encode_response(id: Option<&Id>, answer: &Answer) -> Bytes {
    response_in_pieces(id, answer).into()
}

pub fn response_in_pieces(id: Option<&Id>, answer: &Answer) -> Pieces {
    let body = match answer {
        Ok(result) => (r#","result":"#, result),
        Err(error) => (r#","error":"#, error.body()),
    };
    encode(Some(id.map_or(b"null", |id| id.0.as_bytes())), None, Some(body))
}

pub fn encode_cancellation(id: impl Into<Json>, reason: &str) -> Bytes {
    let params = Object::new().with("requestId", id).with("reason", reason);
    encode_notification(&Notification::new(crate::method::CANCELLED, params))
}

/// Joins encoded responses into the reply to a batch.
pub fn encode_batch(responses: impl IntoIterator<Item = impl Into<Bytes>>) -> Bytes {
    Json::array(responses.into_iter().map(Json::from_valid)).into()
}
