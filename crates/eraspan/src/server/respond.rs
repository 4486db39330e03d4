//! Converts the values that handlers return into results.

use eraspan_core::{ListItem, schema};
use schemars::JsonSchema;
use serde::Serialize;

use super::{BoxError, HandlerResult, InputRequired, Step};
use crate::types::{Content, Message, PromptResult, ReadResult, ResourceContents, Suggestions, ToolResult};
use crate::{Json, Result};

/// A value that a handler may return where the protocol wants an `R`.
///
/// | For a | Return |
/// |---|---|
/// | tool | a string, number, `bool` or `()`; [`Structured`], or a `serde_json::Value` for no schema; [`Content`], or a `Vec` of it; a `Vec` of any type that [`Structured`] takes; [`ToolResult`]; an `Option` of any of these |
/// | prompt | a string, as the user's; [`Message`], or a `Vec` of them; [`PromptResult`] |
/// | resource or template | a string or `Vec<u8>`; [`Structured`]; [`ResourceContents`], or a `Vec` of them; [`ReadResult`]; an `Option`, whose `None` is "not found" |
/// | completion | a `Vec` of strings; [`Suggestions`] |
///
/// A tool's `None` is a structured null if the tool has an `outputSchema`, and otherwise an empty result.
///
/// Each may be inside a [`Step`] or a `Result`. A tool's error becomes a result with `isError`, for the
/// model to read, and any other handler's becomes error -32603. An [`RpcError`](crate::RpcError) is sent as it is.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}` for a `{R}`",
    note = "wrap a type of your own in `Structured`; the docs of `Respond` list what else can be returned"
)]
pub trait Respond<R> {
    #[doc(hidden)]
    const HAS_SCHEMA: bool = false;

    #[doc(hidden)]
    fn respond(self) -> HandlerResult<Step<R>>;

    #[doc(hidden)]
    fn output_schema(_is_optional: bool) -> Option<Json> {
        None
    }
}

/// A typed result. A tool gives it as `structuredContent` with an `outputSchema`, and a resource as JSON.
#[derive(Clone, Debug)]
pub struct Structured<T>(pub T);

/// A resource's handler gave `None`.
#[derive(Debug)]
pub(super) struct NotFound;

impl std::fmt::Display for NotFound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("not found")
    }
}

impl std::error::Error for NotFound {}

macro_rules! respond {
    ($result:ty: $($($output:ty),+ => $convert:expr;)+) => {$($(
        impl Respond<$result> for $output {
            fn respond(self) -> HandlerResult<Step<$result>> {
                let convert: fn($output) -> $result = $convert;
                Ok(Step::Complete(convert(self)))
            }
        }
    )+)+};
}

respond! { ToolResult:
    ToolResult => |result| result;
    () => |()| ToolResult::new::<Content>([]);
    String, &'static str, Content => |content| ToolResult::new([content]);
    serde_json::Value => ToolResult::from_value;
    bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64 => |value| ToolResult::new([value.to_string()]);
}

respond! { PromptResult:
    PromptResult => |result| result;
    String, &'static str => |text| PromptResult::new([Message::user(text)]);
    Message => |message| PromptResult::new([message]);
    Vec<Message> => PromptResult::new;
}

respond! { ReadResult:
    ReadResult => |result| result;
    String, &'static str => |text| ReadResult::new([ResourceContents::text(text)]);
    Vec<u8>, &'static [u8] => |bytes| ReadResult::new([ResourceContents::bytes(bytes)]);
    ResourceContents => |contents| ReadResult::new([contents]);
    Vec<ResourceContents> => ReadResult::new;
}

respond! { Suggestions:
    Suggestions => |result| result;
    Vec<String>, Vec<&'static str> => Suggestions::new;
}

impl<T: Serialize + JsonSchema> Respond<ToolResult> for Structured<T> {
    const HAS_SCHEMA: bool = true;

    fn respond(self) -> HandlerResult<Step<ToolResult>> {
        Ok(Step::Complete(ToolResult::from_value(schema::encode(&self.0)?)))
    }

    fn output_schema(is_optional: bool) -> Option<Json> {
        Some(schema::of_output::<T>(is_optional))
    }
}

impl<T: ListItem> Respond<ToolResult> for Vec<T> {
    const HAS_SCHEMA: bool = T::HAS_SCHEMA;

    fn respond(self) -> HandlerResult<Step<ToolResult>> {
        Ok(Step::Complete(T::result(self)?))
    }

    fn output_schema(is_optional: bool) -> Option<Json> {
        T::schema(is_optional)
    }
}

impl<T: Respond<ToolResult>> Respond<ToolResult> for Option<T> {
    const HAS_SCHEMA: bool = T::HAS_SCHEMA;

    fn respond(self) -> HandlerResult<Step<ToolResult>> {
        match self {
            Some(output) => output.respond(),
            None if T::HAS_SCHEMA => serde_json::Value::Null.respond(),
            None => ().respond(),
        }
    }

    fn output_schema(_: bool) -> Option<Json> {
        T::output_schema(true)
    }
}

impl<T: Serialize> Respond<ReadResult> for Structured<T> {
    fn respond(self) -> HandlerResult<Step<ReadResult>> {
        ResourceContents::text(schema::encode(&self.0)?.to_string())
            .with_mime_type("application/json")
            .respond()
    }
}

impl<T: Respond<ReadResult>> Respond<ReadResult> for Option<T> {
    fn respond(self) -> HandlerResult<Step<ReadResult>> {
        self.ok_or(NotFound)?.respond()
    }
}

impl<R, T: Respond<R>, E: Into<BoxError>> Respond<R> for Result<T, E> {
    const HAS_SCHEMA: bool = T::HAS_SCHEMA;

    fn respond(self) -> HandlerResult<Step<R>> {
        self.map_err(Into::into)?.respond()
    }

    fn output_schema(is_optional: bool) -> Option<Json> {
        T::output_schema(is_optional)
    }
}

impl<R, T: Respond<R>> Respond<R> for Step<T> {
    const HAS_SCHEMA: bool = T::HAS_SCHEMA;

    fn respond(self) -> HandlerResult<Step<R>> {
        match self {
            Step::Complete(output) => output.respond(),
            Step::InputRequired(required) => required.respond(),
        }
    }

    fn output_schema(is_optional: bool) -> Option<Json> {
        T::output_schema(is_optional)
    }
}

impl<R> Respond<R> for InputRequired {
    fn respond(self) -> HandlerResult<Step<R>> {
        Ok(Step::InputRequired(self))
    }
}
