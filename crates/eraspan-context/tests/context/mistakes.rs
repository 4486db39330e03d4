//! Programs that must not compile. Each file in `mistakes/` begins with what the compiler must say of it.
//!
//! They are checked by `rustc` against the libraries that cargo built for this test, so nothing is built again.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Every build of a library in cargo's folder, each with the hash in its name.
fn builds_of(name: &str, folder: &Path) -> Vec<(PathBuf, String)> {
    let hashed = |path: PathBuf| {
        let hash = path.file_name()?.to_str()?.strip_prefix(&format!("lib{name}-"))?.strip_suffix(".rlib")?;
        Some((path.clone(), hash.to_owned()))
    };
    fs::read_dir(folder).unwrap().filter_map(|entry| hashed(entry.unwrap().path())).collect()
}

/// The flags that name this crate's latest build, and the builds of its dependencies that it was made with.
fn library_flags() -> Vec<String> {
    let folder = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let builds = builds_of("eraspan_context", &folder);
    let (own, _) =
        builds.iter().max_by_key(|(path, _)| path.metadata().unwrap().modified().unwrap()).unwrap();
    // A library's metadata has the hash of each dependency's file.
    let metadata = String::from_utf8_lossy(&fs::read(own.with_extension("rmeta")).unwrap()).into_owned();
    let mut flags = vec![
        format!("-Ldependency={}", folder.display()),
        format!("--extern=eraspan_context={}", own.display()),
    ];
    for name in ["eraspan", "schemars", "serde"] {
        let build = builds_of(name, &folder).into_iter().find(|(_, hash)| metadata.contains(hash));
        flags.push(format!("--extern={name}={}", build.unwrap().0.display()));
    }
    flags
}

#[test]
fn each_common_mistake_names_itself() {
    let (flags, output) = (library_flags(), tempfile::tempdir().unwrap());
    let programs = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/context/mistakes")).unwrap();
    let (mut count, mut faults) = (0, String::new());
    for program in programs.map(|entry| entry.unwrap().path()) {
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
        rustc.args(["--edition=2024", "--emit=metadata", "--color=never", "--out-dir"]).arg(output.path());
        let said = String::from_utf8(rustc.args(&flags).arg(&program).output().unwrap().stderr).unwrap();
        // The mistake must be the error that is read first.
        let first_error = said.split("\nerror").next().unwrap();
        let source = fs::read_to_string(&program).unwrap();
        let expected: Vec<_> = source.lines().filter_map(|line| line.strip_prefix("// error: ")).collect();
        if expected.is_empty() || !expected.iter().all(|words| first_error.contains(words)) {
            faults += &format!("{} must fail with {expected:?}, and gave:\n{said}\n", program.display());
        }
        count += 1;
    }
    assert!(count > 0 && faults.is_empty(), "{faults}");
}
