//! Decodes a gzip body in small steps, so that its reader's size limit holds however far the body expands.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;

/// So much input gives at most about 1 MiB.
const STEP_BYTES: usize = 1 << 10;

pub(super) struct Gzip {
    decoder: MultiGzDecoder<Vec<u8>>,
    pub unread: Bytes,
    /// Whether the last step has not been followed by a turn for other tasks yet.
    pub must_yield: bool,
}

fn broken(error: io::Error) -> io::Error {
    super::malformed(format_args!("its gzip body cannot be decoded ({error})"))
}

impl Gzip {
    pub fn new() -> Gzip {
        Gzip { decoder: MultiGzDecoder::new(Vec::new()), unread: Bytes::new(), must_yield: false }
    }

    /// Decodes some of what is unread, which may give nothing yet.
    pub fn step(&mut self) -> io::Result<Bytes> {
        let input = self.unread.split_to(self.unread.len().min(STEP_BYTES));
        self.decoder.write_all(&input).and_then(|()| self.decoder.flush()).map_err(broken)?;
        self.must_yield = !self.unread.is_empty();
        Ok(std::mem::take(self.decoder.get_mut()).into())
    }

    /// Fails if the body was cut short, or its checksum is wrong.
    pub fn finish(self) -> io::Result<Bytes> {
        self.decoder.finish().map(Bytes::from).map_err(broken)
    }
}
