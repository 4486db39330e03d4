//! Which servers to run, and how: from `mcp.json` files or from the command line.

mod document;
mod entry;
mod environment;
mod field;
mod settings;
mod variables;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use eraspan::edge::HttpOptions;
use eraspan::upstream::{Command, Protocol, UpstreamOptions};
use eraspan::{Error, ErrorKind, Result};

use self::field::Field;
pub(crate) use self::settings::Settings;
use self::variables::Variables;

/// The servers and settings of a gateway.
#[derive(Default)]
pub struct Config {
    pub(crate) servers: Vec<ServerConfig>,
    pub(crate) settings: Settings,
    /// Whether its one server is offered as it is, with no prefix.
    pub(crate) is_transparent: bool,
}

pub(crate) struct ServerConfig {
    pub name: String,
    pub prefix: String,
    pub isolation: Isolation,
    /// A bad entry fails alone, with this reason.
    pub options: Result<UpstreamOptions, String>,
}

/// Who shares one process or upstream session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    Principal,
    Session,
    Shared,
}

fn invalid(why: String) -> Error {
    Error::new(ErrorKind::Config, why)
}

fn from_process(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Config {
    /// Reads config files. A later entry of the same name wins.
    pub fn read(paths: &[PathBuf]) -> Result<Config> {
        let mut config = Config::default();
        paths.iter().try_for_each(|path| config.read_file(path)).map_err(invalid)?;
        if config.servers.is_empty() {
            let files: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
            return Err(invalid(format!(
                "{} has no enabled server under \"mcpServers\"; add one",
                files.join(" + ")
            )));
        }
        Ok(config)
    }

    fn read_file(&mut self, file: &Path) -> Result<(), String> {
        let node = &document::read(file)?;
        let absolute = std::path::absolute(file)
            .map_err(|error| format!("{} cannot be located: {error}", file.display()))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let root = Field { key: "the top level", node, file, variables: &Variables::new(&from_process) };
        root.members()?;
        if let Some(settings) = root.get("eraspan") {
            self.settings.read(&settings)?;
        }
        let entries =
            root.get("mcpServers").map(|servers| servers.members()).transpose()?.unwrap_or_default();
        let mut seen = std::collections::HashSet::new();
        for field in entries {
            if !seen.insert(field.key) {
                tracing::warn!(
                    "{}",
                    eraspan::printable(&field.fault("is named twice, and the later entry counts"))
                );
            }
            let variables = &Variables::new(&from_process);
            self.replace(field.key, entry::read(&Field { variables, ..field }, folder));
        }
        Ok(())
    }

    /// A server keeps its first place, since the order settles collisions.
    fn replace(&mut self, name: &str, server: Option<ServerConfig>) {
        match self.servers.iter().position(|earlier| earlier.name == name) {
            Some(place) => _ = self.servers.splice(place..=place, server),
            None => self.servers.extend(server),
        }
    }

    /// Adds a server with the default settings.
    #[must_use]
    pub fn with_server(mut self, name: &str, options: UpstreamOptions) -> Config {
        let (prefix, isolation) = (name.to_owned(), Isolation::Principal);
        self.replace(
            name,
            Some(ServerConfig { name: name.to_owned(), prefix, isolation, options: Ok(options) }),
        );
        self
    }

    /// One transparent server.
    pub fn single(name: &str, options: UpstreamOptions) -> Config {
        Config { is_transparent: true, ..Config::default() }.with_server(name, options)
    }

    /// One transparent server that is a child process.
    pub fn command(program: &OsString, args: &[OsString]) -> Config {
        let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
        Config::single(&name, child(program, args))
    }

    /// One transparent server at a URL. Each header is `Name: value`, and may use variables.
    pub fn url(url: &str, headers: &[String]) -> Result<Config> {
        let mut options = UpstreamOptions::url(url)?;
        for header in headers {
            let malformed = || invalid("a --header must be written as \"Name: value\"".into());
            let (name, value) = header.split_once(':').ok_or_else(malformed)?;
            let unset = |why| invalid(format!("the header \"{name}\" {why}"));
            options.add_header(name, &Variables::new(&from_process).expand(value).map_err(unset)?)?;
        }
        let host = url::Url::parse(url).ok().and_then(|url| url.host_str().map(String::from));
        Ok(Config::single(&host.unwrap_or_default(), options))
    }

    /// The two demo servers, as children of the `eraspan` binary at this path.
    pub fn demo(binary: &Path) -> Config {
        let demo = |era: &str| child(&binary.into(), &["demo", "--era", era].map(Into::into));
        Config::default().with_server("legacy", demo("legacy")).with_server("modern", demo("modern"))
    }

    /// Speaks this era or revision to every server, whatever its entry says.
    pub fn pin(&mut self, protocol: Protocol) {
        let options = self.servers.iter_mut().filter_map(|server| server.options.as_mut().ok());
        options.for_each(|options| options.protocol = protocol);
    }

    /// Each server's name, with its options or the reason why its entry is bad.
    pub fn upstreams(&self) -> impl Iterator<Item = (&str, &Result<UpstreamOptions, String>)> {
        self.servers.iter().map(|server| (&*server.name, &server.options))
    }

    /// Who may reach the HTTP edge.
    pub fn http_options(&mut self) -> &mut HttpOptions {
        &mut self.settings.http
    }
}

/// Accepts `ERASPAN_TOKEN`, if that is set, as the token of the principal `default`.
pub fn guard_by_environment(http: &mut HttpOptions) -> Result<()> {
    let Some(token) = std::env::var_os("ERASPAN_TOKEN") else { return Ok(()) };
    let token = token.to_str().map(str::trim).filter(|token| settings::is_token(token));
    let unusable = || invalid("ERASPAN_TOKEN must be visible ASCII characters, and not empty".into());
    http.add_token("default", token.ok_or_else(unusable)?);
    Ok(())
}

fn child(program: &OsString, args: &[OsString]) -> UpstreamOptions {
    let mut command = Command::new(program).args(args);
    environment::prepare(&mut command);
    UpstreamOptions::command(command)
}
