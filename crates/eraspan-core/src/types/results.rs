//! The results of tools, prompts, reads and completions.

use std::borrow::Cow;

use eraspan_proto::convert;
use serde::de::DeserializeOwned;

use super::{Content, Message, ResourceContents, content, objects};
use crate::{Error, ErrorKind, Json, Object, Result, schema};

wire_type! {
    /// What a tool gave. A tool that failed gives one too, for the model to read: see [`ToolResult::is_error`].
    ToolResult
}

impl ToolResult {
    /// A result with these blocks.
    pub fn new<T: Into<Content>>(content: impl IntoIterator<Item = T>) -> ToolResult {
        ToolResult(Object::new().with("content", Json::array(content.into_iter().map(Into::<Content>::into))))
    }

    /// A result with this `structuredContent`, which it has as text too, for clients that read nothing else.
    pub fn from_value(value: impl Into<Json>) -> ToolResult {
        let value = value.into();
        ToolResult::new([value.to_string()]).with_field("structuredContent", value)
    }

    /// A failure, which the model may be able to correct.
    pub fn error(message: impl AsRef<str>) -> ToolResult {
        ToolResult(ToolResult::new([message.as_ref()]).0.with("isError", true))
    }

    /// Whether the tool failed.
    pub fn is_error(&self) -> bool {
        self.0.is_true("isError")
    }

    /// The blocks.
    pub fn content(&self) -> Vec<Content> {
        content::blocks(&self.0)
    }

    /// The text blocks, a line each.
    pub fn text(&self) -> String {
        content::text_of(&self.0)
    }

    /// The `structuredContent`, which is the same in both eras.
    ///
    /// The legacy era allows only objects, so other values come wrapped as `{"result": …}`. Where eraspan has wrapped
    /// one, it is unwrapped. Another server's wrapper is taken off only if `T` does not fit it.
    pub fn structured<T: DeserializeOwned>(&self) -> Result<T> {
        let unfit = |why: String| Error::new(ErrorKind::Protocol, format!("the tool's result {why}"));
        let Some(value) = self.0.get("structuredContent") else {
            return Err(unfit(format!("has no structuredContent; it says: {:.500}", self.text())));
        };
        let wrapper = value.to_object().filter(|wrapper| wrapper.iter().count() == 1);
        let (preferred, other) = match wrapper.and_then(|wrapper| wrapper.get("result")) {
            Some(inner) if convert::is_wrapped(&self.0) => (inner, Some(value)),
            inner => (value, inner),
        };
        schema::decode(&preferred)
            .or_else(|why| other.and_then(|value| schema::decode(&value).ok()).ok_or(why))
            .map_err(|why| unfit(format!("does not have the expected type: {why}")))
    }
}

wire_type! {
    /// A prompt with its arguments filled in.
    PromptResult
}

impl PromptResult {
    /// A prompt of these messages.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> PromptResult {
        PromptResult(Object::new().with("messages", Json::array(messages)))
    }

    /// Sets what this prompt is for.
    #[must_use]
    pub fn with_description(self, description: &str) -> PromptResult {
        PromptResult(self.0.with("description", description))
    }

    /// What this prompt is for.
    pub fn description(&self) -> Option<Cow<'_, str>> {
        self.0.str("description")
    }

    /// The messages.
    pub fn messages(&self) -> Vec<Message> {
        objects(&self.0, "messages")
    }
}

wire_type! {
    /// What reading a resource gave.
    ReadResult
}

impl ReadResult {
    /// A result with these contents.
    pub fn new(contents: impl IntoIterator<Item = ResourceContents>) -> ReadResult {
        ReadResult(Object::new().with("contents", Json::array(contents)))
    }

    /// The contents.
    pub fn contents(&self) -> Vec<ResourceContents> {
        objects(&self.0, "contents")
    }

    /// The contents that are text, a line each.
    pub fn text(&self) -> String {
        self.contents().iter().filter_map(ResourceContents::as_text).collect::<Vec<_>>().join("\n")
    }
}

wire_type! {
    /// The values that may complete an argument.
    Suggestions
}

impl Suggestions {
    /// The protocol's limit.
    const MOST: usize = 100;

    /// The first hundred of these values, and how many there are in all.
    pub fn new<T: Into<String>>(values: impl IntoIterator<Item = T>) -> Suggestions {
        let mut values = values.into_iter();
        let first: Vec<String> = values.by_ref().take(Suggestions::MOST).map(Into::into).collect();
        let total = first.len() + values.count();
        let completion = Object::new().with("values", Json::array(first)).with("total", total);
        Suggestions(Object::new().with("completion", completion.with("hasMore", total > Suggestions::MOST)))
    }

    /// The values.
    pub fn values(&self) -> Vec<String> {
        let values = self.0.object("completion").and_then(|completion| completion.array("values"));
        values.iter().flatten().filter_map(|value| value.as_str().map(String::from)).collect()
    }

    /// Whether there are more values than these.
    pub fn has_more(&self) -> bool {
        self.0.object("completion").is_some_and(|completion| completion.is_true("hasMore"))
    }
}
