//! `${VAR}` and `${VAR:-default}` in a config's strings.

use std::cell::RefCell;

pub(super) use eraspan_core::files::references::{is_name_character, replace, try_replace};

pub(super) const MAX_NESTING: usize = 16;

/// The names that stand for a place and not for a secret.
pub(super) const PLACES: [&str; 6] =
    ["userHome", "workspaceFolder", "workspaceRoot", "workspaceFolderBasename", "pathSeparator", "/"];

/// The value for what stands between the braces. The error completes "this key …".
pub(super) type Lookup<'a> = &'a dyn Fn(&str) -> Result<Option<String>, String>;

pub(super) struct Variables<'a> {
    lookup: Lookup<'a>,
    /// What was filled in, which may be secret.
    used: RefCell<Vec<String>>,
}

impl<'a> Variables<'a> {
    pub fn new(lookup: Lookup<'a>) -> Variables<'a> {
        Variables { lookup, used: RefCell::default() }
    }

    pub fn none() -> Variables<'static> {
        Variables::new(&|_| Ok(None))
    }

    pub fn take_used(&self) -> Vec<String> {
        self.used.take()
    }

    /// A value that is filled in is not searched for more variables.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        try_replace(text, |reference| self.resolve(reference))
    }

    pub fn resolve(&self, reference: &str) -> Result<String, String> {
        if matches!(reference, "$" | "~") {
            return Ok(reference.to_owned());
        }
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        match ((self.lookup)(name)?.filter(|value| default.is_none() || !value.is_empty()), default) {
            (Some(value), _) => {
                self.used.borrow_mut().extend((!PLACES.contains(&name)).then(|| value.clone()));
                Ok(value)
            }
            (None, Some(default)) if default.matches("${").count() > MAX_NESTING => {
                Err(format!("nests more than {MAX_NESTING} variables in a default"))
            }
            (None, Some(default)) => self.expand(default),
            (None, None) => {
                let name = name.strip_prefix("env:").unwrap_or(name);
                // Any variable may hold a secret, so a default in the file is never the remedy.
                Err(format!(
                    "uses the variable {name:.80}, which is not set; set it in eraspan's environment"
                ))
            }
        }
    }
}

/// The text that expands to exactly this one.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "${$}{")
}

/// Removes the defaults that only say what a host makes of an unset variable, since they tell no two servers apart.
pub(super) fn without_host_defaults(text: &str) -> String {
    replace(text, |reference| {
        let (name, default) = reference.split_once(":-")?;
        let plain = format!("${{{name}}}");
        (default.is_empty() || default == format!("${name}") || default == literal(&plain)).then_some(plain)
    })
}

/// Spells a leading `~` as the variable that it stands for.
pub(super) fn with_home(text: &str) -> String {
    match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
            format!("${{userHome}}{rest}")
        }
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expand(text: &str) -> Result<String, String> {
        let known = [("SET", "value"), ("EMPTY", ""), ("SLY", "${SET}")];
        Variables::new(&|name| {
            let name = name.trim_start_matches("env:");
            Ok(known.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string()))
        })
        .expand(text)
    }

    #[test]
    fn variables_and_defaults_are_filled_in() {
        assert_eq!(
            expand("a ${SET} ${env:SET} ${SET:-no} $SET ${EMPTY}.").unwrap(),
            "a value value value $SET ."
        );
        assert_eq!(expand("${NO:-x} ${EMPTY:-y} ${NO:-${SET}} ${NO:-{}}${NO:-}").unwrap(), "x y value {}");
        assert_eq!(expand("${SLY} ${open").unwrap(), "${SET} ${open");
    }

    #[test]
    fn an_unset_variable_is_named_and_no_default_is_suggested() {
        let error = expand("Bearer ${TOKEN}").unwrap_err();
        assert!(error.contains("variable TOKEN") && !error.contains("default"), "{error}");
    }

    proptest! {
        #[test]
        fn literal_text_comes_back_as_it_was(text in "[${}:a~-]{0,12}") {
            prop_assert_eq!(expand(&literal(&text)), Ok(text));
        }

        #[test]
        fn text_around_a_reference_is_kept(before in "[^$]*", after in "[^$]*") {
            prop_assert_eq!(expand(&format!("{before}${{SET}}{after}")), Ok(format!("{before}value{after}")));
        }
    }
}
