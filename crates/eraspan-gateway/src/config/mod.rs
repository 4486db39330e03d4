//! Which servers to run, and how: from config files of any dialect, or from the command line.
//!
//! A file is parsed (`document`), its dialect is found (`source`), each entry is put into our own dialect
//! (`translate`) with its host's restrictions (`host_rules`), and only then are variables filled in (`scope`)
//! and keys read (`entry`).

mod access_limits;
mod auth;
mod command_line;
pub mod connect;
mod dialect;
mod document;
mod edit;
mod entry;
mod environment;
mod field;
mod flags;
mod globs;
mod guard;
mod host_files;
mod host_rules;
pub mod import;
mod inheritance;
mod keys;
mod layout;
mod listed;
mod login;
pub mod manage;
mod misplaced;
mod nesting;
mod own_file;
mod providers;
mod reader;
mod relative_paths;
mod restrictions;
pub(crate) mod rules;
mod salvage;
mod schema;
mod scope;
mod search;
mod selection;
mod server_access;
mod setting_names;
mod settings;
mod source;
mod stamps;
mod store;
mod translate;
mod values;
mod variables;
mod vetting;
mod workspace;

use std::path::PathBuf;

use eraspan::edge::HttpOptions;
use eraspan::upstream::{Protocol, UpstreamOptions};
use eraspan::{Error, ErrorKind, Result};

pub(crate) use self::access_limits::AccessLimits;
pub(crate) use self::auth::{ResourceServer, Rule, SecureUrl};
pub(crate) use self::entry::{Entry, Isolation};
pub use self::flags::{Transports, command_in, expand_flag};
pub(crate) use self::globs::Globs;
pub use self::guard::guard_by_environment;
pub use self::login::quoted;
pub use self::nesting::{check_depth, check_parents};
pub use self::own_file::path as own_config;
pub(crate) use self::providers::ProviderConfig;
pub use self::reader::Reader;
pub use self::schema::schema;
pub use self::scope::Input;
pub(crate) use self::search::SearchSettings;
pub(crate) use self::server_access::ServerAccess;
pub use self::setting_names::use_setting_names;
pub(crate) use self::settings::{Builtin, Settings};
pub(crate) use self::stamps::Stamps;

/// The servers and settings of a gateway.
#[derive(Default)]
pub struct Config {
    pub(crate) servers: Vec<ServerConfig>,
    pub(crate) settings: Settings,
    /// Whether its one server is offered as it is, with no prefix.
    pub(crate) is_transparent: bool,
    files: Vec<PathBuf>,
    /// The servers that are left out, each with the place where it is switched off.
    disabled: Vec<(String, String)>,
    /// Of the named files, from before they were read.
    pub(crate) stamps: Stamps,
}

pub(crate) struct ServerConfig {
    pub name: String,
    pub prefix: String,
    pub isolation: Isolation,
    /// Its keys. It is empty for a bad entry, and for a server that came from no file.
    pub entry: Entry,
    /// The tools that flags hide, beside those that its entry does.
    pub excluded: Vec<Globs>,
    /// A bad entry fails alone, with this reason.
    pub options: Result<UpstreamOptions, String>,
}

impl ServerConfig {
    fn new(name: &str, entry: Entry, options: Result<UpstreamOptions, String>) -> ServerConfig {
        let prefix = entry.prefix.as_ref().map_or(name, |prefix| &prefix.0).to_owned();
        let isolation = entry.isolation.unwrap_or(Isolation::Auto);
        ServerConfig { name: name.to_owned(), prefix, isolation, entry, excluded: Vec::new(), options }
    }
}

fn invalid(why: String) -> Error {
    Error::new(ErrorKind::Config, why)
}

impl Config {
    /// Reads config files, and prompts for nothing. A later entry of the same name wins.
    pub fn read(paths: &[PathBuf]) -> Result<Config> {
        Reader::default().read(paths)
    }

    /// Every file whose change could change this config, by its absolute path. Some may not exist.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Adds a server with the default settings. It takes the place of an earlier one of the same name.
    #[must_use]
    pub fn with_server(mut self, name: &str, options: UpstreamOptions) -> Config {
        let server = ServerConfig::new(name, Entry::default(), Ok(options));
        match self.servers.iter_mut().find(|earlier| earlier.name == name) {
            Some(earlier) => *earlier = server,
            None => self.servers.push(server),
        }
        self
    }

    /// One transparent server.
    pub fn single(name: &str, options: UpstreamOptions) -> Config {
        Config { is_transparent: true, ..Config::default() }.with_server(name, options)
    }

    /// Speaks this era or revision to every server, whatever its entry says.
    pub fn pin(&mut self, protocol: Protocol) {
        let options = self.servers.iter_mut().filter_map(|server| server.options.as_mut().ok());
        options.for_each(|options| options.protocol = protocol);
    }

    /// Sets every server's `fallback` to `strict` or to `lenient`, whatever its entry says.
    pub fn set_strict_fallback(&mut self, is_strict: bool) {
        let options = self.servers.iter_mut().filter_map(|server| server.options.as_mut().ok());
        options.for_each(|options| options.strict_fallback = is_strict);
    }

    /// Each server's name, with its options or the reason why its entry is bad.
    pub fn upstreams(&self) -> impl Iterator<Item = (&str, &Result<UpstreamOptions, String>)> {
        self.servers.iter().map(|server| (&*server.name, &server.options))
    }

    /// Makes openings and lists wait until each server has started or failed, as a command should.
    pub fn wait_for_servers(&mut self) {
        self.settings.waits_for_servers = true;
    }

    /// Keeps what the next run can use in the user's folders: the catalogues, and the key for the ids of tasks.
    pub fn remember_between_runs(&mut self) {
        self.settings.catalogue_folder = own_file::catalogue_folder();
        self.settings.task_key_file = own_file::task_key_file();
    }

    /// The scheme of the URL at which it is served.
    pub fn scheme(&self) -> &'static str {
        self.settings.scheme()
    }

    /// Who may reach the HTTP edge.
    pub fn http_options(&mut self) -> &mut HttpOptions {
        &mut self.settings.http
    }
}
