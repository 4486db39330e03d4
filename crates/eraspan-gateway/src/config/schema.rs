//! The JSON Schema of our own dialect, for editors.

use serde_json::json;

use super::entry::Entry;
use super::keys::{Named, Others, Setting};
use super::settings::Written;

/// The schema, as indented JSON.
pub fn schema() -> String {
    let text = || json!({"type": "string"});
    let mut input = Others::Open.schema([
        ("id", "The id in ${input:id}.", text()),
        ("description", "What the prompt says.", text()),
        ("default", "The value when ERASPAN_INPUT_<ID> is not set.", text()),
        ("password", "Hides what is typed.", json!({"type": "boolean"})),
        ("options", "The values to choose from.", json!({"type": "array"})),
    ]);
    input["required"] = json!(["id"]);
    let mut schema = Others::Open.schema([
        ("mcpServers", "The servers, by name.", Named::<Entry>::schema()),
        ("inputs", "The values that ${input:id} stands for.", json!({"type": "array", "items": input})),
        ("eraspan", "The gateway's own settings.", Written::schema()),
    ]);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "eraspan config".into();
    schema["allowComments"] = true.into();
    schema["allowTrailingCommas"] = true.into();
    schema.sort_all_objects();
    format!("{schema:#}\n")
}
