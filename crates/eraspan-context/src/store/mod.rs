//! Where lineage, notices and durable state are kept.
//!
//! A [`Store`] holds text by space and key, and has one way to write: several records at once, each only
//! if it still holds what its writer read. It knows nothing of what the text means.
//! [`check_store`](crate::testing::check_store) tests an implementation.

mod memory;
mod records;
mod schema;
mod sqlite;

use std::time::Duration;

use eraspan::{BoxFuture, Result};

pub use self::memory::MemoryStore;
pub(crate) use self::records::{Records, Space, Transaction};
pub use self::sqlite::SqliteStore;

/// Text by space and key, with expiry and an atomic compare-and-set. Spaces and keys may be any text.
///
/// A record whose time is up is absent for every method.
pub trait Store: Send + Sync + 'static {
    /// One record.
    fn get<'a>(&'a self, space: &'a str, key: &'a str) -> BoxFuture<'a, Result<Option<String>>>;

    /// Every key of a space with its value, in any order.
    fn list<'a>(&'a self, space: &'a str) -> BoxFuture<'a, Result<Vec<(String, String)>>>;

    /// Makes all the writes and gives `true`, or makes none and gives `false` because a record does not
    /// hold what was expected. No two of them name the same record.
    fn commit(&self, writes: Vec<Write>) -> BoxFuture<'_, Result<bool>>;

    /// Whether other processes see the same records, as a hook's must.
    fn is_shared(&self) -> bool {
        true
    }
}

/// A change to one record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    /// The record's space.
    pub space: String,
    /// Its key.
    pub key: String,
    /// What it must hold now, or `None` if it must be absent.
    pub expected: Option<String>,
    /// What it will hold, or `None` to remove it.
    pub value: Option<String>,
    /// How long it will be kept from now, or `None` for good.
    pub ttl: Option<Duration>,
}

impl Write {
    /// A change from `expected` to `value`, which is kept for good.
    pub fn new(space: &str, key: &str, expected: Option<&str>, value: Option<&str>) -> Write {
        let (expected, value) = (expected.map(String::from), value.map(String::from));
        Write { space: space.to_owned(), key: key.to_owned(), expected, value, ttl: None }
    }

    /// Keeps the value only for this long.
    #[must_use]
    pub fn expiring(mut self, ttl: Duration) -> Write {
        self.ttl = Some(ttl);
        self
    }
}
