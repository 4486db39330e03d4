//! A validating scan without recursion, which finds where values end and builds nothing.

use std::fmt;
use std::ops::Range;

use super::string_blocks::{escape_length, skip_blocks};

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

impl SyntaxError {
    /// The same error of a part that begins at `start`, in the offsets of the whole.
    pub(super) fn in_part_at(self, start: usize) -> SyntaxError {
        SyntaxError { offset: start + self.offset, ..self }
    }
}

/// How deep a document from outside may nest.
pub(super) const MAX_DEPTH: usize = 10_000;
const TOO_DEEP: &str = "at most 10000 levels of nesting";
/// For what was checked before, and may since have been wrapped.
pub(super) const ANY_DEPTH: usize = usize::MAX;

/// The offset just past what was scanned.
pub(super) type Scanned = Result<usize, SyntaxError>;

fn expected<T>(expected: &'static str, offset: usize) -> Result<T, SyntaxError> {
    Err(SyntaxError { expected, offset })
}

/// Checks that `bytes` are UTF-8 and hold exactly what `scan` accepts, and returns its span.
pub(super) fn document(
    bytes: &[u8],
    scan: impl FnOnce(usize) -> Scanned,
) -> Result<Range<usize>, SyntaxError> {
    // The first check is faster, and only the second says where the fault is.
    if simdutf8::basic::from_utf8(bytes).is_err()
        && let Err(error) = simdutf8::compat::from_utf8(bytes)
    {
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

/// A member's key, without its quotes.
pub(super) struct Key {
    pub span: Range<usize>,
    pub has_escapes: bool,
}

/// `scan_value` gets a key and where its value starts. It returns where that ends, and something for `found`.
#[inline]
pub(super) fn members<T>(
    bytes: &[u8],
    at: usize,
    mut scan_value: impl FnMut(&Key, usize) -> Result<(usize, T), SyntaxError>,
    mut found: impl FnMut(MemberSpan, T),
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
        let (value_end, scanned) = scan_value(&key, value_start)?;
        let end = skip_space(bytes, value_end);
        found(MemberSpan { whole: start..end, key: key.span, value: value_start..value_end }, scanned);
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

#[inline]
pub(super) fn skip_value(bytes: &[u8], at: usize, max_depth: usize) -> Scanned {
    if bytes.get(at) == Some(&b'"') { skip_string(bytes, at) } else { skip_nested(bytes, at, max_depth) }
}

fn skip_nested(bytes: &[u8], mut at: usize, max_depth: usize) -> Scanned {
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

/// Returns the key, and where its value starts.
#[inline(always)]
fn skip_key(bytes: &[u8], at: usize) -> Result<(Key, usize), SyntaxError> {
    if bytes.get(at) != Some(&b'"') {
        return expected("a quoted key", at);
    }
    let plain_end = at + 1 + plain_run(&bytes[at + 1..]);
    let has_escapes = bytes.get(plain_end) != Some(&b'"');
    let end = if has_escapes { skip_string(bytes, at)? } else { plain_end + 1 };
    let colon = skip_space(bytes, end);
    if bytes.get(colon) != Some(&b':') {
        return expected("`:`", colon);
    }
    Ok((Key { span: at + 1..end - 1, has_escapes }, skip_space(bytes, colon + 1)))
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

/// Most strings end within this many bytes and have no escape, and vector instructions would cost them more.
const SHORT_STRING: usize = 96;

/// `at` is the opening quote.
pub(crate) fn skip_string(bytes: &[u8], at: usize) -> Scanned {
    let rest = &bytes[at + 1..];
    let at = at + 1 + plain_run(&rest[..rest.len().min(SHORT_STRING)]);
    if bytes.get(at) == Some(&b'"') { Ok(at + 1) } else { finish_string(bytes, skip_blocks(bytes, at)) }
}

/// The plain scanner, which goes from one escape to the next. `at` lies in a string and in no escape.
pub(super) fn finish_string(bytes: &[u8], mut at: usize) -> Scanned {
    loop {
        at += plain_run(&bytes[at..]);
        at += match bytes.get(at) {
            Some(b'"') => return Ok(at + 1),
            Some(b'\\') => match escape_length(&bytes[at..]) {
                Some(length) => length,
                None => return expected("a valid escape", at),
            },
            Some(_) => return expected("an escape for a control character", at),
            None => return expected("a closing quote", at),
        };
    }
}

#[inline]
fn is_special(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

const BLOCK: usize = 64;

/// How many leading bytes stand for themselves in a string.
#[inline(always)]
pub(super) fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the high bit of the first byte that is below `limit`; later bits may be wrong.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let plain_bytes = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        // With one bit flipped, the quote comes right after the control characters.
        let special = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
        (special != 0).then(|| special.trailing_zeros() as usize / 8)
    };
    let mut run = 0;
    while let Some(word) = bytes.get(run..).and_then(<[u8]>::first_chunk) {
        if let Some(plain) = plain_bytes(word) {
            return run + plain;
        }
        run += 8;
        if run == 2 * BLOCK {
            run += plain_blocks(&bytes[run..]);
        }
    }
    match bytes.last_chunk() {
        // It overlaps bytes that are known to be plain.
        Some(word) => bytes.len() - 8 + plain_bytes(word).unwrap_or(8),
        None => bytes.iter().take_while(|&&byte| !is_special(byte)).count(),
    }
}

/// [`plain_run`] in whole blocks. With no early exit inside one, the compiler tests it with vector instructions.
#[inline(never)]
fn plain_blocks(bytes: &[u8]) -> usize {
    let is_plain =
        |block: &&[u8; BLOCK]| block.iter().fold(0, |any, &byte| any | u8::from(is_special(byte))) == 0;
    bytes.as_chunks().0.iter().take_while(is_plain).count() * BLOCK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_in_every_place_ends_a_run_as_it_does_bytewise() {
        for (place, byte) in (0..300).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut bytes = [b'#'; 300];
            bytes[place] = byte;
            assert_eq!(
                plain_run(&bytes),
                if is_special(byte) { place } else { bytes.len() },
                "{byte} at {place}"
            );
        }
    }
}
