//! Counts the log lines that stderr did not take, which the metrics show even while the log cannot.

use std::sync::atomic::AtomicU64;

pub struct DroppedLines {
    pub audit: AtomicU64,
    /// All lines but those of the audit log.
    pub log: AtomicU64,
}

/// The program that writes the log adds to these.
pub static DROPPED_LINES: DroppedLines = DroppedLines { audit: AtomicU64::new(0), log: AtomicU64::new(0) };
