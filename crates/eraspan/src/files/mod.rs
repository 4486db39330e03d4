//! Text files as people save them, for the library and the gateway alike.

pub mod dotenv;
pub mod folders;
pub mod references;

use std::io::{Read, Write};
use std::path::Path;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// A file's text with no byte-order mark, and with `\n` for every line end.
pub fn read_text(path: &Path) -> Result<String, String> {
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
    let text = decode(bytes)
        .ok_or_else(|| format!("{} is neither UTF-8 nor UTF-16; save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode(bytes: Vec<u8>) -> Option<String> {
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).ok(),
    };
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

/// Replaces a file at once, behind any link to it. Only its owner can read the new one, which may hold secrets.
pub fn replace(file: &Path, text: &str) -> std::io::Result<()> {
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    let folder = file.parent().unwrap_or(&file);
    std::fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(&file)?;
    Ok(())
}
