//! The config of a gateway that a host has started from a wrapped entry.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use eraspan::Result;
use eraspan::upstream::Command;

use super::entry_variables::variables_of_entry;
use super::remote::{HEADER_VARIABLE, URL_VARIABLE};
use crate::config::{Config, command_line, invalid, own_file, variables};

/// The host has its own timeouts for the entry, and ours must not end what those allow.
const UNLIMITED: Duration = Duration::from_secs(365 * 24 * 3600);

/// The URL and the `Name: value` headers that a wrapped remote entry has in its variables.
pub fn remote_of_entry() -> Result<(String, Vec<String>)> {
    let url = std::env::var(URL_VARIABLE)
        .map_err(|_| invalid(format!("--remote needs the server's URL in {URL_VARIABLE}")))?;
    let header = |(name, value): (OsString, OsString)| {
        let number: u32 = name.to_str()?.strip_prefix(HEADER_VARIABLE)?.parse().ok()?;
        // The host has filled in its placeholders already.
        Some((number, variables::literal(value.to_str()?)))
    };
    let mut headers: Vec<_> = std::env::vars_os().filter_map(header).collect();
    headers.sort();
    Ok((url, headers.into_iter().map(|(_, header)| header).collect()))
}

impl Config {
    /// Runs its one server as the host would have, from the entry of that name in `file`.
    pub fn run_for_host(&mut self, file: &Path) {
        self.pass_environment();
        let Some(server) = self.servers.first_mut() else { return };
        let Ok(options) = &mut server.options else { return };
        (options.startup_timeout, options.call_timeout, options.input_timeout) =
            (UNLIMITED, UNLIMITED, UNLIMITED);
        let Some(command) = options.command_mut() else { return };
        read_as_hosts_do(command);
        // The child would inherit the folder and these values anyway. Naming them makes them its catalogue's key.
        command.cwd = std::env::current_dir().ok();
        let names = variables_of_entry(file, &server.name);
        // Without the entry, any variable may be one that it sets.
        let is_own = |name: &OsString| {
            names.as_ref().is_none_or(|names| names.iter().any(|own| name.eq_ignore_ascii_case(own)))
        };
        let is_decided = |name: &OsString| {
            command.env.iter().any(|(decided, value)| decided == name && (value.is_some() || names.is_none()))
        };
        let mut own: Vec<_> =
            std::env::vars_os().filter(|(name, _)| is_own(name) && !is_decided(name)).collect();
        own.sort();
        command.env.extend(own.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        if names.is_some() {
            own.iter().for_each(|(_, value)| options.add_secret(&value.to_string_lossy()));
        }
    }
}

/// Some hosts take a whole command line for the program, or fill in a leading `~`.
pub(super) fn read_as_hosts_do(command: &mut Command) {
    let Some(program) = command.program.to_str().map(String::from) else { return };
    let words = command_line::split(&program)
        .filter(|_| program.contains(' ') && !command_line::is_program(&program, Path::new(".")));
    let mut words = words.unwrap_or(vec![program]).into_iter();
    let Some(program) = words.next() else { return };
    let in_home = program.strip_prefix("~/").and_then(|rest| Some(own_file::home()?.join(rest)));
    command.program = in_home.map_or(program.into(), Into::into);
    command.args.splice(..0, words.map(Into::into));
}
