//! Scans the inside of a string 64 bytes at a time, so that text full of escapes costs no branch for each.
//!
//! Each block becomes masks with one bit for each byte, and arithmetic on them finds the escaped bytes. The method is
//! that of Langdale and Lemire, "Parsing Gigabytes of JSON per Second".

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

const BLOCK: usize = 64;

/// Skips what is valid from `at`, which lies in a string and in no escape.
///
/// It stops at the closing quote, at the first fault, or before the last incomplete block, and never inside an escape.
/// So the bytewise scanner can go on from there, and it alone words the errors.
pub(super) fn skip_blocks(bytes: &[u8], at: usize) -> usize {
    dispatch!(Level::new(), simd => skip_blocks_with(simd, bytes, at))
}

#[inline(always)]
fn skip_blocks_with<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> usize {
    // 1 if the last block ended with a backslash that escapes this block's first byte.
    let mut carry = 0;
    for block in bytes[at..].as_chunks::<BLOCK>().0 {
        let block = u8x64::from_slice(simd, block);
        let (quotes, backslashes) = (block.simd_eq(b'"'), block.simd_eq(b'\\'));
        let quotes_and_controls = quotes | block.simd_lt(0x20);
        if carry == 0 && !(quotes_and_controls | backslashes).any_true() {
            at += BLOCK;
            continue;
        }
        let escaped;
        (escaped, carry) = escaped_bytes(backslashes.to_bitmask(), carry);
        let stops = quotes_and_controls.to_bitmask() & !escaped;
        let before_stop = stops.wrapping_sub(1) & !stops;
        let common = quotes | backslashes | block.simd_eq(b'n') | block.simd_eq(b't') | block.simd_eq(b'r');
        let mut unchecked = escaped & before_stop & !common.to_bitmask();
        while unchecked != 0 {
            let backslash = at + unchecked.trailing_zeros() as usize - 1;
            if escape_length(&bytes[backslash..]).is_none() {
                return backslash;
            }
            unchecked &= unchecked - 1;
        }
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += BLOCK;
    }
    // This may be among the digits of a `\u`, which have been checked and are plain characters to the caller.
    at - carry as usize
}

/// The bytes that a backslash escapes, and the carry for the next block.
#[inline(always)]
fn escaped_bytes(backslashes: u64, carry: u64) -> (u64, u64) {
    const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let backslashes = backslashes & !carry;
    // In a run of backslashes every second one begins an escape. The subtraction borrows through each run that begins
    // on an even bit, so what is left marks those backslashes, and the byte after the run if the last one escapes it.
    let marks = (backslashes << 1 | ODD_BITS).wrapping_sub(backslashes) ^ ODD_BITS;
    (marks ^ (backslashes | carry), (marks & backslashes) >> 63)
}

/// The length of the escape with which `bytes` begin, if it is valid.
#[inline(always)]
pub(super) fn escape_length(bytes: &[u8]) -> Option<usize> {
    match *bytes {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => Some(6),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::scan::{finish_string, skip_string};
    use super::*;

    const VALID: [&str; 11] =
        ["a", "n", "u", "é", r"\\", r#"\""#, r"\n", r"\/", r"\b", r"\u00e9", "plain text "];
    const ENDING: [&str; 8] = ["\"", "\\", "\n", "\0", r"\u12", r"\u12g4", r"\x", "\\\n"];

    /// The levels that this processor can run, from its best to the one that every such processor has.
    fn levels() -> [Level; 2] {
        [Level::new(), Level::baseline()]
    }

    fn assert_agrees_with_the_plain_scanner(inside: &str) {
        let bytes = format!("\"{inside}").into_bytes();
        let plain = finish_string(&bytes, 1);
        assert_eq!(skip_string(&bytes, 0), plain, "{inside}");
        for level in levels() {
            let skipped = dispatch!(level, simd => skip_blocks_with(simd, &bytes, 1));
            assert_eq!(finish_string(&bytes, skipped), plain, "{inside}");
        }
    }

    #[test]
    fn every_escape_and_fault_is_read_alike_at_every_place_in_a_block() {
        for (place, piece) in
            (0..2 * BLOCK).flat_map(|place| VALID.iter().chain(&ENDING).map(move |piece| (place, piece)))
        {
            assert_agrees_with_the_plain_scanner(&format!(
                "{}{piece}{}\"",
                "a".repeat(place),
                "z".repeat(2 * BLOCK)
            ));
        }
    }

    #[test]
    fn a_quote_ends_the_string_only_after_an_even_run_of_backslashes() {
        for (place, run) in (0..BLOCK).flat_map(|place| (0..2 * BLOCK + 2).map(move |run| (place, run))) {
            let inside = format!("{}{}\"{}\"", "a".repeat(place), "\\".repeat(run), "z".repeat(BLOCK));
            assert_agrees_with_the_plain_scanner(&inside);
        }
    }

    #[test]
    fn the_blocks_of_a_valid_string_are_all_skipped() {
        let inside = VALID.concat().repeat(20);
        assert_eq!(skip_blocks(format!("{inside}\"{}", " ".repeat(BLOCK)).as_bytes(), 0), inside.len());
    }

    proptest! {
        #[test]
        fn any_string_ends_or_fails_where_it_does_for_the_plain_scanner(
            pieces in prop::collection::vec(
                prop_oneof![100 => prop::sample::select(&VALID[..]), 1 => prop::sample::select(&ENDING[..])],
                0..200,
            )
        ) {
            assert_agrees_with_the_plain_scanner(&pieces.concat());
        }
    }
}
