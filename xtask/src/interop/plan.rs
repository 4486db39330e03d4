//! The format that the runner and the drivers share.
//!
//! A driver is given a file with a `target`, the `answers` to any question, a time limit and `steps`. It
//! prints a line of JSON with the `revision` that it speaks, then one for each step with what it saw, or
//! with an `error`. It judges nothing.
//!
//! | `action` | The driver | It reports |
//! |---|---|---|
//! | `list` | lists tools | `tools`, their names |
//! | `call` | calls `tool` with `arguments` | `result`, `progress`, `questions` (each as JSON text) |
//! | `cancel` | calls, and cancels at the first progress | `cancelled`, or `result` if that came first |
//! | `read` | reads `uri` | `result` |
//! | `watch` | subscribes to `uri`, calls, waits, unsubscribes | as for `call`, and `updated`, a URI |

use anyhow::{Result, ensure};
use serde_json::{Value, json};

pub const ELICITED_NAME: &str = "Zoë Ångström";
pub const ELICITED_INTERPRETATION: &str = "historical";
pub const SAMPLED_TEXT: &str = "forty-two, in short";

/// Long enough for a first list, which waits for every server to start.
const STEP_SECONDS: u64 = 30;

pub fn write<'a>(target: &Value, steps: impl Iterator<Item = &'a Step>) -> String {
    let plan = json!({
        "target": target,
        "answers": {
            "elicitation": {
                "action": "accept",
                "content": { "name": ELICITED_NAME, "interpretation": ELICITED_INTERPRETATION },
            },
            "sampling": {
                "role": "assistant",
                "model": "scripted",
                "content": { "type": "text", "text": SAMPLED_TEXT },
            },
        },
        "stepSeconds": STEP_SECONDS,
        "steps": steps.map(|step| &step.order).collect::<Vec<_>>(),
    });
    format!("{plan:#}")
}

/// Something for a driver to do, and what it must see.
pub struct Step {
    order: Value,
    expectations: Vec<Expect>,
}

impl Step {
    pub fn new(order: Value) -> Self {
        Self { order, expectations: Vec::new() }
    }

    pub fn sees(mut self, expectation: Expect) -> Self {
        self.expectations.push(expectation);
        self
    }

    pub fn judge(&self, seen: &Value) -> Result<()> {
        for expectation in &self.expectations {
            let (wanted, seen_text) = (format!("{expectation:?}"), seen.to_string());
            ensure!(expectation.is_met_by(seen), "expected {wanted:.300}, saw {seen_text:.2000}");
        }
        Ok(())
    }
}

#[derive(Debug)]
pub enum Expect {
    /// The list has these tools, among others.
    Tools(Vec<String>),
    /// The call succeeded, and a text in its result contains this.
    Text(String),
    /// The result's `structuredContent` is exactly this.
    Structured(Value),
    /// The client was asked exactly one question, which contains this.
    Asked(&'static str),
    /// Progress went from 1 to this total, in order.
    Progress(u32),
    Cancelled,
    Updated(String),
    /// The resource came back under this URI, with a text that contains the other string.
    Contents(String, String),
}

impl Expect {
    fn is_met_by(&self, seen: &Value) -> bool {
        let result = &seen["result"];
        match self {
            Self::Tools(names) => {
                names.iter().all(|name| items(&seen["tools"]).iter().any(|tool| tool == name))
            }
            Self::Text(text) => {
                result["isError"] != true
                    && items(&result["content"]).iter().any(|block| contains(&block["text"], text))
            }
            Self::Structured(content) => result["structuredContent"] == *content,
            Self::Asked(text) => matches!(items(&seen["questions"]), [question] if contains(question, text)),
            Self::Progress(total) => {
                let reported = items(&seen["progress"]).iter();
                let expected = (1..=*total).map(|done| (Some(done.into()), Some((*total).into())));
                reported.map(|each| (each["progress"].as_f64(), each["total"].as_f64())).eq(expected)
            }
            Self::Cancelled => seen["cancelled"] == true,
            Self::Updated(uri) => seen["updated"] == *uri,
            Self::Contents(uri, text) => {
                matches!(items(&result["contents"]), [only] if only["uri"] == *uri && contains(&only["text"], text))
            }
        }
    }
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn contains(string: &Value, part: &str) -> bool {
    string.as_str().is_some_and(|whole| whole.contains(part))
}
