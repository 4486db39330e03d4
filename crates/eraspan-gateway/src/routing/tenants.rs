//! A map with one value for each principal or client, which is dropped when that ends.

use std::sync::Arc;

use eraspan::Caller;
use eraspan_core::{ClientId, FastMap, KnownClient};
use parking_lot::Mutex;

use crate::access;

pub(super) struct Tenants<T> {
    by_principal: Arc<Mutex<FastMap<String, T>>>,
    by_client: Arc<Mutex<FastMap<ClientId, T>>>,
}

impl<T> Default for Tenants<T> {
    fn default() -> Tenants<T> {
        Tenants { by_principal: Arc::default(), by_client: Arc::default() }
    }
}

impl<T: Clone + Send + 'static> Tenants<T> {
    /// The value is dropped when the principal is forgotten. Where clients do not authenticate, all are one principal.
    pub fn of_principal(&self, caller: &Caller, make: impl FnOnce() -> T) -> T {
        let (principal, mut by_principal) =
            (caller.principal().unwrap_or_default(), self.by_principal.lock());
        if let Some(value) = by_principal.get(principal) {
            return value.clone();
        }
        let value = make();
        by_principal.insert(principal.to_owned(), value.clone());
        drop(by_principal);
        let (values, principal) = (Arc::downgrade(&self.by_principal), principal.to_owned());
        access::on_forgotten(caller, move || {
            drop(values.upgrade().and_then(|values| values.lock().remove(&principal)))
        });
        value
    }

    /// The value is dropped when the client ends.
    pub fn of_client(&self, client: &KnownClient, make: impl FnOnce() -> T) -> T {
        let (id, mut by_client) = (client.id(), self.by_client.lock());
        if let Some(value) = by_client.get(&id) {
            return value.clone();
        }
        let value = make();
        by_client.insert(id, value.clone());
        drop(by_client);
        let values = Arc::downgrade(&self.by_client);
        client.on_end(move || drop(values.upgrade().and_then(|values| values.lock().remove(&id))));
        value
    }

    /// Replaces each value with what `next` makes of it.
    pub fn update(&self, mut next: impl FnMut(&T) -> T) {
        let mut replaced: Vec<T> = Vec::new();
        let mut replace = |value: &mut T| replaced.push(std::mem::replace(value, next(value)));
        self.by_principal.lock().values_mut().for_each(&mut replace);
        self.by_client.lock().values_mut().for_each(&mut replace);
    }
}
