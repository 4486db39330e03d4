//! Builds indexes off the calling thread, and shares each for as long as anyone holds it.

use std::sync::{Arc, Weak};

use eraspan_core::{Error, ErrorKind, Object, Result};
use tokio::sync::Mutex;

use crate::index::{Index, ServerTools, Source};

pub struct Indexes {
    is_searchable: fn(&Object) -> bool,
    /// Locked during a build, so that callers who need the same index wait for one build.
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    servers: Vec<Weak<ServerTools>>,
    indexes: Vec<Weak<Index>>,
}

impl Indexes {
    /// No index has a tool whose definition fails `is_searchable`.
    pub fn new(is_searchable: fn(&Object) -> bool) -> Indexes {
        Indexes { is_searchable, known: Arc::default() }
    }

    /// The index of these sources. Only the lists that no other index has are read.
    pub async fn get(&self, sources: Vec<Source>) -> Result<Arc<Index>> {
        let (mut known, is_searchable) = (self.known.clone().lock_owned().await, self.is_searchable);
        let built = tokio::task::spawn_blocking(move || known.get(&sources, is_searchable)).await;
        built.map_err(|error| {
            Error::new(ErrorKind::Internal, "the tools could not be indexed").caused_by(error)
        })
    }
}

impl Known {
    fn get(&mut self, sources: &[Source], is_searchable: fn(&Object) -> bool) -> Arc<Index> {
        let Known { servers, indexes } = self;
        let read = |source| {
            find_or_add(servers, |known| known.is_for(source), || ServerTools::read(source, is_searchable))
        };
        find_or_add(
            indexes,
            |known| known.is_for(sources),
            || Index::new(sources.iter().map(read).collect(), sources),
        )
    }
}

fn find_or_add<T>(
    known: &mut Vec<Weak<T>>,
    is_wanted: impl Fn(&T) -> bool,
    make: impl FnOnce() -> T,
) -> Arc<T> {
    if let Some(found) = known.iter().filter_map(Weak::upgrade).find(|known| is_wanted(known)) {
        return found;
    }
    let made = Arc::new(make());
    known.retain(|known| known.strong_count() > 0);
    known.push(Arc::downgrade(&made));
    made
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::test_tools::{office, source};

    #[tokio::test]
    async fn equal_lists_share_an_index_and_a_change_reads_only_its_own_list() {
        let indexes = Indexes::new(|_| true);
        let first = indexes.get(office()).await.unwrap();
        assert!(Arc::ptr_eq(&first, &indexes.get(office()).await.unwrap()));
        let mut changed = office();
        changed[1] = source("post-office", json!([{"name": "stamp"}]));
        let second = indexes.get(changed).await.unwrap();
        assert!(Arc::ptr_eq(&first.servers[0], &second.servers[0]));
        assert_eq!(second.search("stamp", None, None, 9).len(), 1);
    }
}
