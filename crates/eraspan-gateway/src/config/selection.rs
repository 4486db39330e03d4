//! Chooses among a config's servers, and says when they start.

use eraspan::Result;

use super::entry::Start;
use super::{Config, Entry, ServerConfig, invalid, manage, own_file};
use crate::names::{Naming, claimants};

impl Config {
    /// Drops the servers that have no bearing on a tool or prompt of this name. If no server can have it, all stay.
    pub fn keep_owners_of(&mut self, name: &str) {
        let naming =
            |server: &ServerConfig| Naming::new(&server.name, &server.prefix, self.settings.max_name_length);
        let namings: Vec<Naming> = self.servers.iter().map(naming).collect();
        let ((_, needed), mut places) = (claimants(&namings.iter().collect::<Vec<_>>(), name), 0..);
        self.servers
            .retain(|_| needed.is_empty() || places.next().is_some_and(|place| needed.contains(&place)));
    }

    /// Drops all servers but this one, and the gateway's own tools.
    pub fn keep_only(&mut self, name: &str) -> Result<()> {
        if let Some((_, place)) = self.disabled.iter().find(|(disabled, _)| disabled == name) {
            let remedy = manage::how_to_enable(name, place);
            return Err(invalid(format!("the config has no enabled server of this name; {remedy}")));
        }
        let known: Vec<&str> = self.servers.iter().map(|server| server.name.as_str()).collect();
        if !known.contains(&name) {
            return Err(invalid(manage::unknown_server(name, "the config has no enabled server", &known)));
        }
        self.servers.retain(|server| server.name == name);
        self.settings.builtins.clear();
        Ok(())
    }

    /// Offers this one server as it is, with no prefix. If there is none of this name, all requests fail with the reason.
    pub fn offer_only(&mut self, name: &str) -> Result<()> {
        self.is_transparent = true;
        self.keep_only(name).inspect_err(|error| {
            self.servers = vec![ServerConfig::new(name, Entry::default(), Err(error.summary().to_owned()))];
        })
    }

    /// Names the one server that came from the command line.
    pub fn name_server(&mut self, name: &str) {
        self.servers.iter_mut().for_each(|server| server.name = name.to_owned());
    }

    /// Starts every server at once, also the lazy ones.
    pub fn start_eagerly(&mut self) {
        let options = self.servers.iter_mut().filter_map(|server| server.options.as_mut().ok());
        options.for_each(|options| options.lazy_folder = None);
    }

    /// Starts each server at its first call, unless its entry says otherwise.
    pub fn start_lazily(&mut self) {
        let servers = self.servers.iter_mut().filter(|server| server.entry.start != Some(Start::Eager));
        for options in servers.filter_map(|server| server.options.as_mut().ok()) {
            options.lazy_folder = own_file::catalogue_folder();
        }
    }
}
