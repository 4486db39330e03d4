//! A server's `main`.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use super::{Environment, HandlerResult};
use crate::edge::{self, EdgeOptions, HttpEdge, HttpOptions, StdoutGuard};
use crate::text::{printable, with_causes};
use crate::{Service, process};

/// Serves on stdio what `build` returns: a whole `main`. See [`Program`].
pub fn run<S: Service>(build: impl AsyncFnOnce(Environment) -> HandlerResult<S>) -> ExitCode {
    Program::new().run(build)
}

/// A server's `main`, with options.
///
/// Before any of your code runs, it guards stdout ([`StdoutGuard`]), reads the [`Environment`] and starts a
/// tokio runtime. It ends when stdin does, or on a signal, after which calls have ten seconds to finish.
#[derive(Default)]
#[must_use = "it does nothing until it is run"]
pub struct Program {
    defaults: Vec<(String, String)>,
    address: Option<String>,
    edge: EdgeOptions,
    http: HttpOptions,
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
    pub fn http_options(mut self, options: HttpOptions) -> Program {
        self.http = options;
        self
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
        let Program { defaults, address, edge, mut http } = self;
        if address.is_none() {
            StdoutGuard::install()?;
        }
        let environment = Environment::load(defaults)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let ended = runtime.block_on(async {
            let service = Arc::new(build(environment.clone()).await?);
            let shutdown = process::Shutdown::listen()?;
            let Some(address) = address else {
                let output = StdoutGuard::install()?.protocol_output()?;
                return Ok(shutdown
                    .run(edge::serve_streams(service, edge, shutdown.stdin(), output))
                    .await?);
            };
            http.add_default_token(environment.get("ERASPAN_TOKEN"))?;
            let listener = process::listen(&address, &http, "set allow_anonymous").await?;
            Ok(shutdown
                .run(HttpEdge::new(edge, http).mount("", service).serve(listener, shutdown.begun()))
                .await?)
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
