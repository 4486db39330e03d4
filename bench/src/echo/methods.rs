//! What the echo server answers, whatever the transport.

use hyper::StatusCode;
use serde_json::json;
use serde_json::value::RawValue;

use super::message::{INVALID_PARAMS, METHOD_NOT_FOUND, Message, Params, Refusal, UNSUPPORTED_REVISION};
use crate::protocol::{Era, TOOL, tool_suffix};

pub const SERVER_INFO: &str = r#"{"name":"eraspan-bench","version":"1"}"#;
const DEFINITION: &str = concat!(
    r#""description":"Returns its text","inputSchema":"#,
    r#"{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}"#
);
/// A server that allows no caching is the harder one for a gateway.
const NO_CACHING: &str = r#","ttlMs":0,"cacheScope":"private""#;
const CACHING: &str = r#","ttlMs":3600000,"cacheScope":"public""#;

pub struct Echo {
    pub era: Era,
    /// Whether each call is followed by a change of the tools.
    pub announces: bool,
    tools: String,
    caching: &'static str,
}

impl Echo {
    pub fn new(era: Era, tools: usize, announces: bool) -> Self {
        let caching = if tools > 1 { CACHING } else { NO_CACHING };
        let tools: Vec<_> = (0..tools)
            .map(|place| format!(r#"{{"name":"{TOOL}{}",{DEFINITION}}}"#, tool_suffix(place)))
            .collect();
        Self { era, announces, tools: format!(r#""tools":[{}]"#, tools.join(",")), caching }
    }

    /// Lists these tools too. They cannot be called.
    pub fn with_more_tools(mut self, definitions: &[String]) -> Self {
        self.tools.pop();
        self.tools.extend(definitions.iter().flat_map(|definition| [",", definition]).chain(["]"]));
        Self { caching: CACHING, ..self }
    }

    pub fn answer(&self, id: &RawValue, request: &Message) -> Result<String, Refusal> {
        let (era, params) = (self.era, &request.params);
        if era == Era::Modern {
            check_meta(request)?;
        }
        let result = |members: &[&str]| reply(era, id.get(), members);
        let revision = era.revision();
        let capabilities = || format!(r#""capabilities":{{"tools":{{"listChanged":{}}}}}"#, self.announces);
        match (era, request.method.as_str()) {
            (_, "tools/call") => Ok(result(&[r#""content":[{"type":"text","text":"#, text(params)?, "}]"])),
            (Era::Legacy, "initialize") if params.offered_revision.is_none() => {
                Err(Refusal::new(INVALID_PARAMS, "protocolVersion is missing"))
            }
            (Era::Legacy, "initialize") => Ok(result(&[
                &format!(r#""protocolVersion":"{revision}","serverInfo":{SERVER_INFO},"#),
                &capabilities(),
            ])),
            (Era::Legacy, "ping") => Ok(result(&[])),
            (Era::Legacy, "tools/list") => Ok(result(&[&self.tools])),
            (Era::Legacy, _) => Err(unknown_method(StatusCode::OK)),
            (Era::Modern, "server/discover") => {
                Ok(result(&[&format!(r#""supportedVersions":["{revision}"],"#), &capabilities(), NO_CACHING]))
            }
            (Era::Modern, "tools/list") => Ok(result(&[&self.tools, self.caching])),
            (Era::Modern, _) => Err(unknown_method(StatusCode::NOT_FOUND)),
        }
    }
}

fn check_meta(request: &Message) -> Result<(), Refusal> {
    let Params { meta, offered_revision, .. } = &request.params;
    let supported = Era::Modern.revision();
    match meta.revision.as_ref().or(offered_revision.as_ref()) {
        Some(requested) if requested != supported => {
            Err(Refusal::new(UNSUPPORTED_REVISION, "Unsupported protocol version")
                .with_data(json!({"supported": [supported], "requested": requested})))
        }
        _ if meta.revision.is_none() || meta.capabilities.is_none() => {
            Err(Refusal::new(INVALID_PARAMS, "_meta needs protocolVersion and clientCapabilities"))
        }
        _ => Ok(()),
    }
}

fn text<'a>(params: &Params<'a>) -> Result<&'a str, Refusal> {
    let invalid = |message| Refusal::new(INVALID_PARAMS, message).with_status(StatusCode::OK);
    if params.name.as_deref() != Some(TOOL) {
        return Err(invalid("Unknown tool"));
    }
    let text = params.arguments.text.map(RawValue::get);
    text.filter(|json| json.starts_with('"')).ok_or_else(|| invalid("text must be a string"))
}

fn unknown_method(status: StatusCode) -> Refusal {
    Refusal::new(METHOD_NOT_FOUND, "Method not found").with_status(status)
}

/// Joins pieces of JSON, which copies a large text only once.
pub fn reply(era: Era, id: &str, members: &[&str]) -> String {
    let opening = [r#"{"jsonrpc":"2.0","id":"#, id, r#","result":{"#];
    let closing: &[&str] = match era {
        Era::Legacy => &["}}"],
        Era::Modern => &[
            r#","resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":"#,
            SERVER_INFO,
            "}}}",
        ],
    };
    [&opening, members, closing].concat().concat()
}
