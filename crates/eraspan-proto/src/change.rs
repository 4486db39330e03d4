//! The changes that a server announces, and the filters that select them.

use std::collections::BTreeSet;
use std::fmt;

use crate::{Json, Notification, Object, RpcError, method, task};

/// Something on a server that changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources or of templates.
    Resources,
    /// The resource with this URI.
    Resource(String),
    /// The state of the modern task with this id.
    Task(String),
}

/// Each list's change, its key in a filter, and its notification.
static LISTS: [(Change, &str, &str); 3] = [
    (Change::Tools, "toolsListChanged", method::TOOLS_CHANGED),
    (Change::Prompts, "promptsListChanged", method::PROMPTS_CHANGED),
    (Change::Resources, "resourcesListChanged", method::RESOURCES_CHANGED),
];
const URIS: &str = "resourceSubscriptions";
const TASKS: &str = "taskIds";

impl Change {
    /// The change that a notification announces.
    pub fn from_notification(notification: &Notification) -> Option<Change> {
        if notification.method() == method::RESOURCE_UPDATED {
            return Some(Change::Resource(notification.params().str("uri")?.into_owned()));
        }
        if notification.method() == method::TASK_CHANGED {
            return Some(Change::Task(notification.params().str(task::ID)?.into_owned()));
        }
        LISTS
            .iter()
            .find(|(_, _, method)| *method == notification.method())
            .map(|(change, ..)| change.clone())
    }

    /// The notification that announces this change.
    pub fn to_notification(&self) -> Notification {
        match LISTS.iter().find(|(change, ..)| change == self) {
            Some((_, _, method)) => Notification::new(method, Object::new()),
            None if let Change::Task(id) = self => task::request(method::TASK_CHANGED, id),
            None => Notification::new(
                method::RESOURCE_UPDATED,
                Object::new().with("uri", self.uri().unwrap_or_default()),
            ),
        }
    }

    /// The URI, if one resource changed.
    pub fn uri(&self) -> Option<&str> {
        match self {
            Change::Resource(uri) => Some(uri),
            _ => None,
        }
    }
}

/// The changes that someone wants to hear of.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Filter {
    /// By their place in `LISTS`. Every session holds several filters of lists alone, which thus allocate nothing.
    lists: [bool; 3],
    /// Single resources and tasks.
    items: BTreeSet<Change>,
}

fn place_of(change: &Change) -> Option<usize> {
    LISTS.iter().position(|(list, ..)| list == change)
}

impl Filter {
    /// The changes of all three lists.
    pub fn lists() -> Filter {
        Filter { lists: [true; 3], ..Filter::default() }
    }

    /// Whether nothing is wanted.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Whether this change is wanted.
    pub fn contains(&self, change: &Change) -> bool {
        place_of(change).map_or_else(|| self.items.contains(change), |place| self.lists[place])
    }

    /// The wanted changes.
    pub fn iter(&self) -> impl Iterator<Item = &Change> {
        let lists =
            LISTS.iter().zip(self.lists).filter_map(|((change, ..), is_wanted)| is_wanted.then_some(change));
        lists.chain(&self.items)
    }

    /// The resources whose changes are wanted.
    pub fn uris(&self) -> impl Iterator<Item = &str> {
        self.iter().filter_map(Change::uri)
    }

    /// The tasks whose changes are wanted.
    pub fn tasks(&self) -> impl Iterator<Item = &str> {
        self.items
            .iter()
            .filter_map(|change| if let Change::Task(id) = change { Some(id.as_str()) } else { None })
    }

    /// The same filter without single resources and tasks.
    #[must_use]
    pub fn only_lists(&self) -> Filter {
        Filter { lists: self.lists, ..Filter::default() }
    }

    /// Reads the `notifications` of a listen request or its acknowledgement.
    #[doc(hidden)]
    pub fn from_params(params: &Object) -> Result<Filter, RpcError> {
        let wrong = |what| RpcError::invalid_params(format!("params.notifications{what}"));
        let filter = params.object("notifications").ok_or_else(|| wrong(" must be an object".to_owned()))?;
        let mut changes = Filter::default();
        for ((_, key, _), is_wanted) in LISTS.iter().zip(&mut changes.lists) {
            let wanted = filter.present(key).map_or(Some(false), |wanted| wanted.as_bool());
            *is_wanted = wanted.ok_or_else(|| wrong(format!(".{key} must be true or false")))?;
        }
        for (key, change) in [(URIS, Change::Resource as fn(String) -> Change), (TASKS, Change::Task)] {
            let Some(items) = filter.present(key) else { continue };
            let not_strings = || wrong(format!(".{key} must be an array of strings"));
            for item in items.to_array().ok_or_else(not_strings)? {
                changes.items.insert(change(item.as_str().ok_or_else(not_strings)?.into_owned()));
            }
        }
        Ok(changes)
    }

    /// The parameters of a listen request or its acknowledgement.
    #[doc(hidden)]
    pub fn to_params(&self) -> Object {
        let mut filter = Object::new();
        for (_, key, _) in LISTS.iter().filter(|(change, ..)| self.contains(change)) {
            filter.set(*key, true);
        }
        if self.uris().next().is_some() {
            filter.set(URIS, Json::array(self.uris()));
        }
        if self.tasks().next().is_some() {
            filter.set(TASKS, Json::array(self.tasks()));
        }
        Object::new().with("notifications", filter)
    }
}

impl FromIterator<Change> for Filter {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Filter {
        let mut filter = Filter::default();
        filter.extend(changes);
        filter
    }
}

impl Extend<Change> for Filter {
    fn extend<I: IntoIterator<Item = Change>>(&mut self, changes: I) {
        for change in changes {
            match place_of(&change) {
                Some(place) => self.lists[place] = true,
                None => _ = self.items.insert(change),
            }
        }
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Filter").field(&self.iter().collect::<BTreeSet<_>>()).finish()
    }
}
