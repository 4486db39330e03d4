//! What the servers did, in one file that they all append to.
//!
//! A record is one unbuffered write, which the kernel keeps when its writer is killed. The file lasts for one run.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Ran,
    /// A modern server got the retry that answers its question.
    Answered,
    Cancelled,
    /// The tools were listed. It belongs to no call.
    Listed,
}

/// By discriminant, which is a record's low two bits. The rest is the call's number.
const EVENTS: [Event; 4] = [Event::Ran, Event::Answered, Event::Cancelled, Event::Listed];

pub struct Journal(File);

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(path)?))
    }

    pub fn record(&self, call: u64, event: Event) -> Result<()> {
        (&self.0).write_all(&(call << 2 | event as u64).to_le_bytes()).context("could not write the journal")
    }
}

pub fn read(path: &Path) -> Result<Vec<(u64, Event)>> {
    let bytes = std::fs::read(path).context("could not read the journal")?;
    let records = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
    Ok(records.map(|record| (record >> 2, EVENTS[(record & 3) as usize])).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_several_writers_can_be_read_while_they_live() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let writers = [Journal::open(file.path()).unwrap(), Journal::open(file.path()).unwrap()];
        let records: Vec<_> = (1_000_000..).zip(EVENTS).collect();
        for (writer, (call, event)) in writers.iter().cycle().zip(&records) {
            writer.record(*call, *event).unwrap();
        }
        assert_eq!(read(file.path()).unwrap(), records);
    }
}
