//! The error codes of JSON-RPC and MCP.

/// The message is not JSON.
pub const PARSE_ERROR: i64 = -32700;
/// The message is JSON but no valid request.
pub const INVALID_REQUEST: i64 = -32600;
/// The method is not offered.
pub const METHOD_NOT_FOUND: i64 = -32601;
/// The parameters are wrong. In the modern era, also: the resource does not exist.
pub const INVALID_PARAMS: i64 = -32602;
/// The receiver failed.
pub const INTERNAL_ERROR: i64 = -32603;
/// Legacy: the resource does not exist.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
/// Legacy: the user must visit a URL first.
pub const URL_ELICITATION_REQUIRED: i64 = -32042;
/// Modern: the HTTP headers disagree with the body.
pub const HEADER_MISMATCH: i64 = -32020;
/// Modern: the request needs a capability that the client did not declare.
pub const MISSING_CAPABILITY: i64 = -32021;
/// Modern: the revision is not served.
pub const UNSUPPORTED_REVISION: i64 = -32022;
