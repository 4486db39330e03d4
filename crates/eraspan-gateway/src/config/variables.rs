//! `${VAR}` and `${VAR:-default}` in a config's strings.

use std::cell::RefCell;

pub(super) struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    /// What was filled in, which may be secret.
    used: RefCell<Vec<String>>,
}

impl<'a> Variables<'a> {
    pub fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Variables<'a> {
        Variables { lookup, used: RefCell::default() }
    }

    pub fn take_used(&self) -> Vec<String> {
        self.used.take()
    }

    /// A value that is filled in is not searched for more variables.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, reference, after)) = next_reference(rest) {
            expanded.push_str(before);
            expanded.push_str(&self.resolve(reference)?);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn resolve(&self, reference: &str) -> Result<String, String> {
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        match ((self.lookup)(name).filter(|value| default.is_none() || !value.is_empty()), default) {
            (Some(value), _) => {
                self.used.borrow_mut().push(value.clone());
                Ok(value)
            }
            (None, Some(default)) if default.matches("${").count() > MAX_NESTING => {
                Err(format!("nests more than {MAX_NESTING} variables in a default"))
            }
            (None, Some(default)) => self.expand(default),
            (None, None) => Err(format!(
                "uses the variable {name:.80}, which is not set; set it, or give a default as ${{{name:.80}:-default}}"
            )),
        }
    }
}

const MAX_NESTING: usize = 16;

/// The text before the first `${…}`, what is inside it, and the text after.
fn next_reference(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let mut depth = 0_usize;
    for (offset, character) in rest.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => return Some((before, &rest[..offset], &rest[offset + 1..])),
            '}' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expand(text: &str) -> Result<String, String> {
        let known = [("SET", "value"), ("EMPTY", ""), ("SLY", "${SET}")];
        Variables::new(&|name| {
            known.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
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
    fn an_unset_variable_is_named() {
        assert!(expand("Bearer ${TOKEN}").unwrap_err().contains("variable TOKEN"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_around_a_reference_is_kept(before in "[^$]*", after in "[^$]*") {
            prop_assert_eq!(expand(&format!("{before}${{SET}}{after}")), Ok(format!("{before}value{after}")));
        }
    }
}
