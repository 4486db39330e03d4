//! The items of a list that a tool returns.
//!
//! It is here because only the crate that defines `Content` can rely on that type having no schema.

use schemars::JsonSchema;
use serde::Serialize;

use crate::types::{Content, ToolResult};
use crate::{Json, Result, schema};

/// What a tool can return a `Vec` of: [`Content`] blocks, or values that are `Serialize` and `JsonSchema`.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return a list of `{Self}`",
    note = "add `#[derive(serde::Serialize, schemars::JsonSchema)]` to `{Self}`"
)]
pub trait ListItem: Sized {
    /// Whether [`ListItem::schema`] gives one.
    const HAS_SCHEMA: bool;

    /// The list as a result.
    fn result(list: Vec<Self>) -> Result<ToolResult>;

    /// The schema of that result's structured content, which may be null too if `is_optional`.
    fn schema(is_optional: bool) -> Option<Json>;
}

impl ListItem for Content {
    const HAS_SCHEMA: bool = false;

    fn result(list: Vec<Content>) -> Result<ToolResult> {
        Ok(ToolResult::new(list))
    }

    fn schema(_: bool) -> Option<Json> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> ListItem for T {
    const HAS_SCHEMA: bool = true;

    fn result(list: Vec<T>) -> Result<ToolResult> {
        schema::encode(&list).map(ToolResult::from_value)
    }

    fn schema(is_optional: bool) -> Option<Json> {
        Some(schema::of_output::<Vec<T>>(is_optional))
    }
}
