//! Installs each package outside the checkout, and uses it with no Rust on `PATH`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::Packages;
use crate::tools::node::Node;
use crate::tools::process::{self, Process, poll};
use crate::tools::read;

const LIMIT: Duration = Duration::from_secs(120);
const END_LIMIT: Duration = Duration::from_secs(15);

/// An installed `eraspan`, and a scratch home folder for it.
struct Installed<'a> {
    program: &'a Path,
    home: &'a Path,
    node: &'a Node,
}

pub fn run(packages: &Packages, node: &Node) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let scratch = &scratch.path().canonicalize()?;
    let install =
        |command: &mut Command| process::run(command.current_dir(scratch), &scratch.join("install"), LIMIT);

    std::fs::create_dir(scratch.join("archive"))?;
    install(
        Command::new("tar").args(["-C", "archive", "--strip-components=1", "-xzf"]).arg(&packages.archive),
    )?;
    install(Command::new("python3").args(["-m", "venv", "wheel"]))?;
    install(
        Command::new(scratch.join("wheel/bin/pip")).args(["install", "--no-index"]).arg(&packages.wheel),
    )?;
    // In a folder that is named as npx names its cache.
    let npm_flags = ["install", "--offline", "--no-audit", "--no-fund", "--prefix", "_npx"];
    install(node.command("npm").args(npm_flags).args(&packages.npm))?;

    for (name, program) in [
        ("archive", "archive/eraspan"),
        ("wheel", "wheel/bin/eraspan"),
        ("npm", "_npx/node_modules/.bin/eraspan"),
    ] {
        let (program, home) = (&scratch.join(program), &scratch.join(format!("home-{name}")));
        std::fs::create_dir(home)?;
        let installed = Installed { program, home, node };
        installed
            .serve_demo()
            .and_then(|()| installed.connect())
            .with_context(|| format!("the {name} package"))?;
        println!("the {name} package serves the demo, passes on signals and exit codes, and connects a host");
    }
    let (program, home) = (&scratch.join("_npx/node_modules/.bin/eraspan"), &scratch.join("_npx"));
    Installed { program, home, node }.end_with_npx().context("the npm package under npx")
}

impl Installed<'_> {
    fn start(&self, arguments: &[&str], log: &str) -> Result<Process> {
        self.start_program(self.program, arguments, log)
    }

    fn start_program(&self, program: &Path, arguments: &[&str], log: &str) -> Result<Process> {
        let path = std::env::join_paths([
            &self.node.program.with_file_name(""),
            Path::new("/usr/bin"),
            Path::new("/bin"),
        ])?;
        let mut command = Command::new(program);
        command.env_clear().env("PATH", path).env("HOME", self.home).current_dir(self.home).args(arguments);
        Process::spawn(&mut command, &self.home.join(log))
    }

    fn serve_demo(&self) -> Result<()> {
        let code = self.start(&["--no-such-flag"], "usage")?.wait(LIMIT)?.code();
        ensure!(code == Some(2), "a usage error ended it with {code:?}");
        for (signal, expected) in [(Signal::TERM, Some(143)), (Signal::INT, Some(130)), (Signal::KILL, None)]
        {
            let mut gateway = self.start(&["serve", "--demo", "--listen", "127.0.0.1:0"], "serve")?;
            let url = gateway.wait_for_origin(&[])? + "/mcp";
            let mut call = self.start(&["call", "legacy__echo", "text=packaged", "--url", &url], "call")?;
            call.finish(LIMIT)?;
            ensure!(call.stdout()?.contains("packaged"), "the demo did not echo");
            gateway.signal(signal)?;
            let code = gateway.wait(END_LIMIT)?.code();
            ensure!(code == expected, "{signal:?} ended it with {code:?}");
            poll(END_LIMIT, || Ok((!self.has_processes()?).then_some(())))
                .with_context(|| format!("{signal:?} left an orphan"))?;
        }
        Ok(())
    }

    /// npx runs the launcher through a shell, which may not pass a signal on.
    fn end_with_npx(&self) -> Result<()> {
        let arguments = ["--offline", "eraspan", "serve", "--demo", "--listen", "127.0.0.1:0"];
        let mut npx = self.start_program(Path::new("npx"), &arguments, "serve")?;
        npx.wait_for_origin(&[])?;
        npx.signal(Signal::TERM)?;
        poll(END_LIMIT, || Ok((!self.has_processes()?).then_some(()))).context("SIGTERM left an orphan")
    }

    /// The demo's servers are started by the binary's own path, which lies in the scratch folder too.
    fn has_processes(&self) -> Result<bool> {
        let listed =
            Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().context("could not run ps")?;
        let scratch = self.home.with_file_name("");
        Ok(String::from_utf8_lossy(&listed.stdout).contains(&*scratch.to_string_lossy()))
    }

    fn connect(&self) -> Result<()> {
        let file = self.home.join(".claude.json");
        std::fs::write(&file, r#"{"mcpServers": {"a": {"command": "cat"}}}"#)?;
        self.start(&["connect", "claude-code", "--yes"], "connect")?.finish(LIMIT)?;
        let written: serde_json::Value = serde_json::from_str(&read(&file)?)?;
        let command = written["mcpServers"]["a"]["command"].as_str().unwrap_or_default();
        ensure!(!command.contains("_npx"), "connect wrote a path in npx's cache: {command}");
        process::run(Command::new(command).arg("--version"), &self.home.join("version"), LIMIT)
    }
}
