use std::convert::Infallible;
use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::inbox::Inbox;
use super::*;

/// An HTTP response.
#[derive(Debug)]
pub struct Page(http::Response<UnsyncBoxBody<Bytes, Infallible>>);

impl Page {
    pub fn new(status: u16, content_type: &str, body: impl Display) -> Page {
        let head = http::Response::builder().status(status).header("content-type", content_type);
        Page(head.body(Full::from(body.to_string()).boxed_unsync()).unwrap())
    }

    pub fn json(status: u16, body: impl Display) -> Page {
        Page::new(status, "application/json", body)
    }

    pub fn empty(status: u16) -> Page {
        Page::new(status, "text/plain", "")
    }

    /// A stream that ends after these events.
    pub fn events(events: impl Display) -> Page {
        Page::new(200, "text/event-stream", events)
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Page {
        self.0.headers_mut().insert(name, value.parse().unwrap());
        self
    }
}

/// An event stream that stays open until it is dropped.
pub struct Feed(mpsc::Sender<Bytes>);

impl Feed {
    pub fn write(&self, bytes: impl Into<Bytes>) {
        self.0.try_send(bytes.into()).unwrap();
    }

    pub fn send(&self, message: Value) {
        self.write(format!("data: {message}\n\n"));
    }

    pub async fn hung_up(&self) {
        soon("the stream to be closed", self.0.closed()).await;
    }
}

/// An HTTP request.
#[derive(Clone, Debug)]
pub struct Hit {
    pub head: Parts,
    message: Message,
    responder: Arc<Mutex<Option<oneshot::Sender<Page>>>>,
}

impl Deref for Hit {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl Hit {
    /// The JSON-RPC method, or else the HTTP method.
    pub fn name(&self) -> &str {
        self["method"].as_str().unwrap_or(self.head.method.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn respond(&self, page: Page) {
        _ = self.responder.lock().take().unwrap().send(page);
    }

    pub fn open_stream(&self) -> Feed {
        let (feed, mut queue) = mpsc::channel(1_024);
        let frames = futures_util::stream::poll_fn(move |context| {
            queue.poll_recv(context).map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
        });
        self.respond(Page(Page::events("").0.map(|_| StreamBody::new(frames).boxed_unsync())));
        Feed(feed)
    }
}

type Rule = (String, Box<dyn FnMut(&Hit) -> Option<Page> + Send>);

/// A [`Server`]'s script on loopback HTTP. Rules come before it, and what neither answers waits for the test.
#[derive(Clone)]
pub struct Site {
    pub url: String,
    pub server: Server,
    rules: Arc<Mutex<Vec<Rule>>>,
    hits: Arc<Inbox<Hit>>,
}

impl Site {
    pub fn start(server: Server) -> Site {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        // Eras are remembered by origin for the life of the process, so no later test may get this port.
        std::mem::forget(listener.try_clone().unwrap());
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let site = Site { url, server, rules: Arc::default(), hits: Inbox::new() };
        let (listener, accepting) = (tokio::net::TcpListener::from_std(listener).unwrap(), site.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let site = accepting.clone();
                let service = hyper::service::service_fn(move |request| site.clone().serve(request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        site
    }

    async fn serve(
        self,
        request: http::Request<Incoming>,
    ) -> Result<http::Response<UnsyncBoxBody<Bytes, Infallible>>, oneshot::error::RecvError> {
        let (head, body) = request.into_parts();
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        let message = if body.is_empty() { Message::default() } else { Message::parse(body) };
        let (responder, page) = oneshot::channel();
        let hit = Hit { head, message, responder: Arc::new(Mutex::new(Some(responder))) };
        let ruled =
            self.rules.lock().iter_mut().rfind(|(name, _)| name == hit.name()).map(|(_, rule)| rule(&hit));
        if let Some(page) = ruled.unwrap_or_else(|| self.scripted(&hit)) {
            hit.respond(page);
        }
        self.hits.push(hit);
        Ok(page.await?.0)
    }

    fn scripted(&self, hit: &Hit) -> Option<Page> {
        if hit.head.method != "POST" {
            return Some(Page::empty(405));
        }
        let scripted = self.server.receive(hit.message.clone());
        if hit.get("id").is_none() || hit.get("method").is_none() {
            return Some(Page::empty(202));
        }
        let scripted = scripted?;
        let page = Page::json(if scripted.get("error").is_some() { 400 } else { 200 }, scripted);
        let session = format!("session-{}", self.server.count("initialize"));
        Some(if hit.name() == "initialize" { page.header("mcp-session-id", &session) } else { page })
    }

    /// Sets the response to each request of this [`Hit::name`].
    pub fn on(&self, name: &str, mut rule: impl FnMut(&Hit) -> Page + Send + 'static) {
        self.rules.lock().push((name.into(), Box::new(move |hit| Some(rule(hit)))));
    }

    /// Leaves requests of this name to the test.
    pub fn holds(&self, name: &str) {
        self.rules.lock().push((name.into(), Box::new(|_| None)));
    }

    pub fn options(&self) -> UpstreamOptions {
        UpstreamOptions::url(&self.url).unwrap()
    }

    pub fn bridge(&self) -> Bridge {
        Bridge::to(self.options())
    }

    pub async fn next(&self, name: &str) -> Hit {
        self.hits.take(&format!("{name} at the site"), |hit| hit.name() == name).await
    }

    pub fn seen(&self, name: &str) -> Vec<Hit> {
        self.hits.all(|hit| hit.name() == name)
    }

    pub fn count(&self, name: &str) -> usize {
        self.seen(name).len()
    }
}
