//! The server that the official conformance suite expects, with its fixed names.
//!
//! `conformance-server [--listen ADDR] [--era legacy|modern|dual]` serves stdio unless it is given an address.

mod forms;
mod media;
mod prompts;
mod questions;
mod resources;
mod tasks;
mod tools;

use std::process::ExitCode;

use eraspan::Era;
use eraspan::edge::EdgeOptions;
use eraspan::server::{Program, Server};

const USAGE: &str = "usage: conformance-server [--listen ADDR] [--era legacy|modern|dual]";

fn main() -> ExitCode {
    let Some(program) = read_arguments() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    program.run(async |_| {
        let parts = [tools::add, forms::add, questions::add, tasks::add, prompts::add, resources::add];
        Ok(parts.into_iter().fold(Server::new("conformance-server", "1.0.0"), |server, add| add(server)))
    })
}

fn read_arguments() -> Option<Program> {
    let (mut program, mut arguments) = (Program::new(), std::env::args().skip(1));
    while let Some(flag) = arguments.next() {
        program = match (flag.as_str(), arguments.next()?.as_str()) {
            ("--listen", address) => program.listen(address),
            ("--era", "legacy") => program.edge_options(only(Era::Legacy)),
            ("--era", "modern") => program.edge_options(only(Era::Modern)),
            ("--era", "dual") => program.edge_options(EdgeOptions::default()),
            _ => return None,
        };
    }
    Some(program)
}

fn only(era: Era) -> EdgeOptions {
    let mut options = EdgeOptions::default();
    options.revisions.retain(|revision| revision.era() == era);
    options
}
