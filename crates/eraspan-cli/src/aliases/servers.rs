//! The flags of other bridges that name servers.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use eraspan::upstream::Command;
use eraspan_gateway::config::{Config, Transports, command_in};

use super::headers::{add_from_files, add_from_variable};
use super::login::LoginFlags;
use super::refused::refuse;
use crate::failure::Failure;

/// A quiet server is always pinged within this many seconds.
const LONGEST_SILENCE: f64 = 20.0;

#[derive(Args)]
#[command(next_help_heading = super::HEADING)]
pub struct ServerAliases {
    /// One server that is started by this command line
    #[arg(long, value_name = "LINE", group = "source", hide_short_help = true)]
    pub stdio: Option<String>,
    /// One server on the HTTP+SSE transport
    #[arg(long, value_name = "URL", group = "source", conflicts_with = "transport", hide_short_help = true)]
    sse: Option<String>,
    /// One server on Streamable HTTP
    #[arg(
        long = "streamableHttp",
        value_name = "URL",
        group = "source",
        conflicts_with = "transport",
        hide_short_help = true
    )]
    streamable_http: Option<String>,
    /// A server under this name, at /servers/NAME/mcp; repeatable
    #[arg(long, num_args = 2, value_names = ["NAME", "LINE"], group = "source", hide_short_help = true)]
    named_server: Vec<String>,
    /// The same as --config
    #[arg(long, value_name = "FILE", group = "source", hide_short_help = true)]
    pub named_server_config: Vec<PathBuf>,
    /// The transports to try on a URL
    #[arg(long, value_enum, hide_short_help = true)]
    transport: Option<Transport>,
    /// A header for a URL, as two words
    #[arg(short = 'H', long, num_args = 2, value_names = ["NAME", "VALUE"], hide_short_help = true)]
    headers: Vec<String>,
    /// A file of headers for a URL, with one "Name: value" on each line
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    header_file: Vec<PathBuf>,
    /// A bearer token for a URL
    #[arg(long = "oauth2Bearer", value_name = "TOKEN", hide_short_help = true)]
    bearer: Option<String>,
    /// A variable for a command; repeatable
    #[arg(short, long, num_args = 2, value_names = ["KEY", "VALUE"], allow_hyphen_values = true, hide_short_help = true)]
    env: Vec<OsString>,
    /// The working directory of a command
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    cwd: Option<PathBuf>,
    /// Hide the tools that match, in any case; repeatable
    #[arg(long, value_name = "GLOB", hide_short_help = true)]
    pub ignore_tool: Vec<String>,
    /// Log in detail
    #[arg(long, hide_short_help = true)]
    debug: bool,
    /// Always so: HTTPS_PROXY, HTTP_PROXY and NO_PROXY apply
    #[arg(long, hide_short_help = true)]
    enable_proxy: bool,
    /// Always so: a quiet server is pinged
    #[arg(long, hide_short_help = true)]
    keep_alive: bool,
    /// Always so from 20: a quiet server is pinged at least this often
    #[arg(long, value_name = "SECONDS", hide_short_help = true)]
    ping_interval: Option<f64>,
    /// Let a command inherit the environment, also where clients authenticate
    #[arg(long, hide_short_help = true)]
    pub pass_environment: bool,
    #[command(flatten)]
    pub login: LoginFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Transport {
    HttpFirst,
    SseFirst,
    HttpOnly,
    SseOnly,
    // These two are mcp-proxy's words for the two above.
    Streamablehttp,
    Sse,
}

impl ServerAliases {
    pub fn url(&self) -> Option<&str> {
        self.sse.as_deref().or(self.streamable_http.as_deref())
    }

    pub fn has_children(&self) -> bool {
        self.stdio.is_some() || !self.named_server.is_empty()
    }

    /// Whether the servers are given in a way that only supergateway or mcp-proxy has.
    pub fn come_from_a_bridge(&self) -> bool {
        let places_a_command = !self.env.is_empty() || self.cwd.is_some();
        self.has_children()
            || self.url().is_some()
            || !self.named_server_config.is_empty()
            || places_a_command
    }

    /// The servers that these flags, `--url` or `--` name, if any do.
    pub fn config(
        &self,
        url: Option<&str>,
        headers: &[String],
        words: &[OsString],
    ) -> Result<Option<Config>, Failure> {
        let url = url.or(self.url());
        let for_urls = [
            ("--header", !headers.is_empty()),
            ("--headers", !self.headers.is_empty()),
            ("--header-file", !self.header_file.is_empty()),
            ("--oauth2Bearer", self.bearer.is_some()),
            ("--transport", self.transport.is_some()),
            self.login.first_given().map_or(("", false), |flag| (flag, true)),
        ];
        require(url.is_some(), &for_urls, "a server given by --url")?;
        if self.ping_interval.is_some_and(|seconds| !(LONGEST_SILENCE..).contains(&seconds)) {
            let flag = format!("--ping-interval below {LONGEST_SILENCE}");
            return Err(refuse(&flag, "remove it, since a quiet server is always pinged that often"));
        }
        let for_children = [("--env", !self.env.is_empty()), ("--cwd", self.cwd.is_some())];
        require(self.has_children() || !words.is_empty(), &for_children, "a server given as a command")?;
        Ok(match (url, &self.stdio, words.split_first()) {
            (Some(url), _, _) => Some(self.remote(url, headers)?),
            (_, Some(line), _) => Some(Config::child(self.placed(command_in("--stdio", line)?))),
            (_, _, Some((program, args))) => {
                Some(Config::child(self.placed(Command::new(program).args(args))))
            }
            _ if self.named_server.is_empty() => None,
            _ => Some(self.named()?),
        })
    }

    /// Whether a flag for a URL was given that only mcp-proxy has.
    fn come_from_mcp_proxy(&self) -> bool {
        !self.headers.is_empty() || matches!(self.transport, Some(Transport::Streamablehttp | Transport::Sse))
    }

    fn remote(&self, url: &str, headers: &[String]) -> Result<Config, Failure> {
        let pairs = self.headers.chunks(2).map(|pair| pair.join(": "));
        let bearer = self.bearer.iter().map(|token| format!("Authorization: Bearer {token}"));
        let mut headers: Vec<String> = headers.iter().cloned().chain(pairs).chain(bearer).collect();
        add_from_files(&mut headers, &self.header_file)?;
        // The variable's name is so common that it may well hold the token of some other service.
        if self.come_from_mcp_proxy() && self.login.first_given().is_none() {
            add_from_variable(&mut headers, url);
        }
        let transports = match self.transport {
            Some(Transport::SseFirst) => Transports::SseFirst,
            Some(Transport::HttpOnly | Transport::Streamablehttp) => Transports::HttpOnly,
            Some(Transport::SseOnly | Transport::Sse) => Transports::SseOnly,
            None if self.sse.is_some() => Transports::SseOnly,
            None if self.streamable_http.is_some() => Transports::HttpOnly,
            Some(Transport::HttpFirst) | None => Transports::HttpFirst,
        };
        Ok(Config::url_over(url, &headers, transports)?)
    }

    fn named(&self) -> Result<Config, Failure> {
        let (pairs, mut config) = (self.named_server.as_chunks().0, Config::default());
        for (place, [name, line]) in pairs.iter().enumerate() {
            if name.is_empty() || pairs[..place].iter().any(|[earlier, _]| earlier == name) {
                return Err(Failure::usage("each --named-server needs a name of its own".into()));
            }
            config = config.with_child(name, self.placed(command_in("--named-server", line)?));
        }
        Ok(config)
    }

    fn placed(&self, mut command: Command) -> Command {
        command.env =
            self.env.as_chunks().0.iter().map(|[name, value]| (name.clone(), Some(value.clone()))).collect();
        command.cwd = self.cwd.clone();
        command
    }
}

/// A flag that would have no effect is refused.
fn require(applies: bool, flags: &[(&str, bool)], to: &str) -> Result<(), Failure> {
    match flags.iter().find(|(_, is_given)| *is_given && !applies) {
        Some((flag, _)) => Err(Failure::usage(format!("{flag} applies only to {to}; remove it"))),
        None => Ok(()),
    }
}
