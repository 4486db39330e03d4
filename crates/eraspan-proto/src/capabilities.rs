//! A client's capabilities, and which questions they allow.

use crate::task::EXTENSION as TASKS_EXTENSION;
use crate::{Era, Json, Object, Request, Revision, RpcError, code, method};

/// What a client declared that it can do, as it wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCapabilities {
    declared: Json,
    era: Era,
}

impl ClientCapabilities {
    /// The capabilities of a client of this revision, less those that the revision cannot carry.
    pub fn new(mut declared: Json, revision: Revision) -> ClientCapabilities {
        if revision < Revision::V2025_11_25 {
            let mut held = declared.to_object().unwrap_or_default();
            if revision < Revision::V2025_06_18 {
                held.remove("elicitation");
            }
            held.object_mut("elicitation").map(|modes| modes.remove("url"));
            held.object_mut("sampling").map(|sampling| sampling.remove("tools"));
            declared = held.to_json();
        }
        ClientCapabilities { declared, era: revision.era() }
    }

    /// The capabilities object.
    pub fn json(&self) -> &Json {
        &self.declared
    }

    /// Whether a top-level capability, such as `roots`, is declared.
    pub fn declares(&self, name: &str) -> bool {
        self.declared.to_object().is_some_and(|declared| declared.present(name).is_some())
    }

    /// Whether an extension, such as `io.modelcontextprotocol/ui`, is declared.
    pub fn declares_extension(&self, name: &str) -> bool {
        self.extensions().and_then(|extensions| extensions.to_object()?.present(name)).is_some()
    }

    /// The `extensions` object, unless it is missing or empty.
    #[doc(hidden)]
    pub fn extensions(&self) -> Option<Json> {
        let declared = self.declared.may_mention("extensions").then(|| self.declared.to_object())??;
        declared
            .present("extensions")
            .filter(|extensions| extensions.to_object().is_some_and(|all| !all.is_empty()))
    }

    /// Whether this is a modern client that takes a task in place of a result.
    #[doc(hidden)]
    pub fn has_modern_tasks(&self) -> bool {
        self.era == Era::Modern && self.declares_extension(TASKS_EXTENSION)
    }

    /// What to tell a modern server whose tasks we follow for this client.
    #[doc(hidden)]
    #[must_use]
    pub fn with_tasks(&self) -> ClientCapabilities {
        let mut declared = self.for_era(Era::Modern).to_object().unwrap_or_default();
        if !self.has_modern_tasks() {
            declared.edit("extensions", |extensions| extensions.set(TASKS_EXTENSION, Object::new()));
        }
        ClientCapabilities { declared: declared.to_json(), era: Era::Modern }
    }

    /// What to tell a server of this era. Tasks differ between the eras, so they do not cross.
    #[doc(hidden)]
    pub fn for_era(&self, era: Era) -> Json {
        if era == self.era { self.declared.clone() } else { self.without_tasks().declared }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn without_tasks(&self) -> ClientCapabilities {
        let mut capabilities = self.clone();
        if self.declared.may_mention("tasks")
            && let Some(mut declared) = self.declared.to_object()
        {
            withhold_tasks(&mut declared, Era::Legacy);
            withhold_tasks(&mut declared, Era::Modern);
            capabilities.declared = declared.to_json();
        }
        capabilities
    }

    /// Checks that the client may be asked this question. The error is -32021, naming what it lacks.
    pub fn allow(&self, question: &Request) -> Result<(), RpcError> {
        let params = question.params();
        let (name, feature) = match question.method() {
            method::ELICIT => ("elicitation", Some(params.str("mode").unwrap_or("form".into()))),
            method::SAMPLE if params.present("tools").is_some() => ("sampling", Some("tools".into())),
            method::SAMPLE => ("sampling", None),
            method::LIST_ROOTS => ("roots", None),
            _ => return Ok(()),
        };
        let declared = self.declared.to_object().and_then(|declared| declared.present(name));
        let has = |feature: &str| {
            declared
                .as_ref()
                .and_then(Json::to_object)
                .is_some_and(|features| features.present(feature).is_some())
        };
        let lacking = match feature.as_deref() {
            None | Some("form") if declared.is_none() => None,
            None => return Ok(()),
            // `elicitation: {}` means form mode.
            Some("form") if !has("url") => return Ok(()),
            Some(feature) if has(feature) => return Ok(()),
            Some(feature) => Some(feature),
        };
        let path = lacking.map_or_else(|| name.to_owned(), |feature| format!("{name}.{feature:.40}"));
        let required =
            lacking.into_iter().map(|feature| (feature.to_owned(), Object::new().into())).collect::<Object>();
        let message = format!(
            "the server asked for {}, but the client did not declare the {path} capability",
            question.method()
        );
        Err(RpcError::new(code::MISSING_CAPABILITY, message)
            .with_data(Object::new().with("requiredCapabilities", Object::new().with(name, required))))
    }
}

/// Removes the tasks of one era from a client's or a server's capabilities.
pub(crate) fn withhold_tasks(capabilities: &mut Object, era: Era) {
    match era {
        Era::Legacy => _ = capabilities.remove("tasks"),
        Era::Modern => {
            let extensions = capabilities.object_mut("extensions");
            if extensions
                .is_some_and(|extensions| extensions.remove(TASKS_EXTENSION) && extensions.is_empty())
            {
                capabilities.remove("extensions");
            }
        }
    }
}
