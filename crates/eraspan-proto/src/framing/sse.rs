//! Decodes and encodes server-sent events.

use std::time::Duration;

use super::{BYTE_ORDER_MARK, Frame, Gatherer, write_flat};

/// No field name that matters is longer, even after a byte-order mark.
const MAX_FIELD_NAME: usize = 16;
const MAX_FIELD_VALUE: usize = 4096;

/// A server-sent event that has data.
#[derive(Debug)]
pub struct Event {
    /// `message` unless the event is named otherwise.
    pub name: String,
    pub data: Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Data,
    Event,
    Id,
    Retry,
    Ignored,
}

#[derive(Clone, Copy, Debug)]
enum Position {
    Name,
    /// Just after the colon, where one space is dropped.
    Colon(Field),
    Value(Field),
}

/// Decodes `text/event-stream`, keeping at most `limit` bytes of one event's data.
#[derive(Debug)]
pub struct EventDecoder {
    position: Position,
    /// The name, then the value, of a field other than `data`.
    text: Vec<u8>,
    after_carriage_return: bool,
    data: Gatherer,
    has_data_line: bool,
    name: Option<String>,
    id: Option<String>,
    last_id: Option<String>,
    retry: Option<Duration>,
}

impl EventDecoder {
    pub fn new(limit: usize) -> EventDecoder {
        EventDecoder {
            position: Position::Name,
            text: Vec::new(),
            after_carriage_return: false,
            data: Gatherer::new(limit),
            has_data_line: false,
            name: None,
            id: None,
            last_id: None,
            retry: None,
        }
    }

    /// The id of the last whole event that had one, for `Last-Event-ID`.
    pub fn last_id(&self) -> Option<&str> {
        self.last_id.as_deref().filter(|id| !id.is_empty())
    }

    /// How long the server asked us to wait before reconnecting.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }

    /// The data of the event that has begun.
    pub fn gatherer(&mut self) -> &mut Gatherer {
        &mut self.data
    }

    /// Forgets a half-read event, to go on with a new connection.
    pub fn reconnect(&mut self) {
        *self = EventDecoder {
            last_id: self.last_id.take(),
            retry: self.retry,
            ..EventDecoder::new(self.data.limit)
        };
    }

    /// Consumes `input` up to the end of the next event. With no event left, it keeps the rest for later.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Event> {
        while !input.is_empty() {
            if std::mem::take(&mut self.after_carriage_return) && input[0] == b'\n' {
                *input = &input[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', input) else {
                self.push(std::mem::take(input));
                break;
            };
            self.push(&input[..end]);
            self.after_carriage_return = input[end] == b'\r';
            *input = &input[end + 1..];
            if let Some(event) = self.end_line() {
                return Some(event);
            }
        }
        None
    }

    /// Takes part of a line.
    fn push(&mut self, mut part: &[u8]) {
        if let Position::Name = self.position {
            let colon = memchr::memchr(b':', part);
            self.keep(&part[..colon.unwrap_or(part.len())], MAX_FIELD_NAME);
            let Some(colon) = colon else { return };
            self.position = Position::Colon(self.start_field());
            part = &part[colon + 1..];
        }
        if let (Position::Colon(field), [_, ..]) = (self.position, part) {
            part = part.strip_prefix(b" ").unwrap_or(part);
            self.position = Position::Value(field);
        }
        match self.position {
            Position::Value(Field::Data) => self.data.push(part),
            Position::Value(_) => self.keep(part, MAX_FIELD_VALUE),
            _ => {}
        }
    }

    fn keep(&mut self, part: &[u8], limit: usize) {
        self.text.extend_from_slice(&part[..part.len().min(limit - self.text.len())]);
    }

    fn start_field(&mut self) -> Field {
        let field = match self.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.text) {
            b"data" => Field::Data,
            b"event" => Field::Event,
            b"id" => Field::Id,
            b"retry" => Field::Retry,
            _ => Field::Ignored,
        };
        self.text.clear();
        if field == Field::Data && std::mem::replace(&mut self.has_data_line, true) {
            self.data.push(b"\n");
        }
        field
    }

    fn end_line(&mut self) -> Option<Event> {
        let field = match std::mem::replace(&mut self.position, Position::Name) {
            Position::Name if self.text.is_empty() => return self.end_event(),
            Position::Name => self.start_field(),
            Position::Colon(field) | Position::Value(field) => field,
        };
        let value = String::from_utf8_lossy(&self.text);
        match field {
            Field::Event => self.name = Some(value.into_owned()).filter(|name| !name.is_empty()),
            Field::Id => self.id = Some(value.into_owned()),
            Field::Retry => self.retry = value.parse().ok().map(Duration::from_millis).or(self.retry),
            Field::Data | Field::Ignored => {}
        }
        self.text.clear();
        None
    }

    fn end_event(&mut self) -> Option<Event> {
        self.has_data_line = false;
        self.last_id = self.id.take().or(self.last_id.take());
        let name = self.name.take();
        if self.data.is_empty() {
            return None;
        }
        Some(Event { name: name.unwrap_or_else(|| "message".to_owned()), data: self.data.finish() })
    }
}

/// What follows an event's data.
pub const EVENT_END: &[u8] = b"\n\n";

fn write_id(out: &mut Vec<u8>, id: Option<&str>) {
    if let Some(id) = id {
        out.extend_from_slice(b"id: ");
        out.extend_from_slice(id.as_bytes());
        out.push(b'\n');
    }
}

/// Writes what comes before a message in its event.
pub fn start_event(out: &mut Vec<u8>, id: Option<&str>) {
    write_id(out, id);
    out.extend_from_slice(b"event: message\ndata: ");
}

/// Writes one event. An empty message with an id makes a priming event.
pub fn write_event(out: &mut Vec<u8>, id: Option<&str>, message: &[u8]) {
    out.reserve(message.len() + 64);
    if message.is_empty() {
        write_id(out, id);
        out.extend_from_slice(b"data: ");
    } else {
        start_event(out, id);
        write_flat(out, message);
    }
    out.extend_from_slice(EVENT_END);
}
