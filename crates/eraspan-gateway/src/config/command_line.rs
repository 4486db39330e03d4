//! Splits a command line that is written as one string.

use std::path::{Path, PathBuf};

use eraspan_upstream::find_program;

use super::field::Field;
use super::variables;

/// Holds a variable's place while a line is split. No argument can contain it.
const HOLE: &str = "\0";

/// Splits as a shell would, or gives nothing if a quote is left open.
pub(super) fn split(line: &str) -> Option<Vec<String>> {
    if cfg!(windows) { split_for_windows(line) } else { shlex::split(line) }
}

/// A backslash separates folders and escapes nothing. An apostrophe within a word is a letter, as in a user's name.
fn split_for_windows(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut open_quote = None;
    for character in line.chars() {
        match open_quote {
            Some(quote) if character == quote => open_quote = None,
            None if character.is_ascii_whitespace() => words.extend(word.take()),
            None if character == '"' || character == '\'' && word.is_none() => {
                open_quote = Some(character);
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    open_quote.is_none().then_some(words)
}

/// Like [`split`], and keeps each `${…}` whole.
pub(super) fn split_template(line: &str) -> Option<Vec<String>> {
    let mut references = Vec::new();
    let holed = variables::replace(line, |reference| {
        references.push(format!("${{{reference}}}"));
        Some(HOLE.into())
    });
    let mut references = references.into_iter();
    let refill = |word: &String| {
        let mut pieces = word.split(HOLE);
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |word, piece| word + &references.next().unwrap_or_default() + piece)
    };
    Some(split(&holed)?.iter().map(refill).collect())
}

/// Whether the words mean something else to a shell than a program and its arguments.
pub(super) fn need_shell(words: &[String]) -> bool {
    let is_operator = |word: &String| {
        matches!(word.as_str(), "&&" | "||" | "|" | ";" | "&")
            || word.trim_start_matches('2').starts_with(['<', '>'])
    };
    let is_assignment = |word: &String| {
        word.split_once('=').is_some_and(|(name, _)| name.chars().all(variables::is_name_character))
    };
    words.iter().any(is_operator) || words.first().is_some_and(is_assignment)
}

/// A bare name is left for `PATH`.
pub(super) fn locate(program: &str, workspace: &Path) -> PathBuf {
    if Path::new(program).components().count() > 1 { workspace.join(program) } else { program.into() }
}

/// Whether this is the name of a file in the workspace or in `PATH`.
pub(super) fn is_program(name: &str, workspace: &Path) -> bool {
    let path = std::env::var_os("PATH");
    workspace.join(name).is_file() || find_program(name.as_ref(), path.as_deref(), workspace).is_some()
}

/// The program and arguments in a `command` that has no `args`. A variable's value is never split.
pub(super) fn words(command: &Field<'_>) -> Result<Vec<String>, String> {
    let whole = command.path_text()?;
    let is_file = is_program(&whole, command.workspace);
    let Some(line) = command.node.as_str().filter(|line| !is_file && line.contains(char::is_whitespace))
    else {
        return Ok(vec![whole]);
    };
    let words = split_template(line)
        .ok_or_else(|| command.fault("leaves a quote open; close it, or use \"args\""))?;
    if need_shell(&words) {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        return Err(command.fault(format!(
            "needs a shell, and none is used; write \"command\": \"{shell}\" with \"args\": [\"{flag}\", the line]"
        )));
    }
    let fill = |word: &String| {
        command.variables.expand(&variables::with_home(word)).map_err(|why| command.fault(why))
    };
    let words: Vec<String> = words.iter().map(fill).collect::<Result<_, _>>()?;
    // A missing file in a folder whose name has a space is reported under its whole name.
    let is_in_folder = whole.rsplit_once(std::path::is_separator).is_some_and(|(folder, _)| {
        line.contains(std::path::is_separator)
            && folder.contains(' ')
            && command.workspace.join(folder).is_dir()
    });
    let is_missing = words.first().is_some_and(|program| {
        !command.workspace.join(program).is_file()
            && find_program(program.as_ref(), None, command.workspace).is_none()
    });
    Ok(if is_in_folder && is_missing && !line.starts_with(['"', '\'']) { vec![whole] } else { words })
}

#[cfg(test)]
mod tests {
    use super::split_for_windows;

    #[test]
    fn a_line_for_windows_keeps_its_backslashes_and_the_apostrophe_in_a_name() {
        let line = r#"C:\Users\O'Brien\a.exe  "C:\Program Files\" '\\host\my share' --name="a b" "" #1"#;
        assert_eq!(
            split_for_windows(line).unwrap(),
            [r"C:\Users\O'Brien\a.exe", r"C:\Program Files\", r"\\host\my share", "--name=a b", "", "#1"]
        );
        assert_eq!(split_for_windows(r#"a "b"#), None);
    }
}
