//! Looks for faults in our own config and in the hosts' files, for `eraspan doctor`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::hosts::{self, Host, HostEntry};
use super::own_entry::{COMBINED, Inheritance, Needs};
use super::record::Record;
use super::{Plan, launch, started, wrap};
use crate::config::dialect::Dialect;
use crate::config::edit::Editor;
use crate::config::import::Import;
use crate::config::values::Word;
use crate::config::{
    Config, ServerConfig, command_line, environment, host_files, manage, nesting, own_file, quoted,
};

/// What a host that withholds variables still passes on, beside those that every program needs.
const ALWAYS_PASSED: [&str; 9] =
    ["LOGNAME", "SHELL", "TERM", "TZ", "LC_ALL", "COMSPEC", "LOCALAPPDATA", "PROGRAMFILES", "USERNAME"];

/// What is known of one file before any of its servers is started.
#[derive(Default)]
pub struct Diagnosis {
    pub title: String,
    pub file: PathBuf,
    /// Each says what is wrong and what to do, and has the name of its entry if it is about one.
    pub faults: Vec<(String, String)>,
    /// The entries in which nothing was found and that are not started, each with what is known of it.
    pub unstarted: Vec<(String, String)>,
    /// The servers to start.
    pub servers: Option<Config>,
    /// A further remedy for one of them that does not start.
    pub start_hint: Option<&'static str>,
}

/// One for our own config, and one for each host's file in which eraspan stands.
pub fn diagnose() -> Vec<Diagnosis> {
    let mut all = Vec::from_iter(own_file::path().filter(|file| file.exists()).map(own_config));
    let mut files: Vec<(Option<Host>, PathBuf)> = Host::ALL
        .into_iter()
        .flat_map(|host| host.files().into_iter().map(move |file| (Some(host), file)))
        .collect();
    let mut recorded = Vec::new();
    for record in Record::all() {
        match record {
            Ok(record) => {
                if record.file.exists()
                    && !files.iter().any(|(_, file)| nesting::is_same_file(file, &record.file))
                {
                    files.push((record.host.as_deref().and_then(Host::named), record.file.clone()));
                }
                recorded.push(record.file);
            }
            Err(why) => all.push(Diagnosis {
                title: "eraspan's records".into(),
                faults: vec![(String::new(), why)],
                ..Diagnosis::default()
            }),
        }
    }
    for (host, file) in files {
        let title = host.map_or("A project", |host| host.title).to_owned();
        let mut diagnosis = Diagnosis { title, file, ..Diagnosis::default() };
        if let Err(why) = diagnosis.check_host(host)
            && recorded.iter().any(|file| nesting::is_same_file(file, &diagnosis.file))
        {
            diagnosis.faults.push((String::new(), why));
        }
        all.push(diagnosis);
    }
    all.extend(host_files::with_hooks().into_iter().map(|(title, file)| hooks(title, file)));
    all.retain(|found| found.servers.is_some() || !found.faults.is_empty() || !found.unstarted.is_empty());
    all
}

fn own_config(file: PathBuf) -> Diagnosis {
    let mut diagnosis = Diagnosis { title: "eraspan's config".into(), file, ..Diagnosis::default() };
    let config = Editor::open(&diagnosis.file).map(|editor| editor.value().clone());
    for (name, entry) in config.iter().flat_map(manage::enabled_servers) {
        let is_home =
            |cwd: &str| own_file::home().is_some_and(|home| nesting::is_same_file(&home, cwd.as_ref()));
        if entry["cwd"].as_str().is_some_and(|cwd| Path::new(cwd).is_absolute() && is_home(cwd)) {
            let why = "its \"cwd\" is the home folder, as an earlier `import` wrote it, so it never sees the project \
                       that is open; remove that key, or write \"~\" if you mean it";
            diagnosis.faults.push((name.clone(), why.into()));
        }
    }
    let is_all_off = config.is_ok_and(|config| {
        config["mcpServers"].is_object() && manage::enabled_servers(&config).next().is_none()
    });
    match Config::read(std::slice::from_ref(&diagnosis.file)) {
        Ok(config) => diagnosis.servers = Some(config),
        Err(_) if is_all_off => {}
        Err(error) => diagnosis.faults.push((String::new(), error.to_string())),
    }
    diagnosis
}

fn is_missing(program: &str) -> bool {
    !program.contains(['$', '~', '{']) && !command_line::is_program(program, Path::new("."))
}

impl Diagnosis {
    fn check_host(&mut self, host: Option<Host>) -> Result<(), String> {
        let editor = Editor::open(&self.file)?;
        let dialect = host.map_or_else(|| hosts::dialect_of(&editor), |host| Ok(host.dialect))?;
        let mut again = format!("eraspan connect {}", host.map_or("", |host| host.name)).trim().to_owned();
        if !host.is_some_and(|host| host.files().contains(&self.file)) {
            again += &format!(" --file {}", quoted(&self.file.to_string_lossy()));
        }
        let mut to_start = Vec::new();
        for entry in hosts::entries(&editor) {
            let is_ours = launch::starts_eraspan(&entry.value) || wrap::is_wrapped(&entry.value);
            if !is_ours || manage::is_disabled(&entry.value) {
                continue;
            }
            match check_entry(&entry, dialect, &again) {
                Ok(Some(known)) => self.unstarted.push((entry.label(), known.into())),
                Ok(None) => to_start.push(entry),
                Err(why) => self.faults.push((entry.label(), why)),
            }
        }
        self.faults.extend(lost_rules(host, &self.file, &again).map(|why| (COMBINED.into(), why)));
        // Where the host has switched all of them off, there is nothing to read.
        if let Some(mut config) =
            (!to_start.is_empty()).then(|| Config::read(std::slice::from_ref(&self.file)).ok()).flatten()
        {
            config.servers.retain_mut(|server| {
                let Some(entry) = to_start.iter().rfind(|entry| entry.name == server.name) else {
                    return false;
                };
                start_as_host_does(server, entry, dialect);
                true
            });
            self.start_hint = match Inheritance::of(dialect) {
                Inheritance::Named => {
                    Some("If it lacks a variable of your shell, name that in the entry's \"env_vars\"")
                }
                Inheritance::Nothing => {
                    Some("If it lacks a variable of your shell, set that in the entry's \"env\"")
                }
                _ => None,
            };
            self.servers = Some(config);
        }
        Ok(())
    }
}

/// Our config may have got a server, or the host a rule, since the host got its combined entry.
fn lost_rules(host: Option<Host>, file: &Path, again: &str) -> Option<String> {
    let plan = Plan::open(host, file).ok()?;
    let own = plan.entry(COMBINED).filter(|entry| !manage::is_disabled(&entry.value))?;
    let mut import = Import::of_sources(&[], Path::new("")).ok()?;
    let lost = plan.carry_rules_again(&mut import, None).ok()?;
    if !lost.is_empty() {
        return Some(format!(
            "these rules of the host do not hold behind it. {}. Change them, or run `eraspan disconnect`",
            lost.join(". ")
        ));
    }
    let again = command_to_rewrite(&own, again);
    (import.changes() != (0, 0))
        .then(|| format!("the host has deny or ask rules that eraspan's config lacks; run `{again}`"))
}

/// The command that writes this entry again as it is. `connect` is its start, with the host or the file.
fn command_to_rewrite(entry: &HostEntry, connect: &str) -> String {
    // A wrapped entry keeps its own flags.
    if wrap::is_wrapped(&entry.value) {
        return connect.to_owned();
    }
    let words = launch::texts(&entry.value);
    let mode = match launch::flag(&words, "--server") {
        Some(name) => format!("--server {}", quoted(name)),
        None if launch::has_flag(&words, "--search") => "--combined --search".into(),
        None => "--combined".into(),
    };
    let eager = if launch::has_flag(&words, "--lazy") { "" } else { " --eager" };
    format!("{connect} {mode}{eager}")
}

/// Gives a wrapped server the program and the variables that it has behind its host.
fn start_as_host_does(server: &mut ServerConfig, entry: &HostEntry, dialect: Dialect) {
    let Some(command) = server.options.as_mut().ok().and_then(|options| options.command_mut()) else {
        return;
    };
    if let Some(Word(line)) = &server.entry.command
        && line.contains(' ')
        && !Path::new(&command.program).is_file()
    {
        command.program = line.into();
        started::read_as_hosts_do(command);
    }
    if matches!(Inheritance::of(dialect), Inheritance::Named | Inheritance::Nothing) {
        let passed = ALWAYS_PASSED.into_iter().chain(launch::forwarded_variables(&entry.value));
        command.env.splice(..0, passed.map(|name| (name.into(), std::env::var_os(name))));
        environment::inherit_base_only(command);
    }
}

/// What is known of an entry that starts eraspan. With nothing, its server is to be started.
fn check_entry(entry: &HostEntry, dialect: Dialect, again: &str) -> Result<Option<&'static str>, String> {
    let words = launch::texts(&entry.value);
    let (only, config) = (launch::flag(&words, "--server"), launch::flag(&words, "--config"));
    let again = command_to_rewrite(entry, again);
    if let Some(program) = words.first().filter(|program| is_missing(program)) {
        return Err(format!("its binary {program} is missing; run `{again}` again"));
    }
    if wrap::wrapper_length(&words).is_some() {
        let is_here = |folder: &str| nesting::is_same_file(folder.as_ref(), Path::new("."));
        let needs_host =
            ["${input:", "${command:", "${config:"].iter().any(|form| entry.value.to_string().contains(form));
        return Ok(match (entry.project().is_none_or(is_here), needs_host) {
            (false, _) => Some("is started only when `doctor` runs in its project"),
            (true, true) => Some("is not started, since only its host can fill in its values"),
            (true, false) => None,
        });
    }
    let has_other_source =
        words.iter().any(|word| ["--", "--url", "--remote", "--demo"].contains(&word.as_str()));
    let file = config.map(PathBuf::from).or_else(own_file::path).filter(|file| file.is_absolute());
    let Some(file) = file.filter(|_| words.contains(&"stdio".into()) && !has_other_source) else {
        return Ok(Some("is not started; `eraspan status` with the same arguments tries it"));
    };
    let editor = Editor::open(&file)?;
    if !editor.exists() {
        return Err(format!(
            "its config {} is missing; restore it, or run `eraspan disconnect`",
            file.display()
        ));
    }
    if let Some(name) =
        only.filter(|only| !manage::enabled_servers(editor.value()).any(|(name, _)| name == only))
    {
        return Err(manage::not_among(name, &editor));
    }
    // A config with only the gateway's own tools can be read, and one with nothing cannot.
    if manage::enabled_servers(editor.value()).next().is_none()
        && Config::read(std::slice::from_ref(&file)).is_err()
    {
        return Err(manage::none_enabled(&editor));
    }
    let place = launch::place(&entry.value);
    let is_passed = |name: &&String| {
        !place["env"][name].is_null() || launch::forwarded_variables(place).any(|passed| passed == *name)
    };
    let needs = Needs::of_config(editor.value(), &file, only);
    let withheld =
        Vec::from_iter(needs.variables.iter().filter(|name| !is_passed(name)).map(String::as_str)).join(", ");
    match Inheritance::of(dialect) {
        _ if withheld.is_empty() => Ok(Some("runs servers of eraspan's config")),
        Inheritance::Everything => Ok(Some("runs servers of eraspan's config")),
        Inheritance::Nothing => Err(format!(
            "the host withholds {withheld}; set that in {}",
            file.with_file_name(".env").display()
        )),
        Inheritance::Named => Err(format!(
            "the host withholds {withheld}; add that to the entry's \"env_vars\", or run `{again}`"
        )),
        Inheritance::Referenced(_) => {
            Err(format!("the host withholds {withheld}; add that to the entry's \"env\", or run `{again}`"))
        }
    }
}

/// Checks our hooks in a host's settings.
fn hooks(title: &str, file: PathBuf) -> Diagnosis {
    let mut diagnosis = Diagnosis { title: format!("{title}'s hooks"), file, ..Diagnosis::default() };
    let value_of = |file: &Path| Editor::open(file).map(|editor| editor.value().clone()).unwrap_or_default();
    let (settings, is_codex) = (value_of(&diagnosis.file), title == "Codex");
    let trusted =
        if is_codex { value_of(&diagnosis.file.with_file_name("config.toml")) } else { Value::Null };
    let (mut missing, mut untrusted, mut count) = (None, 0, 0);
    for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
        for (group, members) in groups.as_array().into_iter().flatten().enumerate() {
            // Cursor has no groups.
            let members = members["hooks"].as_array().map_or(std::slice::from_ref(members), Vec::as_slice);
            for (place, hook) in members.iter().enumerate() {
                let words = hook["command"].as_str().and_then(command_line::split).unwrap_or_default();
                let [program, command, ..] = &words[..] else { continue };
                if command == "hook" && nesting::is_eraspan(program) {
                    count += 1;
                    missing = missing.or(is_missing(program).then(|| program.clone()));
                    untrusted += usize::from(
                        is_codex && !is_trusted(&trusted, &diagnosis.file, event, [group, place]),
                    );
                }
            }
        }
    }
    let host = Host::ALL.iter().find(|host| host.title == title).map_or("", |host| host.name);
    let fault = match (missing, untrusted) {
        (Some(program), _) => {
            Some(format!("their binary {program} is missing; run `eraspan hook install --host {host}` again"))
        }
        (None, 1..) => Some(format!(
            "Codex skips {untrusted} of the {count}, since they are not trusted; trust them in its /hooks"
        )),
        (None, 0) => None,
    };
    match fault {
        Some(why) => diagnosis.faults.push(("hooks".into(), why)),
        None => diagnosis.unstarted.extend((count > 0).then(|| ("hooks".into(), "are installed".into()))),
    }
    diagnosis
}

/// Codex notes its user's trust under `<file>:<event>:<group>:<hook>`, with the event in snake case.
fn is_trusted(config: &Value, file: &Path, event: &str, [group, place]: [usize; 2]) -> bool {
    config["hooks"]["state"].as_object().into_iter().flatten().any(|(key, state)| {
        let parts = key.strip_suffix(&format!(":{group}:{place}")).and_then(|start| start.rsplit_once(':'));
        state["trusted_hash"].is_string()
            && parts.is_some_and(|(path, name)| {
                name.replace('_', "").eq_ignore_ascii_case(event)
                    && nesting::is_same_file(path.as_ref(), file)
            })
    })
}
