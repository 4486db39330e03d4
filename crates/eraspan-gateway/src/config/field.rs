//! Typed reading of a config's values. Every error names the key, the file and the line, and never the value.

use std::path::Path;
use std::time::Duration;

use super::document::{Node, Value};
use super::variables::Variables;

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub key: &'a str,
    pub node: &'a Node,
    pub file: &'a Path,
    pub variables: &'a Variables<'a>,
}

impl<'a> Field<'a> {
    pub fn fault(&self, what: impl std::fmt::Display) -> String {
        format!("\"{:.80}\" ({}:{}) {what}", self.key, self.file.display(), self.node.line)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.node.value, Value::Null)
    }

    pub fn members(&self) -> Result<Vec<Field<'a>>, String> {
        let Value::Table(members) = &self.node.value else { return Err(self.fault("must be an object")) };
        Ok(members.iter().map(|(key, node)| Field { key, node, ..*self }).collect())
    }

    /// A member, unless it is absent or null. Of a repeated key the last counts.
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.members().ok()?.into_iter().rfind(|member| member.key == key).filter(|member| !member.is_null())
    }

    /// Reads a member into a setting, which otherwise keeps its default.
    pub fn read_into<T>(
        &self,
        key: &str,
        setting: &mut T,
        read: impl FnOnce(&Field<'a>) -> Result<T, String>,
    ) -> Result<(), String> {
        if let Some(member) = self.get(key) {
            *setting = read(&member)?;
        }
        Ok(())
    }

    pub fn items(&self) -> Result<Vec<Field<'a>>, String> {
        let Value::List(items) = &self.node.value else { return Err(self.fault("must be an array")) };
        Ok(items.iter().map(|node| Field { node, ..*self }).collect())
    }

    /// A string with its variables filled in. Hosts let a number or a flag stand for one.
    pub fn text(&self) -> Result<String, String> {
        match &self.node.value {
            Value::Text(text) => self.variables.expand(text).map_err(|why| self.fault(why)),
            Value::Number(number) => Ok(number.clone()),
            Value::Flag(flag) => Ok(flag.to_string()),
            _ => Err(self.fault("must be a string")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>, String> {
        self.items()?.iter().map(Field::text).collect()
    }

    pub fn flag(&self) -> Result<bool, String> {
        self.text().ok().and_then(|text| text.parse().ok()).ok_or_else(|| self.fault("must be true or false"))
    }

    pub fn count(&self, least: usize) -> Result<usize, String> {
        let count = self.text()?.parse().ok().filter(|count| *count >= least);
        count.ok_or_else(|| self.fault(format!("must be a whole number of at least {least}")))
    }

    pub fn duration(&self) -> Result<Duration, String> {
        let duration = humantime::parse_duration(&self.text()?).ok().filter(|duration| !duration.is_zero());
        duration.ok_or_else(|| {
            self.fault("must be a duration above zero with a unit, such as \"500ms\" or \"30s\"")
        })
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, String> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.fault(format!("must be one of {}", names.join(", ")))
        })
    }
}
