//! Reads the settings with which each host switches a server or a tool off, or always asks before a call.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::dialect::Dialect;
use super::document::{Node, Value};
use super::field::Field;
use super::globs::sanitized;
use super::restrictions::Decision::{self, Allow, Ask, Deny};
use super::restrictions::Restrictions;
use super::{host_files, nesting};

type Read<T = ()> = Result<T, String>;

/// The rules of one file for one server.
struct Rules<'a> {
    entry: &'a Field<'a>,
    found: Restrictions,
    is_off: bool,
}

/// What the entry's own keys of Copilot and Codex say. Like all keys of an entry, they count in every dialect.
pub(super) fn in_entry(entry: &Field<'_>) -> Read<Restrictions> {
    let mut found = Restrictions::default();
    // With "writes" Codex goes by the server's own annotations, which `confirmTools` does not trust.
    let modes = [("prompt", Ask), ("writes", Ask), ("auto", Allow), ("approve", Allow)];
    if let Some(mode) = entry.get("default_tools_approval_mode") {
        found.decide("*", mode.choice(&modes)?);
    }
    let Some(tools) = entry.get("tools") else { return Ok(found) };
    if let Ok(tools) = tools.members() {
        for tool in tools {
            if let Some(mode) = tool.get("approval_mode") {
                found.decide(&glob(tool.key), mode.choice(&modes)?);
            }
        }
    } else if tools.node.items().iter().any(Node::is_table) {
        // A list of objects describes the tools, and only Claude's `permission_policy` restricts one.
        let policies = [("always_deny", Deny), ("always_ask", Ask), ("always_allow", Allow)];
        for tool in tools.items()? {
            if let (Some(name), Some(policy)) = (tool.get("name"), tool.get("permission_policy")) {
                found.decide(&glob(&name.text()?), policy.choice(&policies)?);
            }
        }
    } else {
        found.decide("*", Deny);
        for name in strings(&tools, &[])?.iter().flat_map(|names| names.split(',')) {
            found.decide(&glob(name.trim()), Allow);
        }
    }
    Ok(found)
}

/// What an entry's own lists of tools say, under each host's names for them.
pub(super) fn in_tool_lists(entry: &Field<'_>) -> Read<Restrictions> {
    let mut found = Restrictions::default();
    for key in ["enabled_tools", "includeTools"].into_iter().filter(|key| entry.get(key).is_some()) {
        found.decide("*", Deny);
        for tool in strings(entry, &[key])? {
            // Gemini lets `name(arguments)` stand for a tool.
            found.decide(&glob(tool.split_once('(').map_or(tool, |(name, _)| name)), Allow);
        }
    }
    for key in ["disabled_tools", "disabledTools", "excludeTools"] {
        for tool in strings(entry, &[key])? {
            found.decide(&glob(tool), Deny);
        }
    }
    Ok(found)
}

/// What one of a host's files says of this entry, when the host runs in a project with these folders.
pub(super) fn in_file(
    file: &Field<'_>,
    dialect: Dialect,
    entry: &Field<'_>,
    project: &[PathBuf],
) -> Read<Restrictions> {
    let mut rules = Rules { entry, found: Restrictions::default(), is_off: false };
    match dialect {
        Dialect::ClaudeCode => rules.claude_code(file, project)?,
        Dialect::Codex if file.file != entry.file => rules.codex(file)?,
        Dialect::Copilot => rules.is_off = strings(file, &["disabledMcpServers"])?.contains(&entry.key),
        Dialect::Gemini => rules.gemini(file)?,
        Dialect::OpenCode => {
            rules.opencode(file)?;
            rules.opencode_policies(file)?;
        }
        Dialect::Zed => rules.zed(file)?,
        _ => {}
    }
    // These hosts merge their files, so one file can switch off the server of another.
    let servers = match dialect {
        Dialect::Codex => Some("mcp_servers"),
        Dialect::OpenCode => Some("mcp"),
        Dialect::Zed => Some("context_servers"),
        _ => None,
    };
    let switch = servers.and_then(|servers| file.node.at(&[servers, entry.key, "enabled"]));
    rules.is_off |= switch.is_some_and(|switch| matches!(switch.value, Value::Flag(false)));
    rules.found.off_in = rules.is_off.then(|| file.file.display().to_string());
    Ok(rules.found)
}

impl Rules<'_> {
    /// Takes a rule about the host's names for tools. Those of this server start with `prefix`.
    fn decide(&mut self, pattern: &str, prefix: &str, decision: Decision) {
        for rest in after(pattern, prefix).into_iter().filter(|rest| !rest.is_empty()) {
            self.found.decide(&glob(rest), decision);
        }
    }

    fn claude_code(&mut self, file: &Field<'_>, project: &[PathBuf]) -> Read {
        let entry = self.entry;
        let is_shared =
            [entry.file, &host_files::resolved(entry.file)].iter().any(|file| file.ends_with(".mcp.json"));
        let plugin = host_files::plugin_name(entry.file);
        let in_plugin = plugin.iter().map(|plugin| format!("plugin:{plugin}:{}", entry.key));
        let names: Vec<String> = in_plugin.chain([entry.key.to_owned()]).collect();
        let switches_off = |settings: &Field<'_>| -> Read<bool> {
            Ok(strings(settings, &["disabledMcpServers"])?
                .iter()
                .any(|off| names.iter().any(|name| name == off))
                || is_shared && strings(settings, &["disabledMcpjsonServers"])?.contains(&entry.key))
        };
        self.is_off |= switches_off(file)?;
        for settings in members(file, &["projects"]).unwrap_or_default() {
            let is_off = switches_off(&settings);
            // There may be hundreds of projects, so only the paths that matter are resolved.
            if is_off != Ok(false)
                && project.iter().any(|folder| nesting::is_same_file(folder, Path::new(settings.key)))
            {
                self.is_off |= is_off?;
            }
        }
        let texts = |key| self.entry.node.at(&[key]).map(Node::texts).unwrap_or_default();
        let is_this = |item: &Field<'_>| {
            let text = |key| item.node.at(&[key]).and_then(Node::as_str);
            text("serverName") == Some(self.entry.key)
                || text("serverUrl")
                    .zip(texts("url").pop())
                    .is_some_and(|(pattern, url)| is_match(pattern, url))
                || item.node.at(&["serverCommand"]).map(Node::texts)
                    == Some([texts("command"), texts("args")].concat())
        };
        let lists =
            |key| file.get(key).map(|list| Ok::<_, String>(list.items()?.iter().any(is_this))).transpose();
        self.is_off |= lists("deniedMcpServers")? == Some(true) || lists("allowedMcpServers")? == Some(false);
        // A plugin is known as `<plugin>@<marketplace>`.
        for switch in members(file, &["enabledPlugins"]).unwrap_or_default() {
            let is_this_plugin = switch.key.split('@').next() == plugin.as_deref();
            self.is_off |= is_this_plugin && matches!(switch.node.value, Value::Flag(false));
        }
        for server in names.iter().map(|name| format!("mcp__{}", sanitized(name))) {
            for (key, decision) in [("ask", Ask), ("deny", Deny)] {
                for rule in
                    strings(file, &["permissions", key])?.into_iter().filter(|rule| !rule.contains('('))
                {
                    self.decide(if rule == server { "*" } else { rule }, &format!("{server}__"), decision);
                }
            }
        }
        Ok(())
    }

    /// Codex merges the tables of its files, so another file can restrict the tools of this entry.
    fn codex(&mut self, file: &Field<'_>) -> Read {
        if let Some(settings) = at(file, &["mcp_servers", self.entry.key]) {
            self.found = in_entry(&settings)?;
            self.found.tighten(&in_tool_lists(&settings)?);
        }
        Ok(())
    }

    fn gemini(&mut self, file: &Field<'_>) -> Read {
        let is_this = |name: &&str| name.trim().eq_ignore_ascii_case(self.entry.key.trim());
        if file.file.ends_with("mcp-server-enablement.json") {
            for server in file.members()?.iter().filter(|server| is_this(&server.key)) {
                self.is_off |= server.get("enabled").map(|flag| flag.flag()).transpose()? == Some(false);
            }
            return Ok(());
        }
        self.is_off = strings(file, &["mcp", "excluded"])?.iter().any(is_this)
            || at(file, &["mcp", "allowed"]).is_some()
                && !strings(file, &["mcp", "allowed"])?.iter().any(is_this);
        self.gemini_policies(file)?;
        for (keys, decision) in [
            (&["tools", "confirmationRequired"][..], Ask),
            (&["tools", "exclude"], Deny),
            (&["excludeTools"], Deny),
        ] {
            for name in strings(file, keys)?.into_iter().filter(|name| !name.contains('(')) {
                // A name with no server in it holds for the tools of every server.
                if !name.starts_with("mcp_") && !name.contains("__") && name != "run_shell_command" {
                    self.decide(name, "", decision);
                }
                self.gemini_tool(name, decision);
            }
        }
        Ok(())
    }

    /// Gemini has had two spellings for a server's tool, and it shortens the middle of a long name to three dots.
    fn gemini_tool(&mut self, name: &str, decision: Decision) {
        for server in [self.entry.key, &sanitized(self.entry.key)] {
            self.decide(&name.replace("...", "*"), &format!("mcp_{server}_"), decision);
            self.decide(name, &format!("{server}__"), decision);
        }
    }

    /// We cannot check a rule's conditions, so a rule that has any never lifts another.
    fn gemini_policies(&mut self, file: &Field<'_>) -> Read {
        let mut rules = Vec::new();
        for rule in file.get("rule").map(|rules| rules.items()).transpose()?.unwrap_or_default() {
            let choices = [("allow", Allow), ("ask_user", Ask), ("deny", Deny)];
            let decision = rule.get("decision").unwrap_or(rule).choice(&choices)?;
            rules.push((rule.get("priority").map(|priority| priority.count(0)).transpose()?, decision, rule));
        }
        rules.sort_by_key(|(priority, decision, _)| (*priority, *decision as u8));
        for (_, decision, rule) in rules {
            let has = |keys: [&str; 3]| keys.iter().any(|key| rule.get(key).is_some());
            let (modes, server) = (strings(&rule, &["modes"])?, strings(&rule, &["mcpName"])?.pop());
            if has(["subagent", "commandPrefix", "commandRegex"])
                || !modes.is_empty() && !modes.contains(&"default")
                || server.is_some_and(|server| server != "*" && server != self.entry.key)
            {
                continue;
            }
            let before = self.found.clone();
            let tools = strings(&rule, &["toolName"])?;
            for tool in if tools.is_empty() { vec!["*"] } else { tools } {
                if server.is_some() && !tool.starts_with("mcp_") {
                    self.decide(tool, "", decision);
                } else {
                    self.gemini_tool(tool, decision);
                }
            }
            if has(["argsPattern", "toolAnnotations", "interactive"]) {
                self.found.tighten(&before);
            }
        }
        Ok(())
    }

    /// The last rule that matches wins. `permission` follows `tools`, but a name in both keeps its first place.
    fn opencode(&mut self, file: &Field<'_>) -> Read {
        let choices = [("allow", Allow), ("true", Allow), ("ask", Ask), ("deny", Deny), ("false", Deny)];
        let prefix = format!("{}_", sanitized(self.entry.key));
        let agent = strings(file, &["default_agent"])?.pop().unwrap_or("build");
        let agents = ["agent", "agents"].map(|key| at(file, &[key, agent]));
        for settings in [file].into_iter().chain(agents.iter().flatten()) {
            let mut rules: Vec<Field<'_>> = Vec::new();
            for table in ["tools", "permission"].iter().filter_map(|key| settings.get(key)) {
                for rule in table.members().unwrap_or(vec![Field { key: "*", ..table }]) {
                    match rules.iter_mut().find(|earlier| earlier.key == rule.key) {
                        Some(earlier) => *earlier = rule,
                        None => rules.push(rule),
                    }
                }
            }
            for rule in rules.iter().filter(|rule| !after(rule.key, &prefix).is_empty()) {
                // An object has rules for inputs, and only "*" matches the call of a server's tool.
                if let Some(action) = if rule.node.is_table() { rule.get("*") } else { Some(*rule) } {
                    self.decide(rule.key, &prefix, action.choice(&choices)?);
                }
            }
            // OpenCode 2 has a list, in which the resource of a server's tool is "*".
            for (action, resource, effect) in statements(settings, &["permissions"])? {
                if is_match(resource, "*") && !after(action, &prefix).is_empty() {
                    self.decide(action, &prefix, effect.choice(&choices)?);
                }
            }
        }
        Ok(())
    }

    /// What only OpenCode 2 has. Among policies the last that matches wins, and none lifts a permission.
    fn opencode_policies(&mut self, file: &Field<'_>) -> Read {
        let (name, permitted) = (self.entry.key, std::mem::take(&mut self.found));
        let choices = [("allow", Allow), ("deny", Deny)];
        let policies = [statements(file, &["experimental", "policies"])?, statements(file, &["policies"])?];
        let url = self.entry.node.at(&["url"]).and_then(Node::as_str);
        for (action, resource, effect) in policies.concat() {
            if !matches!(action, "mcp.use" | "tool.use") {
                continue;
            }
            let decision = effect.choice(&choices)?;
            // Where the URL is not known yet, the stricter reading holds.
            let has_url =
                |pattern| url.is_some_and(|url| is_url_match(pattern, url).unwrap_or(decision == Deny));
            if action == "mcp.use" {
                if is_match(resource, name) || has_url(resource) {
                    self.is_off = decision == Deny;
                }
            } else if let Some(identity) = resource.strip_prefix("mcp:") {
                let (server, tool) = identity.split_once('#').unwrap_or((identity, "*"));
                if server == "*" || has_url(server) {
                    self.decide(tool, "", decision);
                }
            } else {
                let (tool, input) = resource.split_once(':').unwrap_or((resource, "*"));
                if is_match(input, "*") {
                    self.decide(tool, &format!("{}_", sanitized(name)), decision);
                }
            }
        }
        self.found.tighten(&permitted);
        for entry in [&["mcp", "servers", name][..], &["mcp", name]].iter().filter_map(|keys| at(file, keys))
        {
            let flag = |key| entry.get(key).map(|switch| switch.flag()).transpose();
            self.is_off |= flag("disabled")? == Some(true) || flag("enabled")? == Some(false);
        }
        Ok(())
    }

    fn zed(&mut self, file: &Field<'_>) -> Read {
        let choices = [("allow", Allow), ("confirm", Ask), ("deny", Deny)];
        // Zed confirms every call unless told otherwise, so only a general "deny" is the user's restriction.
        if strings(file, &["agent", "tool_permissions", "default"])? == ["deny"] {
            self.found.decide("*", Deny);
        }
        for tool in members(file, &["agent", "tool_permissions", "tools"])? {
            if let Some(decision) = tool.get("default") {
                self.decide(tool.key, &format!("mcp:{}:", self.entry.key), decision.choice(&choices)?);
            }
        }
        let profile = strings(file, &["agent", "default_profile"])?.pop().unwrap_or("write");
        for tool in
            members(file, &["agent", "profiles", profile, "context_servers", self.entry.key, "tools"])?
        {
            if !tool.flag()? {
                self.decide(tool.key, "", Deny);
            }
        }
        Ok(())
    }
}

fn at<'a>(field: &Field<'a>, keys: &[&str]) -> Option<Field<'a>> {
    keys.iter().try_fold(*field, |field, key| field.get(key))
}

fn members<'a>(field: &Field<'a>, keys: &[&str]) -> Read<Vec<Field<'a>>> {
    at(field, keys).map_or(Ok(Vec::new()), |table| table.members())
}

/// A list of strings, or one string. A key that is absent has none.
fn strings<'a>(field: &Field<'a>, keys: &[&str]) -> Read<Vec<&'a str>> {
    let items = at(field, keys).map(|list| list.items().unwrap_or(vec![list])).unwrap_or_default();
    items.iter().map(|item| item.node.as_str().ok_or_else(|| item.fault("must be a list of names"))).collect()
}

/// The action, resource and effect of each rule in a list of OpenCode 2.
fn statements<'a>(field: &Field<'a>, keys: &[&str]) -> Read<Vec<(&'a str, &'a str, Field<'a>)>> {
    let read = |rule: Field<'a>| {
        let text = |key| rule.node.at(&[key]).and_then(Node::as_str);
        match (text("action"), text("resource"), rule.get("effect")) {
            (Some(action), Some(resource), Some(effect)) => Ok((action, resource, effect)),
            _ => Err(rule.fault("needs an \"action\", a \"resource\" and an \"effect\" in each rule")),
        }
    };
    at(field, keys).map_or(Ok(Vec::new()), |list| list.items())?.into_iter().map(read).collect()
}

fn is_match(pattern: &str, text: &str) -> bool {
    after(pattern, text).iter().any(|rest| rest.trim_matches('*').is_empty())
}

/// Whether OpenCode's pattern covers a URL, if that is known. Origin and path match apart, and a path with no `*` also
/// covers those below it.
fn is_url_match(pattern: &str, url: &str) -> Option<bool> {
    let Some((scheme, rest)) = pattern.trim().split_once("://") else { return Some(false) };
    let url = url::Url::parse(url).ok().filter(|_| !url.contains('{'))?;
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = host.trim_end_matches(if scheme.eq_ignore_ascii_case("https") { ":443" } else { ":80" });
    let (path, own_path) = (path.trim_end_matches('/'), url.path().trim_end_matches('/'));
    let is_below = !path.contains('*') && is_match(&format!("{path}/*"), own_path);
    let is_origin =
        is_match(&format!("{scheme}://{host}").to_lowercase(), &url.origin().ascii_serialization());
    Some(is_origin && (is_below || is_match(path, own_path)))
}

/// The patterns for what may follow `prefix` in a name that matches `pattern`, whose wildcards are `*` and `?`.
fn after<'p>(pattern: &'p str, prefix: &str) -> BTreeSet<&'p str> {
    prefix.chars().fold(BTreeSet::from([pattern]), |remainders, character| {
        let step = |rest: &'p str| {
            let consumed = rest.trim_start_matches('*').strip_prefix([character, '?']);
            rest.starts_with('*').then_some(rest).into_iter().chain(consumed)
        };
        remainders.into_iter().flat_map(step).collect()
    })
}

/// Our glob for a host's pattern, in which only `*` and `?` are special.
fn glob(pattern: &str) -> String {
    let mut characters: Vec<char> = pattern.chars().collect();
    characters.dedup_by(|one, other| (*one, *other) == ('*', '*'));
    // On Windows a backslash escapes nothing, and within brackets it would match nothing.
    let special = if cfg!(windows) { "[]{}" } else { "[]{}\\" };
    let escape = |next: char| if special.contains(next) { format!("[{next}]") } else { next.to_string() };
    characters.into_iter().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        globset::Glob::new(&glob(pattern)).unwrap().compile_matcher().is_match(name)
    }

    #[test]
    fn a_url_pattern_covers_an_origin_and_the_paths_below_its_own() {
        let url = "https://a.example/team/mcp/?x=1";
        for pattern in
            ["https://*", "HTTPS://A.example:443/", "https://*.example/team", "https://a.example/*/mcp"]
        {
            assert_eq!(is_url_match(pattern, url), Some(true), "{pattern}");
        }
        for pattern in ["db", "http://*", "https://*mcp", "https://a.example/te", "https://a.example:444"] {
            assert_eq!(is_url_match(pattern, url), Some(false), "{pattern}");
        }
        assert_eq!(is_url_match("https://*", "{env:URL}"), None);
    }

    proptest! {
        #[test]
        fn a_pattern_means_the_same_without_the_prefix(pattern in "[ab*?]{0,5}", prefix in "[ab]{0,3}", tool in "[ab]{1,3}") {
            let is_matched = after(&pattern, &prefix).iter().any(|rest| matches(rest, &tool));
            prop_assert_eq!(is_matched, matches(&pattern, &(prefix + &tool)));
        }

        #[test]
        fn a_name_matches_itself(name in r"[a\[\]{}\\,!$é]{1,8}") {
            prop_assert!(matches(&name, &name));
        }
    }
}
