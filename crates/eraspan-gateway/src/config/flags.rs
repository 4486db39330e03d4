//! Servers that are given on the command line.

use std::ffi::OsString;
use std::path::Path;

use eraspan::Result;
use eraspan::upstream::oauth::OAuth;
use eraspan::upstream::{Command, SseAttempt, UpstreamOptions};
use globset::GlobBuilder;

use super::globs::{Globs, Pattern};
use super::variables::Variables;
use super::{Config, Isolation, command_line, environment, inheritance, invalid, login};
use crate::names::Naming;

/// Which HTTP transports to try on a URL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transports {
    #[default]
    HttpFirst,
    SseFirst,
    HttpOnly,
    SseOnly,
}

impl Config {
    /// One transparent server that is a child process.
    pub fn child(command: Command) -> Config {
        let options = child_options(command);
        Config::single(&options.name(), options)
    }

    /// Adds a child process with the default settings.
    #[must_use]
    pub fn with_child(self, name: &str, command: Command) -> Config {
        self.with_server(name, child_options(command))
    }

    /// One transparent server at a URL. Each header is `Name: value`, and may use variables.
    pub fn url_over(url: &str, headers: &[String], transports: Transports) -> Result<Config> {
        let open =
            if transports == Transports::SseOnly { UpstreamOptions::sse_url } else { UpstreamOptions::url };
        let mut options = open(url)?;
        options.sse_attempt = match transports {
            Transports::SseFirst => SseAttempt::First,
            Transports::HttpOnly => SseAttempt::Never,
            Transports::HttpFirst | Transports::SseOnly => SseAttempt::Last,
        };
        for header in headers {
            let malformed = || invalid("a --header must be written as \"Name: value\"".into());
            let (name, value) = header.split_once(':').ok_or_else(malformed)?;
            options.add_header(name, &expand_flag(&format!("the header \"{name}\""), value)?)?;
        }
        options.oauth = Some(OAuth::default());
        let mut config = Config::single(&options.name(), options);
        // A query can hold secrets, and has no bearing on the login.
        config.prepare_logins(|_| login::quoted(url.split(['?', '#']).next().unwrap_or_default()));
        Ok(config)
    }

    /// The two demo servers, as children of the `eraspan` binary at this path.
    pub fn demo(binary: &Path) -> Config {
        let demo = |era: &str| Command::new(binary).args(["demo", "--era", era]);
        Config::default().with_child("legacy", demo("legacy")).with_child("modern", demo("modern"))
    }

    /// Hides the tools of every server that match these globs in any case, as mcp-remote does.
    pub fn ignore_tools(&mut self, patterns: &[String]) -> Result<()> {
        if patterns.is_empty() {
            return Ok(());
        }
        let read = |pattern: &String| {
            // Among several servers, most have no such tool.
            let unmet =
                self.is_transparent.then(|| format!("--ignore-tool {pattern} matches none of its tools"));
            Pattern::new(GlobBuilder::new(pattern).case_insensitive(true).build()?, unmet)
        };
        let globs = patterns.iter().map(read).collect::<Result<_, _>>().map(Globs::new);
        let mut globs =
            globs.map_err(|error| invalid(format!("--ignore-tool has a bad pattern: {error}")))?;
        for server in &mut self.servers {
            globs.match_listed_names(Naming::new(
                &server.name,
                &server.prefix,
                self.settings.max_name_length,
            ));
            server.excluded.push(globs.clone());
        }
        Ok(())
    }

    /// Makes a principal's clients share each server whose entry does not say otherwise.
    pub fn share_by_default(&mut self) {
        let unset = self.servers.iter_mut().filter(|server| server.entry.isolation.is_none());
        unset.for_each(|server| server.isolation = Isolation::Principal);
    }

    /// Gives each legacy session its own process or upstream session.
    pub fn isolate_sessions(&mut self) {
        self.servers.iter_mut().for_each(|server| server.isolation = Isolation::Session);
    }
}

/// A flag's value with the process's variables filled in. `what` names it in the error.
pub fn expand_flag(what: &str, value: &str) -> Result<String> {
    let from_process = |name: &str| Ok(std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok());
    Variables::new(&from_process).expand(value).map_err(|why| invalid(format!("{what} {why}")))
}

fn child_options(mut command: Command) -> UpstreamOptions {
    let values: Vec<OsString> = command.env.iter().filter_map(|(_, value)| value.clone()).collect();
    environment::prepare(&mut command, &[]);
    let mut options = UpstreamOptions::command(command);
    inheritance::withhold_telemetry_headers(&mut options);
    values.iter().for_each(|value| options.add_secret(&value.to_string_lossy()));
    options
}

/// The command in a flag's one string. The system's shell runs it if it has more than words and quotes.
pub fn command_in(flag: &str, line: &str) -> Result<Command> {
    let words = command_line::split(line).unwrap_or_default();
    let Some((program, args)) = words.split_first() else {
        return Err(invalid(format!("{flag} needs a command line, with every quote closed")));
    };
    if !command_line::need_shell(&words) && !line.contains(['$', '`', '~', '*', '%', ';', '|', '&', '(']) {
        return Ok(Command::new(program).args(args));
    }
    Ok(Command::shell(line))
}
