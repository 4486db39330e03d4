//! Ends the calls and subscriptions that a new config no longer allows.

use std::sync::Arc;

use eraspan::{Announcement, Caller, Change, ChangeSink, Error, ErrorKind, Filter, Result, Watch};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::allows;
use super::gate::AccessPolicy;
use super::grant::Grant;
use crate::config::rules::{Item, Subject};

/// Follows a principal's rights after its request has ended, without keeping the principal from being forgotten.
pub(crate) struct Membership {
    current: watch::Receiver<Arc<AccessPolicy>>,
    subject: Subject,
}

impl Membership {
    /// There is none for a caller to which no rule applies.
    pub fn of(caller: &Caller) -> Option<Membership> {
        Grant::of(caller)
            .map(|grant| Membership { current: grant.current.clone(), subject: grant.subject.clone() })
    }

    pub fn may_use(&self, server: &str) -> bool {
        let policy = self.current.borrow();
        policy.knows(&self.subject) && policy.allows(&self.subject, server, &Item::Basics)
    }
}

/// Runs a request for an item, and fails it as soon as the caller loses its token or its right to that item.
pub(crate) async fn unless_revoked<T>(
    caller: &Caller,
    server: &str,
    item: Item<'_>,
    request: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(grant) = Grant::of(caller) else { return request.await };
    // A task belongs to its principal, and outlasts the token that made it.
    let is_admitted = |policy: &AccessPolicy| match eraspan_core::task::TaskControl::is_task(caller) {
        true => policy.knows(&grant.subject),
        false => policy.still_admits(grant),
    };
    let revoked = grant.until(|policy| !is_admitted(policy) || !policy.allows(&grant.subject, server, &item));
    let why = "the request was cancelled, and may have had effects: the gateway's config no longer allows it";
    tokio::select! {
        biased;
        result = request => result,
        () = revoked => Err(Error::new(ErrorKind::Unauthorized, why)),
    }
}

fn item_of(change: &Change) -> Item<'_> {
    change.uri().map_or(Item::Basics, |uri| Item::Resource(uri.into()))
}

/// The part of a subscription that the caller may have, and a sink that passes on nothing else.
pub(crate) fn limit_watch(
    caller: &Caller,
    server: &str,
    filter: Filter,
    sink: ChangeSink,
) -> (Filter, ChangeSink) {
    if Grant::of(caller).is_none() {
        return (filter, sink);
    }
    let filter = filter.iter().filter(|change| allows(caller, server, &item_of(change))).cloned().collect();
    let (caller, server) = (caller.clone(), server.to_owned());
    // A subscription also hears of the resources below its URI.
    let limited = move |announcement: &Announcement| {
        if allows(&caller, &server, &item_of(announcement.change())) {
            sink(announcement);
        }
    };
    (filter, Arc::new(limited))
}

/// Makes a subscription to resources end as soon as the caller's principal loses any of them.
pub(crate) fn end_when_revoked(caller: &Caller, server: &str, watch: Watch) -> Watch {
    let Some(grant) = Grant::of(caller) else { return watch };
    let items: Vec<_> = watch.honoured().uris().map(|uri| Item::Resource(uri.to_owned().into())).collect();
    if items.is_empty() {
        return watch;
    }
    grant.subscriptions.lock().extend(items.iter().map(|item| (server.to_owned(), item.clone())));
    let (mut outer, caller, server) = (watch.promises(), caller.clone(), server.to_owned());
    outer.hold(AbortOnDropHandle::new(tokio::spawn(async move {
        let Some(grant) = Grant::of(&caller) else { return };
        // A session outlives the token that subscribed, so only its principal counts here.
        let subject = &grant.subject;
        grant
            .until(|policy| {
                !policy.knows(subject) || items.iter().any(|item| !policy.allows(subject, &server, item))
            })
            .await;
        drop(watch);
    })));
    outer
}
