//! The headers that mirror a modern request's body over HTTP.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{Json, Object, Request, method};

pub const REVISION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
pub const PARAM_PREFIX: &str = "mcp-param-";
pub const SESSION: &str = "mcp-session-id";
/// Ours: the name that a modern client gives itself.
pub const CLIENT: &str = "eraspan-client";
pub const LAST_EVENT: &str = "last-event-id";

const ANNOTATION: &str = "x-mcp-header";
const MAX_SCHEMA_DEPTH: usize = 64;
const MAX_PARAMS: usize = 64;

fn base64_part(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// A value as a header may carry it: plain if that is safe, otherwise in the Base64 form.
pub fn encode(value: &str) -> Cow<'_, str> {
    let plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && value.trim_ascii() == value
        && !(value.starts_with("=?base64?") && value.ends_with("?="));
    if plain { Cow::Borrowed(value) } else { Cow::Owned(format!("=?base64?{}?=", STANDARD.encode(value))) }
}

/// The value that a header carries, unless it is malformed.
pub fn decode(header: &[u8]) -> Option<Cow<'_, str>> {
    let valid = header.iter().all(|byte| matches!(byte, b'\t' | b' '..=b'~'));
    let text = std::str::from_utf8(header).ok().filter(|_| valid)?;
    match base64_part(text) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(Cow::Borrowed(text)),
    }
}

/// What `Mcp-Name` mirrors. The tasks extension routes by it too.
pub fn name_of(request: &Request) -> Option<Cow<'_, str>> {
    match request.method() {
        method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => request.params().str("taskId"),
        _ => request.target(),
    }
}

/// An argument that `x-mcp-header` mirrors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// The whole header name, in lower case.
    pub header: String,
    path: Vec<String>,
}

impl Param {
    /// Finds the annotations in a tool's input schema. The error says why the tool is invalid.
    pub fn all_in(schema: &Json) -> Result<Vec<Param>, String> {
        let mut params: Vec<Param> = Vec::new();
        // A schema has a path while only `properties` lead to it.
        let mut pending = vec![(schema.clone(), Some(Vec::new()), 0)];
        while let Some((schema, path, depth)) = pending.pop() {
            let Some(schema) = schema.may_mention(ANNOTATION).then(|| schema.to_object()).flatten() else {
                continue;
            };
            if depth > MAX_SCHEMA_DEPTH {
                return Err(format!("its input schema is nested more than {MAX_SCHEMA_DEPTH} levels deep"));
            }
            if let Some(name) = schema.get(ANNOTATION) {
                let param = Param::new(&name, &schema, path.clone())?;
                if params.iter().any(|other| other.header == param.header) {
                    return Err(format!("{ANNOTATION} {name} is used twice"));
                }
                if params.len() == MAX_PARAMS {
                    return Err(format!("it has more than {MAX_PARAMS} {ANNOTATION} annotations"));
                }
                params.push(param);
            }
            for (keyword, value) in schema.iter() {
                for (property, subschema) in subschemas(&keyword, value) {
                    let path =
                        path.as_ref().zip(property).map(|(path, property)| [&path[..], &[property]].concat());
                    pending.push((subschema, path, depth + 1));
                }
            }
        }
        Ok(params)
    }

    fn new(name: &Json, schema: &Object, path: Option<Vec<String>>) -> Result<Param, String> {
        let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let Some(token) =
            name.as_str().filter(|name| (1..=256).contains(&name.len()) && name.bytes().all(is_token))
        else {
            return Err(format!("{ANNOTATION} {:.80} is no valid header name", name.to_string()));
        };
        let Some(path) = path.filter(|path| !path.is_empty()) else {
            return Err(format!("{ANNOTATION} {name} is not on a property that only \"properties\" lead to"));
        };
        let mut types = schema.array("type").unwrap_or_else(|| schema.get("type").into_iter().collect());
        // Null only makes another type optional.
        types.retain(|name| name.as_str().as_deref() != Some("null"));
        let primitive =
            |name: &Json| matches!(name.as_str().as_deref(), Some("string" | "integer" | "boolean"));
        if types.is_empty() || !types.iter().all(primitive) {
            return Err(format!("{ANNOTATION} {name} is not on a string, integer or boolean"));
        }
        Ok(Param { header: format!("{PARAM_PREFIX}{}", token.to_ascii_lowercase()), path })
    }

    /// The argument in a call, if it has a value that a header can mirror. The error says why it has none.
    pub fn argument(&self, arguments: &Object) -> Result<Option<Json>, String> {
        let mut holder = Cow::Borrowed(arguments);
        let mut steps = self.path.iter().peekable();
        while let Some(step) = steps.next() {
            if holder.repeated(&[step]).is_some() {
                return Err(format!("the argument \"{step}\" occurs twice"));
            }
            let value = holder.get(step);
            if steps.peek().is_none() {
                if value.as_ref().is_some_and(is_unsafe_integer) {
                    return Err(format!(
                        "the argument \"{step}\" is mirrored in a header, so it must lie within ±(2^53 - 1); send it as a string"
                    ));
                }
                return Ok(
                    value.filter(|value| value.is_string() || value.is_number() || value.as_bool().is_some())
                );
            }
            let Some(inner) = value.and_then(|value| value.to_object()) else { break };
            holder = Cow::Owned(inner);
        }
        Ok(None)
    }
}

/// A proxy written in JavaScript would read another number from the header than the server does from the body.
fn is_unsafe_integer(value: &Json) -> bool {
    const LARGEST: f64 = 9_007_199_254_740_991.0;
    value.is_number() && value.to_string().parse::<f64>().is_ok_and(|number| number.abs() > LARGEST)
}

/// The schemas under a keyword, each with its property's name if the keyword is `properties`.
fn subschemas(keyword: &str, value: Json) -> Vec<(Option<String>, Json)> {
    match keyword {
        // These hold data, in which the annotation's name means nothing.
        "const" | "default" | "enum" | "examples" => Vec::new(),
        "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
        | "definitions" => {
            let named = value.to_object().unwrap_or_default();
            named
                .iter()
                .map(|(name, schema)| ((keyword == "properties").then(|| name.into_owned()), schema))
                .collect()
        }
        _ => {
            value.to_array().unwrap_or_else(|| vec![value]).into_iter().map(|schema| (None, schema)).collect()
        }
    }
}

/// An argument as text, before [`encode`].
pub fn param_text(argument: &Json) -> String {
    match (argument.as_str(), argument.as_i64()) {
        (Some(text), _) => text.into_owned(),
        (_, Some(integer)) => integer.to_string(),
        _ => argument.to_string(),
    }
}

/// Whether a decoded header mirrors this argument. Integers compare by value.
pub fn param_matches(argument: &Json, header: &str) -> bool {
    let same_number =
        |integer| Json::parse(header.to_owned()).is_ok_and(|header| header.as_i64() == Some(integer));
    param_text(argument) == header || argument.as_i64().is_some_and(same_number)
}
