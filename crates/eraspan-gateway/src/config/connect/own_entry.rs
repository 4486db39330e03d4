//! The entry with which a host runs servers of our own config, and the variables that it must pass on.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::launch;
use crate::config::dialect::Dialect;
use crate::config::edit::{one_line, toml_text};
use crate::config::scope::{DOTENV_FILES, input_variable};
use crate::config::variables::{self, MAX_NESTING, PLACES, is_name_character};
use crate::config::{environment, manage};

/// The name of the one entry for all servers.
pub(in crate::config) const COMBINED: &str = "eraspan";

/// What some entries of our config take from outside.
#[derive(Default)]
pub(in crate::config) struct Needs {
    pub variables: BTreeSet<String>,
    inputs: BTreeSet<String>,
}

impl Needs {
    /// What a config needs to run one of its servers, or all. What the `.env` files beside it set is not among that.
    pub fn of_config(root: &Value, config: &Path, only: Option<&str>) -> Needs {
        let servers = manage::enabled_servers(root).filter(|(name, _)| only.is_none_or(|only| only == *name));
        let (mut needs, mut named) = (Needs::default(), Vec::new());
        for part in servers.map(|(_, entry)| entry).chain([&root["eraspan"]]) {
            needs.add_value(part);
            named.extend(launch::forwarded_variables(part).map(String::from));
        }
        let files = DOTENV_FILES.map(|name| config.with_file_name(name));
        for (name, _) in files.iter().filter_map(|file| environment::read_file(file).ok()).flatten() {
            needs.variables.remove(&name);
        }
        // A server inherits these, so no file of ours can supply them.
        needs.variables.extend(named);
        needs.variables.retain(|name| !environment::is_base(name));
        needs
    }

    fn add_value(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add_text(text, 0),
            Value::Array(items) => items.iter().for_each(|item| self.add_value(item)),
            Value::Object(members) => members.values().for_each(|member| self.add_value(member)),
            _ => {}
        }
    }

    fn add_text(&mut self, text: &str, depth: usize) {
        variables::replace(text, |reference| {
            let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
            let variable = name.strip_prefix("env:").unwrap_or(name);
            if let Some(id) = name.strip_prefix("input:") {
                self.inputs.insert(id.into());
            } else if !variable.is_empty()
                && variable.chars().all(is_name_character)
                && !PLACES.contains(&name)
            {
                self.variables.insert(variable.into());
            }
            if depth < MAX_NESTING {
                self.add_text(default, depth + 1);
            }
            None
        });
    }
}

/// How a host treats its own environment when it starts a server.
pub(super) enum Inheritance {
    Everything,
    /// It passes on the variables that the entry's `env_vars` names.
    Named,
    /// It passes on a variable that the entry's `env` sets to this start, the variable's name and a brace.
    Referenced(&'static str),
    Nothing,
}

impl Inheritance {
    pub fn of(dialect: Dialect) -> Inheritance {
        match dialect {
            Dialect::Codex => Inheritance::Named,
            // Gemini CLI withholds the variables that look like secrets.
            Dialect::Gemini | Dialect::Copilot | Dialect::Kiro => Inheritance::Referenced("${"),
            Dialect::Cursor | Dialect::Windsurf | Dialect::Cline => Inheritance::Referenced("${env:"),
            Dialect::ClaudeDesktop => Inheritance::Nothing,
            _ => Inheritance::Everything,
        }
    }
}

pub(in crate::config) struct OwnEntry<'a> {
    pub dialect: Dialect,
    pub binary: &'a str,
    /// It is named, since a host's environment is not the shell's.
    pub config: &'a Path,
    /// The inputs that the host's file declares, and that the host therefore asks for.
    pub declared_inputs: Vec<String>,
}

impl OwnEntry<'_> {
    pub fn build(&self, flags: &[&str], needs: &Needs) -> Value {
        let config = self.config.to_string_lossy();
        let args = [&["stdio", "--config", &config], flags].concat();
        let mut entry = match self.dialect {
            Dialect::OpenCode => json!({"type": "local", "command": ([&[self.binary], &args[..]].concat())}),
            Dialect::Copilot => {
                json!({"type": "local", "command": self.binary, "args": args, "tools": ["*"]})
            }
            Dialect::VsCode => json!({"type": "stdio", "command": self.binary, "args": args}),
            _ => json!({"command": self.binary, "args": args}),
        };
        let mut env = Map::new();
        // The logins and the logs are there.
        if let Some(home) = std::env::var_os("ERASPAN_HOME").and_then(|home| std::path::absolute(home).ok()) {
            env.insert("ERASPAN_HOME".into(), home.to_string_lossy().into());
        }
        for id in needs.inputs.iter().filter(|id| self.declared_inputs.contains(id)) {
            env.insert(input_variable(id), format!("${{input:{id}}}").into());
        }
        match Inheritance::of(self.dialect) {
            Inheritance::Named if !needs.variables.is_empty() => entry["env_vars"] = json!(needs.variables),
            Inheritance::Referenced(start) => {
                env.extend(
                    needs.variables.iter().map(|name| (name.clone(), format!("{start}{name}}}").into())),
                );
            }
            _ => {}
        }
        if !env.is_empty() {
            entry[if self.dialect == Dialect::OpenCode { "environment" } else { "env" }] = env.into();
        }
        entry
    }

    /// The entry for all servers, as its user would write it into the host's file.
    pub fn text(&self, needs: &Needs) -> String {
        let entry = self.build(&[], needs);
        match self.dialect {
            Dialect::Codex => toml_text(&json!({"mcp_servers": {COMBINED: entry}})),
            _ => format!("\"{COMBINED}\": {}", one_line(&entry)),
        }
    }
}

/// The ids of the inputs that a host's file declares.
pub(in crate::config) fn declared_inputs(root: &Value) -> Vec<String> {
    let lists = [&root["inputs"], &root["mcp"]["inputs"]].into_iter().filter_map(Value::as_array);
    lists.flatten().filter_map(|input| input["id"].as_str()).map(String::from).collect()
}
