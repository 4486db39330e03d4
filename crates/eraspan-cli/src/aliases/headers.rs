//! Headers that other bridges take from outside the command line.

use std::path::PathBuf;

use crate::failure::Failure;

const TOKEN_VARIABLE: &str = "API_ACCESS_TOKEN";

fn name_of(header: &str) -> &str {
    header.split_once(':').map_or("", |(name, _)| name.trim())
}

fn has(headers: &[String], name: &str) -> bool {
    headers.iter().any(|header| name_of(header).eq_ignore_ascii_case(name))
}

/// Adds the lines of mcp-remote's header files. Of one name, a flag's header counts, or else the last line.
pub fn add_from_files(headers: &mut Vec<String>, files: &[PathBuf]) -> Result<(), Failure> {
    let mut lines = Vec::new();
    for file in files {
        let text = eraspan_core::files::read_text(file).map_err(Failure::usage)?;
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            // The line is not quoted, since it may hold a secret.
            if name_of(line).is_empty() || name_of(line).contains(char::is_whitespace) {
                let file = eraspan_core::printable(&file.to_string_lossy());
                return Err(Failure::usage(format!(
                    "line {number} of {file} is no header; write it as \"Name: value\""
                )));
            }
            lines.push(line.to_owned());
        }
    }
    for line in lines.into_iter().rev() {
        if !has(headers, name_of(&line)) {
            headers.push(line);
        }
    }
    Ok(())
}

/// Adds the bearer token in mcp-proxy's variable, unless a header or the URL has credentials already.
pub fn add_from_variable(headers: &mut Vec<String>, url: &str) {
    let has_userinfo = url.split(['/', '?', '#']).nth(2).is_some_and(|authority| authority.contains('@'));
    let is_set = std::env::var_os(TOKEN_VARIABLE).is_some_and(|token| !token.is_empty());
    if is_set && !has_userinfo && !has(headers, "Authorization") {
        tracing::warn!("{TOKEN_VARIABLE} is sent as the bearer token, since a flag of mcp-proxy was given");
        headers.push(format!("Authorization: Bearer ${{{TOKEN_VARIABLE}}}"));
    }
}
