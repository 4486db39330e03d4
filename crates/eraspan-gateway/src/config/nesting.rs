//! Detects a config that would start eraspan with that same config, without end.

use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use eraspan::Result;

use super::entry::Entry;
use super::values::Word;
use super::{Config, command_line, invalid, own_file};

const MAX_DEPTH: usize = 4;
const DEPTH: &str = "ERASPAN_DEPTH";
/// The config files of every eraspan above a process, hashed so that any path fits.
const PARENTS: &str = "ERASPAN_PARENTS";

/// The flags with which eraspan does not read the user's own config.
const OTHER_SOURCES: [&str; 8] =
    ["--", "--url", "--remote", "--demo", "--stdio", "--sse", "--streamableHttp", "--named-server"];

fn identity(file: &Path) -> String {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(file))
}

pub(super) fn is_same_file(one: &Path, other: &Path) -> bool {
    identity(one) == identity(other)
}

fn inherited_depth() -> usize {
    std::env::var(DEPTH).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0)
}

/// What tells an eraspan below our children, behind whatever wrapper, that it is nested.
pub(super) fn marks(configs: &[PathBuf]) -> [(OsString, Option<OsString>); 2] {
    let parents: Vec<String> =
        std::env::var(PARENTS).into_iter().chain(configs.iter().map(|file| identity(file))).collect();
    [(DEPTH, inherited_depth().saturating_add(1).to_string()), (PARENTS, parents.join(","))]
        .map(|(name, value)| (name.into(), Some(value.into())))
}

/// How many of our ancestors run this same binary, where `/proc` tells. A wrapper can clear the marks.
fn ancestors() -> usize {
    let parent = |process: &String| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    let binary = |process: &str| std::fs::read_link(format!("/proc/{process}/exe")).ok();
    let Some(ours) = binary("self") else { return 0 };
    let ancestors = std::iter::successors(Some("self".to_owned()), parent).skip(1).take(256);
    ancestors.filter(|process| binary(process).as_ref() == Some(&ours)).count()
}

/// Refuses to start servers below too many other eraspan processes.
pub fn check_depth() -> Result<()> {
    if inherited_depth().max(ancestors()) < MAX_DEPTH {
        return Ok(());
    }
    Err(invalid(format!(
        "eraspan is nested inside itself {MAX_DEPTH} times; remove the entry or script that starts it again"
    )))
}

/// Refuses to be a server of an eraspan that runs the same config.
pub fn check_parents(configs: &[PathBuf]) -> Result<()> {
    let parents = std::env::var(PARENTS).unwrap_or_default();
    match configs.iter().find(|file| parents.split(',').any(|parent| parent == identity(file))) {
        None => Ok(()),
        Some(file) => Err(invalid(format!(
            "eraspan would be nested inside itself on {}; remove or disable the entry that starts it again",
            file.display()
        ))),
    }
}

/// Whether an entry runs eraspan on one of these files, itself or in the arguments of `npx`, `env` or a shell.
pub(super) fn starts_eraspan_on(entry: &Entry, configs: &[PathBuf]) -> bool {
    let words = entry.command.iter().chain(entry.args.iter().flatten());
    let words: Vec<String> = words.map(|Word(word)| word.clone()).collect();
    let mut env = entry.env.iter().flat_map(|env| &env.0);
    let home = env.rfind(|(name, _)| name == "ERASPAN_HOME").and_then(|(_, home)| home.as_ref());
    let own = home.map(|home| Path::new(home).join(own_file::NAME)).or_else(own_file::path);
    let cwd = entry.cwd.clone().unwrap_or_default();
    let is_ours = |file: &PathBuf| configs.iter().any(|config| is_same_file(config, &cwd.join(file)));
    let scripts = words.iter().filter(|word| word.contains(' ')).filter_map(|word| command_line::split(word));
    scripts.chain([words.clone()]).any(|words| configs_of(&words, own.as_deref()).iter().any(is_ours))
}

/// Whether a word names our binary, or our package with a version.
pub(super) fn is_eraspan(word: &str) -> bool {
    let name = Path::new(word).file_stem().unwrap_or_default().to_string_lossy();
    name.split('@').next().is_some_and(|name| name.eq_ignore_ascii_case("eraspan"))
        || std::env::current_exe().is_ok_and(|binary| is_same_file(&binary, word.as_ref()))
}

/// The files that a command line has eraspan read.
fn configs_of(words: &[String], own: Option<&Path>) -> Vec<PathBuf> {
    let starts = |pair: &[String]| is_eraspan(&pair[0]) && matches!(pair[1].as_str(), "stdio" | "serve");
    let Some(start) = words.windows(2).rposition(starts) else { return Vec::new() };
    let (mut files, mut has_other_source) = (Vec::new(), false);
    let mut arguments = words[start + 2..].iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        let (flag, value) =
            argument.split_once('=').map_or((argument, None), |(flag, value)| (flag, Some(value)));
        if matches!(flag, "--config" | "--named-server-config") {
            files.extend(value.or_else(|| arguments.next()).map(PathBuf::from));
        }
        has_other_source |= OTHER_SOURCES.contains(&flag);
    }
    match (has_other_source, files.is_empty()) {
        (true, _) => Vec::new(),
        (false, true) => own.map(Path::to_owned).into_iter().collect(),
        (false, false) => files,
    }
}

impl Config {
    /// Leaves out the entries whose URL is the address that we listen on.
    pub fn skip_own_address(&mut self, own: SocketAddr) {
        let is_own = |url: url::Url| {
            let address: IpAddr = match url.host()? {
                url::Host::Domain("localhost") => {
                    return Some(own.ip().is_loopback() || own.ip().is_unspecified());
                }
                url::Host::Domain(_) => return None,
                url::Host::Ipv4(address) => address.into(),
                url::Host::Ipv6(address) => address.into(),
            };
            Some(address == own.ip() || address.is_loopback() && own.ip().is_unspecified())
        };
        self.servers.retain(|server| {
            let url = server.entry.url.as_ref().and_then(|url| url::Url::parse(url).ok());
            let is_own = url.filter(|url| url.port_or_known_default() == Some(own.port())).and_then(is_own);
            if is_own == Some(true) {
                let name = eraspan_core::printable(&server.name);
                tracing::warn!("\"{name}\" is skipped, since its URL is this eraspan's own address");
            }
            is_own != Some(true)
        });
    }
}
