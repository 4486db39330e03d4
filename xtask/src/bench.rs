//! Builds the benchmark and the packages' binary, installs the other gateways, and runs it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::dist::{NO_PGO, binary};
use crate::tools::node::Node;
use crate::tools::{python, rust, store};
use crate::workspace;

/// With both eras, and without the features that a plain call does not use.
const MCP_PROXY: &[&str] = &["mcp-proxy@0.6.0", "--no-default-features", "--features", "protocol-2026-07-28"];

const LIBRARY_CASES: [&str; 2] = ["library-64B/legacy", "library-64B/modern"];

/// The benchmark's flags that name a peer's programs.
type Flags = Vec<(&'static str, PathBuf)>;

pub fn run(arguments: &[String]) -> Result<()> {
    let uses_pgo = !arguments.iter().any(|argument| argument == NO_PGO);
    let arguments = &Vec::from_iter(arguments.iter().filter(|argument| *argument != NO_PGO).cloned());
    let has_flag =
        |flags: &[&str]| arguments.iter().any(|argument| flags.iter().any(|flag| argument.starts_with(flag)));
    let gateway =
        if has_flag(&["--gateway", "--help"]) { None } else { Some(binary::build(uses_pgo)?.binary) };
    if may_run(&LIBRARY_CASES, arguments) {
        // One at a time, so that neither turns on a feature of the other's dependencies.
        for echo in ["echo-eraspan", "echo-rmcp"] {
            workspace::build_dist(echo, echo)?;
        }
    }
    let mut bench = Command::new(workspace::build_dist("eraspan-bench", "eraspan-bench")?);
    if let Some(gateway) = gateway {
        bench.arg("--gateway").arg(gateway);
    }
    match store::find_or_install() {
        Ok(program) => _ = bench.arg("--store").arg(program),
        Err(error) => eprintln!("the store's cases cannot run: {error:#}"),
    }
    if may_run(&["windows"], arguments) {
        add_reference_servers(&mut bench)?;
    }
    if !has_flag(&["--no-peers", "--only", "--help"]) {
        for installed in [mcp_proxy(), supergateway(), fastmcp()] {
            match installed {
                Ok(flags) => flags.into_iter().for_each(|(flag, path)| _ = bench.arg(flag).arg(path)),
                Err(error) => eprintln!("a peer is left out: {error:#}"),
            }
        }
    }
    // A flag among the arguments comes later, and so wins.
    workspace::run(bench.args(arguments))
}

/// What these cases need takes minutes to build or install. Only the first argument is sure to be no flag's value.
fn may_run(cases: &[&str], arguments: &[String]) -> bool {
    let is_filtered = arguments.first().is_some_and(|first| !first.starts_with('-'));
    let names_one = |argument: &String| cases.iter().any(|case| case.contains(argument));
    !is_filtered || arguments.iter().any(names_one)
}

fn add_reference_servers(bench: &mut Command) -> Result<()> {
    let (node, source) = (Node::find_or_install()?, workspace::root().join("bench/servers"));
    let python = python::install_environment("python-servers", &source.join("requirements.txt"))?;
    bench.arg("--node-servers").arg(node.install_package("node-servers", &source)?);
    bench.arg("--python-servers").arg(python.with_file_name("")).env("PATH", node.search_path);
    Ok(())
}

fn mcp_proxy() -> Result<Flags> {
    Ok(vec![("--mcp-proxy", rust::install_program("mcp-proxy", MCP_PROXY)?)])
}

fn supergateway() -> Result<Flags> {
    let node = Node::find_or_install()?;
    let folder = node.install_package("supergateway", &workspace::root().join("bench/peers/supergateway"))?;
    Ok(vec![
        ("--supergateway", folder.join("node_modules/supergateway/dist/index.js")),
        ("--node", node.program),
        ("--node-preload", workspace::root().join("interop/typescript/loopback.ts")),
    ])
}

fn fastmcp() -> Result<Flags> {
    let interpreter =
        python::install_environment("fastmcp", &workspace::root().join("bench/peers/fastmcp.txt"))?;
    Ok(vec![("--fastmcp", interpreter.with_file_name("fastmcp"))])
}
