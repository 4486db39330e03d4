//! The keys of one entry under `"mcpServers"`. To add a key, add a line to [`Entry`].

use std::path::PathBuf;
use std::time::Duration;

use eraspan::Json;
use eraspan::upstream::{Command, Protocol, UpstreamOptions};

use super::document::{Node, Value};
use super::field::Field;
use super::globs::Globs;
use super::keys::{Count, Named, Setting, choices, keys, set};
use super::login::Login;
use super::values::{Capabilities, Exposure, HeaderValue, PLACEHOLDER, Prefix, Root, Word, has_placeholder};
use super::{command_line, environment, own_file, vetting};
use crate::names::Naming;

keys! {
    /// A server, with its variables and its `envFile` filled in: equal entries run the same server.
    Open struct Entry {
        /// The program to run. With no "args", it may be a whole command line.
        "command" command: Word,
        /// The program's arguments, which no shell reads.
        "args" args: Vec<Word>,
        /// Variables for the program. A null unsets one.
        "env" env: Named<Option<String>>,
        /// A file of NAME=value lines for the program, under "env".
        "envFile" env_file: PathBuf,
        /// The program's working directory. The default is the config's workspace, or for a user file eraspan's own.
        "cwd" cwd: PathBuf,
        /// With true the program inherits eraspan's environment, and with false only PATH, HOME and the like. The default
        /// withholds what only other entries use, and is false where clients authenticate.
        "inheritEnv" inherit_env: bool,
        /// The http or https URL of a remote server.
        "url" url: String,
        /// Headers for every request to the URL.
        "headers" headers: Named<HeaderValue>,
        /// How to log in to the URL if it wants a token, or false for not at all. What is not set is discovered.
        "oauth" oauth: Login,
        /// The transport. The default follows from "command" or "url".
        "type" kind: Kind,
        /// Leaves the server out.
        "disabled" disabled: bool,
        /// The era or revision to speak. The default is "auto".
        "protocol" protocol: Protocol,
        /// With "strict", only HTTP status 400 makes a server count as legacy. The default is "lenient".
        "fallback" fallback: Fallback,
        /// How long a program may ignore the probe before it gets a handshake too. The default is "3s".
        "probeTimeout" probe_timeout: Duration,
        /// How long the server may take to start. The default is "60s".
        "startupTimeout" startup_timeout: Duration,
        /// How long after its start began the lists of /mcp wait for a server that has no catalogue. The default is "8s".
        "listTimeout" list_timeout: Duration,
        /// How long a request may go without a reply or progress. The default is "5m".
        "callTimeout" call_timeout: Duration,
        /// How long a client may take to answer a question. The default is "10m".
        "inputTimeout" input_timeout: Duration,
        /// What stands before the names of its tools and prompts; "" for nothing. The default is its name.
        "prefix" prefix: Prefix,
        /// Globs for the only tools to offer, by the server's own names. The default is all.
        "includeTools" include_tools: Globs,
        /// Globs for tools to hide, by the server's own names or the prefixed ones. It wins over "includeTools".
        "excludeTools" exclude_tools: Globs,
        /// Globs for tools that run only when the calling user accepts a form, by either name. The default is none.
        "confirmTools" confirm_tools: Globs,
        /// Globs for tools that stay in the list when "search" is on, by either name. The default is none.
        "alwaysList" always_list: Globs,
        /// Bounds the text and the structured content of a tool's result to this many characters, and keeps the rest as a resource.
        "maxResultChars" max_result_chars: Count<1>,
        /// Offers its resources and prompts as tools too: true, or a list of "resources" and "prompts".
        "exposeAsTools" expose_as_tools: Exposure,
        /// Who shares one process or upstream session. The default is "auto": each client has its own of a legacy server.
        "isolation" isolation: Isolation,
        /// How many requests may be in flight; more wait. The default is 1024.
        "concurrency" concurrency: Count<1>,
        /// With "lazy", it is listed from what it offered last time, and started by its first call. The default is "eager".
        "start" start: Start,
        /// How long it may go with no call and no subscription before it is stopped until the next. The default is for ever.
        "idleTimeout" idle_timeout: Duration,
        /// The paths or URIs that answer a legacy server's roots/list, in place of any client's roots.
        "roots" roots: Vec<Root>,
        /// The client capabilities that a shared legacy connection declares.
        "capabilities" capabilities: Capabilities,
        /// Tells the server who is calling, in each call's _meta["eraspan/context"]. The default is false.
        "context" context: bool,
    }
}

const COMMAND_KEYS: [&str; 6] = ["command", "args", "env", "envFile", "cwd", "inheritEnv"];
const URL_KEYS: [&str; 3] = ["url", "headers", "oauth"];

choices! {
    enum Kind {
        Stdio: "stdio" | "local",
        Http: "http" | "streamable-http" | "streamableHttp" | "streamable_http" | "remote",
        Sse: "sse",
    }
}

choices! {
    enum Start {
        Eager: "eager",
        Lazy: "lazy",
    }
}

choices! {
    enum Fallback {
        Lenient: "lenient",
        Strict: "strict",
    }
}

choices! {
    /// Who shares one process or upstream session.
    enum Isolation {
        Auto: "auto",
        Principal: "principal",
        Session: "session",
        Shared: "shared",
    }
}

impl Entry {
    /// Reads an entry that is in our own dialect. `configs` are all the files whose servers we run.
    pub(super) fn load(
        field: &Field<'_>,
        configs: &[PathBuf],
        max_name_length: usize,
    ) -> Result<(Entry, UpstreamOptions), String> {
        let is_command = vetting::vet(field)? == Kind::Stdio;
        // What the other transport's keys hold must not fail the entry.
        let unused: &[&str] = if is_command { &URL_KEYS } else { &COMMAND_KEYS };
        let used = field.node.members().iter().filter(|(key, _)| !unused.contains(&key.as_str()));
        let node = &Node::new(Value::Table(used.cloned().collect()), field.node.line);
        let mut entry = Entry::read(&Field { node, ..*field })?;
        let mut options = if is_command { entry.child(field, configs)? } else { entry.remote(field)? };
        field.variables.take_used().iter().for_each(|value| options.add_secret(value));
        let prefix = entry.prefix.as_ref().map_or(field.key, |Prefix(prefix)| prefix);
        for globs in
            entry.exclude_tools.iter_mut().chain(&mut entry.confirm_tools).chain(&mut entry.always_list)
        {
            globs.match_listed_names(Naming::new(field.key, prefix, max_name_length));
        }
        entry.tune(&mut options);
        Ok((entry, options))
    }

    pub(super) fn child(
        &mut self,
        field: &Field<'_>,
        configs: &[PathBuf],
    ) -> Result<UpstreamOptions, String> {
        let key = |key| field.get(key).unwrap_or(*field);
        if self.args.as_ref().is_none_or(Vec::is_empty) {
            let mut words = command_line::words(&key("command"))?.into_iter().map(Word);
            (self.command, self.args) = (words.next(), Some(words.collect()));
        }
        let Some(Word(program)) = self.command.as_mut().filter(|Word(program)| !program.is_empty()) else {
            return Err(key("command").fault("is empty; name the program to run"));
        };
        let mut command = Command::new(command_line::locate(program, field.workspace));
        command.args = self.args.iter().flatten().map(|Word(argument)| argument.into()).collect();
        command.cwd = Some(self.cwd.get_or_insert_with(|| field.workspace.to_owned()).clone());
        set(&mut command.inherit_env, self.inherit_env);
        let Named(env) = self.env.get_or_insert(Named(Vec::new()));
        if let Some(file) = &self.env_file {
            let read = environment::read_file(file)
                .map_err(|why| key("envFile").fault(format!("is wrong: {why}")))?;
            env.splice(..0, read.into_iter().map(|(name, value)| (name, Some(value))));
        }
        command.env = env.iter().map(|(name, value)| (name.into(), value.as_ref().map(Into::into))).collect();
        environment::prepare(&mut command, configs);
        let mut options = UpstreamOptions::command(command);
        env.iter().flat_map(|(_, value)| value).for_each(|value| options.add_secret(value));
        Ok(options)
    }

    fn remote(&self, field: &Field<'_>) -> Result<UpstreamOptions, String> {
        let (url, at) = (self.url.as_deref().unwrap_or_default(), field.get("url").unwrap_or(*field));
        if has_placeholder(url) {
            return Err(at.fault(PLACEHOLDER));
        }
        let open = if self.kind == Some(Kind::Sse) { UpstreamOptions::sse_url } else { UpstreamOptions::url };
        let mut options = open(url).map_err(|error| at.fault(format!("is wrong: {error}")))?;
        let places = field.get("headers").map(|headers| headers.members()).transpose()?.unwrap_or_default();
        let headers = self.headers.iter().flat_map(|Named(headers)| headers);
        for ((name, HeaderValue(value)), at) in headers.zip(places) {
            if value.trim().is_empty() && at.node.as_str().is_some_and(|written| written.ends_with(":-}")) {
                at.warn("is left out, since its variable is unset or empty");
                continue;
            }
            options.add_header(name, value).map_err(|error| at.fault(format!("is wrong: {error}")))?;
        }
        let login = self.oauth.clone().unwrap_or_default().settings();
        options.oauth =
            login.map_err(|why| field.get("oauth").unwrap_or(*field).fault(format!("is wrong: {why}")))?;
        Ok(options)
    }

    fn tune(&self, options: &mut UpstreamOptions) {
        set(&mut options.protocol, self.protocol);
        set(&mut options.probe_timeout, self.probe_timeout);
        set(&mut options.startup_timeout, self.startup_timeout);
        set(&mut options.call_timeout, self.call_timeout);
        set(&mut options.input_timeout, self.input_timeout);
        set(&mut options.concurrency, self.concurrency.map(|Count(count)| count));
        options.idle_timeout = self.idle_timeout;
        if self.start == Some(Start::Lazy) {
            options.lazy_folder = own_file::catalogue_folder();
        }
        options.strict_fallback = self.fallback == Some(Fallback::Strict);
        options.capabilities = self.capabilities.clone().map(|Capabilities(declared)| declared);
        options.roots = self.roots.as_ref().map(|roots| Json::array(roots.iter().map(|Root(root)| root)));
    }
}
