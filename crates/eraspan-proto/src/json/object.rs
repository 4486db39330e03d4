//! A JSON object whose members are read and edited without parsing their values.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;

use super::pieces::Output;
use super::scan::{self, Key, MemberSpan, Scanned, SyntaxError};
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
    fingerprint: Fingerprint,
    origin: Origin,
    edit: Option<Edit>,
}

/// The length and both ends of an unescaped key. That is all of a short key, and tells most long ones apart.
#[derive(Clone, Copy, PartialEq)]
struct Fingerprint {
    ends: u64,
    length: usize,
}

impl Fingerprint {
    #[inline]
    fn of(key: &[u8]) -> Fingerprint {
        let ends = match (key.first_chunk(), key.last_chunk()) {
            (Some(first), Some(last)) => {
                u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
            }
            _ => key.iter().fold(0, |ends, byte| ends << 8 | u64::from(*byte)),
        };
        Fingerprint { ends, length: key.len() }
    }

    fn is_whole_key(self) -> bool {
        self.length <= size_of_val(&self.ends)
    }
}

/// The keys of the objects that a scan opens on its way, for each level below the first.
type Opened<'a> = &'a [&'a [&'a str]];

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
        Object::parse_opening(bytes.into(), &[])
    }

    /// [`Object::parse`], which spares the `opened` members a second scan.
    pub(crate) fn parse_opening(source: Bytes, opened: Opened) -> Result<Object, SyntaxError> {
        let mut object = Object { source, ..Object::new() };
        let Object { source, members, .. } = &mut object;
        let find = |start| find_members(source, 0, start, scan::MAX_DEPTH, opened, members);
        let span = scan::document(source, find)?;
        // Space around the braces is no part of the value, so the source cannot stand for it.
        object.edited = span.len() != object.source.len();
        Ok(object)
    }

    pub(super) fn from_valid(source: Bytes) -> Option<Object> {
        let mut members = Vec::new();
        find_members(&source, 0, 0, scan::ANY_DEPTH, &[], &mut members).ok()?;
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
        let index = self.keep_only(index, key);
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
        self.remove_member(key).is_some()
    }

    /// Removes a member and returns its value.
    pub fn take(&mut self, key: &str) -> Option<Json> {
        self.remove_member(key).map(|member| self.value(&member))
    }

    /// Removes a member unless it is absent or `null`. The error says that it was no object.
    pub(crate) fn take_object(&mut self, key: &str) -> Option<Result<Object, ()>> {
        match self.remove_member(key)? {
            Member { edit: Some(Edit::Opened(object)), .. } => Some(Ok(object)),
            member => Some(self.value(&member))
                .filter(|value| !value.is_null())
                .map(|value| value.to_object().ok_or(())),
        }
    }

    /// Whether a member is an array. Unlike [`Object::get`], this never writes out one that was edited.
    pub(crate) fn has_array(&self, key: &str) -> bool {
        let is_opened = |member: &Member| matches!(member.edit, Some(Edit::Opened(_)));
        self.position(key)
            .map(|index| &self.members[index])
            .is_some_and(|member| !is_opened(member) && self.value(member).as_bytes().starts_with(b"["))
    }

    /// The members in order.
    pub fn iter(&self) -> impl Iterator<Item = (Cow<'_, str>, Json)> {
        self.members.iter().map(|member| (member.key(&self.source), self.value(member)))
    }

    /// The first of `keys` that occurs more than once.
    pub fn repeated<'k>(&self, keys: &[&'k str]) -> Option<&'k str> {
        const FEW: usize = 16;
        let fingerprints_differ = |(index, member): (usize, &Member)| {
            self.members[..index].iter().all(|earlier| earlier.fingerprint != member.fingerprint)
        };
        if self.members.len() <= FEW && self.members.iter().enumerate().all(fingerprints_differ) {
            return None;
        }
        keys.iter()
            .copied()
            .find(|key| self.position(key).is_some_and(|last| self.position_before(last, key).is_some()))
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

    /// Enough room for its JSON, unless an added key needs escapes.
    #[doc(hidden)]
    pub fn size_hint(&self) -> usize {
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

    pub(crate) fn write(&self, out: &mut impl Output) {
        if !self.edited && !self.source.is_empty() {
            return out.part_of(&self.source, 0..self.source.len());
        }
        out.text().push(b'{');
        for (index, member) in self.members.iter().enumerate() {
            if index > 0 {
                out.text().push(b',');
            }
            match (&member.origin, &member.edit) {
                (Origin::Source { span, .. }, None) => out.part_of(&self.source, span.whole.clone()),
                (Origin::Source { span, .. }, Some(edit)) => {
                    out.part_of(&self.source, span.whole.start..span.value.start);
                    edit.write(out);
                    out.part_of(&self.source, span.value.end..span.whole.end);
                }
                (Origin::Added(key), edit) => {
                    write_string(out.text(), key);
                    out.text().push(b':');
                    edit.iter().for_each(|edit| edit.write(out));
                }
            }
        }
        out.text().push(b'}');
    }

    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        self.position_before(self.members.len(), key)
    }

    #[inline]
    fn position_before(&self, end: usize, key: &str) -> Option<usize> {
        let fingerprint = Fingerprint::of(key.as_bytes());
        self.members[..end].iter().rposition(|member| {
            member.fingerprint == fingerprint
                && (fingerprint.is_whole_key() || member.has_key(&self.source, key))
        })
    }

    /// Drops the earlier members with the key of the `last`, and returns where that one is then.
    fn keep_only(&mut self, last: usize, key: &str) -> usize {
        if self.position_before(last, key).is_none() {
            return last;
        }
        let (before, mut index) = (self.members.len(), 0);
        self.members.retain(|member| {
            index += 1;
            index > last || !member.has_key(&self.source, key)
        });
        last - (before - self.members.len())
    }

    fn remove_member(&mut self, key: &str) -> Option<Member> {
        let index = self.keep_only(self.position(key)?, key);
        self.edited = true;
        Some(self.members.remove(index))
    }

    fn put(&mut self, key: Cow<'static, str>, edit: Edit) {
        self.edited = true;
        match self.position(&key).map(|last| self.keep_only(last, &key)) {
            Some(index) => self.members[index].edit = Some(edit),
            None => self.members.push(Member::added(key, edit)),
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

/// Scans the object at `start` of the part of `source` that begins at `base`, in the offsets of that part.
///
/// It calls itself only as deep as `opened` is long.
fn find_members(
    source: &Bytes,
    base: usize,
    start: usize,
    max_depth: usize,
    opened: Opened,
    members: &mut Vec<Member>,
) -> Scanned {
    let part = &source[base..];
    let scan_value = |key: &Key, at: usize| {
        let (escaped, key) = (key.has_escapes, &part[key.span.clone()]);
        let fingerprint =
            if escaped { Fingerprint::of(unescape(key).as_bytes()) } else { Fingerprint::of(key) };
        let is_named = |(keys, _): &(&&[&str], _)| keys.iter().any(|named| named.as_bytes() == key);
        let Some((_, below)) =
            opened.split_first().filter(|level| part.get(at) == Some(&b'{') && is_named(level))
        else {
            return Ok((scan::skip_value(part, at, max_depth - 1)?, (fingerprint, escaped, None)));
        };
        let mut members = Vec::new();
        let length = find_members(source, base + at, 0, max_depth - 1, below, &mut members)
            .map_err(|error| error.in_part_at(at))?;
        let object = Object { source: source.slice(base + at..base + at + length), members, edited: false };
        Ok((at + length, (fingerprint, escaped, Some(Edit::Opened(object)))))
    };
    scan::members(part, start, scan_value, |span, (fingerprint, escaped, edit)| {
        members.push(Member { fingerprint, origin: Origin::Source { span, escaped }, edit });
    })
}

impl Member {
    fn added(key: Cow<'static, str>, edit: Edit) -> Member {
        Member { fingerprint: Fingerprint::of(key.as_bytes()), origin: Origin::Added(key), edit: Some(edit) }
    }

    #[inline]
    fn has_key(&self, source: &[u8], key: &str) -> bool {
        match &self.origin {
            Origin::Source { span, escaped: false } => {
                span.key.len() == key.len() && source[span.key.clone()] == *key.as_bytes()
            }
            Origin::Source { .. } => self.key(source) == key,
            Origin::Added(added) => added == key,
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
    fn write(&self, out: &mut impl Output) {
        match self {
            Edit::Replaced(value) => value.write(out),
            Edit::Opened(object) => object.write(out),
        }
    }
}

/// Collects members without looking for repeated keys, in linear time.
impl FromIterator<(String, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (String, Json)>>(members: I) -> Object {
        let member = |(key, value)| Member::added(Cow::Owned(key), Edit::Replaced(value));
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
