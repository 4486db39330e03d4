//! A validating scan without recursion, which finds where values end and builds nothing.

use std::fmt;
use std::ops::Range;

/// Why some bytes are not the JSON that was expected. It never quotes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    expected: &'static str,
    offset: usize,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected {} at byte {}", self.expected, self.offset)
    }
}

impl std::error::Error for SyntaxError {}

/// How deep a document from outside may nest.
pub(super) const MAX_DEPTH: usize = 10_000;
const TOO_DEEP: &str = "at most 10000 levels of nesting";
/// For what was checked before, and may since have been wrapped.
pub(super) const ANY_DEPTH: usize = usize::MAX;

/// The offset just past what was scanned.
type Scanned = Result<usize, SyntaxError>;

fn expected<T>(expected: &'static str, offset: usize) -> Result<T, SyntaxError> {
    Err(SyntaxError { expected, offset })
}

/// Checks that `bytes` are UTF-8 and hold exactly what `scan` accepts, and returns its span.
pub(super) fn document(
    bytes: &[u8],
    scan: impl FnOnce(usize) -> Scanned,
) -> Result<Range<usize>, SyntaxError> {
    if let Err(error) = simdutf8::compat::from_utf8(bytes) {
        return expected("UTF-8", error.valid_up_to());
    }
    let start = skip_space(bytes, 0);
    let end = scan(start)?;
    match skip_space(bytes, end) {
        rest if rest == bytes.len() => Ok(start..end),
        rest => expected("the end of the message", rest),
    }
}

#[inline]
pub(crate) fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = bytes.get(at) {
        at += 1;
    }
    at
}

/// Where one member of an object lies. `whole` is all between its two delimiters.
#[derive(Clone, Debug)]
pub(super) struct MemberSpan {
    pub whole: Range<usize>,
    pub key: Range<usize>,
    pub value: Range<usize>,
}

pub(super) fn members(
    bytes: &[u8],
    at: usize,
    max_depth: usize,
    mut found: impl FnMut(MemberSpan),
) -> Scanned {
    if bytes.get(at) != Some(&b'{') {
        return expected("an object", at);
    }
    let mut start = at + 1;
    let first = skip_space(bytes, start);
    if bytes.get(first) == Some(&b'}') {
        return Ok(first + 1);
    }
    loop {
        let (key, value_start) = skip_key(bytes, skip_space(bytes, start))?;
        let value_end = skip_value(bytes, value_start, max_depth - 1)?;
        let end = skip_space(bytes, value_end);
        found(MemberSpan { whole: start..end, key, value: value_start..value_end });
        match bytes.get(end) {
            Some(b',') => start = end + 1,
            Some(b'}') => return Ok(end + 1),
            _ => return expected("`,` or `}`", end),
        }
    }
}

pub(super) fn elements(bytes: &[u8], at: usize, mut found: impl FnMut(Range<usize>)) -> Scanned {
    if bytes.get(at) != Some(&b'[') {
        return expected("an array", at);
    }
    let mut start = skip_space(bytes, at + 1);
    if bytes.get(start) == Some(&b']') {
        return Ok(start + 1);
    }
    loop {
        let value_end = skip_value(bytes, start, ANY_DEPTH)?;
        found(start..value_end);
        let end = skip_space(bytes, value_end);
        match bytes.get(end) {
            Some(b',') => start = skip_space(bytes, end + 1),
            Some(b']') => return Ok(end + 1),
            _ => return expected("`,` or `]`", end),
        }
    }
}

/// One bit per open container, set for an object. Ordinary depths allocate nothing.
#[derive(Default)]
struct Nesting {
    depth: usize,
    bits: u64,
    spilled: Vec<u64>,
}

impl Nesting {
    fn open(&mut self, object: bool) {
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.spilled.push(self.bits);
        }
        self.bits = self.bits << 1 | u64::from(object);
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.bits >>= 1;
        if self.depth.is_multiple_of(64) {
            self.bits = self.spilled.pop().unwrap_or(0);
        }
    }

    fn in_object(&self) -> bool {
        self.bits & 1 == 1
    }
}

pub(super) fn skip_value(bytes: &[u8], mut at: usize, max_depth: usize) -> Scanned {
    let mut nesting = Nesting::default();
    loop {
        at = match bytes.get(at) {
            Some(b'"') => skip_string(bytes, at)?,
            Some(b'{' | b'[') if nesting.depth == max_depth => return expected(TOO_DEEP, at),
            Some(&open @ (b'{' | b'[')) => {
                let object = open == b'{';
                let first = skip_space(bytes, at + 1);
                if bytes.get(first) != Some(if object { &b'}' } else { &b']' }) {
                    nesting.open(object);
                    at = if object { skip_key(bytes, first)?.1 } else { first };
                    continue;
                }
                first + 1
            }
            Some(b'-' | b'0'..=b'9') => skip_number(bytes, at)?,
            Some(b't') => skip_word(bytes, at, b"true")?,
            Some(b'f') => skip_word(bytes, at, b"false")?,
            Some(b'n') => skip_word(bytes, at, b"null")?,
            _ => return expected("a JSON value", at),
        };
        at = loop {
            if nesting.depth == 0 {
                return Ok(at);
            }
            at = skip_space(bytes, at);
            match (bytes.get(at), nesting.in_object()) {
                (Some(b','), true) => break skip_key(bytes, skip_space(bytes, at + 1))?.1,
                (Some(b','), false) => break skip_space(bytes, at + 1),
                (Some(b'}'), true) | (Some(b']'), false) => nesting.close(),
                (_, true) => return expected("`,` or `}`", at),
                (_, false) => return expected("`,` or `]`", at),
            }
            at += 1;
        };
    }
}

/// Returns the key's span without its quotes, and where its value starts.
#[inline]
fn skip_key(bytes: &[u8], at: usize) -> Result<(Range<usize>, usize), SyntaxError> {
    if bytes.get(at) != Some(&b'"') {
        return expected("a quoted key", at);
    }
    let end = skip_string(bytes, at)?;
    let colon = skip_space(bytes, end);
    if bytes.get(colon) != Some(&b':') {
        return expected("`:`", colon);
    }
    Ok((at + 1..end - 1, skip_space(bytes, colon + 1)))
}

fn skip_word(bytes: &[u8], at: usize, word: &[u8]) -> Scanned {
    if bytes[at..].starts_with(word) { Ok(at + word.len()) } else { expected("a JSON value", at) }
}

fn skip_number(bytes: &[u8], mut at: usize) -> Scanned {
    let digits = |from: usize| match bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => expected("a digit", from),
        count => Ok(from + count),
    };
    at += usize::from(bytes.get(at) == Some(&b'-'));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

/// `at` is the opening quote.
#[inline]
pub(crate) fn skip_string(bytes: &[u8], mut at: usize) -> Scanned {
    at += 1;
    loop {
        at += plain_run(&bytes[at..]);
        at += match bytes[at..] {
            [b'"', ..] => return Ok(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\', ..] => return expected("a valid escape", at),
            [] => return expected("a closing quote", at),
            _ => return expected("an escape for a control character", at),
        };
    }
}

fn is_special(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

/// How many leading bytes stand for themselves in a string.
#[inline]
pub(super) fn plain_run(bytes: &[u8]) -> usize {
    const BLOCK: usize = 64;
    let mut run = plain_words(&bytes[..bytes.len().min(BLOCK)]);
    if run < BLOCK {
        return run;
    }
    // With no early exit inside a block, the compiler tests it with vector instructions.
    for block in bytes[run..].as_chunks::<BLOCK>().0 {
        if block.iter().fold(0, |any, &byte| any | u8::from(is_special(byte))) != 0 {
            break;
        }
        run += BLOCK;
    }
    run + plain_words(&bytes[run..])
}

/// [`plain_run`], eight bytes at a time.
#[inline]
fn plain_words(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the high bit of the first byte that is below `limit`; later bits may be wrong.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let special = below(word, 0x20) | equal(word, b'"') | equal(word, b'\\');
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| !is_special(byte)).count()
}
