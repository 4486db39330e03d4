//! Reads config files into a [`Config`].

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use eraspan::Result;
use parking_lot::Mutex;

use super::dialect::Dialect;
use super::document::{Node, Value};
use super::entry::Entry;
use super::field::Field;
use super::inheritance::{self, Names};
use super::listed::{self, Listed};
use super::scope::{Input, Scope};
use super::source::Source;
use super::variables::{PLACES, Variables};
use super::{Config, ServerConfig, Stamps, invalid, login, manage, misplaced, nesting};

/// Asks the user for an input's value.
type Prompt = fn(&Input) -> Option<String>;

/// Reads config files. It remembers what was typed, so reading again asks nothing twice.
#[derive(Default)]
pub struct Reader {
    prompt: Option<Prompt>,
    has_read: AtomicBool,
    /// The files that were last opened, each with whether it had `"auth"`.
    pub(super) last_files: Mutex<Vec<(PathBuf, bool)>>,
    answers: Mutex<HashMap<(PathBuf, String), Option<String>>>,
    /// The variables that any reading has seen in use. Removing an entry must not hand its secrets to the others.
    variables: Mutex<Names>,
}

impl Reader {
    /// Asks for each `${input:id}` that has no other value. Without this, such an entry fails.
    pub fn with_prompt(prompt: Prompt) -> Reader {
        Reader { prompt: Some(prompt), ..Reader::default() }
    }

    pub(super) fn answer(&self, file: &Path, input: &Input) -> Option<String> {
        let (prompt, key) = (self.prompt?, (file.to_owned(), input.id.clone()));
        self.answers.lock().entry(key).or_insert_with(|| prompt(input)).clone()
    }

    /// A later entry of the same name wins.
    pub fn read(&self, paths: &[PathBuf]) -> Result<Config> {
        let named: Vec<_> = paths.iter().filter_map(|path| std::path::absolute(path).ok()).collect();
        let stamps = Stamps::of(&named);
        let opened = paths.iter().map(|path| Source::open(path)).collect::<Result<Vec<_>, _>>();
        let sources: Vec<Source> = opened.map_err(invalid)?.into_iter().flatten().collect();
        let has_auth = |source: &Source| source.root.at(&["eraspan", "auth"]).is_some();
        *self.last_files.lock() =
            sources.iter().map(|source| (source.file.clone(), has_auth(source))).collect();
        let scopes: Vec<Scope<'_>> = sources.iter().map(|source| Scope::new(source, self)).collect();
        let mut config = Config { files: named, stamps, ..Config::default() };
        let is_again = self.has_read.swap(true, Ordering::Relaxed);
        for scope in &scopes {
            misplaced::refuse(scope.source).map_err(invalid)?;
            let lookup = |name: &str| scope.lookup(name);
            if let Some(settings) = scope.source.top(&Variables::new(&lookup)).get("eraspan") {
                config.settings.read(&settings, is_again).map_err(invalid)?;
            }
        }
        let variables = self.note_variables(&scopes);
        let mut entries = Listed::all(&scopes, false);
        listed::share_restrictions(&mut entries, are_one_server_of_two_hosts);
        for entry in last_of_each_name(&entries) {
            if let Some(place) = &entry.restrictions.off_in {
                config.disabled.push((entry.name.to_owned(), place.clone()));
                continue;
            }
            let Some(mut server) = server(entry, paths, config.settings.max_name_length) else { continue };
            server.withhold_variables_of_others(&variables, &variables_of(entry.scope, entry.written));
            config.servers.push(server);
        }
        config.settings.withhold_variables_from_providers(&variables);
        config.keep_tokens_from_children();
        let flags = login::config_flags(paths);
        config.prepare_logins(|name| login::quoted(name) + &flags);
        config.files.extend(scopes.iter().flat_map(|scope| scope.files.take()));
        config
            .files
            .extend(sources.iter().flat_map(|source| &source.rule_files).map(|(file, _)| file.clone()));
        config.files = config.files.iter().filter_map(|file| std::path::absolute(file).ok()).collect();
        config.files.sort();
        config.files.dedup();
        // A gateway that runs already may have its last server switched off.
        let may_be_empty = is_again || !config.settings.builtins.is_empty();
        if config.servers.is_empty()
            && (!may_be_empty || sources.iter().any(|source| source.misspelt_root().is_some()))
        {
            let files: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
            let remedy = config
                .disabled
                .first()
                .map_or("add one".into(), |(name, place)| manage::how_to_enable(name, place));
            let none =
                || format!("{} has no enabled server under \"mcpServers\"; {remedy}", files.join(" + "));
            let why = sources.iter().find_map(Source::misspelt_root).or_else(|| match &sources[..] {
                [only] => only.toml_without_servers(),
                _ => None,
            });
            return Err(invalid(why.unwrap_or_else(none)));
        }
        Ok(config)
    }

    /// All the variables that entries, settings and the gateway itself use, or have used in an earlier reading.
    fn note_variables(&self, scopes: &[Scope<'_>]) -> Names {
        let mut all = self.variables.lock();
        all.extend(inheritance::TELEMETRY_HEADERS.map(String::from));
        for scope in scopes {
            // `~/.claude.json` also has the servers of projects that are not open.
            let projects = scope.source.root.at(&["projects"]).map_or(&[][..], Node::members);
            let of_projects = projects.iter().filter_map(|(_, project)| project.at(&["mcpServers"]));
            let entries = scope.source.entries.iter().chain(of_projects.flat_map(Node::members));
            let entries = entries.map(|(_, entry)| entry);
            all.extend(
                entries.chain(scope.source.root.at(&["eraspan"])).flat_map(|node| variables_of(scope, node)),
            );
        }
        all.clone()
    }
}

fn variables_of(scope: &Scope<'_>, node: &Node) -> Names {
    // An entry that is switched off must not prompt for an input.
    let places = |name: &str| if PLACES.contains(&name) { scope.lookup(name) } else { Ok(None) };
    inheritance::used_by(&scope.source.field("", node, &Variables::new(&places)))
}

/// Between the files of one host, and with a file of ours, the later entry wins whole.
fn are_one_server_of_two_hosts(one: &Listed<'_>, other: &Listed<'_>) -> bool {
    let dialects = [one, other].map(|listed| listed.scope.source.dialect);
    dialects[0] != dialects[1]
        && !dialects.contains(&Dialect::Common)
        && (one.name == other.name || one.is_same_server(other))
}

/// A server keeps its first place, since the order settles collisions.
fn last_of_each_name<'l, 'a>(all: &'l [Listed<'a>]) -> Vec<&'l Listed<'a>> {
    let (mut entries, mut places) = (Vec::new(), HashMap::new());
    for entry in all {
        let place = *places.entry(entry.name).or_insert(entries.len());
        match entries.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => entries.push(entry),
        }
    }
    entries
}

/// The server that an entry describes, or nothing if it is to be left out.
fn server(listed: &Listed<'_>, configs: &[PathBuf], max_name_length: usize) -> Option<ServerConfig> {
    let Listed { scope, name, .. } = listed;
    let lookup = |name: &str| scope.lookup_in(scope.source.project(), name);
    let variables = &Variables::new(&lookup);
    let written = scope.source.field(name, listed.written, variables);
    let loaded = listed.native.clone().and_then(|mut node| {
        if node.member("cwd").is_none() {
            node.set("cwd", Value::Text("${workspaceFolder}".into()));
        }
        let native = Field { node: &node, ..written };
        scope.files.borrow_mut().extend(native.get("envFile").and_then(|file| file.path().ok()));
        let key_file = native.get("oauth").and_then(|oauth| oauth.get("privateKeyFile")?.path().ok());
        scope.files.borrow_mut().extend(key_file);
        Entry::load(&native, configs, max_name_length)
    });
    if loaded.as_ref().is_ok_and(|(entry, _)| nesting::starts_eraspan_on(entry, configs)) {
        written.warn("is skipped, since it would start eraspan on this same config");
        return None;
    }
    Some(match loaded {
        Ok((entry, options)) => ServerConfig::new(name, entry, Ok(options)),
        Err(why) => ServerConfig::new(name, Entry::default(), Err(why)),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn entry(folder: &Path, name: &str, keys: &str) -> Entry {
        let root = if name == "settings.json" { "context_servers" } else { "mcpServers" };
        let content = format!(r#"{{"{root}": {{"a": {{"command": "x", {keys}}}}}}}"#);
        std::fs::write(folder.join(name), content).unwrap();
        Config::read(&[folder.join(name)]).unwrap().servers.remove(0).entry
    }

    #[test]
    fn a_timeout_counts_in_its_hosts_unit() {
        let folder = tempfile::tempdir().unwrap();
        let timeout = |name, keys| entry(folder.path(), name, keys).call_timeout;
        assert_eq!(timeout(".mcp.json", r#""timeout": 90"#), Some(Duration::from_millis(90)));
        assert_eq!(timeout("settings.json", r#""timeout": 90"#), Some(Duration::from_secs(90)));
        assert_eq!(timeout("cline_mcp_settings.json", r#""timeout": 0.5"#), Some(Duration::from_millis(500)));
        assert_eq!(
            timeout(".mcp.json", r#""callTimeout": "1s", "timeout": 90"#),
            Some(Duration::from_secs(1))
        );
        assert_eq!(timeout("mcp-config.json", r#""timeout": 90"#), Some(Duration::from_millis(90)));
        assert_eq!(timeout("mcp.json", r#""timeout": 90"#), None);
    }

    #[test]
    fn opencodes_timeouts_of_a_server_lie_over_the_general_ones() {
        let folder = tempfile::tempdir().unwrap();
        let servers = r#"{"a": {"command": ["x"]}, "b": {"command": ["x"], "timeout": {"execution": 3000}}}"#;
        let general = r#"{"startup": 1000, "catalog": 5, "execution": 2000}"#;
        let file = folder.path().join("opencode.json");
        std::fs::write(&file, format!(r#"{{"mcp": {{"timeout": {general}, "servers": {servers}}}}}"#))
            .unwrap();
        let servers = Config::read(&[file]).unwrap().servers;
        let seconds = |server: &ServerConfig| {
            [server.entry.startup_timeout, server.entry.call_timeout]
                .map(|timeout| timeout.unwrap().as_secs())
        };
        assert_eq!(servers.iter().map(seconds).collect::<Vec<_>>(), [[1, 2], [1, 3]]);
    }

    #[test]
    fn copilots_login_keys_are_ours() {
        let folder = tempfile::tempdir().unwrap();
        let remote = |keys: &str| {
            let keys = format!(r#""type": "http", "url": "https://a.example", {keys}"#);
            entry(folder.path(), "mcp-config.json", &keys).oauth.unwrap()
        };
        assert!(
            remote(r#""oauthClientId": "c", "oauthScopes": ["s"], "oauthGrantType": "authorization_code""#)
                == remote(r#""oauth": {"clientId": "c", "scopes": ["s"], "grant": "authorization_code"}"#)
        );
    }

    #[test]
    fn entries_are_equal_if_they_run_the_same_server() {
        let folder = tempfile::tempdir().unwrap();
        let with = |variables, keys| {
            std::fs::write(folder.path().join("vars"), variables).unwrap();
            entry(folder.path(), "mcp.json", keys)
        };
        let first = with("A=1", r#""envFile": "vars", "callTimeout": "60s""#);
        assert!(first == with("A='1'", "\"callTimeout\": \"1min\",\n\"envFile\": \"vars\", \"note\": 1"));
        assert!(first != with("A=2", r#""envFile": "vars", "callTimeout": "60s""#));
    }
}
