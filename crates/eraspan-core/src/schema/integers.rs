//! Rewrites whole numbers such as `5.0` and `1e3` as integers. JSON Schema counts them as integers, and serde does not.

use crate::Json;

/// No integer type has more digits.
const MAX_DIGITS: usize = 39;

/// The same value with every whole number written as an integer. There is none if nothing had to change.
///
/// It works on the digits, because a detour through `f64` would round large numbers.
pub(super) fn with_plain_integers(json: &Json) -> Option<Json> {
    let text = std::str::from_utf8(json.as_bytes()).ok()?;
    let (mut rewritten, mut copied) = (String::new(), 0);
    let (mut at, mut is_in_string) = (0, false);
    while let Some(&byte) = text.as_bytes().get(at) {
        let mut length = 1;
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => length = 2,
            b'-' | b'0'..=b'9' if !is_in_string => {
                length = text[at..].bytes().take_while(|byte| b"+-.eE0123456789".contains(byte)).count();
                if let Some(integer) = as_integer(&text[at..at + length]) {
                    rewritten.push_str(&text[copied..at]);
                    rewritten.push_str(&integer);
                    copied = at + length;
                }
            }
            _ => {}
        }
        at += length;
    }
    if copied == 0 { None } else { Json::parse(rewritten + &text[copied..]).ok() }
}

/// The integer that a number with a fraction or an exponent equals.
fn as_integer(number: &str) -> Option<String> {
    if !number.contains(['.', 'e', 'E']) && number != "-0" {
        return None;
    }
    let (sign, unsigned) = number.split_at(usize::from(number.starts_with('-')));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches('0');
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some("0".into());
    }
    let zeros = (digits.len() - significant.len()).checked_add_signed(exponent.parse().ok()?)?;
    let zeros = zeros.checked_sub(fraction.len())?;
    (significant.len().saturating_add(zeros) <= MAX_DIGITS)
        .then(|| format!("{sign}{significant}{}", "0".repeat(zeros)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rewritten(text: &str) -> Option<String> {
        with_plain_integers(&Json::parse(text.to_owned()).unwrap()).map(|json| json.to_string())
    }

    #[test]
    fn only_whole_numbers_change() {
        let text = r#"{"1.0":[5.0,-1.5e1,2.5,-0.0,1E+3,120e-1,1e-1,1e99,7,true],"é\"2.0":"\\"}"#;
        let expected = r#"{"1.0":[5,-15,2.5,0,1000,12,1e-1,1e99,7,true],"é\"2.0":"\\"}"#;
        assert_eq!(rewritten(text).unwrap(), expected);
        assert_eq!(rewritten(r#"[1, 2.5, "3.0", 1e99999999999999999999]"#), None);
    }

    proptest! {
        #[test]
        fn an_integer_comes_back_exactly_from_any_spelling(value: i128, zeros in 1..5_usize) {
            let padding = "0".repeat(zeros);
            prop_assume!(value != 0);
            for spelling in [format!("{value}.{padding}"), format!("{value}{padding}e-{zeros}")] {
                prop_assert_eq!(rewritten(&spelling), Some(value.to_string()));
            }
            prop_assert_eq!(rewritten(&format!("{value}.{padding}1")), None);
        }

        #[test]
        fn no_text_is_touched(text in r#"[0-9.e"\\é-]{0,12}"#) {
            let json = Json::from(text);
            prop_assert_eq!(rewritten(&format!("[{json},1.0]")), Some(format!("[{json},1]")));
        }
    }
}
