//! Finds the host's rules that would stop holding once eraspan stands between it and a server.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::hosts::HostEntry;
use super::launch;
use super::own_entry::COMBINED;
use super::renaming::Renaming;
use crate::config::dialect::{self, Dialect};
use crate::config::document::Node;
use crate::config::edit::Editor;
use crate::config::host_files;

/// The keys with which Codex's and Gemini's entries hide tools, or have the host ask about them.
const TOOL_RULE_KEYS: [&str; 6] = [
    "enabled_tools",
    "disabled_tools",
    "tools",
    "default_tools_approval_mode",
    "includeTools",
    "excludeTools",
];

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
    pub fn not_carried(&self, renaming: &Renaming<'_>) -> Vec<String> {
        let server = renaming.server;
        let says = |node: &Node| node.texts().iter().any(|text| renaming.breaks_rule(text));
        let by_key = |_: &RuleFile, key: &str, _: &Node| renaming.breaks_rule(key);
        let has_arguments = |node: &Node| node.as_str().is_some_and(|rule| rule.contains('('));
        let is_tied = |_: &RuleFile, event: &str, groups: &Node| {
            // The matchers of other events are for the names of files, agents and the like.
            let is_about_tools = event.contains("Tool") || event.starts_with("Permission");
            let mut matchers = find(groups, &["*", "matcher"]).into_iter().flat_map(|(_, node)| node.texts());
            matchers.any(|matcher| {
                renaming.is_mentioned_in(matcher) || is_about_tools && renaming.breaks_hook(matcher)
            })
        };
        let mut found = vec![("a hook is tied to its tools' names", self.place(&["hooks", "*"], is_tied))];
        for path in [
            ["permissions", "deny", "*"],
            ["permissions", "ask", "*"],
            ["tools", "exclude", "*"],
            ["tools", "confirmationRequired", "*"],
        ] {
            let is_conditional =
                |file: &RuleFile, _: &str, rule: &Node| file.is_carried && has_arguments(rule) && says(rule);
            found.push(("a rule depends on a call's arguments", self.place(&path, is_conditional)));
            let is_elsewhere = |file: &RuleFile, _: &str, rule: &Node| !file.is_carried && says(rule);
            found.push((
                "a rule holds in one project or program only, or is managed",
                self.place(&path, is_elsewhere),
            ));
        }
        let switches_off =
            |_: &RuleFile, _: &str, list: &Node| !renaming.is_own_entry() && list.texts().contains(&server);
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
                let named = rule.at(&["mcpName"]).and_then(Node::as_str);
                let tools = rule.at(&["toolName"]).map(Node::texts).unwrap_or_default();
                let is_about_it = says(rule)
                    || named == Some("*")
                    || named == Some(server) && tools.iter().any(|tool| renaming.breaks_rule_for_tool(tool));
                is_about_it
                    && rule.at(&["decision"]).and_then(Node::as_str) != Some("allow")
                    && (has_conditions || !file.is_carried)
            }),
        ));
        found.push((
            "a rule depends on a call's arguments",
            self.place(&["permission", "*"], |_, key, rule| {
                renaming.breaks_rule(key) && rule.members().iter().any(|(input, _)| input != "*")
            }),
        ));
        found.push((
            "a rule depends on a call's arguments",
            self.place(&["agent", "tool_permissions", "tools", "*"], |_, key, rule| {
                renaming.breaks_rule(key)
                    && ["always_deny", "always_confirm"]
                        .iter()
                        .any(|list| !find(rule, &[list, "*"]).is_empty())
            }),
        ));
        found.push(("a rule holds for one agent or profile only", self.for_other_agents(renaming)));
        found.push(("another file or profile restricts its entry", self.restricted_elsewhere(renaming)));
        found.into_iter().filter_map(|(why, place)| Some(format!("{why} ({})", place?))).collect()
    }

    /// Where an entry of the server's name has rules that are not carried, such as in another project.
    fn restricted_elsewhere(&self, renaming: &Renaming<'_>) -> Option<String> {
        let restricts = |entry: &Node| {
            let is_off = entry.at(&["enabled"]).is_some_and(|flag| flag.to_value() == Value::Bool(false));
            is_off && !renaming.is_own_entry() || TOOL_RULE_KEYS.iter().any(|key| entry.at(&[key]).is_some())
        };
        let in_codex = |file: &RuleFile, _: &str, entry: &Node| !file.is_carried && restricts(entry);
        // In Gemini a project's entry takes the place of the user's, which the combined entry would bring back.
        let in_gemini = |file: &RuleFile, _: &str, entry: &Node| {
            self.dialect == Dialect::Gemini && !self.is_connected_file(file) && restricts(entry)
        };
        self.place(&["mcp_servers", renaming.server], in_codex)
            .or_else(|| {
                self.place(&["profiles", "*", "mcp_servers", renaming.server], |_, _, entry| restricts(entry))
            })
            .or_else(|| self.place(&["mcpServers", renaming.server], in_gemini))
    }

    /// Where another of Codex's files adds to this entry, and would be left with a table that names no server.
    pub fn addition_to_entry(&self, server: &str) -> Option<String> {
        self.place(&["mcp_servers", server], |file, _, entry| {
            !self.is_connected_file(file) && entry.at(&["command"]).or(entry.at(&["url"])).is_none()
        })
    }

    fn is_connected_file(&self, file: &RuleFile) -> bool {
        self.files.first().is_some_and(|first| first.path == file.path)
    }

    /// The rules of the agent or profile that the host starts with are carried.
    fn for_other_agents(&self, renaming: &Renaming<'_>) -> Option<String> {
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
                && rules.map(|(key, _)| key).chain(actions).any(|rule| renaming.breaks_rule(rule))
        };
        let in_zed = |file: &RuleFile, profile: &str, settings: &Node| {
            let tools = find(settings, &["context_servers", renaming.server, "tools", "*"]);
            !is_usual(file, profile, &["agent", "default_profile"], "write")
                && tools.iter().any(|(tool, is_on)| {
                    is_on.to_value() == Value::Bool(false) && renaming.breaks_rule_for_tool(tool)
                })
        };
        let in_front_matter = |file: &&PathBuf| {
            let text = eraspan_core::files::read_text(file).unwrap_or_default();
            let words =
                text.strip_prefix("---").and_then(|rest| rest.split("\n---").next()).unwrap_or_default();
            // The server's bare name may be any word of a description.
            words
                .split([' ', '\n', ',', ':', '"', '\'', '[', ']'])
                .any(|word| word.contains('_') && renaming.breaks_rule(word))
        };
        (self.place(&["agent", "*"], in_opencode).or_else(|| self.place(&["agents", "*"], in_opencode)))
            .or_else(|| self.place(&["agent", "profiles", "*"], in_zed))
            .or_else(|| self.agents.iter().find(in_front_matter).map(|file| file.display().to_string()))
    }
}
