//! Asks on the terminal for a config's `${input:id}`, and for leave to write a file.

use std::io::{self, Write};

use eraspan_core::printable;
use eraspan_gateway::config::{Input, Reader};

pub use eraspan_terminal::questions::can_ask;

use crate::failure::Failure;

pub fn reader() -> Reader {
    if can_ask() { Reader::with_prompt(ask) } else { Reader::default() }
}

/// A plain line, since a prompt that hides the cursor leaves it hidden after Ctrl-C. Nothing means that stdin ended.
pub fn ask_line(prompt: &str) -> Option<String> {
    let mut line = String::new();
    write!(io::stderr(), "{} ", printable(prompt)).ok()?;
    io::stdin().read_line(&mut line).ok().filter(|count| *count > 0)?;
    Some(line.trim().to_owned())
}

/// Asks before a file is written. With no terminal it fails, and names `--yes`.
pub fn is_confirmed(question: &str) -> Result<bool, Failure> {
    if !can_ask() {
        return Err(Failure::usage(
            "nothing was written, since there is no terminal to ask on; pass --yes".into(),
        ));
    }
    let answer = ask_line(&format!("{question} [y/N]")).unwrap_or_default();
    Ok(matches!(answer.to_lowercase().as_str(), "y" | "yes"))
}

fn ask(input: &Input) -> Option<String> {
    let about = input.description.as_ref().unwrap_or(&input.id);
    if !input.options.is_empty() {
        let prompt = format!("{about} ({}):", input.options.join(", "));
        return std::iter::from_fn(|| ask_line(&prompt)).find(|answer| input.options.contains(answer));
    }
    if input.is_secret {
        dialoguer::Password::new().with_prompt(printable(about)).allow_empty_password(true).interact().ok()
    } else {
        ask_line(&format!("{about}:"))
    }
}
