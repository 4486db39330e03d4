//! A server's `main`.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use eraspan_core::text::{printable, with_causes};
use eraspan_edge::shutdown::Shutdown;

use super::export::export;
use super::{Environment, HandlerResult};
use crate::Service;
use crate::edge::{self, EdgeOptions, StdoutGuard};

#[cfg(feature = "http")]
use {
    crate::edge::{HttpEdge, HttpOptions},
    eraspan_edge::http::{Hooks, PageHandler},
};

/// Serves on stdio what `build` returns: a whole `main`. See [`Program`].
pub fn run<S: Service>(build: impl AsyncFnOnce(Environment) -> HandlerResult<S>) -> ExitCode {
    Program::new().run(build)
}

/// A server's `main`, with options.
///
/// Before any of your code runs, it guards stdout ([`StdoutGuard`]), reads the [`Environment`], sets its
/// variables in the process and starts a tokio runtime. It ends when stdin does, or on a signal, after which calls have
/// ten seconds to finish.
///
/// Run it before you start a thread: to set a variable while C code on another thread reads one is a data race.
#[derive(Default)]
#[must_use = "it does nothing until it is run"]
pub struct Program {
    defaults: Vec<(String, String)>,
    address: Option<String>,
    edge: EdgeOptions,
    #[cfg(feature = "http")]
    http: HttpOptions,
    #[cfg(feature = "http")]
    pages: Option<PageHandler>,
}

impl Program {
    /// A program that serves on stdio.
    pub fn new() -> Program {
        Program::default()
    }

    /// Declares a variable's default.
    pub fn default_var(mut self, name: &str, value: &str) -> Program {
        self.defaults.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Serves HTTP at `/mcp` and `/sse` in place of stdio, and prints the URL on stderr.
    ///
    /// An address that is not loopback needs `ERASPAN_TOKEN`, or a token or `allow_anonymous` in the HTTP options.
    #[cfg(feature = "http")]
    pub fn listen(mut self, address: &str) -> Program {
        self.address = Some(address.to_owned());
        self
    }

    /// Sets the revisions served, and the limits.
    pub fn edge_options(mut self, options: EdgeOptions) -> Program {
        self.edge = options;
        self
    }

    /// Sets who may call over HTTP.
    #[cfg(feature = "http")]
    pub fn http_options(mut self, options: HttpOptions) -> Program {
        self.http = options;
        self
    }

    /// Answers the HTTP paths that are not MCP's.
    #[doc(hidden)]
    #[cfg(feature = "http")]
    pub fn pages(mut self, pages: PageHandler) -> Program {
        self.pages = Some(pages);
        self
    }

    /// The variables that [`Program::run`] would give, for a `main` that does something else than serve.
    pub fn environment(&self) -> crate::Result<Environment> {
        Environment::load(self.defaults.iter().cloned())
    }

    /// [`Program::environment`], set in the process too. No other thread may be running.
    #[doc(hidden)]
    pub fn export_environment(&self) -> crate::Result<Environment> {
        let environment = self.environment()?;
        export(&environment, &self.trusted_part_of(&environment)).map(|()| environment)
    }

    /// The same, but nothing is set from a file that was merely found in the working directory.
    #[doc(hidden)]
    pub fn export_trusted_environment(&self) -> crate::Result<Environment> {
        let environment = self.environment()?;
        let trusted = self.trusted_part_of(&environment);
        export(&trusted, &trusted).map(|()| environment)
    }

    fn trusted_part_of(&self, environment: &Environment) -> Environment {
        environment.without_found_files(&self.defaults.iter().cloned().collect())
    }

    /// Builds the server and serves it. An error is printed on stderr, and gives exit code 1.
    pub fn run<S: Service>(self, build: impl AsyncFnOnce(Environment) -> HandlerResult<S>) -> ExitCode {
        self.try_run(build).unwrap_or_else(|error| {
            _ = writeln!(std::io::stderr(), "error: {}", printable(&with_causes(&*error)));
            ExitCode::FAILURE
        })
    }

    fn try_run<S: Service>(
        self,
        build: impl AsyncFnOnce(Environment) -> HandlerResult<S>,
    ) -> HandlerResult<ExitCode> {
        if self.address.is_none() {
            StdoutGuard::install()?;
        }
        let environment = self.export_environment()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let ended = runtime.block_on(async {
            let service = Arc::new(build(environment.clone()).await?);
            service.check()?;
            let shutdown = Shutdown::listen()?;
            #[cfg(feature = "http")]
            if let Some(address) = &self.address {
                let mut http = self.http;
                eraspan_edge::http::add_default_token(&mut http, environment.get("ERASPAN_TOKEN"))?;
                let remedy = (!http.has_tokens() && !http.allow_anonymous)
                    .then_some("set ERASPAN_TOKEN, or set allow_anonymous to allow that");
                let listener = eraspan_edge::http::bind("http", address, remedy).await?;
                let mut edge = HttpEdge::new(self.edge, http).mount("", service);
                Hooks { pages: self.pages, ..Hooks::default() }.install(&mut edge);
                return Ok(shutdown.run(edge.serve(listener, shutdown.begun())).await?);
            }
            let output = eraspan_edge::protocol_output()?;
            Ok(shutdown.run(edge::serve_streams(service, self.edge, shutdown.stdin(), output)).await?)
        });
        // A read of stdin cannot be cancelled, so it is not waited for.
        runtime.shutdown_background();
        ended
    }
}

/// Defaults may be secret, so they are not shown.
impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").field("address", &self.address).finish_non_exhaustive()
    }
}
