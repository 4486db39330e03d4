//! Answers a service's `input_required` results and retries the request, for a caller that cannot do that itself.

use std::time::Duration;

use eraspan_proto::{Json, Object, Request};

use crate::caller::unanswered;
use crate::{Caller, Error, ErrorKind, InputRound, Outcome, Reply, Result, Service};

const MAX_ROUNDS: u32 = 32;
/// A round with no question means "not yet", so each one waits this much longer than the last.
const POLL_STEP: Duration = Duration::from_millis(50);

/// Asks the caller each round's questions, and sends the request again with the answers.
pub async fn complete(service: &dyn Service, request: Request, caller: &Caller) -> Result<Reply> {
    match service.call(request.clone(), caller).await? {
        Outcome::Complete(reply) => Ok(reply),
        Outcome::InputRequired(round) => Box::pin(resume(service, request, round, caller)).await,
    }
}

/// [`complete`], for a request that has already ended in this round.
pub async fn resume(
    service: &dyn Service,
    mut request: Request,
    mut required: InputRound,
    caller: &Caller,
) -> Result<Reply> {
    let (mut rounds, mut pause) = (0, Duration::ZERO);
    loop {
        rounds += 1;
        if rounds > MAX_ROUNDS {
            let message = format!(
                "the server still wanted input after {MAX_ROUNDS} rounds of questions, so the request was given up"
            );
            return Err(Error::new(ErrorKind::Protocol, message));
        }
        let state = required.state();
        let keys: Vec<String> =
            required.questions.iter().filter_map(|question| question.key.clone()).collect();
        if keys.is_empty() {
            tokio::time::sleep(pause).await;
            pause += POLL_STEP;
        }
        let answers = caller.ask_all(required.questions).await.map_err(|error| unanswered(error, caller))?;
        let answers: Object = keys.into_iter().zip(answers.into_iter().map(Json::from)).collect();
        for (key, value) in
            [("inputResponses", (!answers.is_empty()).then(|| answers.into())), ("requestState", state)]
        {
            match value {
                Some(value) => request.params_mut().set(key, value),
                None => _ = request.params_mut().remove(key),
            }
        }
        required = match service.call(request.clone(), caller).await? {
            Outcome::Complete(reply) => return Ok(reply),
            Outcome::InputRequired(required) => required,
        };
    }
}
