//! Finds the host's rules that would stop holding once eraspan stands between it and a server.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::hosts::HostEntry;
use super::launch;
use super::own_entry::COMBINED;
use crate::config::dialect::{self, Dialect};
use crate::config::document::Node;
use crate::config::edit::Editor;
use crate::config::globs::sanitized;
use crate::config::host_files;

/// The settings of one host, for the servers of one of its files.
pub(super) struct HostRules {
    dialect: Dialect,
    files: Vec<RuleFile>,
    /// Claude Code's and OpenCode's definitions of further agents, which are Markdown.
    agents: Vec<PathBuf>,
    /// Why each of the files that could not be read is missing.
    pub unreadable: Vec<String>,
}

struct RuleFile {
    path: PathBuf,
    root: Node,
    /// Whether moving a server carries this file's plain rules along.
    is_carried: bool,
}

/// The nodes at a path, each with its own key. A `*` stands for every member or item.
fn find<'n>(root: &'n Node, path: &[&str]) -> Vec<(&'n str, &'n Node)> {
    path.iter().fold(vec![("", root)], |found, step| {
        let inner = found.into_iter().flat_map(|(_, node)| {
            let members = node.members().iter().map(|(key, node)| (key.as_str(), node));
            members.chain(node.items().iter().map(|item| ("", item)))
        });
        inner.filter(|(key, _)| *step == "*" || key == step).collect()
    })
}

/// Whether a rule's text names this server or one of its tools, in any host's spelling.
fn mentions_server(text: &str, server: &str) -> bool {
    let text = text.to_lowercase();
    [server.to_lowercase(), sanitized(server).to_lowercase()].iter().any(|name| {
        let claude = format!("mcp__{name}");
        let is_whole = |rest: &str| {
            rest.starts_with("__")
                || !rest.starts_with(|next: char| next.is_alphanumeric() || "_-".contains(next))
        };
        text == *name
            || text.split(&claude).skip(1).any(is_whole)
            || [format!("mcp_{name}_"), format!("mcp:{name}:"), format!("mcp({name}:")]
                .iter()
                .any(|part| text.contains(part))
            || text.strip_prefix(name).is_some_and(|rest| rest.starts_with(['_', '/']))
    })
}

impl HostRules {
    pub fn read(file: &Path, root: Node, dialect: Dialect) -> HostRules {
        let here = std::env::current_dir().unwrap_or_default();
        let is_user_file = host_files::is_user_file(file);
        let mut project =
            host_files::project_folders(if is_user_file { &here } else { dialect::workspace(file) }, dialect);
        let carried = host_files::with_rules(dialect, file, &project);
        if is_user_file {
            project
                .extend(find(&root, &["projects", "*"]).into_iter().map(|(folder, _)| PathBuf::from(folder)));
        }
        let others = [
            host_files::with_rules(dialect, file, &project),
            host_files::with_other_rules(dialect, &project),
        ];
        let mut files = vec![RuleFile { path: file.to_owned(), root, is_carried: true }];
        let (mut seen, mut unreadable) = (HashSet::from([host_files::resolved(file)]), Vec::new());
        for path in carried.iter().chain(others.iter().flatten()).filter(|path| path.is_file()) {
            if seen.insert(host_files::resolved(path)) {
                match Editor::open(path).and_then(|editor| editor.node()) {
                    Ok(root) => {
                        files.push(RuleFile { path: path.clone(), root, is_carried: carried.contains(path) })
                    }
                    Err(why) => unreadable.push(why),
                }
            }
        }
        HostRules { dialect, files, agents: host_files::agent_definitions(dialect, &project), unreadable }
    }

    /// The first place, as `file:line`, of a node at `path` that `is_wanted` picks.
    fn place(&self, path: &[&str], is_wanted: impl Fn(&RuleFile, &str, &Node) -> bool) -> Option<String> {
        self.files.iter().find_map(|file| {
            let (_, node) =
                find(&file.root, path).into_iter().find(|(key, node)| is_wanted(file, key, node))?;
            Some(format!("{}:{}", file.path.display(), node.line))
        })
    }

    /// Where the host allows or denies this server by its command or its URL, which wrapping would change.
    pub fn rule_by_command_or_url(&self, entry: &HostEntry) -> Option<String> {
        let (words, is_remote) = (launch::texts(&entry.value), launch::words(&entry.value).is_none());
        let pins = |_: &RuleFile, _: &str, rule: &Node| {
            rule.at(&["serverCommand"]).is_some_and(|command| command.texts() == words)
                || is_remote && rule.at(&["serverUrl"]).is_some()
        };
        let in_list = |key| self.place(&[key, "*"], pins);
        in_list("deniedMcpServers")
            .or_else(|| in_list("allowedMcpServers"))
            .or_else(|| self.place(&["mcp_servers", &entry.name, "identity"], |_, _, _| true))
    }

    /// Where the host runs every server in a container, which does not have our binary.
    pub fn sandbox(&self) -> Option<String> {
        let is_on = |_: &RuleFile, _: &str, node: &Node| {
            self.dialect == Dialect::Gemini
                && node.at(&["enabled"]).unwrap_or(node).to_value() != Value::Bool(false)
        };
        self.place(&["tools", "sandbox"], is_on)
    }

    /// Where the host allows only some servers, among which ours is not.
    pub fn allowlist_without_us(&self) -> Option<String> {
        let lacks_us = |_: &RuleFile, _: &str, list: &Node| !list.texts().contains(&COMBINED);
        self.place(&["allowedMcpServers"], lacks_us).or_else(|| self.place(&["mcp", "allowed"], lacks_us))
    }

    /// Each rule about this server that `excludeTools` and `confirmTools` cannot express, with its place.
    pub fn not_carried(&self, server: &str) -> Vec<String> {
        let says = |node: &Node| node.texts().iter().any(|text| mentions_server(text, server));
        let named = |_: &RuleFile, key: &str, node: &Node| mentions_server(key, server) || says(node);
        let by_key = |_: &RuleFile, key: &str, _: &Node| mentions_server(key, server);
        let has_arguments = |node: &Node| node.as_str().is_some_and(|rule| rule.contains('('));
        let mut found =
            vec![("a hook is tied to its tools' names", self.place(&["hooks", "*", "*", "matcher"], named))];
        for path in [["permissions", "deny", "*"], ["permissions", "ask", "*"], ["tools", "exclude", "*"]] {
            let is_conditional =
                |file: &RuleFile, _: &str, rule: &Node| file.is_carried && has_arguments(rule) && says(rule);
            found.push(("a rule depends on a call's arguments", self.place(&path, is_conditional)));
            let is_elsewhere = |file: &RuleFile, _: &str, rule: &Node| !file.is_carried && says(rule);
            found.push((
                "a rule holds in one project or program only, or is managed",
                self.place(&path, is_elsewhere),
            ));
        }
        let switches_off = |_: &RuleFile, _: &str, list: &Node| list.texts().contains(&server);
        found.push((
            "it is switched off in one project only",
            self.place(&["projects", "*", "disabledMcpServers"], switches_off),
        ));
        found.push((
            "it may never be approved automatically",
            self.place(&["chat.tools.eligibleForAutoApproval", "*"], by_key),
        ));
        found.push((
            "a policy has conditions, or is managed",
            self.place(&["rule", "*"], |file, _, rule| {
                let has = |key| rule.at(&[key]).is_some();
                let has_conditions = ["argsPattern", "toolAnnotations", "interactive", "subagent", "modes"]
                    .into_iter()
                    .any(has);
                let is_about_it = says(rule) || rule.at(&["mcpName"]).and_then(Node::as_str) == Some("*");
                is_about_it
                    && rule.at(&["decision"]).and_then(Node::as_str) != Some("allow")
                    && (has_conditions || !file.is_carried)
            }),
        ));
        found.push((
            "a rule depends on a call's arguments",
            self.place(&["permission", "*"], |_, key, rule| {
                mentions_server(key, server) && rule.members().iter().any(|(input, _)| input != "*")
            }),
        ));
        found.push((
            "a rule depends on a call's arguments",
            self.place(&["agent", "tool_permissions", "tools", "*"], |_, key, rule| {
                mentions_server(key, server)
                    && ["always_deny", "always_confirm"]
                        .iter()
                        .any(|list| !find(rule, &[list, "*"]).is_empty())
            }),
        ));
        found.push(("a rule holds for one agent or profile only", self.for_other_agents(server)));
        found.into_iter().filter_map(|(why, place)| Some(format!("{why} ({})", place?))).collect()
    }

    /// The rules of the agent or profile that the host starts with are carried.
    fn for_other_agents(&self, server: &str) -> Option<String> {
        let is_usual = |file: &RuleFile, agent: &str, keys: &[&str], default: &str| {
            agent == file.root.at(keys).and_then(Node::as_str).unwrap_or(default)
        };
        let in_opencode = |file: &RuleFile, agent: &str, settings: &Node| {
            let rules = ["permission", "tools"].into_iter().flat_map(|key| find(settings, &[key, "*"]));
            let actions = find(settings, &["permissions", "*", "action"])
                .into_iter()
                .filter_map(|(_, node)| node.as_str());
            self.dialect == Dialect::OpenCode
                && !is_usual(file, agent, &["default_agent"], "build")
                && rules.map(|(key, _)| key).chain(actions).any(|rule| mentions_server(rule, server))
        };
        let in_zed = |file: &RuleFile, profile: &str, settings: &Node| {
            let tools = find(settings, &["context_servers", server, "tools", "*"]);
            !is_usual(file, profile, &["agent", "default_profile"], "write")
                && tools.iter().any(|(_, is_on)| is_on.to_value() == Value::Bool(false))
        };
        let in_front_matter = |file: &&PathBuf| {
            let text = eraspan_core::files::read_text(file).unwrap_or_default();
            let words =
                text.strip_prefix("---").and_then(|rest| rest.split("\n---").next()).unwrap_or_default();
            // The server's bare name may be any word of a description.
            words
                .split([' ', '\n', ',', ':', '"', '\'', '[', ']'])
                .any(|word| word.contains('_') && mentions_server(word, server))
        };
        (self.place(&["agent", "*"], in_opencode).or_else(|| self.place(&["agents", "*"], in_opencode)))
            .or_else(|| self.place(&["agent", "profiles", "*"], in_zed))
            .or_else(|| self.agents.iter().find(in_front_matter).map(|file| file.display().to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::mentions_server;

    #[test]
    fn a_rule_names_a_server_in_each_hosts_spelling_and_no_other_server() {
        for rule in [
            "mcp__my_db",
            "Bash|mcp__my_db__.*",
            "mcp_my.db_wipe",
            "mcp:my.db:wipe",
            "Mcp(my.db:*)",
            "my_db_*",
            "my.db/wipe",
        ] {
            assert!(mentions_server(rule, "my.db"), "{rule}");
        }
        for rule in ["mcp__my_db2", "mcp__my_db_two__x", "Bash(my.db)", "mcp__other__my_db"] {
            assert!(!mentions_server(rule, "my.db"), "{rule}");
        }
    }
}
