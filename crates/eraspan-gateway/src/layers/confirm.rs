//! `confirmTools`: a tool runs only if the calling user accepts a form that shows the call.

use std::sync::Arc;
use std::time::Duration;

use eraspan::types::ToolResult;
use eraspan::{
    BoxFuture, Caller, Description, LogLevel, Object, Outcome, Question, Request, Result, Service, method,
};
use eraspan_core::task::TaskControl;
use eraspan_core::{printable, rounds};

use crate::config::Globs;
use crate::telemetry::{Category, Reporter};

/// More than anyone reads in a form. What is left out is said, so that nothing hides behind padding.
const SHOWN_CHARACTERS: usize = 20_000;

pub(crate) struct Confirm {
    pub tools: Globs,
    pub timeout: Duration,
    pub reporter: Reporter,
    pub inner: Arc<dyn Service>,
}

impl Confirm {
    async fn call_if_confirmed(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        let tool = request.required_str("name")?.into_owned();
        let schema = Object::new().with("type", "object").with("properties", Object::new());
        let form = Object::new().with("message", message(self.reporter.server(), &tool, &request));
        // Only the answer's action is read, so no validator is compiled for its content.
        let question = Question::new(Request::new(method::ELICIT, form.with("requestedSchema", schema)));
        let why = match caller.ask(question.with_key("eraspan-confirm").with_timeout(self.timeout)).await {
            Ok(answer) if answer.str("action").as_deref() == Some("accept") => {
                // The server's own rounds are completed here, because a retry could not prove that it was confirmed.
                return rounds::complete(&*self.inner, request, caller).await.map(Outcome::Complete);
            }
            Ok(_) => "the user did not confirm it".to_owned(),
            Err(error) => format!("the user could not be asked ({error})"),
        };
        self.reporter.of(caller).report(
            Category::Policy,
            LogLevel::Notice,
            &format!("a call of \"{tool:.200}\" was not confirmed"),
        );
        let refusal = format!("the tool \"{tool:.200}\" did not run: it is in confirmTools, and {why}");
        Ok(Object::from(ToolResult::error(refusal)).into())
    }
}

impl Service for Confirm {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.inner)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.inner.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        if request.method() == method::CALL_TOOL
            && request.target().is_none_or(|tool| self.tools.matches(&tool))
            // Following a task again runs nothing.
            && TaskControl::of(caller).is_none_or(|control| control.resumed.is_none())
        {
            return Box::pin(self.call_if_confirmed(request, caller));
        }
        self.inner.call(request, caller)
    }
}

fn message(server: &str, tool: &str, call: &Request) -> String {
    let arguments = call.params().present("arguments").map_or("{}".into(), |arguments| arguments.to_string());
    // A line break in JSON stands between tokens, and must not pass for a line of ours.
    let arguments = printable(&arguments.replace(['\r', '\n'], ""));
    let hidden = arguments.chars().count().saturating_sub(SHOWN_CHARACTERS);
    let more = if hidden == 0 {
        String::new()
    } else {
        format!("\n…and {hidden} more characters, which are not shown.")
    };
    let (tool, server) = (printable(tool), printable(server));
    // `eraspan call` knows this form by its first words.
    format!(
        "Run the tool \"{tool}\" of \"{server}\" with these arguments?\n{arguments:.SHOWN_CHARACTERS$}{more}"
    )
}
