//! Requests that change a session. Its owner takes them one at a time, and replies once the store has the change.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::Result;
use eraspan_edge::http::body::Parsed;
use eraspan_edge::http::response::{Body, Refusal, Response};
use eraspan_edge::http::{HttpRequest, HttpServer};
use eraspan_proto::message::{Message, Payload};
use eraspan_proto::{Request, method};
use http::StatusCode;
use http::header::ACCEPT;

use super::local_session::{LocalSession, SettingsGuard};
use super::record::Record;
use super::{Replicas, refusal, request_id};

/// What takes longer goes on without the lock, so that one slow server does not hold up the session.
const LONGEST_LOCK: Duration = Duration::from_millis(250);

pub(super) fn is_setting(request: &Request) -> bool {
    [method::SUBSCRIBE, method::UNSUBSCRIBE, method::SET_LEVEL, method::INITIALIZE]
        .contains(&request.method())
}

fn is_error(response: &Response) -> bool {
    let Body::Whole(body) = response.body() else { return false };
    matches!(Payload::parse(body.clone().into()), Ok(Payload::Single(Message::Response(_, Err(_)))))
}

impl Replicas {
    /// Takes a body that has these `settings`.
    pub(super) async fn set(
        self: &Arc<Replicas>,
        server: &Arc<HttpServer>,
        local: Arc<LocalSession>,
        guard: SettingsGuard,
        mut incoming: HttpRequest,
        payload: Parsed,
        settings: Vec<Request>,
    ) -> Result<Response, Refusal> {
        // Then the head waits for the reply, however slow that is.
        incoming.head.headers.remove(ACCEPT);
        let (server, replicas) = (server.clone(), self.clone());
        // In a task of its own, since a client that hangs up cancels nothing.
        let setting = tokio::spawn(async move {
            let id = request_id(&payload).cloned();
            let mut answering = pin!(server.post_legacy(&incoming, payload));
            let prompt = tokio::time::timeout(LONGEST_LOCK, &mut answering).await.ok().transpose()?;
            replicas.save(&local, &settings).await.map_err(|error| refusal(&error, id.as_ref()))?;
            drop(guard);
            if let Some(response) = prompt {
                return Ok(response);
            }
            let response = answering.await?;
            if is_error(&response) {
                replicas.withdraw(&local, &settings).await;
            }
            Ok(response)
        });
        setting
            .await
            .unwrap_or_else(|_| Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed")))
    }
}

impl Replicas {
    /// Writes down what these requests have set or are setting, under the lock. If that fails, it is undone.
    async fn save(&self, local: &LocalSession, settings: &[Request]) -> Result<()> {
        let client = &local.client;
        let changed = self.change(local, |record| {
            record.greeting = client.initialize_params().to_string();
            record.log_level = client.session.log_level().map(|level| level.name().to_owned());
            for request in settings {
                let Some(uri) = request.params().str("uri") else { continue };
                match request.method() {
                    method::SUBSCRIBE | method::UNSUBSCRIBE if client.is_subscribed(&uri) => {
                        record.subscriptions.insert(uri.into_owned());
                    }
                    method::UNSUBSCRIBE => _ = record.subscriptions.remove(&*uri),
                    _ => {}
                }
            }
        });
        if let Err(error) = changed.await {
            local.take_settings().await;
            self.catch_up(local, false).await;
            return Err(error);
        }
        if !self.owns(local) {
            self.release_ownership(local);
        }
        Ok(())
    }

    /// Takes a subscription out of the record, which the server refused after it was saved.
    async fn withdraw(&self, local: &LocalSession, settings: &[Request]) {
        let _guard = local.guard().await;
        let is_subscription = |request: &&Request| request.method() == method::SUBSCRIBE;
        let uri = settings.iter().find(is_subscription).and_then(|request| request.params().str("uri"));
        if let Some(uri) = uri.filter(|uri| !local.client.is_subscribed(uri)) {
            _ = self.change(local, |record| _ = record.subscriptions.remove(&*uri)).await;
        }
    }

    pub(super) async fn change(&self, local: &LocalSession, edit: impl Fn(&mut Record)) -> Result<()> {
        self.records.change(&local.id, edit).await?.iter().for_each(|[_, after]| _ = local.note(after));
        Ok(())
    }
}
