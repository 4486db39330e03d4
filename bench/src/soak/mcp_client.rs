//! What a client does on any transport, and the messages that it writes. It has one request in flight at a time.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use super::identity::{Handling, Identity};
use super::message::{CANCELLED, INITIALIZED, Message, Outcome, RpcError, notification};
use super::transcript::Transcript;
use crate::load::CLIENT_INFO;
use crate::protocol::Era;

pub const INITIALIZE_ID: u64 = 0;

/// What a request says beside its method.
#[derive(Default)]
pub struct Params<'a> {
    pub name: Option<&'a str>,
    /// Further members of `params`, as JSON, each with a comma after it.
    pub members: &'a str,
    pub progress_token: Option<u64>,
}

pub trait McpClient {
    /// What comes for one request.
    type Response;

    fn identity(&self) -> &Arc<Identity>;

    /// Sends a request, and returns its id and its response.
    async fn begin(&mut self, method: &'static str, params: &Params<'_>) -> Result<(u64, Self::Response)>;

    /// The next message that arrives before the response ends, whatever it is for.
    async fn receive(&mut self, response: &mut Self::Response) -> Result<Option<Message>>;

    /// Sends a notification or an answer.
    async fn tell(&mut self, message: String) -> Result<()>;

    /// Cancels the latest request. It returns the response if that has an end which can still be read.
    async fn cancel(&mut self, response: Self::Response) -> Result<Option<Self::Response>>;

    /// Closes the connection under a response, and takes the response up again.
    async fn cut_and_resume(&mut self, _: Self::Response) -> Result<Self::Response> {
        bail!("this transport cannot resume a response")
    }

    /// The next message that must be the request's own. Those that are the client's own are handled on the way.
    async fn next(&mut self, response: &mut Self::Response) -> Result<Option<Message>> {
        while let Some(message) = self.receive(response).await? {
            match self.identity().handle(message)? {
                Handling::Nothing => {}
                Handling::Send(answer) => self.tell(answer).await?,
                Handling::PassToRequest(message) => return Ok(Some(*message)),
            }
        }
        Ok(None)
    }

    /// Sends a request that brings no progress and no question, and returns its one reply.
    async fn request(&mut self, method: &'static str, members: &str) -> Result<Result<Outcome, RpcError>> {
        let (id, response) = self.begin(method, &Params { members, ..Params::default() }).await?;
        self.read_reply(id, response).await
    }

    async fn read_reply(
        &mut self,
        id: u64,
        mut response: Self::Response,
    ) -> Result<Result<Outcome, RpcError>> {
        let mut transcript = Transcript::new(id, None);
        while let Some(message) = self.next(&mut response).await? {
            transcript.take(message)?;
        }
        transcript.into_reply()
    }

    /// Sends what follows the reply to `initialize`.
    async fn finish_handshake(&mut self) -> Result<()> {
        self.tell(notification(INITIALIZED, &json!({}))).await?;
        if self.identity().wants_logs {
            let reply = self.request("logging/setLevel", r#""level":"info","#).await?;
            reply.map_err(|error| anyhow!("the log level was refused: {}", error.message))?;
        }
        Ok(())
    }
}

pub fn initialize(identity: &Identity) -> String {
    let (revision, capabilities) = (Era::Legacy.revision(), identity.capabilities());
    let params = format!(
        r#"{{"protocolVersion":"{revision}","capabilities":{capabilities},"clientInfo":{CLIENT_INFO}}}"#
    );
    format!(r#"{{"jsonrpc":"2.0","id":{INITIALIZE_ID},"method":"initialize","params":{params}}}"#)
}

pub fn request(identity: &Identity, id: u64, method: &str, params: &Params<'_>) -> String {
    let mut meta = Vec::new();
    meta.extend(params.progress_token.map(|token| format!(r#""progressToken":{token}"#)));
    if identity.kind.era() == Era::Modern {
        meta.extend([
            format!(r#""io.modelcontextprotocol/protocolVersion":"{}""#, Era::Modern.revision()),
            format!(r#""io.modelcontextprotocol/clientInfo":{CLIENT_INFO}"#),
            format!(r#""io.modelcontextprotocol/clientCapabilities":{}"#, identity.capabilities()),
        ]);
        if identity.wants_logs {
            meta.push(r#""io.modelcontextprotocol/logLevel":"info""#.into());
        }
    }
    let name = params.name.map(|name| format!(r#""name":"{name}","#)).unwrap_or_default();
    let (members, meta) = (params.members, meta.join(","));
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{name}{members}"_meta":{{{meta}}}}}}}"#
    )
}

pub fn cancellation(id: u64) -> String {
    notification(CANCELLED, &json!({"requestId": id}))
}
