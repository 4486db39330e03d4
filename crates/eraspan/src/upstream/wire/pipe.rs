//! A server at the other end of two byte streams.

use std::io;
use std::sync::Arc;

use eraspan_proto::framing::{self, Frame};
use tokio::io::AsyncRead;

use super::Wire;
use crate::ErrorKind;
use crate::outbox::Outbox;
use crate::pipe::{LineReader, write_lines};
use crate::upstream::connection::OwnedLine;
use crate::upstream::context::Context;
use crate::upstream::line::Line;
use crate::upstream::options::Streams;

pub(in crate::upstream) fn open_streams(context: &Arc<Context>, (input, output): Streams) -> OwnedLine {
    let outbox = Arc::new(Outbox::default());
    let line = Line::new(context, Wire::Pipe(outbox.clone()));
    let owned = OwnedLine(line.clone());
    context.tasks.spawn(async move {
        let ended = tokio::select! {
            ended = read_lines(&line, input) => ended,
            ended = write_lines(&outbox, output) => ended,
            () = line.closed.cancelled() => return line.close(line.context.stopped()),
        };
        let why = ended.map_or_else(
            |error| format!("its connection broke: {error}"),
            |()| "it closed its connection".into(),
        );
        line.close(line.context.error(ErrorKind::Unreachable, why));
    });
    owned
}

/// Passes on each line until the stream ends.
pub(super) async fn read_lines(line: &Arc<Line>, input: impl AsyncRead + Unpin) -> io::Result<()> {
    let mut lines = LineReader::new(input, line.context.options.max_message_bytes);
    while lines.read(|frame| receive(line, frame)).await? {}
    Ok(())
}

fn receive(line: &Arc<Line>, frame: Frame) {
    // A banner or a log line is worth quoting. What looks like a message may hold a payload, and is not.
    let stray = frame.as_ref().ok().filter(|text| !text.trim_ascii_start().starts_with(b"{")).cloned();
    match (framing::parse(frame), stray) {
        (Err(_), Some(text)) => {
            let text = line.context.excerpt(text.split(|byte| *byte == b'{').next().unwrap_or_default());
            line.complain(format!("a line on its stdout is no JSON-RPC and was skipped: \"{text:.100}\"; it should log to stderr"));
        }
        (payload, _) => line.receive(payload, None),
    }
}
