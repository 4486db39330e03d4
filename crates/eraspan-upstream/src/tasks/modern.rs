//! Follows a modern server's task by polling, and puts its questions to the caller.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::caller::{unanswered, with_profile};
use eraspan_core::seal::hashed_name;
use eraspan_core::task::{Report, TaskCommand, TaskControl};
use eraspan_core::types::Progress;
use eraspan_core::{BoxFuture, Caller, Error, ErrorKind, Outcome, Question, Reply, Result, wait};
use eraspan_proto::task::{self, Status, TaskState};
use eraspan_proto::{Json, Object, Request, code, method};
use futures_util::StreamExt;
use futures_util::future::{AbortHandle, Abortable};
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::{CancelOnDrop, DEFAULT_POLL_INTERVAL, TaskCall, cancelled, needs_task};
use crate::channel::{Clock, INTERNAL_TIMEOUT};
use crate::options::Target;
use crate::supervisor::UpstreamState;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How many polls in a row the server may answer with an error of its own, such as a busy database.
const MAX_FAILED_POLLS: u32 = 5;
/// How many tools are remembered as needing a task. For the others it is found out in each round.
const MAX_TASK_TOOLS: usize = 1_024;

impl TaskCall<'_> {
    /// A plain call declares tasks only if its tool needs one, so that the others stay plain.
    pub(super) async fn run_modern(mut self, was_refused: bool) -> Result<Outcome> {
        let (upstream, control) = (self.upstream, self.control());
        if control.is_none() && self.caller.capabilities().has_modern_tasks() {
            return upstream.send(&mut self.request, Some(self.caller), self.clock).await;
        }
        let declaring =
            with_profile(self.caller, |profile| profile.capabilities = profile.capabilities.with_tasks());
        let mut follower = Follower::new(upstream, &declaring, control, self.clock.timeout);
        if let Some(handle) = self.resumed() {
            let origin = origin_of(upstream).ok_or_else(|| self.unknown_task())?;
            follower.id = handle.strip_prefix(&origin).ok_or_else(|| self.unknown_task())?.to_owned();
            drop(self.permit.take());
            let first = follower.send(task::request(method::GET_TASK, &follower.id)).await?;
            return follower.follow(first).await;
        }
        let tool = self.request.target().unwrap_or_default().into_owned();
        let mut outcome = None;
        if !was_refused && control.is_none() && !upstream.task_tools.lock().contains(&tool) {
            let plain = upstream.send(&mut self.request, Some(self.caller), self.clock).await;
            outcome = (!needs_task(&self.request, &plain)).then_some(plain);
        }
        let outcome = match outcome {
            Some(outcome) => outcome?,
            None => {
                if control.is_none() && upstream.task_tools.lock().len() < MAX_TASK_TOOLS {
                    upstream.task_tools.lock().insert(tool);
                }
                upstream.send(&mut self.request, Some(&declaring), self.clock).await?
            }
        };
        let Outcome::Complete(created) = outcome else { return Ok(outcome) };
        let Some(id) = task::created_in_modern(created.result()) else {
            return Ok(Outcome::Complete(created));
        };
        drop(self.permit.take());
        (follower.id, follower.meta) = (id, created.result().present("_meta").map(|meta| meta.detached()));
        follower.follow(created).await
    }
}

/// A digest of the server's URL, with which each handle begins. A child's tasks end with it, so they have none.
fn origin_of(upstream: &UpstreamState) -> Option<String> {
    let Target::Url { url, .. } = &upstream.peer.options.target else { return None };
    Some(hashed_name(url.as_str(), 8))
}

type Asking = Abortable<BoxFuture<'static, (String, Result<Object>)>>;

struct Follower<'a> {
    upstream: &'a Arc<UpstreamState>,
    caller: &'a Caller,
    control: Option<&'a TaskControl>,
    id: String,
    meta: Option<Json>,
    state: TaskState,
    /// It counts only for a caller that waits inside its call.
    clock: Clock,
    progress: u32,
    /// The last value of [`task::PROGRESS`].
    exact_progress: Option<Json>,
    /// The keys that the server still shows, and that have been put to the caller.
    asked: HashMap<String, AbortHandle>,
    asking: FuturesUnordered<Asking>,
}

async fn send(upstream: &Arc<UpstreamState>, mut request: Request, caller: &Caller) -> Result<Reply> {
    match upstream.send(&mut request, Some(caller), Clock::start(INTERNAL_TIMEOUT)).await? {
        Outcome::Complete(reply) => Ok(reply),
        _ => Err(upstream
            .peer
            .error(ErrorKind::Protocol, format!("it answered {} with input_required", request.method()))),
    }
}

impl<'a> Follower<'a> {
    fn new(
        upstream: &'a Arc<UpstreamState>,
        caller: &'a Caller,
        control: Option<&'a TaskControl>,
        timeout: Duration,
    ) -> Follower<'a> {
        Follower {
            upstream,
            caller,
            control,
            id: String::new(),
            meta: None,
            state: TaskState::default(),
            clock: Clock::start(timeout),
            progress: 0,
            exact_progress: None,
            asked: HashMap::new(),
            asking: FuturesUnordered::new(),
        }
    }

    fn send(&self, request: Request) -> impl Future<Output = Result<Reply>> + use<'a> {
        send(self.upstream, request, self.caller)
    }

    fn broken(&self, why: &str) -> Error {
        self.upstream
            .peer
            .error(ErrorKind::Protocol, format!("the state of the call's task cannot be used: {why}"))
    }

    /// Whether its client can come back for it through another process.
    fn is_resumable(&self) -> bool {
        self.control.is_some() && origin_of(self.upstream).is_some()
    }

    async fn follow(mut self, first: Reply) -> Result<Outcome> {
        let ended = self.poll_to_end(first).await;
        let is_given_up = ended
            .as_ref()
            .is_err_and(|error| !matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Unauthorized));
        // Its client is told that it failed, and then cannot cancel it.
        if is_given_up && self.is_resumable() && !self.state.status().is_final() {
            _ = self.send(task::request(method::CANCEL_TASK, &self.id)).await;
        }
        ended
    }

    async fn poll_to_end(&mut self, mut latest: Reply) -> Result<Outcome> {
        let (upstream, caller) = (self.upstream.clone(), self.caller.clone());
        let request = task::request(method::CANCEL_TASK, &self.id);
        let cancel = async move { drop(send(&upstream, request, &caller).await) };
        let mut guard = CancelOnDrop { peer: self.upstream.peer.clone(), cancel: Some(cancel) };
        // Our own end is no reason to cancel such a task.
        if self.is_resumable() {
            guard.disarm();
        }
        loop {
            let is_seed = task::created_in_modern(latest.result()).is_some();
            let (task, server_info) = latest.into_parts();
            self.take_state(&task, server_info.clone())?;
            let status = self.state.status();
            if status.is_final() {
                guard.disarm();
            }
            match (status, task.object("result"), task::error_of(&task)) {
                (Status::Completed, Some(result), _) => {
                    let result = Reply::new(result.into_owned().with("resultType", "complete"));
                    return Ok(Outcome::Complete(server_info.into_iter().fold(result, Reply::by)));
                }
                (Status::Failed, _, Some(error)) => return Err(error.into()),
                (Status::Cancelled, ..) => return Err(cancelled(&self.upstream.peer, &self.state)),
                (Status::Completed | Status::Failed, ..) if !is_seed => {
                    return Err(self.broken("it has ended with no result and no error"));
                }
                _ => {}
            }
            let (mut failures, mut must_cancel) = (0, false);
            latest = loop {
                must_cancel |= !status.is_final() && self.wait().await? == Some(TaskCommand::Cancel);
                if must_cancel {
                    guard.disarm();
                    must_cancel = self.send(task::request(method::CANCEL_TASK, &self.id)).await.is_err();
                }
                match self.send(task::request(method::GET_TASK, &self.id)).await {
                    // The task goes on at the server, so one failed poll is no reason to give it up.
                    Err(error) if !status.is_final() && self.is_transient(&error, failures) => {
                        failures += 1;
                        self.report_failed_poll(&error);
                    }
                    polled => break polled?,
                }
            };
        }
    }

    fn report_failed_poll(&self, error: &Error) {
        let Some((control, mut report)) =
            self.control.and_then(|control| Some((control, control.last_report()?)))
        else {
            return;
        };
        let why = format!("its state is not known now: {:.500}", error.message_for(self.caller));
        report.state.0.set("statusMessage", why);
        control.report(report);
    }

    fn is_transient(&self, error: &Error, earlier_failures: u32) -> bool {
        if error.rpc().is_some_and(|error| error.code() == code::INTERNAL_ERROR) {
            return self.is_resumable() || earlier_failures < MAX_FAILED_POLLS;
        }
        matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Timeout)
            && origin_of(self.upstream).is_some()
            && !self.upstream.peer.stopping.is_cancelled()
    }

    /// Waits until it is time for the next poll, and passes an answer on if one comes first.
    async fn wait(&mut self) -> Result<Option<TaskCommand>> {
        let interval = self.state.poll_interval().unwrap_or(DEFAULT_POLL_INTERVAL).max(MIN_POLL_INTERVAL);
        let mut until = wait::after(Instant::now(), interval);
        if !self.asking.is_empty() {
            self.clock = Clock::start(self.clock.timeout);
        } else if self.control.is_none() {
            until =
                until.min(self.clock.next_check().ok_or_else(|| self.clock.expired(&self.upstream.peer))?);
        }
        let (key, answered) = tokio::select! {
            biased;
            Some(asked) = self.asking.next() => match asked {
                Ok(asked) => asked,
                Err(_withdrawn) => return Ok(None),
            },
            command = TaskControl::next_command(self.control) => return Ok(Some(command)),
            () = tokio::time::sleep_until(until) => return Ok(None),
        };
        self.clock = Clock::start(self.clock.timeout);
        let answer = answered.map_err(|error| unanswered(error, self.caller))?;
        let mut update = task::request(method::UPDATE_TASK, &self.id);
        update.params_mut().set("inputResponses", Object::new().with(key.clone(), answer));
        match self.send(update).await {
            Err(error) if self.control.is_none() => return Err(error),
            // The client was told that its answer is taken, so all that we can do is to ask again.
            Err(error) => {
                self.upstream
                    .peer
                    .complain(format!("it did not take the answer to a task's question ({error})"));
                self.asked.remove(&key);
            }
            Ok(_) => {}
        }
        Ok(None)
    }

    fn take_state(&mut self, task: &Object, server_info: Option<Json>) -> Result<()> {
        let state = TaskState::from_modern(task.clone());
        if state.differs_from(&self.state) {
            self.clock.restart();
        }
        if let Some(exact) = task.object("_meta").and_then(|meta| meta.get(task::PROGRESS)) {
            if self.exact_progress.replace(exact.detached()).as_ref() != Some(&exact) {
                self.caller.progress(exact.to_object().unwrap_or_default());
            }
        } else if let Some(message) =
            state.message().filter(|message| Some(message) != self.state.message().as_ref())
        {
            // This era's tasks have no progress, and their messages are the nearest thing to it.
            self.progress += 1;
            self.caller.progress(Progress::new(self.progress.into()).with_message(&message));
        }
        self.state = state;
        if let Some(control) = self.control {
            control.report(Report {
                state: self.state.clone(),
                meta: self.meta.clone(),
                server_info: server_info.unwrap_or(Json::NULL),
                handle: origin_of(self.upstream).map(|origin| origin + &self.id),
            });
        }
        self.ask_new_questions(&task.object("inputRequests").unwrap_or_default())
    }

    fn ask_new_questions(&mut self, requests: &Object) -> Result<()> {
        self.asked.extract_if(|key, _| !requests.contains(key)).for_each(|(_, question)| question.abort());
        for (key, request) in requests.iter() {
            if self.asked.contains_key(&*key) {
                continue;
            }
            let mut request =
                request.to_object().ok_or_else(|| self.broken("an input request is no object"))?;
            let request = Request::from_object(&mut request).map_err(|why| self.broken(why))?;
            // A task's own client answers in its own time.
            let timeout =
                if self.control.is_some() { Duration::MAX } else { self.upstream.peer.options.input_timeout };
            let asked = self.caller.ask(Question::new(request).with_key(&*key).with_timeout(timeout));
            let (key, (abort, registration)) = (key.into_owned(), AbortHandle::new_pair());
            self.asked.insert(key.clone(), abort);
            self.asking.push(Abortable::new(Box::pin(async move { (key, asked.await) }), registration));
        }
        Ok(())
    }
}
