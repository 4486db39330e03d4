//! The names of MCP's headers. A lookup by a string would check and copy it for each request.

use eraspan_proto::header;
use http::HeaderName;

pub static CLIENT: HeaderName = HeaderName::from_static(header::CLIENT);
pub static METHOD: HeaderName = HeaderName::from_static(header::METHOD);
pub static NAME: HeaderName = HeaderName::from_static(header::NAME);
pub static REVISION: HeaderName = HeaderName::from_static(header::REVISION);
pub static SESSION: HeaderName = HeaderName::from_static(header::SESSION);
