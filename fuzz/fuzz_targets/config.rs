//! Any config file gives servers or a reason. The first byte picks the host, and a `.env` follows a zero byte.
//!
//! Loading starts nothing, and in a fuzzing build it reads no file outside `ERASPAN_HOME`.

#![no_main]

use std::path::PathBuf;

use eraspan_gateway::Config;

const FILES: [&str; 10] = [
    "mcp.json",
    "claude_desktop_config.json",
    ".claude.json",
    "cline_mcp_settings.json",
    "mcp_config.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
    ".codex/config.toml",
];

libfuzzer_sys::fuzz_target!(init: make_home(), |bytes: &[u8]| {
    let [host, rest @ ..] = bytes else { return };
    let home = PathBuf::from(std::env::var_os("ERASPAN_HOME").unwrap());
    let file = home.join(FILES[usize::from(*host) % FILES.len()]);
    let mut parts = rest.splitn(2, |byte| *byte == 0);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(&file, parts.next().unwrap_or_default()).unwrap();
    std::fs::write(home.join(".env"), parts.next().unwrap_or_default()).unwrap();
    match Config::read(std::slice::from_ref(&file)) {
        Ok(config) => {
            assert!(config.files().contains(&file) && config.upstreams().next().is_some());
            let mut reasons = config.upstreams().filter_map(|(_, options)| options.as_ref().err());
            assert!(reasons.all(|why| why.contains(file.to_str().unwrap())));
        }
        Err(error) => assert!(error.to_string().contains(file.to_str().unwrap()), "{error}"),
    }
});

/// A config can name any variable, so the real ones go.
fn make_home() {
    let home = tempfile::tempdir().unwrap().keep();
    // SAFETY: libFuzzer calls this before it starts a thread.
    unsafe {
        std::env::vars_os().for_each(|(name, _)| std::env::remove_var(name));
        ["ERASPAN_HOME", "HOME", "PATH"].iter().for_each(|name| std::env::set_var(name, &home));
    }
}
