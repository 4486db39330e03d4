//! The modern adapter: each request stands alone, and a question parks its call.

mod link;
mod listen;
mod parking;

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::caller::{self, Profile};
use eraspan_core::outbox::Outbox;
use eraspan_core::{
    BoxFuture, Caller, ClientId, Error, ErrorKind, InputRound, KnownClient, Outcome, Reply, Result, Service,
};
use eraspan_proto::message::{Answer, Id};
use eraspan_proto::meta::{self, Stamp};
use eraspan_proto::{
    ClientCapabilities, Era, Json, Notification, Object, Request, Revision, RpcError, code, convert, method,
};
use tokio_util::sync::CancellationToken;

use self::link::{Binding, ModernLink, Round};
pub use self::parking::Parking;
use self::parking::{Claim, ParkedCall};
use super::Identity;

/// Questions that arrive this soon after the first share its round.
const GATHER: Duration = Duration::from_millis(10);
/// Starts the key of a question that was a legacy server's error -32042.
const URL_KEY: &str = "eraspan-url-";

/// What all modern requests to one service share.
pub struct ModernAdapter {
    pub service: Arc<dyn Service>,
    /// Newest first.
    pub revisions: Vec<Revision>,
    pub parking: Arc<Parking>,
    /// Cancelled to end the listen streams properly.
    pub closing: CancellationToken,
}

/// A modern request that has been accepted.
pub struct ModernRequest {
    pub caller: Caller,
    link: Arc<ModernLink>,
    stream: Arc<Outbox>,
}

impl ModernRequest {
    pub fn new(
        request: &Request,
        stamp: Stamp,
        known: Option<Arc<KnownClient>>,
        Identity { principal, extensions }: Identity,
        stream: Arc<Outbox>,
    ) -> ModernRequest {
        let Stamp { revision, mut capabilities, mut info, log_level } = stamp;
        // A task keeps its caller for hours, and a part of the request would keep all of it in memory.
        if capabilities.has_modern_tasks() {
            capabilities = eraspan_proto::ClientCapabilities::new(capabilities.json().detached(), revision);
            info = info.map(|info| info.detached());
        }
        let progress_token = caller::progress_token(request);
        let binding =
            Binding { stream: stream.clone(), progress_token, log_level, capabilities: capabilities.clone() };
        let link = Arc::new(ModernLink::new(binding, method::target_key(request.method()).is_some()));
        let client = known.as_ref().map_or_else(ClientId::next, |known| known.id());
        let profile = Profile { client, known, revision, capabilities, info, principal, session: None };
        ModernRequest { caller: caller::new(Arc::new(profile), link.clone(), extensions), link, stream }
    }
}

/// How far a call got during one request.
enum Progress {
    Ended(Result<Outcome>),
    Asked(Round),
}

impl ModernAdapter {
    /// Accepts a modern request's `_meta`, or says what is wrong with it.
    pub fn read_stamp(&self, request: &Request) -> Result<Stamp, RpcError> {
        let meta = request.meta().ok_or_else(|| meta::missing(meta::REVISION))?;
        let named = meta.str(meta::REVISION).ok_or_else(|| meta::missing(meta::REVISION))?;
        match Revision::from_name(&named).filter(|revision| self.revisions.contains(revision)) {
            Some(revision) if revision.era() == Era::Modern => Stamp::read(&meta, revision),
            // Naming it among the supported ones would invite the same request again.
            Some(_) => {
                let modern: Vec<Revision> =
                    self.revisions.iter().copied().filter(|revision| revision.era() == Era::Modern).collect();
                Err(RpcError::unsupported_revision(
                    &named,
                    if modern.is_empty() { &self.revisions } else { &modern },
                ))
            }
            None => Err(RpcError::unsupported_revision(&named, &self.revisions)),
        }
    }

    pub async fn answer(&self, id: &Id, request: Request, accepted: &ModernRequest) -> Result<Object> {
        let caller = &accepted.caller;
        match request.method() {
            method::DISCOVER => {
                let description = self.service.describe(caller).await?;
                Ok(convert::discover_result(description.into(), &self.revisions))
            }
            method::LISTEN => Box::pin(self.listen(id, &request, caller, &accepted.stream)).await,
            name if method::only_era(name) == Some(Era::Legacy) => Err(RpcError::new(
                code::METHOD_NOT_FOUND,
                format!("{name} does not exist in MCP {}", caller.revision()),
            )
            .into()),
            _ => self.call(request, accepted).await,
        }
    }

    /// The core protocol has no such notification, but an extension may.
    pub fn on_notification(
        &self,
        notification: Notification,
        client: Option<Arc<KnownClient>>,
        identity: Identity,
    ) -> Option<BoxFuture<'static, ()>> {
        if matches!(notification.method(), method::CANCELLED | method::INITIALIZED) {
            return None;
        }
        // A notification need not say who sends it.
        let stamp = self.read_stamp(&notification).ok().or_else(|| {
            let revision = self.revisions.iter().copied().find(|revision| revision.era() == Era::Modern)?;
            let capabilities = ClientCapabilities::new(Object::new().into(), revision);
            Some(Stamp { revision, capabilities, info: None, log_level: None })
        })?;
        let (service, accepted) = (
            self.service.clone(),
            ModernRequest::new(&notification, stamp, client, identity, Arc::default()),
        );
        Some(Box::pin(async move { service.notify(notification, &accepted.caller).await }))
    }

    async fn call(&self, request: Request, accepted: &ModernRequest) -> Result<Object> {
        let method = request.owned_method();
        let target = method::target_key(&method).and_then(|key| request.params().get(key));
        let claim = Claim { principal: caller::profile(&accepted.caller).principal.clone(), method, target };
        let mut call = self.start_or_resume(request, &claim, accepted)?;
        let caller = &accepted.caller;
        let outcome = match advance(&mut call).await {
            Progress::Ended(outcome) => outcome,
            Progress::Asked(Round { input_requests, expires }) => {
                let state = self.parking.park(call, claim, expires)?;
                return Ok(input_required(input_requests).with("requestState", state));
            }
        };
        let failed = match &outcome {
            Ok(Outcome::Complete(reply)) => reply.result().is_true("isError"),
            Ok(_) => false,
            Err(error) => error.rpc().is_some(),
        };
        if let Some(missing) = failed.then(|| call.link.missing_capability()).flatten() {
            return Err(missing.into());
        }
        let reply = match outcome {
            Ok(Outcome::Complete(reply)) => reply,
            Ok(Outcome::InputRequired(round)) => self.pass_on_round(round, caller)?,
            Ok(_) => {
                return Err(Error::new(
                    ErrorKind::Internal,
                    "the service gave an outcome that this edge does not know",
                ));
            }
            Err(error) if error.is_store_down() => return Err(error),
            Err(error) => return Ok(explain(error.to_wire(caller), &claim, caller)?),
        };
        let (mut result, server_info) = reply.into_parts();
        convert::result_for_modern(&claim.method, &mut result, server_info.as_ref());
        Ok(result)
    }

    /// A modern server's questions go to the client as they are, if it declared that it can answer them.
    fn pass_on_round(&self, round: InputRound, caller: &Caller) -> Result<Reply> {
        round.questions().iter().try_for_each(|question| caller.capabilities().allow(question.request()))?;
        let is_local = round.is_local();
        let mut reply = round.into_reply();
        if is_local && let Some(replica_label) = self.parking.replica_label() {
            replica_label.label(reply.result_mut())?;
        }
        Ok(reply)
    }

    fn start_or_resume(
        &self,
        mut request: Request,
        claim: &Claim,
        accepted: &ModernRequest,
    ) -> Result<ParkedCall, RpcError> {
        let answers = read_answers(&request)?;
        if let Some(ticket) = request.params().str("requestState").and_then(|state| self.parking.open(&state))
        {
            let call = self.parking.resume(ticket, claim)?;
            let binding = Binding {
                stream: accepted.stream.clone(),
                progress_token: caller::progress_token(&request),
                log_level: accepted.caller.log_level(),
                capabilities: accepted.caller.capabilities().clone(),
            };
            call.link.resume(binding, &answers);
            return Ok(call);
        }
        refuse_if_declined(&answers)?;
        if let Some(replica_label) = self.parking.replica_label() {
            replica_label.remove_label(request.params_mut());
        }
        let (service, caller) = (self.service.clone(), accepted.caller.clone());
        let outcome = Box::pin(async move { service.call(request, &caller).await });
        Ok(ParkedCall { outcome, link: accepted.link.clone(), in_background: false })
    }
}

/// Runs a call until it ends or has a round of questions.
async fn advance(call: &mut ParkedCall) -> Progress {
    loop {
        let gathered = async {
            call.link.asked().await;
            tokio::time::sleep(GATHER).await;
        };
        let ended = tokio::select! {
            biased;
            outcome = &mut call.outcome => Some(outcome),
            () = gathered => None,
        };
        match (ended, call.link.park()) {
            (Some(outcome), None) => return Progress::Ended(outcome),
            (None, Some(round)) => return Progress::Asked(round),
            // The question may be that of another call of this client, so it is still asked.
            (Some(outcome), Some(round)) => {
                (call.outcome, call.in_background) = (Box::pin(async { outcome }), true);
                return Progress::Asked(round);
            }
            (None, None) => {}
        }
    }
}

fn input_required(input_requests: Object) -> Object {
    Object::new().with("resultType", "input_required").with("inputRequests", input_requests)
}

fn read_answers(request: &Request) -> Result<Object, RpcError> {
    let Some(answers) = request.params().present("inputResponses") else { return Ok(Object::new()) };
    let answers = answers.to_object().filter(|answers| answers.iter().all(|(_, answer)| answer.is_object()));
    answers.ok_or_else(|| {
        RpcError::invalid_params(
            "params.inputResponses must be an object whose values are the answers, each an object",
        )
    })
}

/// Gives an error its modern form, which for -32042 is a question.
fn explain(error: RpcError, claim: &Claim, caller: &Caller) -> Answer {
    if let Some(questions) = convert::url_questions(&error).filter(|_| claim.target.is_some()) {
        return ask_for_urls(questions, caller);
    }
    let uri = claim.target.as_ref().filter(|_| claim.method == method::READ_RESOURCE).and_then(Json::as_str);
    Err(convert::error_for_modern(error, uri.as_deref()))
}

/// The server refused to run the request, so the retry needs no state: it is simply sent again.
fn ask_for_urls(questions: Vec<Request>, caller: &Caller) -> Answer {
    let keyed = questions.into_iter().enumerate().map(|(index, mut question)| {
        caller.capabilities().allow(&question)?;
        convert::question_for(caller.revision(), &mut question, String::new)?;
        Ok((format!("{URL_KEY}{index}"), question.to_object().into()))
    });
    Ok(input_required(keyed.collect::<Result<_, RpcError>>()?))
}

/// Sending the request again after the user said no would only ask them again.
fn refuse_if_declined(answers: &Object) -> Result<(), RpcError> {
    let accepted = |answer: &Json| {
        answer.to_object().is_some_and(|answer| answer.str("action").as_deref() == Some("accept"))
    };
    if answers.iter().any(|(key, answer)| key.starts_with(URL_KEY) && !accepted(&answer)) {
        return Err(RpcError::new(
            code::INTERNAL_ERROR,
            "the server needs the user to open a URL first, and the user declined",
        ));
    }
    Ok(())
}
