//! A server's questions: answered by `--answer`, or put on the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use eraspan::client::ClientBuilder;
use eraspan::server::HandlerResult;
use eraspan::types::{Elicited, Form, Sampled, Sampling, Visit};
use eraspan::{Json, Object, printable};

use crate::arguments::{self, Pair};
use crate::output;
use crate::progress::Hidden;
use crate::schema::{Field, Schema, plain};

/// Whether there is a terminal on which to put a question.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Answers what a server asks during one command.
#[derive(Clone)]
pub struct Answerer(Arc<Shared>);

struct Shared {
    given: Vec<Pair>,
    /// Held while a question is on the terminal. There is none if the user cannot be asked.
    terminal: Option<tokio::sync::Mutex<()>>,
    unanswered: OnceLock<String>,
}

impl Answerer {
    pub fn new(given: Vec<Pair>) -> Answerer {
        let terminal = can_ask().then(Default::default);
        Answerer(Arc::new(Shared { given, terminal, unanswered: OnceLock::new() }))
    }

    /// Gives a client its handlers for forms, URLs and sampling.
    pub fn install(&self, builder: ClientBuilder) -> ClientBuilder {
        let [forms, visits, samplings] = [(); 3].map(|()| self.clone());
        builder
            .on_form(move |form| forms.clone().fill_in(form))
            .on_url(move |visit| visits.clone().visit(visit))
            .on_sampling(move |sampling| samplings.clone().sample(sampling))
    }

    /// Why a question went unanswered, even if the server then did without.
    pub fn unanswered(&self) -> Option<&str> {
        self.0.unanswered.get().map(String::as_str)
    }

    fn give_up<T>(&self, question: &str, why: &str) -> HandlerResult<T> {
        Err(self
            .0
            .unanswered
            .get_or_init(|| format!("the server asked \"{question:.300}\", and {why}"))
            .as_str()
            .into())
    }

    fn given(&self, key: &str) -> Option<&str> {
        self.0.given.iter().rfind(|pair| pair.key == key).map(|pair| pair.value.as_str())
    }

    /// `--answer action=…`, for a question that has no field of that name.
    fn given_action(&self) -> Option<Elicited<()>> {
        match self.given("action")? {
            "accept" => Some(Elicited::Accepted(())),
            "decline" => Some(Elicited::Declined),
            "cancel" => Some(Elicited::Cancelled),
            _ => None,
        }
    }

    /// Runs a dialogue on the terminal. `flags` would answer the question where there is none.
    async fn on_terminal<T: Send + 'static>(
        &self,
        question: &str,
        flags: &str,
        dialogue: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> HandlerResult<Option<T>> {
        let Some(terminal) = &self.0.terminal else {
            return self.give_up(question, &format!("there is no terminal to ask on; pass {flags}"));
        };
        let (_turn, _hidden) = (terminal.lock().await, Hidden::new());
        output::note(format!("The server asks: {question}"));
        match tokio::task::spawn_blocking(dialogue).await? {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    async fn fill_in(self, form: Form) -> HandlerResult<Elicited<Object>> {
        let (schema, message) = (Schema::new(Some(form.schema().into())), form.message());
        let action = self.given_action().filter(|_| schema.field("action").is_none());
        // The others may be meant for a later question.
        let pairs = self.0.given.iter().filter(|pair| schema.field(&pair.key).is_some());
        let content = match (action, arguments::lay_over(Object::new(), &schema, pairs)) {
            (Some(Elicited::Declined), _) => return Ok(Elicited::Declined),
            (Some(Elicited::Cancelled), _) => return Ok(Elicited::Cancelled),
            (_, Err(why)) => return self.give_up(&message, &format!("--answer does not fit: {why}")),
            (_, Ok(content)) => content,
        };
        let is_needed = |field: &Field<'_>| field.is_required && field.default().is_none();
        let open: Vec<Field<'_>> =
            schema.fields().into_iter().filter(|field| !content.contains(field.name)).collect();
        if (action.is_some() || !content.is_empty()) && !open.iter().any(is_needed) {
            return Ok(Elicited::Accepted(content));
        }
        let flags: Vec<String> = open
            .iter()
            .map(|field| format!("--answer {}=<{:.100}>", field.name, field.type_name()))
            .collect();
        let flags = if flags.is_empty() { "--answer action=accept".to_owned() } else { flags.join(" ") };
        let dialogue = move || ask_fields(&schema, content);
        Ok(self.on_terminal(&message, &flags, dialogue).await?.unwrap_or(Elicited::Cancelled))
    }

    async fn visit(self, visit: Visit) -> HandlerResult<Elicited<()>> {
        let question = format!("{} Open {}", visit.message(), printable(&visit.url()));
        if let Some(action) = self.given_action() {
            output::note(format!("The server asks: {question}"));
            return Ok(action);
        }
        let dialogue = || confirm("Go on? [Y/n]", ());
        Ok(self
            .on_terminal(&question, "--answer action=accept", dialogue)
            .await?
            .unwrap_or(Elicited::Cancelled))
    }

    /// There is no model here, so the user stands in for one.
    async fn sample(self, sampling: Sampling) -> HandlerResult<Sampled> {
        let messages: Vec<String> = sampling.messages().iter().map(|message| message.text()).collect();
        let text = match self.given("text") {
            Some(text) => Some(text.to_owned()),
            None => {
                self.on_terminal(&messages.join("\n"), "--answer text=<string>", || {
                    prompt("Answer in place of a model:")
                })
                .await?
            }
        };
        Ok(Sampled::new("user", text.ok_or("the user gave no answer")?))
    }
}

/// Plain lines leave the terminal as it was, however the command ends.
fn prompt(label: &str) -> io::Result<String> {
    write!(io::stderr(), "  {} ", printable(label))?;
    let line = io::stdin().lines().next();
    line.unwrap_or_else(|| writeln!(io::stderr()).and(Err(io::ErrorKind::UnexpectedEof.into())))
}

fn confirm<T>(label: &str, answer: T) -> io::Result<Elicited<T>> {
    loop {
        match prompt(label)?.trim().to_lowercase().as_str() {
            "" | "y" | "yes" => return Ok(Elicited::Accepted(answer)),
            "n" | "no" => return Ok(Elicited::Declined),
            _ => {}
        }
    }
}

fn ask_fields(schema: &Schema, mut content: Object) -> io::Result<Elicited<Object>> {
    for field in schema.fields() {
        if !content.contains(field.name)
            && let Some(value) = ask_field(&field)?
        {
            content.set(field.name.to_owned(), value);
        }
    }
    confirm("Send? [Y/n]", content)
}

/// Nothing stands for the field's default, or leaves an optional field out.
fn ask_field(field: &Field<'_>) -> io::Result<Option<Json>> {
    field.description().into_iter().for_each(|description| output::note(format!("  # {description}")));
    field.titled_choices().iter().for_each(|(value, title)| output::note(format!("  #   {value}: {title}")));
    let hint = match field.default() {
        Some(default) => format!(", default {}", plain(default)),
        None => if field.is_required { "" } else { ", optional" }.to_owned(),
    };
    loop {
        let line = prompt(&format!("{} ({}{hint}):", field.name, field.type_name()))?;
        let read = match field.items().filter(|_| !line.starts_with('[')) {
            _ if line.is_empty() && !hint.is_empty() => return Ok(None),
            _ if line.is_empty() => Err("this is required; Ctrl-D cancels the form".to_owned()),
            Some(items) => line
                .split(',')
                .map(|item| items.read(item.trim()))
                .collect::<Result<Vec<_>, _>>()
                .map(Json::array),
            None => field.read(&line),
        };
        match read {
            Ok(value) => return Ok(Some(value)),
            Err(why) => output::note(format!("  {why}")),
        }
    }
}
