//! The commands that act as a client of the gateway, in this process.

pub mod call;
pub mod doctor;
pub mod list;
pub mod search;
pub mod status;
pub mod watch;

use std::process::ExitCode;

use eraspan::{Client, ErrorKind, Json, ListKind, Object, code};
use eraspan_edge::shutdown::stop_requested;
use eraspan_gateway::{Config, Gateway};
use eraspan_terminal::arguments::Pair;
use eraspan_terminal::output;
use eraspan_terminal::progress::Spinner;
use eraspan_terminal::questions::Answerer;

use crate::failure::Failure;

/// One command's servers, and its way of talking to them.
pub struct Visit {
    gateway: Gateway,
    client: Client,
    answerer: Answerer,
}

/// Starts the servers, runs `work` unless a signal cancels it, and stops them.
async fn visit(
    mut config: Config,
    answers: Vec<Pair>,
    work: impl AsyncFnOnce(&Visit) -> Result<ExitCode, Failure>,
) -> Result<ExitCode, Failure> {
    let (stop, answerer) = (stop_requested()?, Answerer::new(answers));
    config.wait_for_servers();
    let gateway = Gateway::start_for_one_client(config);
    let visit = Visit { client: gateway.client(answerer.install(Client::builder())), gateway, answerer };
    let ended = tokio::select! {
        code = stop => Ok(code),
        ended = eraspan_context::as_command(work(&visit)) => visit.answerer.unanswered().map_or(ended, |why| Err(Failure::failed(why.to_owned()))),
    };
    visit.gateway.stop().await;
    ended
}

impl Visit {
    /// A server that would not start is unreachable, whatever kept it from starting.
    fn failure(&self, error: eraspan::Error) -> Failure {
        if self.gateway.is_down() { Failure::of_start(&error) } else { error.into() }
    }

    /// A whole list. Servers that are missing from it are named on stderr.
    async fn list(&self, kind: ListKind) -> Result<Vec<Json>, Failure> {
        let listed = {
            let _spinner = Spinner::start("Starting the servers");
            self.client.request(kind.method(), Object::new()).await
        };
        // One capability stands for resources and templates, so a server that declares it may still lack one.
        let is_promised = kind.capability() != "resources"
            && listed.is_err()
            && self.client.describe().await.is_ok_and(|own| own.capability(kind.capability()).is_some());
        let result = match listed {
            Err(error)
                if !is_promised
                    && error.kind() == ErrorKind::Rpc
                    && error.rpc().is_some_and(|rpc| rpc.code() == code::METHOD_NOT_FOUND) =>
            {
                output::note(format!("the server has no {}", kind.method()));
                return Ok(Vec::new());
            }
            listed => listed.map_err(|error| self.failure(error))?,
        };
        let unavailable = result.object("_meta").and_then(|meta| meta.array("eraspan/unavailable"));
        for server in unavailable.iter().flatten().filter_map(Json::to_object) {
            output::warn(server.str("error").unwrap_or_default());
        }
        Ok(result.array(kind.field()).unwrap_or_default())
    }
}
