//! Questions for the client's revision, and answers for the server's.

use super::content;
use crate::{Era, Json, Object, Request, Revision, RpcError, code, method};

/// Fits a question to a client, or says why it cannot hold it. `mint` makes an `elicitationId`.
pub fn question_for(
    revision: Revision,
    question: &mut Request,
    mint: impl FnOnce() -> String,
) -> Result<(), RpcError> {
    let is_url = question.params().str("mode").as_deref() == Some("url");
    match (question.method(), revision.era()) {
        (method::ELICIT, Era::Modern) => _ = question.params_mut().remove("elicitationId"),
        (method::ELICIT, Era::Legacy) if is_url && !question.params().contains("elicitationId") => {
            question.params_mut().set("elicitationId", mint());
        }
        (method::ELICIT, _) if revision < Revision::V2025_11_25 => form_for(revision, question.params_mut())?,
        (method::SAMPLE, _) if revision < Revision::V2025_11_25 => {
            messages_for(revision, question.params_mut())
        }
        (method::SAMPLE | method::LIST_ROOTS, _) | (_, Era::Legacy) => {}
        (other, Era::Modern) => return Err(RpcError::method_not_found(other)),
    }
    Ok(())
}

/// Before 2025-11-25 a form has no multiple choice, and titles its choices with `enumNames`.
fn form_for(revision: Revision, params: &mut Object) -> Result<(), RpcError> {
    let Some(schema) = params.object_mut("requestedSchema") else { return Ok(()) };
    let Some(fields) = schema.object("properties") else { return Ok(()) };
    let (mut converted, mut changed) = (Vec::new(), false);
    for (name, mut value) in fields.iter() {
        let mut field = value.to_object().unwrap_or_default();
        if field.str("type").as_deref() == Some("array") {
            let message = format!(
                "the form field \"{name:.80}\" is a multiple choice, which elicitation in MCP {revision} cannot show; use a newer client"
            );
            return Err(RpcError::invalid_params(message));
        }
        if let Some(choices) = field.array("oneOf") {
            let choices: Vec<Object> = choices.iter().filter_map(Json::to_object).collect();
            field.remove("oneOf");
            field.set("enum", Json::array(choices.iter().filter_map(|choice| choice.get("const"))));
            field.set(
                "enumNames",
                Json::array(choices.iter().filter_map(|choice| choice.get("title").or(choice.get("const")))),
            );
            (value, changed) = (field.to_json(), true);
        }
        converted.push((name.into_owned(), value));
    }
    if changed {
        schema.set("properties", converted.into_iter().collect::<Object>());
    }
    Ok(())
}

/// Before 2025-11-25 a sampling message holds one block.
fn messages_for(revision: Revision, params: &mut Object) {
    let Some(messages) = params.array("messages") else { return };
    let mut split = Vec::new();
    for original in &messages {
        let Some(message) = original.to_object() else { return };
        let parts = match message.array("content") {
            Some(blocks) => blocks.into_iter().map(|block| message.clone().with("content", block)).collect(),
            None => vec![message],
        };
        for mut part in parts {
            content::message_for(revision, &mut part);
            split.push(part.to_json());
        }
    }
    if split != messages {
        params.set("messages", Json::array(split));
    }
}

/// Fits a client's answer to a server of this revision.
pub fn answer_for(revision: Revision, method: &str, answer: &mut Object) -> Result<(), RpcError> {
    if method != method::SAMPLE || revision >= Revision::V2025_11_25 {
        return Ok(());
    }
    match answer.array("content").as_deref() {
        None => {}
        Some([block]) => answer.set("content", block),
        Some(blocks) => {
            let texts: Option<Vec<String>> =
                blocks.iter().map(|block| Some(block.to_object()?.str("text")?.into_owned())).collect();
            let cannot = || {
                format!("the client answered with several content blocks, which MCP {revision} cannot carry")
            };
            let texts = texts.ok_or_else(|| RpcError::new(code::INTERNAL_ERROR, cannot()))?;
            answer.set("content", Object::new().with("type", "text").with("text", texts.join("\n")));
        }
    }
    content::message_for(revision, answer);
    Ok(())
}

/// The questions in a legacy error -32042, which the modern era asks as `input_required`.
pub fn url_questions(error: &RpcError) -> Option<Vec<Request>> {
    let data = error.data().filter(|_| error.code() == code::URL_ELICITATION_REQUIRED)?;
    let question = |params: &Json| Some(Request::new(method::ELICIT, params.to_object()?));
    let questions: Vec<Request> =
        data.to_object()?.array("elicitations")?.iter().map(question).collect::<Option<_>>()?;
    (!questions.is_empty()).then_some(questions)
}
