//! Asks on the terminal for a config's `${input:id}`.

use std::io::{self, IsTerminal};

use eraspan::printable;
use eraspan_gateway::config::{Input, Reader};

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn reader() -> Reader {
    if can_ask() { Reader::with_prompt(ask) } else { Reader::default() }
}

fn ask(input: &Input) -> Option<String> {
    let prompt = printable(input.description.as_ref().unwrap_or(&input.id));
    if !input.options.is_empty() {
        let options = input.options.iter().map(|option| printable(option));
        let chosen = dialoguer::Select::new().with_prompt(prompt).items(options).default(0).interact_opt();
        return input.options.get(chosen.ok()??).cloned();
    }
    if input.is_secret {
        dialoguer::Password::new().with_prompt(prompt).interact().ok()
    } else {
        dialoguer::Input::new().with_prompt(prompt).interact_text().ok()
    }
}
