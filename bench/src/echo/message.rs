//! The JSON-RPC messages that the echo server reads and writes.

use hyper::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub struct Message<'a> {
    jsonrpc: &'a str,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    pub method: String,
    #[serde(borrow, default)]
    pub params: Params<'a>,
}

#[derive(Default, Deserialize)]
pub struct Params<'a> {
    #[serde(rename = "_meta", default)]
    pub meta: Meta,
    #[serde(rename = "protocolVersion")]
    pub offered_revision: Option<String>,
    pub name: Option<String>,
    #[serde(borrow, default)]
    pub arguments: Arguments<'a>,
}

#[derive(Default, Deserialize)]
pub struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub revision: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
pub struct Arguments<'a> {
    /// Left as JSON, so that it is echoed without being decoded and encoded again.
    #[serde(borrow)]
    pub text: Option<&'a RawValue>,
}

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let message: Self = serde_json::from_slice(bytes).map_err(|error| {
            Refusal::new(if error.is_data() { INVALID_REQUEST } else { PARSE_ERROR }, &error.to_string())
        })?;
        if message.jsonrpc != "2.0" {
            return Err(Refusal::new(INVALID_REQUEST, "jsonrpc must be 2.0"));
        }
        Ok(message)
    }
}

const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const HEADER_MISMATCH: i32 = -32020;
pub const UNSUPPORTED_REVISION: i32 = -32022;

/// A JSON-RPC error, and the status it has over HTTP.
pub struct Refusal {
    pub status: StatusCode,
    error: Value,
}

impl Refusal {
    pub fn new(code: i32, message: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, error: json!({"code": code, "message": message}) }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn with_data(mut self, data: Value) -> Self {
        self.error["data"] = data;
        self
    }

    pub fn reply(&self, id: Option<&RawValue>) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#, id.map_or("null", RawValue::get), self.error)
    }
}
