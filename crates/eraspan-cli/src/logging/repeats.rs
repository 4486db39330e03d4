//! Counts the repeats of a warning in place of logging them. Does no I/O and reads no clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(10);
/// How often the same text is logged in one window.
const LOGGED_COPIES: u64 = 5;
/// Further texts in one window are not counted, and so are all logged.
const MAX_TEXTS: usize = 500;
const MAX_TEXT_BYTES: usize = 2_000;

#[derive(Default)]
pub struct Repeats {
    window_end: Option<Instant>,
    counts: BTreeMap<String, u64>,
    has_left_out: bool,
}

impl Repeats {
    /// Counts a warning, and tells whether it should be logged.
    pub fn admit(&mut self, text: &str, now: Instant) -> bool {
        // A window in which some were left out lasts until those have been reported.
        if !self.has_left_out && self.window_end.is_none_or(|end| end <= now) {
            *self = Repeats { window_end: Some(now + WINDOW), ..Repeats::default() };
        }
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        if self.counts.len() == MAX_TEXTS && !self.counts.contains_key(text) {
            return true;
        }
        let count = self.counts.entry(text.to_owned()).or_default();
        *count += 1;
        self.has_left_out |= *count > LOGGED_COPIES;
        *count <= LOGGED_COPIES
    }

    /// When [`Repeats::end_window`] should be called, if any warning was left out.
    pub fn report_at(&self) -> Option<Instant> {
        self.window_end.filter(|_| self.has_left_out)
    }

    /// Gives each text that was left out, and how often.
    pub fn end_window(&mut self) -> Vec<(String, u64)> {
        let repeated = std::mem::take(self).counts.into_iter().filter(|(_, count)| *count > LOGGED_COPIES);
        repeated.map(|(text, count)| (text, count - LOGGED_COPIES)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_copy_of_a_warning_is_logged_or_counted_and_others_are_not_affected() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        assert_eq!((0..100).filter(|_| repeats.admit("again", now)).count(), 5);
        assert!(repeats.admit("other", now));
        assert_eq!(repeats.report_at(), Some(now + WINDOW));
        assert_eq!(repeats.end_window(), [("again".to_owned(), 95)]);
        assert!(repeats.admit("again", now + WINDOW));
    }

    #[test]
    fn a_rare_warning_is_always_logged() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        assert!((0..100).all(|window| repeats.admit("again", now + WINDOW * window)));
        assert_eq!(repeats.report_at(), None);
    }
}
