//! The flags of other bridges that are not supported, each with its alternative.

use clap::error::{ContextKind, Error, ErrorKind};

use crate::failure::Failure;

const REFUSED: &[(&[&str], &str)] = &[
    (&["--silent", "--logLevel", "--log-level"], "set ERASPAN_LOG, as in ERASPAN_LOG=error"),
    (
        &["--baseUrl", "--ssePath", "--messagePath", "--streamableHttpPath"],
        "the paths are /mcp and /sse, and the path for messages is announced relative to /sse",
    ),
    (&["--healthEndpoint"], "the paths are /healthz and /readyz"),
    (&["--sessionTimeout"], "set \"sessionIdleTimeout\" in a config file"),
    (&["--protocolVersion"], "use --protocol"),
    (&["--stateless"], "a modern client is always served with no session, and a legacy one always gets one"),
    (&["--no-pass-environment"], "set \"inheritEnv\": false in a config file"),
    (
        &["--verify-ssl", "--no-verify-ssl"],
        "certificates are always checked; name your own in NODE_EXTRA_CA_CERTS",
    ),
    (
        &["--username", "--password", "--digest"],
        "a user and a password in the URL are sent as Basic authentication",
    ),
    (&["--expose-header"], "remove it, since the headers that a page may read are fixed"),
    (
        &["--device-code", "--bind-host"],
        "run `eraspan login URL --no-browser` once, and open its address on any machine",
    ),
    (&["--auth-success-url"], "remove it, since a login always ends on eraspan's own page"),
    (
        &["--header-command", "--header-command-timeout"],
        "run the command first, and give its output with --header-file",
    ),
    (
        &["--connect-timeout", "--headers-timeout", "--body-timeout"],
        "set \"startupTimeout\" and \"callTimeout\" in a config file",
    ),
    (&["--ipv4"], "remove it, since IPv4 is also tried whenever IPv6 is slow to connect"),
    (&["--disable-cookies"], "remove it, since a cookie only returns to the session that was given it"),
];

pub fn refuse(flag: &str, remedy: &str) -> Failure {
    Failure::usage(format!("{flag} is not supported: {remedy}"))
}

/// Any other unknown flag is refused in the parser's own words.
pub fn explain(error: &Error) -> Option<Failure> {
    let flag = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)?
        .to_string();
    let (_, remedy) = REFUSED.iter().find(|(flags, _)| flags.contains(&flag.as_str()))?;
    Some(refuse(&flag, remedy))
}
