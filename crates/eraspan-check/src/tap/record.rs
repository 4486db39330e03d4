//! The record: one JSON object on each line.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use eraspan::{Json, Object};
use eraspan_proto::framing;
use parking_lot::Mutex;

const VERSION: u32 = 1;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Client,
    Server,
    /// What the tap itself has to say.
    Tap,
}

/// Lines are written before their bytes are passed on, so the record is never behind.
pub struct Record(Mutex<Option<Box<dyn Write + Send>>>);

impl Record {
    pub fn new(output: impl Write + Send + 'static) -> Record {
        Record(Mutex::new(Some(Box::new(output))))
    }

    /// Appends to a file that only its owner can read, since a host may start its server many times.
    pub fn open(path: &Path) -> io::Result<Record> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.append(true).create(true).open(path)?;
        #[cfg(unix)]
        if file.metadata()?.is_file() {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        Ok(Record::new(file))
    }

    pub(super) fn write(&self, from: Side, fields: Object) {
        let from = match from {
            Side::Client => "client",
            Side::Server => "server",
            Side::Tap => "tap",
        };
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let head = Object::new()
            .with("version", VERSION)
            .with("time", time)
            .with("pid", std::process::id())
            .with("from", from);
        let entry = fields.iter().fold(head, |entry, (key, value)| entry.with(key.into_owned(), value));
        let mut line = Vec::new();
        framing::write_line(&mut line, terminal_safe(&entry.to_string()).as_bytes());
        let mut output = self.0.lock();
        if let Some(Err(error)) = output.as_mut().map(|output| output.write_all(&line)) {
            tracing::warn!("the record cannot be written ({error}); the relay goes on without it");
            *output = None;
        }
    }
}

/// JSON lets a string hold some control characters as they are. Escaping them changes no value.
fn terminal_safe(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                safe.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => safe.push(character),
        }
    }
    safe
}

/// Adds what a line, an event or a body held: as JSON if it is that, else as text, else in Base64.
/// `None` stands for content past the limit.
pub(super) fn with_content(fields: Object, content: Option<&Bytes>) -> Object {
    let Some(bytes) = content else { return fields.with("omitted", "it is larger than 64 MiB") };
    match (Json::parse(bytes.clone()), std::str::from_utf8(bytes)) {
        _ if bytes.is_empty() => fields,
        (Ok(message), _) => fields.with("message", message),
        (_, Ok(text)) => fields.with("text", text),
        _ => fields.with("base64", STANDARD.encode(bytes)),
    }
}
