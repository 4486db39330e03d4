//! A server's list of tools, prompts, resources or templates, and how its pages are put together.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use eraspan_proto::{Json, ListKind, Object, meta, repair};
use tokio::time::Instant;

use crate::{FastMap, PreparedTool, Request, wait};

/// One of a server's lists, read to its end.
#[derive(Debug)]
pub struct Listing {
    kind: ListKind,
    entries: Vec<Entry>,
    /// Where each key first occurs.
    index: FastMap<String, usize>,
    /// The first page, with every item in it and no cursor.
    result: Object,
    hint: Option<Hint>,
    read_at: Instant,
}

/// One tool, prompt, resource or template.
#[derive(Clone, Debug)]
pub struct Entry {
    key: String,
    definition: Json,
    tool: Option<Arc<PreparedTool>>,
}

/// What pages say about caching. The strictest page counts.
#[derive(Clone, Copy, Debug)]
struct Hint {
    ttl: Duration,
    public: bool,
}

impl Hint {
    fn of(page: &Object) -> Option<Hint> {
        let ttl = page.get("ttlMs").and_then(|ttl| u64::try_from(ttl.as_i64()?).ok()).unwrap_or(0);
        let hint = Hint {
            ttl: Duration::from_millis(ttl),
            public: page.str("cacheScope").as_deref() == Some("public"),
        };
        (page.contains("ttlMs") || page.contains("cacheScope")).then_some(hint)
    }
}

fn key_of(kind: ListKind, item: &Json) -> Option<String> {
    item.to_object()?.str(kind.key()).map(String::from).filter(|key| !key.is_empty())
}

impl Entry {
    /// Reads an item's definition. The error says why the item must be left out.
    pub fn read(kind: ListKind, definition: Json) -> Result<Entry, String> {
        let key = key_of(kind, &definition).ok_or_else(|| {
            format!("an item of {} was left out: it has no \"{}\"", kind.method(), kind.key())
        })?;
        let tool = (kind == ListKind::Tools).then(|| PreparedTool::new(definition.clone())).transpose();
        let tool = tool.map_err(|why| format!("the tool \"{key:.128}\" was left out: {why}"))?;
        Ok(Entry { key, definition, tool: tool.map(Arc::new) })
    }

    /// The item's name, URI or URI template.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The item as the server wrote it.
    pub fn definition(&self) -> &Json {
        &self.definition
    }
}

const MAX_PAGES: usize = 10_000;

/// Reads a list page by page. It does no I/O: it says what to ask for, and is given the answers.
#[derive(Debug)]
pub struct Pages {
    kind: ListKind,
    /// The request for the next page, until the last page has come.
    next: Option<Request>,
    cursors: HashSet<Json>,
    bytes: usize,
    max_bytes: usize,
    first: Option<Object>,
    entries: Vec<Entry>,
    hint: Option<Hint>,
    /// Why items were left out.
    left_out: Vec<String>,
    /// For each field that was repaired, the first such item and the number of them.
    repaired: BTreeMap<&'static str, (String, usize)>,
    ignores_cursors: bool,
}

impl Pages {
    /// `request` is the client's own list request, whose `_meta` is passed on.
    pub fn new(kind: ListKind, request: Option<&Request>, max_bytes: usize) -> Pages {
        let meta = request.and_then(|request| request.params().get(meta::KEY));
        let next =
            Request::new(kind.method(), meta.map(|meta| (meta::KEY.to_owned(), meta)).into_iter().collect());
        Pages {
            kind,
            next: Some(next),
            cursors: HashSet::new(),
            bytes: 0,
            max_bytes,
            first: None,
            entries: Vec::new(),
            hint: None,
            left_out: Vec::new(),
            repaired: BTreeMap::new(),
            ignores_cursors: false,
        }
    }

    /// The request to send next, unless the list is whole.
    pub fn next_request(&self) -> Option<Request> {
        self.next.clone()
    }

    /// The number of the page that is asked for next.
    pub fn page_number(&self) -> usize {
        self.cursors.len() + 1
    }

    /// Adds a page. The error says what is wrong with it.
    pub fn add(&mut self, mut page: Object) -> Result<(), String> {
        let field = self.kind.field();
        // Go writes an empty list as null.
        let items = page
            .get(field)
            .and_then(|items| if items.is_null() { Some(Vec::new()) } else { items.to_array() });
        let items = items.ok_or_else(|| format!("a page has no \"{field}\" array"))?;
        if self.repeats_first_page(&page) {
            (self.next, self.ignores_cursors) = (None, true);
            return Ok(());
        }
        for item in items {
            self.bytes += item.as_bytes().len();
            match self.read_item(item) {
                Ok(entry) => self.entries.push(entry),
                Err(why) if self.left_out.len() < 100 => self.left_out.push(why),
                Err(_) => {}
            }
        }
        self.hint = match (self.hint, Hint::of(&page)) {
            (hint, None) => hint.map(|_| Hint { ttl: Duration::ZERO, public: false }),
            (Some(a), Some(b)) => Some(Hint { ttl: a.ttl.min(b.ttl), public: a.public && b.public }),
            (None, hint) => hint.filter(|_| self.first.is_none()),
        };
        let cursor = page.take("nextCursor").filter(|cursor| !cursor.is_null());
        self.first.get_or_insert(page);
        self.bytes += cursor.as_ref().map_or(0, |cursor| cursor.as_bytes().len());
        if self.bytes > self.max_bytes {
            return Err(format!(
                "its pages together are larger than `max_message_bytes` ({})",
                self.max_bytes
            ));
        }
        match (cursor, &mut self.next) {
            (Some(cursor), _) if !cursor.is_string() => return Err("a page's nextCursor is no string".into()),
            (Some(cursor), _) if !self.cursors.insert(cursor.detached()) => {
                return Err("it gave a repeated cursor, so its pages would never end".into());
            }
            _ if self.cursors.len() == MAX_PAGES => {
                return Err(format!("it has more than {MAX_PAGES} pages"));
            }
            (Some(cursor), Some(next)) => next.params_mut().set("cursor", cursor),
            _ => self.next = None,
        }
        Ok(())
    }

    fn read_item(&mut self, item: Json) -> Result<Entry, String> {
        let repaired = repair::item(self.kind, &item).map_err(|why| {
            let key = key_of(self.kind, &item).unwrap_or_default();
            format!("\"{key:.128}\" was left out of {}: {why}", self.kind.method())
        })?;
        let Some(repaired) = repaired else { return Entry::read(self.kind, item) };
        let entry = Entry::read(self.kind, repaired.item)?;
        for field in repaired.fields {
            self.repaired.entry(field).or_insert_with(|| (format!("{:.128}", entry.key), 0)).1 += 1;
        }
        Ok(entry)
    }

    /// Whether this is the second page, and has the first one's cursor and items in any order.
    fn repeats_first_page(&self, page: &Object) -> bool {
        let keys = |page: &Object| -> HashSet<Option<String>> {
            page.array(self.kind.field())
                .unwrap_or_default()
                .iter()
                .map(|item| key_of(self.kind, item))
                .collect()
        };
        self.page_number() == 2
            && page.get("nextCursor").is_some_and(|cursor| self.cursors.contains(&cursor))
            && self.first.as_ref().is_some_and(|first| keys(first) == keys(page))
    }

    /// What was left out or repaired, in words.
    pub fn warnings(&self) -> Vec<String> {
        let method = self.kind.method();
        let repaired = self.repaired.iter().map(|(field, (first, count))| {
            let others = if *count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            format!("an invalid \"{field}\" was repaired in {method}, for \"{first}\"{others}")
        });
        let ignored =
            format!("it ignores the cursor of {method}, so its first page is taken as the whole list");
        self.left_out.iter().cloned().chain(repaired).chain(self.ignores_cursors.then_some(ignored)).collect()
    }

    /// The same items keep the order that they had in `previous`, however the server shuffles them.
    pub fn finish(self, previous: Option<&Listing>) -> Listing {
        let mut entries = self.entries;
        if let Some(previous) = previous
            && previous.entries.len() == entries.len()
            && entries.iter().all(|entry| previous.contains(&entry.key))
        {
            entries.sort_by_cached_key(|entry| previous.index.get(&entry.key).copied());
        }
        let result = self.first.unwrap_or_default();
        Listing { result, hint: self.hint, ..Listing::empty(self.kind) }.with_entries(entries)
    }
}

impl Listing {
    /// A list with no items.
    pub fn empty(kind: ListKind) -> Listing {
        let result = Object::new().with(kind.field(), Json::array::<Json>([]));
        Listing {
            kind,
            entries: Vec::new(),
            index: FastMap::default(),
            result,
            hint: None,
            read_at: Instant::now(),
        }
    }

    /// A list with other items, which may be kept for as long as this one.
    pub fn with_entries(&self, entries: impl IntoIterator<Item = Entry>) -> Listing {
        let entries: Vec<Entry> = entries.into_iter().collect();
        let index =
            entries.iter().enumerate().rev().map(|(place, entry)| (entry.key.clone(), place)).collect();
        let result =
            self.result.clone().with(self.kind.field(), Json::array(entries.iter().map(Entry::definition)));
        Listing { entries, index, result, ..*self }
    }

    /// The items, in the server's order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Whether there is an item with this name, URI or URI template.
    pub fn contains(&self, key: &str) -> bool {
        self.index.contains_key(key)
    }

    /// For how much longer the server said that the list may be kept.
    pub fn ttl(&self) -> Duration {
        let age = Duration::from_millis(self.read_at.elapsed().as_millis().try_into().unwrap_or(u64::MAX));
        self.hint.map_or(Duration::ZERO, |hint| hint.ttl.saturating_sub(age))
    }

    /// Whether the server said that the list is the same for everyone.
    pub fn is_public(&self) -> bool {
        self.hint.is_some_and(|hint| hint.public)
    }

    /// Whether the time that the server allowed has not passed.
    pub fn is_within_ttl(&self) -> bool {
        self.hint.is_some_and(|hint| Instant::now() < wait::after(self.read_at, hint.ttl))
    }

    /// The tool with this name.
    pub fn tool(&self, name: &str) -> Option<Arc<PreparedTool>> {
        self.entries[*self.index.get(name)?].tool.clone()
    }

    /// The definitions of all its items, as one array.
    pub fn definitions(&self) -> Json {
        self.result.get(self.kind.field()).unwrap_or(Json::NULL)
    }

    /// Whether one list can stand for the other for good. One with a time to live cannot.
    pub fn is_same(&self, other: &Listing) -> bool {
        self.hint.is_none() && other.hint.is_none() && self.result.iter().eq(other.result.iter())
    }

    /// The whole list as one page.
    pub fn to_result(&self) -> Object {
        let result = self.result.clone();
        if self.hint.is_none() {
            return result;
        }
        let ttl = u64::try_from(self.ttl().as_millis()).unwrap_or(u64::MAX);
        result.with("ttlMs", ttl).with("cacheScope", if self.is_public() { "public" } else { "private" })
    }
}
