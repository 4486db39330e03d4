use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;

use super::scan::{self, MemberSpan, SyntaxError};
use super::string::{text_of, unescape, write_string};
use super::value::Json;

/// One level of a JSON object, with edits that are spliced in when it is written.
///
/// Members that are not edited keep their bytes and their order. Keys compare unescaped. Of a
/// repeated key the last counts, as in most parsers, and an edit leaves only that one.
#[derive(Clone, Default)]
pub struct Object {
    source: Bytes,
    members: Vec<Member>,
    edited: bool,
}

#[derive(Clone)]
struct Member {
    origin: Origin,
    edit: Option<Edit>,
}

#[derive(Clone)]
enum Origin {
    Source { span: MemberSpan, escaped: bool },
    Added(Cow<'static, str>),
}

#[derive(Clone)]
enum Edit {
    Replaced(Json),
    Opened(Object),
}

impl Object {
    /// An empty object.
    pub const fn new() -> Object {
        Object { source: Bytes::new(), members: Vec::new(), edited: false }
    }

    /// Checks that `bytes` are one JSON object in UTF-8, and finds its members.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Object, SyntaxError> {
        let mut object = Object { source: bytes.into(), ..Object::new() };
        let Object { source, members, .. } = &mut object;
        let span = scan::document(source, |start| find_members(source, start, scan::MAX_DEPTH, members))?;
        // Space around the braces is no part of the value, so the source cannot stand for it.
        object.edited = span.len() != object.source.len();
        Ok(object)
    }

    pub(super) fn from_valid(source: Bytes) -> Option<Object> {
        let mut members = Vec::new();
        find_members(&source, 0, scan::ANY_DEPTH, &mut members).ok()?;
        Some(Object { source, members, edited: false })
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Whether there is a member with this key.
    pub fn contains(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// A member's value.
    pub fn get(&self, key: &str) -> Option<Json> {
        self.position(key).map(|index| self.value(&self.members[index]))
    }

    /// A member's value, unless it is absent or `null`.
    pub fn present(&self, key: &str) -> Option<Json> {
        self.get(key).filter(|value| !value.is_null())
    }

    /// A member's text, if it is a string.
    pub fn str(&self, key: &str) -> Option<Cow<'_, str>> {
        text_of(self.written(&self.members[self.position(key)?])?)
    }

    /// Whether a member is `true`.
    pub fn is_true(&self, key: &str) -> bool {
        self.position(key).and_then(|index| self.written(&self.members[index])) == Some(b"true")
    }

    /// A member's elements, if it is an array.
    pub fn array(&self, key: &str) -> Option<Vec<Json>> {
        self.get(key)?.to_array()
    }

    /// A member, if it is an object.
    pub fn object(&self, key: &str) -> Option<Cow<'_, Object>> {
        let member = &self.members[self.position(key)?];
        match &member.edit {
            Some(Edit::Opened(object)) => Some(Cow::Borrowed(object)),
            _ => self.value(member).to_object().map(Cow::Owned),
        }
    }

    /// Opens a member for edits in place, if it is an object.
    pub fn object_mut(&mut self, key: &str) -> Option<&mut Object> {
        let index = self.position(key)?;
        if !matches!(self.members[index].edit, Some(Edit::Opened(_))) {
            self.members[index].edit = Some(Edit::Opened(self.value(&self.members[index]).to_object()?));
        }
        let index = self.keep_last(key)?;
        self.edited = true;
        match &mut self.members[index].edit {
            Some(Edit::Opened(object)) => Some(object),
            _ => None,
        }
    }

    /// Edits a member in place. One that is absent, or is no object, starts as an empty object.
    pub fn edit<T>(&mut self, key: &'static str, edit: impl FnOnce(&mut Object) -> T) -> T {
        if let Some(object) = self.object_mut(key) {
            return edit(object);
        }
        let mut object = Object::new();
        let result = edit(&mut object);
        self.put(Cow::Borrowed(key), Edit::Opened(object));
        result
    }

    /// Replaces a member's value where it stands, or adds the member at the end.
    pub fn set(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Json>) {
        self.put(key.into(), Edit::Replaced(value.into()));
    }

    /// [`Object::set`], for building an object in one expression.
    #[must_use]
    pub fn with(mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Json>) -> Object {
        self.set(key, value);
        self
    }

    /// Removes a member, and tells whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        let before = self.members.len();
        self.members.retain(|member| !member.has_key(&self.source, key));
        let removed = self.members.len() != before;
        self.edited |= removed;
        removed
    }

    /// Removes a member and returns its value.
    pub fn take(&mut self, key: &str) -> Option<Json> {
        let value = self.get(key)?;
        self.remove(key);
        Some(value)
    }

    /// The members in order.
    pub fn iter(&self) -> impl Iterator<Item = (Cow<'_, str>, Json)> {
        self.members.iter().map(|member| (member.key(&self.source), self.value(member)))
    }

    /// The first of `keys` that occurs more than once.
    pub fn repeated<'k>(&self, keys: &[&'k str]) -> Option<&'k str> {
        let repeats =
            |key| self.members.iter().filter(|member| member.has_key(&self.source, key)).count() > 1;
        keys.iter().copied().find(|key| repeats(key))
    }

    /// The object with its edits applied.
    pub fn to_json(&self) -> Json {
        if !self.edited && !self.source.is_empty() {
            return Json::from_valid(self.source.clone());
        }
        let mut out = Vec::with_capacity(self.size_hint());
        self.write(&mut out);
        Json::from_valid(out)
    }

    /// Enough room for [`Object::write`], unless an added key needs escapes.
    pub(crate) fn size_hint(&self) -> usize {
        let size = |member: &Member| {
            let key = match &member.origin {
                Origin::Source { span, .. } => span.whole.len() - span.value.len(),
                Origin::Added(key) => key.len() + 3,
            };
            let value = match &member.edit {
                Some(Edit::Opened(object)) => object.size_hint(),
                _ => self.written(member).map_or(0, <[u8]>::len),
            };
            key + value + 1
        };
        self.members.iter().map(size).sum::<usize>() + 2
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        if !self.edited && !self.source.is_empty() {
            return out.extend_from_slice(&self.source);
        }
        out.push(b'{');
        for (index, member) in self.members.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            match (&member.origin, &member.edit) {
                (Origin::Source { span, .. }, None) => {
                    out.extend_from_slice(&self.source[span.whole.clone()])
                }
                (Origin::Source { span, .. }, Some(edit)) => {
                    out.extend_from_slice(&self.source[span.whole.start..span.value.start]);
                    edit.write(out);
                    out.extend_from_slice(&self.source[span.value.end..span.whole.end]);
                }
                (Origin::Added(key), edit) => {
                    write_string(out, key);
                    out.push(b':');
                    edit.iter().for_each(|edit| edit.write(out));
                }
            }
        }
        out.push(b'}');
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.members.iter().rposition(|member| member.has_key(&self.source, key))
    }

    /// Drops all but the last member with this key, and returns where that one is.
    fn keep_last(&mut self, key: &str) -> Option<usize> {
        let last = self.position(key)?;
        let (before, mut index) = (self.members.len(), 0);
        self.members.retain(|member| {
            index += 1;
            index > last || !member.has_key(&self.source, key)
        });
        Some(last - (before - self.members.len()))
    }

    fn put(&mut self, key: Cow<'static, str>, edit: Edit) {
        self.edited = true;
        match self.keep_last(&key) {
            Some(index) => self.members[index].edit = Some(edit),
            None => self.members.push(Member { origin: Origin::Added(key), edit: Some(edit) }),
        }
    }

    /// The bytes of a member's value, unless it is open for edits.
    fn written<'a>(&'a self, member: &'a Member) -> Option<&'a [u8]> {
        match (&member.edit, &member.origin) {
            (Some(Edit::Replaced(value)), _) => Some(value.as_bytes()),
            (None, Origin::Source { span, .. }) => Some(&self.source[span.value.clone()]),
            _ => None,
        }
    }

    fn value(&self, member: &Member) -> Json {
        match (&member.edit, &member.origin) {
            (Some(Edit::Replaced(value)), _) => value.clone(),
            (Some(Edit::Opened(object)), _) => object.to_json(),
            (None, Origin::Source { span, .. }) => Json::from_valid(self.source.slice(span.value.clone())),
            (None, Origin::Added(_)) => Json::NULL,
        }
    }
}

fn find_members(
    source: &[u8],
    start: usize,
    max_depth: usize,
    members: &mut Vec<Member>,
) -> Result<usize, SyntaxError> {
    scan::members(source, start, max_depth, |span| {
        let escaped = source[span.key.clone()].contains(&b'\\');
        members.push(Member { origin: Origin::Source { span, escaped }, edit: None });
    })
}

impl Member {
    #[inline]
    fn has_key(&self, source: &[u8], key: &str) -> bool {
        match &self.origin {
            Origin::Source { span, escaped: false } => {
                span.key.len() == key.len() && source[span.key.clone()] == *key.as_bytes()
            }
            _ => self.key(source) == key,
        }
    }

    fn key<'a>(&'a self, source: &'a [u8]) -> Cow<'a, str> {
        match &self.origin {
            Origin::Source { span, .. } => unescape(&source[span.key.clone()]),
            Origin::Added(key) => Cow::Borrowed(key),
        }
    }
}

impl Edit {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Edit::Replaced(value) => out.extend_from_slice(value.as_bytes()),
            Edit::Opened(object) => object.write(out),
        }
    }
}

/// Collects members without looking for repeated keys, in linear time.
impl FromIterator<(String, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (String, Json)>>(members: I) -> Object {
        let member = |(key, value)| Member {
            origin: Origin::Added(Cow::Owned(key)),
            edit: Some(Edit::Replaced(value)),
        };
        Object { members: members.into_iter().map(member).collect(), ..Object::new() }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.to_json(), f)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
