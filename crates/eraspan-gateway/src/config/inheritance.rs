//! Keeps from each child the variables that belong to other entries or to the gateway.

use std::collections::BTreeSet;

use eraspan::upstream::UpstreamOptions;
use eraspan_core::variable;

use super::document::Node;
use super::field::Field;
use super::keys::Named;
use super::variables::is_name_character;
use super::{Config, ServerConfig, Settings, environment};

pub(super) type Names = BTreeSet<String>;

/// Codex's keys whose values are the bare names of variables.
const NAMING_KEYS: [&str; 3] = ["bearer_token_env_var", "env_http_headers", "env_vars"];

/// The gateway's credentials for its OpenTelemetry collector.
pub(super) const TELEMETRY_HEADERS: [&str; 4] = [
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    "OTEL_EXPORTER_OTLP_LOGS_HEADERS",
];

/// The variables that a part of a config uses, in any host's spelling or a shell's, also in its `envFile`.
///
/// Nothing is filled in, so an entry that is bad or switched off still has its variables.
pub(super) fn used_by(field: &Field<'_>) -> Names {
    let file = field.get("envFile").and_then(|file| file.path().ok()).filter(|file| file.is_file());
    let file_text = file.and_then(|file| eraspan_core::files::read_text(&file).ok());
    let referred = field.node.texts().into_iter().chain(file_text.as_deref()).flat_map(references);
    let named = NAMING_KEYS.iter().filter_map(|key| field.node.at(&[key])).flat_map(Node::texts);
    referred.chain(named).map(|name| variable::normalize(name).into_owned()).collect()
}

fn references(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.split('$').skip(1).chain(text.split("{env:").skip(1));
    let names = starts.map(|start| start.trim_start_matches(['{', '}']));
    names
        .filter_map(|name| name.split(|next| !is_name_character(next)).next())
        .filter(|name| !name.is_empty())
}

/// Those of the config's variables that a child would inherit, although its own entry does not use them.
fn of_others(all: &Names, own: &Names) -> Vec<String> {
    let is_inherited = |name: &&String| !environment::is_base(name) && std::env::var_os(name).is_some();
    all.difference(own).filter(|name| !name.contains(['=', '\0'])).filter(is_inherited).cloned().collect()
}

/// The child's own `env` can still set these.
fn withhold(options: &mut UpstreamOptions, names: &[String]) {
    if let Some(command) = options.command_mut() {
        command.env.splice(..0, names.iter().map(|name| (name.into(), None)));
    }
}

/// For a child from the command line, which has no config to say what else is the gateway's.
pub(super) fn withhold_telemetry_headers(options: &mut UpstreamOptions) {
    withhold(options, &of_others(&TELEMETRY_HEADERS.map(String::from).into(), &Names::new()));
}

impl ServerConfig {
    pub(super) fn withhold_variables_of_others(&mut self, all: &Names, own: &Names) {
        if let (Ok(options), Some(Named(env)), None) =
            (&mut self.options, &mut self.entry.env, self.entry.inherit_env)
        {
            let names = of_others(all, own);
            withhold(options, &names);
            // This makes it a changed entry, so a reload restarts a child that has what is now another's.
            env.splice(..0, names.into_iter().map(|name| (name, None)));
        }
    }

    /// For a gateway whose clients authenticate, unless the entry sets `inheritEnv`.
    pub(crate) fn inherit_base_only(&mut self) {
        if let (Ok(options), None) = (&mut self.options, self.entry.inherit_env) {
            options.command_mut().into_iter().for_each(environment::inherit_base_only);
        }
    }
}

impl Settings {
    pub(super) fn withhold_variables_from_providers(&mut self, all: &Names) {
        for provider in self.providers.iter_mut().filter(|provider| provider.inherit_env.is_none()) {
            withhold(&mut provider.options, &of_others(all, &provider.variables));
        }
    }

    /// For a gateway whose clients authenticate. It passes over a provider that sets `inheritEnv`.
    pub(crate) fn give_providers_base_only(&mut self) {
        let providers = self.providers.iter_mut().filter(|provider| provider.inherit_env.is_none());
        providers
            .filter_map(|provider| provider.options.command_mut())
            .for_each(environment::inherit_base_only);
    }
}

impl Config {
    /// Lets each child inherit the environment, unless its entry sets `inheritEnv`.
    pub fn pass_environment(&mut self) {
        for server in &mut self.servers {
            server.entry.inherit_env.get_or_insert(true);
            // Only a child from the command line has no `env`, and so cannot have unset one of these itself.
            if let (Ok(options), None) = (&mut server.options, &server.entry.env)
                && let Some(command) = options.command_mut()
            {
                command.env.retain(|(name, value)| {
                    value.is_some() || !TELEMETRY_HEADERS.iter().any(|ours| name == ours)
                });
            }
        }
    }

    /// Not even `"inheritEnv": true` passes on a variable that holds a client's token.
    pub(super) fn keep_tokens_from_children(&mut self) {
        let Settings { http, providers, .. } = &mut self.settings;
        let is_token = |value: &str| eraspan_edge::http::Tokens::of(http).principal_of(value).is_some();
        let holders = std::env::vars_os().filter(|(_, value)| value.to_str().is_some_and(is_token));
        let holders: Vec<String> = holders.filter_map(|(name, _)| name.into_string().ok()).collect();
        let servers = self.servers.iter_mut().filter_map(|server| server.options.as_mut().ok());
        for options in servers.chain(providers.iter_mut().map(|provider| &mut provider.options)) {
            withhold(options, &holders);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_variable_is_found_in_every_spelling(before in ".*", name in "[A-Z_][A-Z0-9_]{0,8}", after in ".*") {
            for spelling in ["${@}", "${env:@}", "${X:-${@}}", "${@:-x}", "$@/", "{env:@}", "${$}{@}"] {
                let text = format!("{before}{}{after}", spelling.replace('@', &name));
                prop_assert!(references(&text).any(|found| found == name), "{}", text);
            }
        }
    }
}
