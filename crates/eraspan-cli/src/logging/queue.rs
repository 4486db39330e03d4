//! The log lines that wait for stderr. Does no I/O.

use std::collections::VecDeque;

/// Counted for each line, so that short ones are bounded too.
const OVERHEAD: usize = 64;

/// Each kind of line has room of its own, so no flood of warnings can push out an audit line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ordinary,
    Audit,
    /// Says what was dropped.
    Loss,
}

impl Kind {
    fn room(self) -> usize {
        match self {
            Kind::Ordinary => 1 << 20,
            Kind::Audit => 8 << 20,
            Kind::Loss => 64 << 10,
        }
    }
}

#[derive(Default)]
pub struct Queue {
    lines: VecDeque<(Kind, Vec<u8>)>,
    bytes: [usize; Kind::Loss as usize + 1],
}

impl Queue {
    /// Queues a line, and tells whether there was room.
    pub fn push(&mut self, kind: Kind, line: &[u8]) -> bool {
        let bytes = &mut self.bytes[kind as usize];
        let has_room = *bytes < kind.room();
        if has_room {
            *bytes += line.len() + OVERHEAD;
            // At the exit, a slow reader may never get to the end of the queue.
            match kind {
                Kind::Loss => self.lines.push_front((kind, line.to_vec())),
                _ => self.lines.push_back((kind, line.to_vec())),
            }
        }
        has_room
    }

    pub fn pop(&mut self) -> Option<(Kind, Vec<u8>)> {
        let (kind, line) = self.lines.pop_front()?;
        self.bytes[kind as usize] -= line.len() + OVERHEAD;
        Some((kind, line))
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_other_lines_leaves_room_for_audit_lines_and_the_order_is_kept() {
        let mut queue = Queue::default();
        assert!(queue.push(Kind::Audit, b"first"));
        while queue.push(Kind::Ordinary, b"noise") {}
        assert!(queue.push(Kind::Audit, b"last"));
        let mut lines: Vec<_> = std::iter::from_fn(|| queue.pop()).map(|(_, line)| line).collect();
        lines.dedup();
        assert_eq!(lines, [&b"first"[..], b"noise", b"last"]);
        assert!(queue.push(Kind::Ordinary, b"later"));
    }
}
