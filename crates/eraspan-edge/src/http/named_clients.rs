//! Modern clients that name themselves with the `Eraspan-Client` header.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};

use eraspan_core::{ClientId, ClientKind, FastMap, KnownClient};
use eraspan_proto::{RpcError, code};
use parking_lot::Mutex;

use super::HttpRequest;
use super::header_names;

const MAX_NAME_BYTES: usize = 256;

/// A client is here for as long as one of its requests, or a process of its own, holds it.
#[derive(Default)]
pub struct NamedClients {
    /// Its key is random, so nobody can choose a name that has another client's id.
    hasher: RandomState,
    by_id: Arc<Mutex<FastMap<ClientId, Weak<KnownClient>>>>,
}

impl HttpRequest {
    /// The name that the client gives itself. An empty one, as from a variable that is not set, is none.
    pub fn client_name(&self) -> Result<Option<&[u8]>, RpcError> {
        let invalid =
            |fault: &str| RpcError::new(code::INVALID_REQUEST, format!("the Eraspan-Client header {fault}"));
        let mut values = self.head.headers.get_all(&header_names::CLIENT).into_iter();
        let Some(name) = values.next() else { return Ok(None) };
        if values.next().is_some() {
            return Err(invalid("occurs twice; send it once"));
        }
        if name.len() > MAX_NAME_BYTES {
            return Err(invalid(&format!("is longer than {MAX_NAME_BYTES} bytes; choose a shorter name")));
        }
        Ok((!name.is_empty()).then(|| name.as_bytes()))
    }
}

impl NamedClients {
    /// The client that sent a modern request, unless the request is anonymous.
    pub fn find(&self, incoming: &HttpRequest) -> Result<Option<Arc<KnownClient>>, RpcError> {
        let Some(name) = incoming.client_name()? else { return Ok(None) };
        let id = ClientId::from_hash(self.hasher.hash_one((&incoming.identity.principal, name)));
        let mut by_id = self.by_id.lock();
        if let Some(client) = by_id.get(&id).and_then(Weak::upgrade) {
            return Ok(Some(client));
        }
        let client = KnownClient::new(id, ClientKind::Named);
        by_id.insert(id, Arc::downgrade(&client));
        let by_id = self.by_id.clone();
        client.on_end(move || {
            let mut by_id = by_id.lock();
            // On another thread, the same name may have come again in the meantime.
            if by_id.get(&id).is_some_and(|client| client.strong_count() == 0) {
                by_id.remove(&id);
            }
        });
        Ok(Some(client))
    }

    /// Ends a client that still has processes here. If its name comes again, that is a new client.
    pub fn end(&self, client: &KnownClient) {
        self.by_id.lock().remove(&client.id());
        client.end();
    }
}
