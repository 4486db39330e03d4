//! The texts that calls send. A call's name recurs throughout, so that a piece of another call's text shows wherever
//! it lands.

use std::sync::LazyLock;

/// About every sixth byte needs an escape.
const SOURCE: &str = "fn greet(name: &str) {\n\tlet path = \"C:\\\\café\\\\menu\";\n\tif name == \"Zoë\" {\n\
    \t\tprintln!(\"\\\"{name}\\\" ordered\\tcrème\\n\");\n\t}\n\tlog(path, \"done\");\n}\n\n";
/// Enough that the escapes fall on every place of a 64-byte block between two names.
const SOURCE_REPEATS: usize = 7;

pub struct Text {
    pub text: String,
    /// What stands between the quotes in JSON, where that differs.
    pub escaped: Option<String>,
}

impl Text {
    pub fn plain(name: &str, bytes: usize) -> Text {
        let mut text = name.repeat(bytes.div_ceil(name.len()));
        text.truncate(bytes);
        Text { text, escaped: None }
    }

    pub fn code(name: &str, bytes: usize) -> Text {
        static ESCAPED: LazyLock<String> = LazyLock::new(|| {
            let quoted = serde_json::Value::from(SOURCE).to_string();
            quoted[1..quoted.len() - 1].into()
        });
        let piece_bytes = name.len() + SOURCE.len() * SOURCE_REPEATS;
        let padding = " ".repeat(bytes % piece_bytes);
        let fill = |source: &str| {
            [name, &source.repeat(SOURCE_REPEATS)].concat().repeat(bytes / piece_bytes) + &padding
        };
        Text { text: fill(SOURCE), escaped: Some(fill(&ESCAPED)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_code_has_its_length_and_an_escape_about_every_sixth_byte() {
        let Text { text, escaped } = Text::code("client 1 call 2. ", 16 << 10);
        let escaped = escaped.unwrap();
        assert_eq!(serde_json::from_str::<String>(&format!("\"{escaped}\"")).unwrap(), text);
        assert_eq!(text.len(), 16 << 10);
        assert!((4..=6).contains(&(text.len() / (escaped.len() - text.len()))));
    }
}
