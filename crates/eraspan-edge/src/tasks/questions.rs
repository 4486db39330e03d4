//! The way back from a task's call to its client. Questions wait here until the client comes for them.

use std::collections::HashSet;
use std::sync::Arc;

use eraspan_core::caller::{self, Link, MAX_OPEN_QUESTIONS, Profile};
use eraspan_core::wait;
use eraspan_core::{BoxFuture, Caller, LogLevel, Notification, Object, Question, Request, Result};
use eraspan_proto::task;
use tokio::sync::oneshot;

use super::task::Task;

/// Past this many questions of one task, the server's own keys are no longer remembered, and so no longer used.
const MAX_OWN_KEYS: usize = 1_024;

/// A task's questions. No key is used twice.
#[derive(Default)]
pub(super) struct Questions {
    open: Vec<OpenQuestion>,
    used_keys: HashSet<String>,
    last_key: u64,
}

struct OpenQuestion {
    key: String,
    question: Question,
    answer: oneshot::Sender<Result<Object>>,
    /// Whether a legacy client has it.
    is_claimed: bool,
}

impl Questions {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn clear(&mut self) {
        self.open.clear();
    }
}

/// Until the call has become a task, everything goes to the request that began it.
pub(super) struct TaskLink(pub Arc<Task>);

impl Link for TaskLink {
    fn wants_progress(&self) -> bool {
        match self.0.has_begun() {
            true => self.0.legacy_creator().is_some_and(|client| client.wants_progress()),
            false => self.0.creator.wants_progress(),
        }
    }

    fn log_level(&self) -> Option<LogLevel> {
        self.0.creator.log_level()
    }

    fn notify(&self, mut notification: Notification) {
        let task = &self.0;
        if !task.has_begun() {
            task.creator.notify(notification);
        } else if let Some(client) = task.legacy_creator()
            && task.outcome().is_none()
        {
            task::set_related(notification.params_mut(), task.id());
            client.notify(notification);
        }
    }

    fn ask(&self, _: &Profile, question: Question) -> Result<BoxFuture<'static, Result<Object>>> {
        let task = &self.0;
        if task.control.report_count() == 0 && !task.has_begun() {
            return Ok(task.creator.ask(question));
        }
        task.creator.capabilities().allow(question.request())?;
        let (key, answered) = task.add_question(question)?;
        let withdrawal = Withdrawal { task: task.clone(), key };
        Ok(Box::pin(async move {
            let _withdrawal = withdrawal;
            answered.await.map_err(|_| caller::client_gone())?
        }))
    }

    fn outside_call(&self) -> Option<Arc<dyn Link>> {
        caller::link(&self.0.creator).outside_call()
    }
}

/// Takes a question back when the server no longer waits for its answer.
struct Withdrawal {
    task: Arc<Task>,
    key: String,
}

impl Drop for Withdrawal {
    fn drop(&mut self) {
        self.task.answer(&self.key, Err(caller::client_gone()));
    }
}

impl Task {
    fn add_question(&self, question: Question) -> Result<(String, oneshot::Receiver<Result<Object>>)> {
        if self.outcome().is_some() {
            return Err(caller::client_gone());
        }
        let mut state = self.questions.lock();
        if state.open.len() >= MAX_OPEN_QUESTIONS {
            return Err(caller::too_many_questions());
        }
        state.last_key += 1;
        let is_free = |key: &&str| {
            !key.starts_with("eraspan-")
                && state.used_keys.len() < MAX_OWN_KEYS
                && !state.used_keys.contains(*key)
        };
        let key = match question.key().filter(is_free).map(String::from) {
            Some(key) => {
                state.used_keys.insert(key.clone());
                key
            }
            None => format!("eraspan-{}", state.last_key),
        };
        let (answer, answered) = oneshot::channel();
        state.open.push(OpenQuestion { key: key.clone(), question, answer, is_claimed: false });
        drop(state);
        self.note_change();
        Ok((key, answered))
    }

    pub fn open_questions(&self) -> Vec<(String, Request)> {
        self.questions
            .lock()
            .open
            .iter()
            .map(|open| (open.key.clone(), open.question.request().clone()))
            .collect()
    }

    /// An answer for a key that is not open is ignored.
    pub fn answer(&self, key: &str, answer: Result<Object>) {
        let open = self.questions.lock().open.extract_if(.., |open| open.key == key).next();
        if let Some(open) = open {
            _ = open.answer.send(answer);
            self.note_change();
        }
    }

    /// A question that no legacy client has at the moment.
    pub fn claim_question(&self) -> Option<ClaimedQuestion<'_>> {
        let mut state = self.questions.lock();
        let open = state.open.iter_mut().find(|open| !open.is_claimed)?;
        open.is_claimed = true;
        Some(ClaimedQuestion { task: self, key: open.key.clone(), question: open.question.clone() })
    }
}

/// If it is dropped unanswered, the next `tasks/result` gets the question.
pub(super) struct ClaimedQuestion<'a> {
    task: &'a Task,
    key: String,
    question: Question,
}

impl ClaimedQuestion<'_> {
    pub fn put_to(self, caller: &Caller) -> impl Future<Output = ()> {
        let mut request = self.question.request().clone();
        task::set_related(request.params_mut(), self.task.id());
        let asked = caller.ask(Question::new(request).with_timeout(self.question.timeout()));
        async move {
            let is_open = || self.task.questions.lock().open.iter().any(|open| open.key == self.key);
            tokio::select! {
                mut answer = asked => {
                    answer.iter_mut().for_each(task::remove_related);
                    self.task.answer(&self.key, answer);
                }
                () = wait::until(&self.task.changed, || (!is_open()).then_some(())) => {}
            }
        }
    }
}

impl Drop for ClaimedQuestion<'_> {
    fn drop(&mut self) {
        if let Some(open) = self.task.questions.lock().open.iter_mut().find(|open| open.key == self.key) {
            open.is_claimed = false;
            self.task.changed.notify_waiters();
        }
    }
}
