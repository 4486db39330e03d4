//! What every [`Store`] must do.

use std::time::Duration;

use eraspan::Result;
use futures_util::future::try_join_all;

use crate::store::{Store, Write};
use crate::text::random_id;

const WRITERS: usize = 8;
const TTL: Duration = Duration::from_millis(500);

/// Checks a store against the contract of [`Store`], in spaces of its own. It takes about a second.
///
/// `one` and `other` are two handles to the same store, such as two connections.
///
/// # Panics
///
/// If the store breaks the contract. The error is one that the store itself gave.
pub async fn check_store(one: &dyn Store, other: &dyn Store) -> Result<()> {
    let space = |name| format!("check-{}:{name}", random_id());
    writes_are_all_or_nothing(one, other, &space("a"), &space("b")).await?;
    any_text_stays_apart(one, &space("text")).await?;
    no_update_is_lost(one, other, &space("counter")).await?;
    records_expire(one, other, &space("expiry")).await
}

async fn sorted(store: &dyn Store, space: &str) -> Result<Vec<String>> {
    let records = store.list(space).await?;
    let mut records: Vec<String> = records.into_iter().map(|(key, value)| format!("{key}={value}")).collect();
    records.sort();
    Ok(records)
}

async fn writes_are_all_or_nothing(one: &dyn Store, other: &dyn Store, a: &str, b: &str) -> Result<()> {
    assert_eq!((one.get(a, "k").await?, one.list(a).await?), (None, Vec::new()), "a new space is empty");
    let both = |expected| vec![Write::new(a, "k", None, Some("1")), Write::new(b, "k", expected, Some(""))];
    assert!(!one.commit(both(Some(""))).await?, "an absent record is not an empty one");
    assert_eq!(other.get(a, "k").await?, None, "a refused commit writes nothing");
    assert!(one.commit(both(None)).await?, "absent records can be made");
    assert!(!other.commit(both(None)).await?, "a record cannot be made twice");
    assert_eq!(other.get(b, "k").await?.as_deref(), Some(""), "an empty value is a value");
    assert!(!other.commit(vec![Write::new(a, "k", Some("2"), None)]).await?, "a stale removal is refused");
    let removals = vec![Write::new(a, "k", Some("1"), None), Write::new(b, "k", Some(""), None)];
    assert!(other.commit(removals).await?, "records can be removed");
    assert_eq!((one.list(a).await?, one.get(b, "k").await?), (Vec::new(), None), "removed records are gone");
    Ok(())
}

async fn any_text_stays_apart(store: &dyn Store, space: &str) -> Result<()> {
    let (longer, large) = (format!("{space}:k"), "é\0'".repeat(300_000));
    let records = [(space, "k:*\0%", "1"), (space, "k:*", "2"), (space, "K:*", "3"), (&longer, "*", &large)];
    let writes = records.map(|(space, key, value)| Write::new(space, key, None, Some(value)));
    assert!(store.commit(writes.into()).await?, "a space and a key are not one joined name");
    assert_eq!(sorted(store, space).await?, ["K:*=3", "k:*\0%=1", "k:*=2"], "a list has its own space alone");
    assert!(store.list(&format!("{space}*")).await?.is_empty(), "a space is no pattern");
    assert!(store.get(&longer, "*").await?.as_ref() == Some(&large), "a large value comes back whole");
    let removals = records.map(|(space, key, value)| Write::new(space, key, Some(value), None));
    store.commit(removals.into()).await.map(drop)
}

async fn no_update_is_lost(one: &dyn Store, other: &dyn Store, space: &str) -> Result<()> {
    let add = async |store: &dyn Store| -> Result<()> {
        // Each refusal means that another writer has finished.
        for _ in 0..WRITERS {
            let old = store.get(space, "k").await?;
            tokio::task::yield_now().await;
            let new = old.clone().unwrap_or_default() + "x";
            if store.commit(vec![Write::new(space, "k", old.as_deref(), Some(&new))]).await? {
                break;
            }
        }
        Ok(())
    };
    try_join_all([one, other].into_iter().cycle().take(WRITERS).map(add)).await?;
    let total = "x".repeat(WRITERS);
    assert!(one.commit(vec![Write::new(space, "k", Some(&total), None)]).await?, "every writer counts once");
    Ok(())
}

async fn records_expire(one: &dyn Store, other: &dyn Store, space: &str) -> Result<()> {
    let write = |key, expected| Write::new(space, key, expected, Some("v"));
    let writes = ["brief", "renewed", "freed"].map(|key| write(key, None).expiring(TTL));
    assert!(one.commit(writes.into()).await?, "expiring records can be made");
    for write in [write("renewed", Some("v")).expiring(1_000 * TTL), write("freed", Some("v"))] {
        // On a stalled machine it has expired already.
        let anew = Write { expected: None, ..write.clone() };
        assert!(one.commit(vec![write]).await? || one.commit(vec![anew]).await?, "a record can be rewritten");
    }
    tokio::time::sleep(2 * TTL).await;
    assert_eq!(other.get(space, "brief").await?, None, "an expired record is absent");
    assert_eq!(sorted(other, space).await?, ["freed=v", "renewed=v"], "each write sets its record's expiry");
    assert!(other.commit(vec![write("brief", None)]).await?, "an expired record can be made anew");
    let removals = ["brief", "renewed", "freed"].map(|key| Write::new(space, key, Some("v"), None));
    one.commit(removals.into()).await.map(drop)
}
