//! Results and errors, for the era of the client that gets them.

use super::{content, convert_each, schema};
use crate::capabilities::withhold_tasks;
use crate::{Era, Json, Object, Revision, RpcError, code, meta, method};

/// The key in `_meta` that tells our wrapper from an object whose only field happens to be `result`.
const WRAPPED: &str = "eraspan/wrapped";
const COMPLETE: Json = Json::literal("\"complete\"");

/// Fills in what a modern client requires. A result that has it all is not touched.
pub fn result_for_modern(method: &str, result: &mut Object, server_info: Option<&Json>) {
    if result.present("resultType").is_none() {
        result.set("resultType", COMPLETE);
    }
    if method::is_cacheable(method) && result.str("resultType").as_deref() == Some("complete") {
        if result.get("ttlMs").and_then(|ttl| ttl.as_i64()).is_none_or(|ttl| ttl < 0) {
            result.set("ttlMs", 0);
        }
        if !matches!(result.str("cacheScope").as_deref(), Some("public" | "private")) {
            result.set("cacheScope", "private");
        }
    }
    if let Some(info) = server_info {
        result.edit(meta::KEY, |meta| {
            if !meta.contains(meta::SERVER_INFO) {
                meta.set(meta::SERVER_INFO, info);
            }
        });
    }
}

/// Leaves what a legacy client can hold. `wrapped_output` is [`schema::has_wrapped_output`] of the called tool.
pub fn result_for_legacy(
    revision: Revision,
    method: &str,
    result: &mut Object,
    wrapped_output: bool,
) -> Result<(), RpcError> {
    let kind = result.take("resultType");
    if let Some(kind) =
        kind.as_ref().filter(|kind| !kind.is_null() && kind.as_str().as_deref() != Some("complete"))
    {
        let message = format!(
            "the server gave a result of type {:.80}, which MCP {revision} cannot carry; use a 2026-07-28 client",
            kind.to_string()
        );
        return Err(RpcError::new(code::INTERNAL_ERROR, message));
    }
    if kind.is_some() || method::is_cacheable(method) {
        result.remove("ttlMs");
        result.remove("cacheScope");
    }
    match method {
        method::CALL_TOOL => call_result_for_legacy(revision, result, wrapped_output, kind.is_some()),
        method::GET_PROMPT if content::lacks_blocks(revision) => {
            convert_each(result, "messages", |message| content::message_for(revision, message));
        }
        _ => {}
    }
    Ok(())
}

/// Fits the schemas in a list of tools. It stands apart from [`result_for_legacy`] so that its outcome can be kept.
pub fn tools_for_legacy(result: &mut Object) {
    convert_each(result, "tools", schema::tool_for_legacy);
}

/// Makes `value` a tool result's `structuredContent`, inside the object that the legacy era requires.
pub fn wrap_output(result: &mut Object, value: &Json) {
    result.set("structuredContent", Object::new().with("result", value));
    result.edit(meta::KEY, |meta| meta.set(WRAPPED, true));
}

/// Whether [`result_for_legacy`] has wrapped this tool result's `structuredContent`.
pub fn is_wrapped(result: &Object) -> bool {
    result.object(meta::KEY).is_some_and(|meta| meta.is_true(WRAPPED))
}

fn call_result_for_legacy(revision: Revision, result: &mut Object, wrapped_output: bool, was_modern: bool) {
    // A legacy server's null is a serialiser's way of saying "absent"; a modern one's is a value.
    let structured =
        result.get("structuredContent").filter(|value| was_modern || wrapped_output || !value.is_null());
    if let Some(value) = structured.as_ref().filter(|value| wrapped_output || !value.is_object()) {
        wrap_output(result, value);
    }
    if content::lacks_blocks(revision) {
        convert_each(result, "content", |block| content::block_for(revision, block));
        // These clients do not read `structuredContent`, so it must not be all that there is.
        if let Some(value) =
            structured.filter(|_| result.array("content").is_none_or(|blocks| blocks.is_empty()))
        {
            result.set(
                "content",
                Json::array([Object::new().with("type", "text").with("text", value.to_string())]),
            );
        }
    }
}

/// Replaces the codes that the modern era forbids.
pub fn error_for_modern(error: RpcError, uri: Option<&str>) -> RpcError {
    if error.code() == code::URL_ELICITATION_REQUIRED {
        return error.with_code(code::INTERNAL_ERROR);
    }
    // This era reserves the range for its own codes, where the legacy era left it to each server.
    if (-32099..=-32020).contains(&error.code()) && !error.is_modern() {
        let data = error.data().filter(|data| !data.is_null());
        let data = data.map(|data| data.to_object().unwrap_or_else(|| Object::new().with("detail", data)));
        let data = data.unwrap_or_default().with("originalCode", error.code());
        return error.with_code(code::INTERNAL_ERROR).with_data(data);
    }
    if error.code() != code::RESOURCE_NOT_FOUND {
        return error;
    }
    let error = error.with_code(code::INVALID_PARAMS);
    let Some(uri) = uri else { return error };
    let data = match error.data().filter(|data| !data.is_null()) {
        Some(data) => data.to_object().unwrap_or_else(|| Object::new().with("detail", data)),
        None => Object::new(),
    };
    error.with_data(data.with("uri", uri))
}

/// An initialize or discover result in one era-neutral form, which has `serverInfo` at its top.
pub fn description_from(mut result: Object) -> Object {
    if let Some(info) = result.object(meta::KEY).and_then(|meta| meta.present(meta::SERVER_INFO)) {
        meta::remove(&mut result, &[meta::SERVER_INFO]);
        result.set("serverInfo", info);
    }
    for key in ["protocolVersion", "supportedVersions", "resultType"] {
        result.remove(key);
    }
    if result.str("instructions").is_none() {
        result.remove("instructions");
    }
    result
}

pub fn initialize_result(mut description: Object, revision: Revision) -> Object {
    description.remove("ttlMs");
    description.remove("cacheScope");
    description.edit("capabilities", |capabilities| withhold_tasks(capabilities, Era::Modern));
    description.with("protocolVersion", revision)
}

pub fn discover_result(mut description: Object, served: &[Revision]) -> Object {
    let info = description.take("serverInfo");
    description.edit("capabilities", |capabilities| withhold_tasks(capabilities, Era::Legacy));
    description.set("supportedVersions", Json::array(served.iter().copied()));
    result_for_modern(method::DISCOVER, &mut description, info.as_ref());
    description
}
