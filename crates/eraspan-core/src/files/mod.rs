//! Reads text files in the encodings and line endings that editors write.

pub mod dotenv;
#[cfg(feature = "storage")]
pub mod folders;
#[cfg(feature = "storage")]
pub mod program;
pub mod references;

use std::io::Read;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// A file's text with no byte-order mark, and with `\n` for every line end.
pub fn read_text(path: &Path) -> Result<String, String> {
    Ok(with_plain_line_ends(&decode(path, &read_bytes(path)?)?))
}

/// A file's bytes, up to the same limit.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    #[cfg(fuzzing)]
    if !std::env::var_os("ERASPAN_HOME").is_some_and(|home| path.starts_with(home))
        || path.components().any(|part| part == std::path::Component::ParentDir)
    {
        return Err(format!("{} is outside the fuzzer's folder", path.display()));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{} is larger than 64 MiB", path.display()));
    }
    Ok(bytes)
}

/// The text in a file's bytes, without its byte-order mark.
pub fn decode<'b>(path: &Path, bytes: &'b [u8]) -> Result<std::borrow::Cow<'b, str>, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(format!(
            "{} is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8",
            path.display()
        ));
    }
    Ok(text)
}

/// The same text with `\n` for every line end.
pub fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
