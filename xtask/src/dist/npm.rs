//! The npm packages: `eraspan`, which is a launcher, and one for each platform, which holds the binary.
//!
//! npm installs only the optional dependency that fits the machine, so nothing is downloaded by a script.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{VERSION, stage};
use crate::tools::node::Node;
use crate::workspace;

/// As Node names them. The release workflow builds each.
const PLATFORMS: [&str; 5] = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64", "win32-x64"];
const LAUNCHER: &str = "eraspan.cjs";

/// Gives the launcher's tarball and the platform's.
pub fn pack(node: &Node, binary: &Path, staging: &Path, out: &Path) -> Result<[PathBuf; 2]> {
    let os = env::consts::OS.replace("macos", "darwin").replace("windows", "win32");
    let cpu = env::consts::ARCH.replace("x86_64", "x64").replace("aarch64", "arm64");
    let platform = format!("{os}-{cpu}");
    ensure!(
        PLATFORMS.contains(&&*platform),
        "the npm launcher knows no platform {platform}; add it to the list"
    );

    let pack_one = |name: &str, file: &Path, mut manifest: Value| -> Result<PathBuf> {
        let folder = staging.join(name);
        stage(&folder, file)?;
        manifest["name"] = name.into();
        manifest["version"] = VERSION.into();
        manifest["license"] = env!("CARGO_PKG_LICENSE").into();
        fs::write(folder.join("package.json"), format!("{manifest:#}\n"))?;
        let mut npm = node.command(if cfg!(windows) { "npm.cmd" } else { "npm" });
        workspace::run(npm.current_dir(folder).args(["pack", "--silent", "--pack-destination"]).arg(out))?;
        Ok(out.join(format!("{name}-{VERSION}.tgz")))
    };
    let launcher = json!({
        "description": "Connects any MCP client to any MCP server, whichever protocol era each speaks",
        "bin": {"eraspan": LAUNCHER},
        "engines": {"node": ">=18"},
        "optionalDependencies": PLATFORMS.iter().map(|each| (format!("eraspan-{each}"), VERSION)).collect::<Value>(),
    });
    let mut holder =
        json!({"description": format!("The eraspan binary for {platform}"), "os": [os], "cpu": [cpu]});
    if cfg!(target_os = "linux") {
        holder["libc"] = json!(["glibc"]);
    }
    Ok([
        pack_one("eraspan", &workspace::root().join("packaging/npm").join(LAUNCHER), launcher)?,
        pack_one(&format!("eraspan-{platform}"), binary, holder)?,
    ])
}
