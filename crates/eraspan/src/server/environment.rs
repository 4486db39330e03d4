//! A server's variables: its defaults, then `.env` and `.env.local`, then the process.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use eraspan_core::files::dotenv;
use eraspan_core::variable;

use crate::{Error, ErrorKind, Result};

const FILES_VARIABLE: &str = "ERASPAN_ENV_FILE";

type Variables = BTreeMap<String, String>;

/// The variables that a server started with. They never change.
///
/// Lowest first, they come from the declared defaults, `.env` and `.env.local` in the working directory,
/// and the process. Hosts pass a manifest's defaults through the process, so a variable there that equals
/// its default yields to the files. `ERASPAN_ENV_FILE` names other files, separated as in `PATH`, or `none`.
/// Windows ignores the case of a name, so there the names are kept in upper case.
///
/// [`Program::run`](super::Program::run) sets them in the process too, so that other crates find them in `std::env`.
#[derive(Clone, Default)]
pub struct Environment(Arc<Variables>);

impl Environment {
    /// Reads the layers over these defaults. [`Program`](super::Program) does this for you. It leaves the process's own alone.
    pub fn load<K: Into<String>, V: Into<String>>(
        defaults: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Environment> {
        Environment::layer(defaults.into_iter().collect(), process_variables(), Path::new(""))
    }

    fn layer(defaults: Environment, process: Variables, folder: &Path) -> Result<Environment> {
        let files: Vec<PathBuf> = match process.get(FILES_VARIABLE).map(String::as_str) {
            None | Some("") => [".env", ".env.local"]
                .iter()
                .map(|name| folder.join(name))
                .filter(|file| file.is_file())
                .collect(),
            Some("none") => Vec::new(),
            Some(named) => std::env::split_paths(named).map(|file| folder.join(file)).collect(),
        };
        let mut from_files = Variables::new();
        for file in files {
            from_files.extend(normalized(read_env_file(&file)?));
        }
        Ok(Environment::merge(&defaults, from_files, process))
    }

    fn merge(defaults: &Environment, from_files: Variables, process: Variables) -> Environment {
        let mut variables = Variables::clone(&defaults.0);
        variables.extend(from_files);
        variables.extend(process.into_iter().filter(|(name, value)| defaults.get(name) != Some(value)));
        Environment(Arc::new(variables))
    }

    /// The same layers without the files that were merely found in the working directory.
    pub(super) fn without_found_files(&self, defaults: &Environment) -> Environment {
        let process = process_variables();
        if process.get(FILES_VARIABLE).is_some_and(|named| !named.is_empty()) {
            return self.clone();
        }
        Environment::merge(defaults, Variables::new(), process)
    }

    /// A variable's value.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&*variable::normalize(name)).map(String::as_str)
    }

    /// A variable that the server cannot do without. The error says how to set it.
    pub fn require(&self, name: &str) -> Result<&str> {
        let unset = || {
            Error::new(
                ErrorKind::Config,
                format!("{name} is not set; set it in the host's config or in .env"),
            )
        };
        self.get(name).ok_or_else(unset)
    }

    /// Every name and value, as for a child process.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// Exactly these variables, as for a test.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Environment {
        Environment(Arc::new(normalized(
            variables.into_iter().map(|(name, value)| (name.into(), value.into())),
        )))
    }
}

/// Values may be secret, so only the names are shown.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

fn normalized(variables: impl IntoIterator<Item = (String, String)>) -> Variables {
    variables.into_iter().map(|(name, value)| (variable::normalize(&name).into_owned(), value)).collect()
}

fn process_variables() -> Variables {
    normalized(
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
    )
}

/// A server may have no log, so a line that is left out is an error.
fn read_env_file(file: &Path) -> Result<Vec<(String, String)>> {
    let read = dotenv::read(file).and_then(|read| read.complaint.map_or(Ok(read.variables), Err));
    read.map_err(|why| Error::new(ErrorKind::Config, why))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layered(process: &[(&str, &str)], files: &[(&str, &str)]) -> Result<String> {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let defaults = ["A", "B", "C", "D", "E"].into_iter().map(|name| (name, "default")).collect();
        let process = process.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let environment = Environment::layer(defaults, process, folder.path())?;
        Ok(environment
            .iter()
            .filter(|(name, _)| name.len() == 1)
            .map(|(_, value)| value)
            .collect::<Vec<_>>()
            .join(" "))
    }

    const FILES: [(&str, &str); 3] = [
        (".env", "\u{feff}B=env\r\nC=env\nD=env\nE=env"),
        (".env.local", "export C='local'\nD=local"),
        ("other", "A=other"),
    ];

    #[test]
    fn each_layer_beats_the_last_but_a_passed_default_yields() {
        assert_eq!(
            layered(&[("D", "process"), ("E", "default")], &FILES).unwrap(),
            "default env local process env"
        );
    }

    #[test]
    fn other_files_or_none_can_be_named() {
        assert_eq!(
            layered(&[(FILES_VARIABLE, "other")], &FILES).unwrap(),
            "other default default default default"
        );
        assert_eq!(layered(&[(FILES_VARIABLE, "none")], &FILES).unwrap(), ["default"; 5].join(" "));
        assert!(
            layered(&[(FILES_VARIABLE, "missing")], &FILES)
                .unwrap_err()
                .to_string()
                .contains("missing cannot be read")
        );
    }

    #[test]
    fn the_case_of_a_name_counts_except_on_windows() {
        let layers = layered(&[("B", "process")], &[(".env", "b=env")]).unwrap();
        assert_eq!(layers.ends_with("env"), !cfg!(windows), "{layers}");
        assert_eq!(Environment::from_iter([("Path", "x")]).get("PATH").is_some(), cfg!(windows));
    }

    #[test]
    fn a_bad_line_is_located_and_not_quoted() {
        let error = layered(&[], &[(".env", "A=1\ntwo words")]).unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("two words"), "{error}");
    }
}
