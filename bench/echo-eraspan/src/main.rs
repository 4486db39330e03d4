//! The tool `echo {text}` over HTTP, with the library's default settings.

use std::process::ExitCode;

use eraspan::server::{Program, Server, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

fn main() -> ExitCode {
    let Some(address) = std::env::args().nth(1) else {
        eprintln!("usage: echo-eraspan ADDRESS");
        return ExitCode::FAILURE;
    };
    let echo = Tool::new("echo", "Returns the text.", async |echo: Echo| echo.text);
    Program::new().listen(&address).run(async |_| Ok(Server::new("echo", "1.0.0").with(echo)))
}
