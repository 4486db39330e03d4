//! Has real agent hosts call tools after `eraspan connect`, driven by a scripted model.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::tools::node::Node;
use crate::tools::{process, read};
use crate::workspace;

const LIMIT: Duration = Duration::from_secs(20 * 60);
const USAGE: &str = "usage: cargo xtask hosts [--binary PATH] [HOST…]

  --binary PATH   test this gateway instead of a fresh debug build
  HOST            claude-code, codex, gemini or opencode; by default all

It needs Linux, `unshare` and `ip`.";

pub fn run(arguments: &[String]) -> Result<()> {
    let (binary, hosts) = match arguments {
        [flag, path, hosts @ ..] if flag == "--binary" => (Some(path.as_str()), hosts),
        hosts => (None, hosts),
    };
    if hosts.iter().any(|host| host.starts_with('-')) {
        bail!(USAGE);
    }
    let (gateway, node) = (workspace::gateway(binary)?, Node::find_or_install()?);
    let scripts = node.install_package("typescript", &workspace::root().join("interop/typescript"))?;
    let installed = node.install_package("hosts", &workspace::root().join("interop/hosts"))?;

    // The hosts get no network, no variable of ours and no home but a fresh one. Whatever they leave running ends with
    // their own namespace of processes.
    let folder = node.program.parent().context("node is in no folder")?;
    let mut command = Command::new("unshare");
    command.env_clear().env("PATH", format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", folder.display()));
    command.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    command.args(["sh", "-c", r#"ip link set lo up && "$@""#, "sh"]);
    command.arg(&node.program).arg("--test-reporter=spec").arg(scripts.join("hosts.ts"));
    command.arg(gateway).arg(installed.join("node_modules")).args(hosts);
    let log = workspace::target_dir().join("hosts");
    let outcome = process::run(&mut command, &log, LIMIT);
    print!("{}", read(&log.with_added_extension("stdout")).unwrap_or_default());
    outcome
}
