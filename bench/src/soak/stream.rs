//! The messages of one response, as they arrive.

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;

use super::client::Broken;
use super::message::Message;

pub struct Stream {
    body: Incoming,
    is_events: bool,
    unread: Vec<u8>,
    /// The id of the last event that was taken.
    pub last_event: Option<String>,
}

impl Stream {
    pub fn new(response: Response<Incoming>) -> Self {
        let content_type = response.headers().get(CONTENT_TYPE);
        let is_events = content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream"));
        Self { body: response.into_body(), is_events, unread: Vec::new(), last_event: None }
    }

    pub async fn next(&mut self) -> Result<Option<Message>> {
        self.next_text().await?.as_deref().map(Message::parse).transpose()
    }

    /// The data of the next event, or the whole of a body that has no events.
    pub async fn next_text(&mut self) -> Result<Option<String>> {
        loop {
            if let Some(data) = self.take_event()? {
                return Ok(Some(data));
            }
            let Some(frame) = self.body.frame().await else { break };
            if let Some(data) = frame.context(Broken)?.data_ref() {
                self.unread.extend_from_slice(data);
            }
        }
        let rest = String::from_utf8(std::mem::take(&mut self.unread))?;
        ensure!(!self.is_events || rest.is_empty(), "a stream ended inside the event {rest:?}");
        Ok((!rest.is_empty()).then_some(rest))
    }

    /// Events with no data only prime the stream or keep it alive.
    fn take_event(&mut self) -> Result<Option<String>> {
        while self.is_events
            && let Some(length) = self.unread.windows(2).position(|pair| pair == b"\n\n")
        {
            let event = String::from_utf8(self.unread.drain(..length + 2).collect())?;
            let field = |name| event.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
            if let Some(id) = field("id:") {
                self.last_event = Some(id.to_owned());
            }
            if let Some(data) = field("data:").filter(|data| !data.is_empty()) {
                return Ok(Some(data.to_owned()));
            }
        }
        Ok(None)
    }
}
