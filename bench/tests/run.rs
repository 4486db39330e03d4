//! The benchmark as a whole program.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const BENCH: &str = env!("CARGO_BIN_EXE_eraspan-bench");

#[test]
fn a_wrong_reply_fails_the_run_and_no_figure_is_printed() {
    let folder = tempfile::tempdir().unwrap();
    let gateway = folder.path().join("gateway");
    // The echo server in the place of `eraspan serve --listen ADDRESS`, which knows no prefixed name.
    fs::write(&gateway, "#!/bin/sh\nexec \"$BENCH\" echo --era modern --listen \"$3\"\n").unwrap();
    fs::set_permissions(&gateway, fs::Permissions::from_mode(0o700)).unwrap();

    for workload in ["http-64B", "stdio-64B", "latency", "cold-start"] {
        let mut bench = Command::new(BENCH);
        bench.env("BENCH", BENCH).arg(format!("{workload}/modern-to-modern"));
        let output = bench.args(["--only", "gateway", "--gateway"]).arg(&gateway).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
        assert!(said.contains("gateway failed: wrong reply") && said.contains("Unknown tool"), "{said}");
    }
}
