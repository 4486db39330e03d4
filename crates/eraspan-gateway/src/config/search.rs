//! The setting `"search"`.

use std::path::PathBuf;
use std::time::Duration;

use eraspan_core::files::folders;
use eraspan_search::ModelSource;
use serde_json::{Value as Schema, json};

use super::Config;
use super::field::Field;
use super::keys::{Setting, keys};

const DEFAULT_MODEL_TIMEOUT: Duration = Duration::from_secs(10);
/// A command ends with its answer, so a download that it does not wait for would never finish.
const COMMAND_MODEL_TIMEOUT: Duration = Duration::from_secs(600);

keys! {
    Closed struct SearchSettings {
        /// An embedding model that also finds tools by meaning: its name on the Hugging Face hub, or its folder. The default is none.
        "model" model: ModelSource,
        /// How long a search waits for the model before it goes by words alone. The default is "10s".
        "modelTimeout" model_timeout: Duration,
    }
}

impl SearchSettings {
    pub fn model_timeout(&self, is_command: bool) -> Duration {
        self.model_timeout.unwrap_or(if is_command { COMMAND_MODEL_TIMEOUT } else { DEFAULT_MODEL_TIMEOUT })
    }

    pub fn vector_folder() -> Option<PathBuf> {
        Some(folders::cache()?.join("vectors"))
    }
}

/// A flag, or an object of settings, which turns search on.
#[derive(Clone, PartialEq)]
pub(crate) struct SearchSwitch(pub Option<SearchSettings>);

impl Setting for SearchSwitch {
    fn read(field: &Field<'_>) -> Result<SearchSwitch, String> {
        if field.members().is_ok() {
            return Ok(SearchSwitch(Some(SearchSettings::read(field)?)));
        }
        let is_on = field
            .flag()
            .map_err(|_| field.fault("must be true, false or an object such as {\"model\": \"…\"}"))?;
        Ok(SearchSwitch(is_on.then(SearchSettings::default)))
    }

    fn schema() -> Schema {
        json!({"anyOf": [bool::schema(), SearchSettings::schema()]})
    }
}

/// Such as `owner/name`.
fn is_hub_name(text: &str) -> bool {
    let is_plain = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    text.split_once('/').is_some_and(|(owner, name)| is_plain(owner) && is_plain(name))
}

impl Setting for ModelSource {
    fn read(field: &Field<'_>) -> Result<ModelSource, String> {
        let (text, folder) = (field.path_text()?, field.path()?);
        if !text.is_empty() && folder.is_dir() {
            Ok(ModelSource::Folder(folder))
        } else if is_hub_name(&text) {
            Ok(ModelSource::Hub(text))
        } else {
            Err(field.fault(
                "is neither a folder nor a name on the Hugging Face hub, such as \"sentence-transformers/all-MiniLM-L6-v2\"",
            ))
        }
    }

    fn schema() -> Schema {
        json!({"type": "string", "examples": ["sentence-transformers/all-MiniLM-L6-v2"]})
    }
}

impl Config {
    /// Turns tool search on, with the config's own settings for it if there are any.
    pub fn enable_search(&mut self) {
        self.settings.search.get_or_insert_default();
        // Search is a layer over the combined endpoint. With no prefix, a lone server's tools keep their names there.
        if std::mem::take(&mut self.is_transparent) {
            self.servers.iter_mut().for_each(|server| server.prefix.clear());
        }
    }

    /// Lists every tool, whatever the config says.
    pub fn disable_search(&mut self) {
        self.settings.search = None;
    }

    /// Whether tool search is on.
    pub fn has_search(&self) -> bool {
        self.settings.search.is_some()
    }
}
