//! The SDKs and reference servers, installed at their pinned versions.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::tools::node::Node;
use crate::tools::python::install_environment;
use crate::workspace;

pub struct Peers {
    pub node: Node,
    /// A copy of `interop/typescript`, beside its `node_modules`.
    pub typescript: PathBuf,
    /// The two generations of the Python SDK share a package name, so each has an interpreter.
    pub legacy_python: PathBuf,
    pub modern_python: PathBuf,
    pub lint_python: PathBuf,
    pub rmcp_client: PathBuf,
}

impl Peers {
    pub fn install() -> Result<Self> {
        let python = |name: &str| {
            install_environment(&format!("python-{name}"), &source(format!("python/requirements/{name}.txt")))
        };
        let node = Node::find_or_install()?;
        Ok(Self {
            typescript: node.install_package("typescript", &source("typescript"))?,
            node,
            legacy_python: python("legacy")?,
            modern_python: python("modern")?,
            lint_python: python("lint")?,
            rmcp_client: workspace::build_with_examples()?.join("interop-rmcp-client"),
        })
    }

    /// The command that runs a script of `interop/typescript`.
    pub fn script(&self, name: &str) -> Command {
        let mut command = self.node.command(&self.node.program);
        command.arg(self.typescript.join(name));
        command
    }

    /// The main script of the package `@modelcontextprotocol/server-<name>`.
    pub fn npm_server(&self, name: &str) -> PathBuf {
        self.typescript.join(format!("node_modules/@modelcontextprotocol/server-{name}/dist/index.js"))
    }
}

/// A path under `interop/`.
pub fn source(path: impl AsRef<Path>) -> PathBuf {
    workspace::root().join("interop").join(path)
}
