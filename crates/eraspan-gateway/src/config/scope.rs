//! Looks up the values of one file's variables.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use super::document::{Node, Value};
use super::reader::Reader;
use super::source::Source;
use super::variables::{self, Variables};
use super::{environment, own_file};

/// The later one wins, and the process over both.
pub(super) const DOTENV_FILES: [&str; 2] = [".env", ".env.local"];

/// What `${input:id}` asks for.
#[non_exhaustive]
pub struct Input {
    pub id: String,
    pub description: Option<String>,
    /// Whether what is typed should be hidden.
    pub is_secret: bool,
    /// The values to choose from, if it is no free text.
    pub options: Vec<String>,
}

/// The variable that gives an input its value.
pub(super) fn input_variable(id: &str) -> String {
    let upper = |character: char| {
        if character.is_ascii_alphanumeric() { character.to_ascii_uppercase() } else { '_' }
    };
    format!("ERASPAN_INPUT_{}", id.chars().map(upper).collect::<String>())
}

pub(super) struct Scope<'a> {
    pub source: &'a Source,
    reader: &'a Reader,
    /// Read only once a variable is missing, since most `.env` files belong to some other program.
    dotenv: OnceCell<Result<HashMap<String, String>, String>>,
    /// The files that values came from, or would have come from.
    pub files: RefCell<Vec<PathBuf>>,
}

impl<'a> Scope<'a> {
    pub fn new(source: &'a Source, reader: &'a Reader) -> Scope<'a> {
        Scope { source, reader, dotenv: OnceCell::new(), files: RefCell::default() }
    }

    pub fn lookup(&self, name: &str) -> Result<Option<String>, String> {
        self.lookup_in(&self.source.workspace, name)
    }

    /// Like [`Scope::lookup`], with this folder for `${workspaceFolder}`.
    pub fn lookup_in(&self, workspace: &Path, name: &str) -> Result<Option<String>, String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        match (name, name.split_once(':')) {
            ("userHome", _) => Ok(own_file::home().as_deref().map(text)),
            ("workspaceFolder" | "workspaceRoot", _) => Ok(Some(text(workspace))),
            ("workspaceFolderBasename", _) => Ok(workspace.file_name().map(|name| text(name.as_ref()))),
            ("pathSeparator" | "/", _) => Ok(Some(MAIN_SEPARATOR_STR.into())),
            (_, Some(("env", name))) | (name, None) => self.variable(name),
            (_, Some(("input", id))) => self.input(id).map(Some),
            (_, Some(("file", path))) => self.file(path).map(Some),
            _ => Err(format!(
                "uses ${{{name:.80}}}, which only its host can fill in; write the value, or a ${{VAR}}"
            )),
        }
    }

    fn variable(&self, name: &str) -> Result<Option<String>, String> {
        if let Ok(value) = std::env::var(name) {
            return Ok(Some(value));
        }
        let layers = self.dotenv.get_or_init(|| {
            let files = DOTENV_FILES.map(|name| self.source.workspace.join(name));
            self.files.borrow_mut().extend(files.clone());
            // A folder named `.env` is a Python environment.
            let read = files
                .iter()
                .filter(|file| file.exists() && !file.is_dir())
                .map(|file| environment::read_file(file));
            Ok(read.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
        });
        let unreadable = |why| format!("uses the variable {name:.80}, but {why}");
        Ok(layers.as_ref().map_err(unreadable)?.get(name).cloned())
    }

    fn file(&self, written: &str) -> Result<String, String> {
        let places =
            |name: &str| if variables::PLACES.contains(&name) { self.lookup(name) } else { Ok(None) };
        let path =
            self.source.workspace.join(Variables::new(&places).expand(&variables::with_home(written))?);
        self.files.borrow_mut().push(path.clone());
        let text = eraspan_core::files::read_text(&path)
            .map_err(|why| format!("takes its value from a file, but {why}"))?;
        Ok(text.trim().to_owned())
    }

    fn input(&self, id: &str) -> Result<String, String> {
        let variable = input_variable(id);
        let declared = |key| self.source.input(id)?.at(&[key]);
        let text = |node: &Node| match &node.at(&["value"]).unwrap_or(node).value {
            Value::Text(text) | Value::Number(text) => Some(text.clone()),
            _ => None,
        };
        let input = || Input {
            id: id.to_owned(),
            description: declared("description").and_then(text),
            is_secret: declared("password").is_some_and(|flag| matches!(flag.value, Value::Flag(true))),
            options: declared("options").map_or(&[][..], Node::items).iter().filter_map(text).collect(),
        };
        let value = self.variable(&variable)?.or_else(|| declared("default").and_then(text));
        value
            .or_else(|| self.reader.answer(&self.source.file, &input()))
            .ok_or_else(|| format!("uses the input {id:.80}, which has no value; set {variable:.94}"))
    }
}
