//! Reads a resource from the first server that has it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use eraspan::{Caller, Error, ErrorKind, Json, Object, Outcome, Request, Result, RpcError, code};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

use super::candidates::{Candidate, GUESS_WAIT};
use super::view::{View, Wait};
use crate::names::is_remainder;

const MAX_ASKERS: usize = 10_000;

/// Who last asked a question about an unlisted URI, so that the answers go to no other server.
#[derive(Default)]
pub(super) struct Askers {
    hasher: RandomState,
    recent: Mutex<VecDeque<(u64, usize)>>,
}

impl Askers {
    fn remember(&self, uri: &str, server: usize) {
        let mut recent = self.recent.lock();
        recent.truncate(MAX_ASKERS - 1);
        recent.push_front((self.hasher.hash_one(uri), server));
    }

    fn recall(&self, uri: &str) -> Option<usize> {
        let wanted = self.hasher.hash_one(uri);
        self.recent.lock().iter().find(|(hash, _)| *hash == wanted).map(|(_, server)| *server)
    }
}

impl View {
    async fn find_remainder(&self, uri: &str, caller: &Caller) -> Result<Option<Object>> {
        let mut ended = Ok(None);
        for member in self.members.iter() {
            let Some(remainders) = &member.server.remainders else { continue };
            match remainders.read(uri, caller).await {
                Ok(rest) => return Ok(Some(rest)),
                // A later one may have it in memory.
                Err(error) if error.is_store_down() => ended = Err(error),
                Err(_) => {}
            }
        }
        ended
    }

    pub async fn read_resource(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        let uri = request.required_str("uri")?.into_owned();
        // Looked for here first, so that no server is asked for the rest of another's result.
        if is_remainder(&uri)
            && let Some(rest) = Box::pin(self.find_remainder(&uri, caller)).await?
        {
            return Ok(rest.into());
        }
        let mut candidates = self.candidates(&uri, caller).await;
        let is_retry = ["requestState", "inputResponses"].iter().any(|key| request.params().contains(key));
        if let Some(asker) =
            is_retry.then(|| self.askers.recall(&uri)).flatten().filter(|_| candidates.len() > 1)
        {
            candidates.retain(|candidate| candidate.route.server == asker);
        }
        let (mut untried, mut reads, mut failures) = (candidates.iter(), FuturesUnordered::new(), Vec::new());
        let read = async |candidate| {
            let &Candidate { has_claim, .. } = candidate;
            let wait = if has_claim || candidates.len() == 1 { Wait::Full } else { self.list_wait() };
            (candidate, self.read_from(candidate, &uri, request.clone(), wait, caller).await)
        };
        let mut is_guess = false;
        loop {
            if let Some(candidate) = untried.next() {
                is_guess = !candidate.has_claim;
                reads.push(read(candidate));
            }
            let ended = tokio::select! {
                biased;
                ended = reads.next() => ended,
                () = tokio::time::sleep(GUESS_WAIT), if is_guess && untried.len() > 0 => continue,
            };
            match ended {
                None => return Err(self.explain(&uri, failures)),
                Some((_, Ok(None))) => {}
                Some((candidate, Ok(Some(outcome)))) => {
                    if matches!(outcome, Outcome::InputRequired(_)) {
                        self.askers.remember(&uri, candidate.route.server);
                    }
                    return Ok(outcome);
                }
                Some((candidate, Err(error)))
                    if candidates.len() == 1 || candidate.has_claim && !is_missing(&error) =>
                {
                    return Err(error);
                }
                Some((candidate, Err(error))) => failures.push((candidate, error)),
            }
        }
    }

    /// It gives nothing if the server has no resources.
    async fn read_from(
        &self,
        candidate: &Candidate,
        uri: &str,
        request: Request,
        wait: Wait,
        caller: &Caller,
    ) -> Result<Option<Outcome>> {
        let server = candidate.route.server;
        let description =
            self.service(server, caller)?.describe(&self.with_deadline(server, wait, caller)).await?;
        if description.capability("resources").is_none() {
            return Ok(None);
        }
        let alias = candidate.alias(uri);
        let mut outcome = self.call(&candidate.route, request, caller).await?;
        if let (Outcome::Complete(reply), false) = (&mut outcome, alias.is_empty()) {
            add_alias(reply.result_mut(), alias);
        }
        Ok(Some(outcome))
    }

    /// Why no server gave a resource. "Not found" is said only if every server could be asked.
    fn explain(&self, uri: &str, mut failures: Vec<(&Candidate, Error)>) -> Error {
        let decisive = |(candidate, error): &(&Candidate, Error)| {
            candidate.has_claim || error.rpc().is_none_or(RpcError::is_modern)
        };
        if let Some(index) = failures.iter().position(decisive) {
            return failures.swap_remove(index).1;
        }
        let remarks: String = (failures.iter().filter(|(_, error)| !is_missing(error)))
            .map(|(candidate, error)| {
                format!(
                    "; server \"{}\" said {:.200}",
                    self.members[candidate.route.server].server.name,
                    error.to_string()
                )
            })
            .collect();
        let error =
            RpcError::new(code::RESOURCE_NOT_FOUND, format!("resource not found: {uri:.500}{remarks}"));
        error.with_data(Object::new().with("uri", uri)).into()
    }
}

/// Legacy servers often say "not found" with the modern era's code.
fn is_missing(error: &Error) -> bool {
    error.kind() == ErrorKind::ResourceNotFound
        || error.rpc().is_some_and(|error| error.code() == code::INVALID_PARAMS)
}

fn add_alias(result: &mut Object, alias: &str) {
    let Some(contents) = result.array("contents") else { return };
    let renamed = |content: &Json| {
        let content = content.to_object()?;
        let uri = format!("{alias}{}", content.str("uri")?);
        Some(content.with("uri", uri).into())
    };
    result.set(
        "contents",
        Json::array(contents.into_iter().map(|content| renamed(&content).unwrap_or(content))),
    );
}
