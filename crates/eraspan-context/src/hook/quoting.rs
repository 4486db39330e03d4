//! Writes a hook's command for the shell in which a host runs it.

/// The program and its arguments as one line.
pub(super) fn command_line(program: &str, arguments: &[&str]) -> Result<String, String> {
    if cfg!(windows) {
        return for_windows(program, arguments);
    }
    shlex::try_join([program].iter().chain(arguments).copied())
        .map_err(|error| format!("the hook's command cannot be quoted: {error}"))
}

/// A host on Windows may use `cmd`, PowerShell or Git Bash, so the line has only what all three read alike.
///
/// Bash drops backslashes, `cmd` knows no single quotes, and PowerShell does not run a line that starts with a quote.
/// So the path has forward slashes, and double quotes around each name in it that needs them.
fn for_windows(program: &str, arguments: &[&str]) -> Result<String, String> {
    let names = program.strip_prefix(r"\\?\").filter(|path| !path.starts_with(r"UNC\")).unwrap_or(program);
    let names = names.split(['\\', '/']).map(quote_for_windows).collect::<Result<Vec<_>, _>>()?;
    let mut words = vec![names.join("/")];
    for argument in arguments {
        words.push(quote_for_windows(argument)?);
    }
    Ok(words.join(" "))
}

fn quote_for_windows(word: &str) -> Result<String, String> {
    if let Some(special) = word.chars().find(|character| "\"%$`\\".contains(*character)) {
        return Err(format!(
            "the hook's command cannot be quoted, since the shells of Windows disagree about the {special} in {word}; \
             use a folder or a name without it"
        ));
    }
    let is_plain = word.chars().all(|character| character.is_alphanumeric() || "-_./:".contains(character));
    Ok(if is_plain { word.to_owned() } else { format!("\"{word}\"") })
}

#[cfg(test)]
mod tests {
    use super::for_windows;

    #[test]
    fn a_line_for_windows_starts_with_no_quote_and_has_no_backslash() {
        let line =
            for_windows(r"C:\Program Files (x86)\e\eraspan.exe", &["hook", "--principal", "a b"]).unwrap();
        assert_eq!(line, r#"C:/"Program Files (x86)"/e/eraspan.exe hook --principal "a b""#);
        assert_eq!(shlex::split(&line).unwrap()[0], "C:/Program Files (x86)/e/eraspan.exe");
    }

    #[test]
    fn what_a_shell_of_windows_would_expand_is_refused() {
        assert!(for_windows(r"C:\100%\eraspan.exe", &[]).unwrap_err().contains("the % in 100%"));
    }
}
