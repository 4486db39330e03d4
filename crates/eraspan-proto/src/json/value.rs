//! One validated JSON value, as bytes.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;

use super::object::Object;
use super::pieces::Output;
use super::scan::{self, SyntaxError};
use super::string::{text_of, write_string};

/// One valid JSON value, exactly as it was written. Clones share the bytes, and equality compares them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Bytes);

impl Json {
    /// `null`.
    pub const NULL: Json = Json::literal("null");

    /// Checks that `bytes` are one JSON value in UTF-8, nested at most 10,000 deep.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Json, SyntaxError> {
        let bytes = bytes.into();
        let span = scan::document(&bytes, |start| scan::skip_value(&bytes, start, scan::MAX_DEPTH))?;
        Ok(Json(bytes.slice(span)))
    }

    pub(crate) const fn literal(valid: &'static str) -> Json {
        Json(Bytes::from_static(valid.as_bytes()))
    }

    pub(crate) fn from_valid(bytes: impl Into<Bytes>) -> Json {
        Json(bytes.into())
    }

    /// An array of these values.
    pub fn array<T: Into<Json>>(items: impl IntoIterator<Item = T>) -> Json {
        let mut out = vec![b'['];
        for item in items {
            if out.len() > 1 {
                out.push(b',');
            }
            out.extend_from_slice(item.into().as_bytes());
        }
        out.push(b']');
        Json::from_valid(out)
    }

    /// The value as it was written.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn write(&self, out: &mut impl Output) {
        out.part_of(&self.0, 0..self.0.len());
    }

    /// A copy that does not keep the message it came from in memory.
    pub fn detached(&self) -> Json {
        Json(Bytes::copy_from_slice(&self.0))
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        text_of(&self.0)
    }

    /// The number, if this is one that an `i64` holds exactly. `1.0` and `1e3` count.
    pub fn as_i64(&self) -> Option<i64> {
        const EXACT: f64 = (1_u64 << 53) as f64;
        let text = std::str::from_utf8(&self.0).ok().filter(|_| self.is_number())?;
        text.parse().ok().or_else(|| {
            let float: f64 = text.parse().ok()?;
            (float.fract() == 0.0 && float.abs() < EXACT).then_some(float as i64)
        })
    }

    /// The value, if this is `true` or `false`.
    pub fn as_bool(&self) -> Option<bool> {
        match self.as_bytes() {
            b"true" => Some(true),
            b"false" => Some(false),
            _ => None,
        }
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.as_bytes() == b"null"
    }

    /// Whether this is a number.
    pub fn is_number(&self) -> bool {
        matches!(self.0.first(), Some(b'-' | b'0'..=b'9'))
    }

    /// Whether this is a string.
    pub fn is_string(&self) -> bool {
        self.0.starts_with(b"\"")
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    /// The members, if this is an object.
    pub fn to_object(&self) -> Option<Object> {
        Object::from_valid(self.0.clone())
    }

    /// The elements, if this is an array.
    pub fn to_array(&self) -> Option<Vec<Json>> {
        self.first_elements(usize::MAX)
    }

    /// At most so many of an array's elements. Each takes more memory than the two bytes in which it can be sent.
    pub(crate) fn first_elements(&self, count: usize) -> Option<Vec<Json>> {
        let mut items = Vec::new();
        let keep = |span| {
            if items.len() < count {
                items.push(Json(self.0.slice(span)));
            }
        };
        scan::elements(&self.0, 0, keep).ok()?;
        Some(items)
    }

    /// Whether its text holds this, exactly as it is written here.
    #[doc(hidden)]
    pub fn contains_text(&self, text: &str) -> bool {
        memchr::memmem::find(&self.0, text.as_bytes()).is_some()
    }

    /// Whether a key or string that holds `word` may be inside. It spares a walk that would find nothing.
    #[doc(hidden)]
    pub fn may_mention(&self, word: &str) -> bool {
        [word.as_bytes(), b"\\u00"]
            .iter()
            .any(|needle| needle.len() < self.0.len() && memchr::memmem::find(&self.0, needle).is_some())
    }
}

impl From<Json> for Bytes {
    fn from(json: Json) -> Bytes {
        json.0
    }
}

impl From<&Json> for Json {
    fn from(json: &Json) -> Json {
        json.clone()
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Json {
        let mut out = Vec::with_capacity(text.len() + 2);
        write_string(&mut out, text);
        Json::from_valid(out)
    }
}

impl From<String> for Json {
    fn from(text: String) -> Json {
        Json::from(text.as_str())
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Json {
        Json::literal(if value { "true" } else { "false" })
    }
}

macro_rules! from_integer {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Json {
            fn from(value: $integer) -> Json {
                Json(Bytes::copy_from_slice(itoa::Buffer::new().format(value).as_bytes()))
            }
        }
    )*};
}
from_integer!(i32, i64, u32, u64, usize);

impl From<Object> for Json {
    fn from(object: Object) -> Json {
        object.to_json()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
