//! Sets a server's variables in its process, so that other crates find them in `std::env`.
//!
//! A host starts a server in whatever project is open, so a `.env` that is merely found there may be a stranger's.

use std::io::Write;

use super::Environment;
use crate::{Error, ErrorKind, Result};

/// The variables, in upper case, that make a child run other code, or move this process's traffic or files.
#[rustfmt::skip]
const SENSITIVE: &[&str] = &[
    "*_CA_BUNDLE", "*_PROXY", "APPDATA", "BASH_*", "BROWSER", "CARGO_*", "COMSPEC", "DYLD_*", "EDITOR", "ERASPAN_*",
    "GCONV_PATH", "GIT_*", "GOFLAGS", "HOME", "JAVA_TOOL_OPTIONS", "*_JAVA_OPTIONS", "LD_*", "LOCALAPPDATA",
    "NODE_EXTRA_CA_CERTS", "NODE_OPTIONS", "NODE_PATH", "NODE_TLS_*", "NPM_CONFIG_*", "OPENSSL_*", "PAGER", "PATH",
    "PERL*", "PIP_*", "PYTHON*", "RUBY*", "RUSTC*", "RUSTFLAGS", "RUSTUP_*", "SHELL", "SSH_ASKPASS*", "SSL_CERT_*",
    "SSLKEYLOGFILE", "TMPDIR", "UV_*", "VISUAL", "XDG_*", "ZDOTDIR",
];

fn is_sensitive(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SENSITIVE.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == *pattern,
    })
}

/// Sets `all`, but a sensitive variable only to its value in `trusted`. No other thread may be running.
pub(super) fn export(all: &Environment, trusted: &Environment) -> Result<()> {
    let mut withheld = Vec::new();
    for (name, value) in all.iter() {
        if !is_sensitive(name) || trusted.get(name) == Some(value) {
            set(name, value)?;
            continue;
        }
        if let Some(value) = trusted.get(name) {
            set(name, value)?;
        }
        // Our own are read from the `Environment`, where a file may set them.
        if !name.starts_with("ERASPAN_") {
            withheld.push(name);
        }
    }
    if !withheld.is_empty() {
        _ = writeln!(
            std::io::stderr(),
            "warning: {withheld:?} from .env are not set in the process, since they can change what it runs or where \
             it connects; if you trust the file, name it in ERASPAN_ENV_FILE"
        );
    }
    Ok(())
}

#[expect(unsafe_code, reason = "nothing else makes a variable visible to other crates")]
fn set(name: &str, value: &str) -> Result<()> {
    // A value that is no Unicode was left out of the layers, and is the process's own all the same.
    if std::env::var_os(name).is_some_and(|own| own.to_str().is_none_or(|own| own == value)) {
        return Ok(());
    }
    if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
        let why =
            format!("the variable {name:?} cannot be set; it needs a name without = and no NUL character");
        return Err(Error::new(ErrorKind::Config, why));
    }
    // SAFETY: This races only with another thread that reads the environment outside `std::env`, which locks it.
    // `Program::run` is a whole `main`, and calls this before it starts its runtime or any of the user's code.
    unsafe { std::env::set_var(name, value) };
    Ok(())
}
