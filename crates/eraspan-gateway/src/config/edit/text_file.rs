//! A text file with its encoding, byte-order mark and line ends, which writing it keeps.

use std::path::{Path, PathBuf};

use eraspan_core::files;
use similar::{Algorithm, DiffOp, DiffableStr};

#[derive(Clone)]
pub(super) struct TextFile {
    pub path: PathBuf,
    /// There are none if the file does not exist.
    bytes: Option<Vec<u8>>,
    /// With its own line ends, and without its byte-order mark.
    text: String,
}

fn bytes_of(path: &Path) -> Result<Option<Vec<u8>>, String> {
    // Where that cannot be told, reading the file says why.
    path.try_exists().unwrap_or(true).then(|| files::read_bytes(path)).transpose()
}

fn without_end(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

impl TextFile {
    pub fn read(path: &Path) -> Result<TextFile, String> {
        let bytes = bytes_of(path)?;
        let text = files::decode(path, bytes.as_deref().unwrap_or_default())?.into_owned();
        Ok(TextFile { path: path.to_owned(), bytes, text })
    }

    pub fn exists(&self) -> bool {
        self.bytes.is_some()
    }

    /// The same file as it would be read after this text is written.
    pub fn with_text(&self, text: String) -> TextFile {
        TextFile { text, ..self.clone() }
    }

    /// Its text with `\n` for every line end.
    pub fn plain_text(&self) -> String {
        files::with_plain_line_ends(&self.text)
    }

    /// Gives each line that the file has its own end again, and each new line the file's first line end.
    pub fn with_line_ends(&self, plain: &str) -> String {
        if !self.text.contains('\r') {
            return plain.to_owned();
        }
        let (old, new) = (self.text.tokenize_lines(), plain.tokenize_lines());
        let end_of = |place: usize| &old[place][without_end(old[place]).len()..];
        let mut ends = vec![end_of(0); new.len()];
        let [old_contents, new_contents] =
            [&old, &new].map(|lines| lines.iter().map(|line| without_end(line)).collect::<Vec<_>>());
        let operations = similar::capture_diff_slices(Algorithm::Myers, &old_contents, &new_contents);
        for (_, old_places, new_places) in operations.iter().map(DiffOp::as_tag_tuple) {
            for (old_place, new_place) in
                old_places.zip(new_places).filter(|(old, _)| !end_of(*old).is_empty())
            {
                ends[new_place] = end_of(old_place);
            }
        }
        new.iter().zip(ends).map(|(line, end)| line.replace('\n', end)).collect()
    }

    pub fn write(&self, text: &str, replace: fn(&Path, &[u8]) -> std::io::Result<()>) -> Result<(), String> {
        let path = self.path.display();
        if bytes_of(&self.path)? != self.bytes {
            return Err(format!("{path} has changed meanwhile, and was not written; run the command again"));
        }
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        let bytes = match self.bytes.as_deref().unwrap_or_default() {
            [0xff, 0xfe, ..] => units().flat_map(u16::to_le_bytes).collect(),
            [0xfe, 0xff, ..] => units().flat_map(u16::to_be_bytes).collect(),
            [0xef, 0xbb, 0xbf, ..] => format!("\u{feff}{text}").into_bytes(),
            _ => text.as_bytes().to_vec(),
        };
        replace(&self.path, &bytes).map_err(|error| format!("{path} cannot be written: {error}"))
    }
}
