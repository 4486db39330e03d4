//! Adds, removes, enables and disables the servers of the user's own config.

use std::path::PathBuf;

use eraspan::Result;
use eraspan::upstream::UpstreamOptions;
use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::edit::{Editor, table_at};
use super::keys::near_miss;
use super::relative_paths::{absolute, with_full_paths};
use super::{connect, host_files, invalid, own_file, quoted, source};

/// A server to add. Its texts may use `${VAR}`.
pub enum NewServer {
    Command { words: Vec<String>, env: Vec<(String, String)>, cwd: Option<PathBuf> },
    Url { url: String, headers: Vec<(String, String)> },
}

pub(super) fn open() -> Result<Editor, String> {
    let file = own_file::path().and_then(|file| std::path::absolute(file).ok());
    let editor = Editor::open(&file.ok_or("there is no config folder; set ERASPAN_HOME")?)?;
    let (file, servers) = (editor.path().display(), &editor.value()["mcpServers"]);
    if Dialect::detect(editor.path(), &editor.node()?)
        .first()
        .is_some_and(|(keys, _)| *keys != ["mcpServers"])
    {
        Err(format!("{file} keeps its servers under another key; rename that \"mcpServers\""))
    } else if !servers.is_null() && !servers.is_object() {
        Err(format!("\"mcpServers\" in {file} must be an object"))
    } else {
        Ok(editor)
    }
}

pub(super) fn is_disabled(entry: &Value) -> bool {
    let is = |key: &str, flag: bool| {
        entry[key] == flag || entry[key].as_str().is_some_and(|text| text.parse() == Ok(flag))
    };
    is("disabled", true) || is("enabled", false)
}

pub(super) fn enabled_servers(config: &Value) -> impl Iterator<Item = (&String, &Value)> {
    config["mcpServers"].as_object().into_iter().flatten().filter(|(_, entry)| !is_disabled(entry))
}

/// The names of the servers in our own config and in the installed hosts' files.
pub fn known_names() -> Vec<String> {
    let files = own_file::path().into_iter().chain(host_files::installed().into_iter().map(|(_, file)| file));
    files.flat_map(|file| connect::entry_names(&file)).collect()
}

/// Says that a name is not among these servers, and what may have been meant.
pub fn unknown_server(name: &str, lack: &str, known: &[impl AsRef<str>]) -> String {
    let mut known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    known.sort_unstable();
    known.dedup();
    let remedy = match near_miss(name, &known) {
        Some(meant) => format!("did you mean \"{meant}\"?"),
        None if known.is_empty() => "`eraspan add` adds one".into(),
        None => format!("there are {:.400}", known.join(", ")),
    };
    format!("{lack} \"{name:.80}\"; {remedy}")
}

/// Says that a server is switched off in this file, and how to switch it on.
pub(super) fn how_to_enable(name: &str, file: &str) -> String {
    match source::is_own_config(file.as_ref()) {
        true => format!("\"{name}\" is disabled, so run `eraspan enable {}`", quoted(name)),
        false => format!("\"{name}\" is disabled, so switch it on in {file}"),
    }
}

/// Why a config runs no server at all.
pub(super) fn none_enabled(config: &Editor) -> String {
    let file = config.path().display().to_string();
    let disabled = config.value()["mcpServers"].as_object().and_then(|servers| servers.keys().next());
    let remedy = disabled.map_or("`eraspan add` adds one".into(), |name| how_to_enable(name, &file));
    format!("{file} has no enabled server; {remedy}")
}

/// Why a config does not run a server of this name.
pub(super) fn not_among(name: &str, config: &Editor) -> String {
    let (file, servers) = (config.path().display(), &config.value()["mcpServers"]);
    if servers.get(name).is_some() {
        return format!("\"{name}\" is disabled in {file}; run `eraspan enable {}`", quoted(name));
    }
    let known = Vec::from_iter(servers.as_object().into_iter().flatten().map(|(name, _)| name.as_str()));
    unknown_server(name, &format!("{file} has no server"), &known)
}

/// Writes the change that `edit` makes to the servers, and returns the file.
fn change(edit: impl FnOnce(&mut Map<String, Value>, &Editor) -> Result<(), String>) -> Result<PathBuf> {
    let before = open().map_err(invalid)?;
    let mut editor = before.clone();
    let edited = editor.change(|root| {
        table_at(root, &["mcpServers".into()]).map_or(Ok(()), |servers| edit(servers, &before))
    });
    edited.flatten().map_err(invalid)?;
    if editor.value() != before.value() {
        editor.write().map_err(invalid)?;
    }
    Ok(editor.path().to_owned())
}

pub fn add(name: &str, server: NewServer) -> Result<PathBuf> {
    if name.trim().is_empty() || name.contains(|character: char| character.is_control() || character == '/') {
        return Err(invalid(
            "a server's name must not be blank, nor have a slash or a control character".into(),
        ));
    }
    let entry = server.into_entry()?;
    change(|servers, config| match servers.insert(name.into(), entry) {
        Some(_) => Err(format!(
            "{} has a server \"{name}\" already; choose another name, or run `eraspan remove {}` first",
            config.path().display(),
            quoted(name)
        )),
        None => Ok(()),
    })
}

pub fn remove(name: &str) -> Result<PathBuf> {
    change(|servers, config| servers.shift_remove(name).map(drop).ok_or_else(|| not_among(name, config)))
}

pub fn set_enabled(name: &str, is_enabled: bool) -> Result<PathBuf> {
    change(|servers, config| {
        let entry = servers.get_mut(name).ok_or_else(|| not_among(name, config))?;
        if is_disabled(entry) != is_enabled {
            return Ok(());
        }
        let entry = entry.as_object_mut().ok_or_else(|| format!("the entry \"{name}\" must be an object"))?;
        match is_enabled {
            true => entry.retain(|key, _| key != "disabled" && key != "enabled"),
            false => _ = entry.insert("disabled".into(), true.into()),
        }
        Ok(())
    })
}

impl NewServer {
    fn into_entry(self) -> Result<Value> {
        let table =
            |pairs: Vec<(String, String)>| Some(Value::from_iter(pairs)).filter(|table| *table != json!({}));
        let members = match self {
            NewServer::Url { url, headers } => {
                if !url.contains("${") {
                    UpstreamOptions::url(&url)?;
                }
                vec![("url", Some(url.into())), ("headers", table(headers))]
            }
            NewServer::Command { words, env, cwd } => {
                let mut words = with_full_paths(&words, cwd.is_some()).into_iter();
                let command = words.next().filter(|program| !program.is_empty());
                let command = command
                    .ok_or_else(|| invalid("the command is empty; name the program after --".into()))?;
                let args = Some(Vec::from_iter(words)).filter(|args| !args.is_empty());
                let cwd = cwd.as_deref().and_then(absolute);
                vec![
                    ("command", Some(command.into())),
                    ("args", args.map(Into::into)),
                    ("env", table(env)),
                    ("cwd", cwd.map(Into::into)),
                ]
            }
        };
        Ok(members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
}
