//! The file in which a catalogue outlasts a run.

use std::path::{Path, PathBuf};

use eraspan_core::Description;
use eraspan_core::seal::hashed_name;
use eraspan_proto::{Era, Json, ListKind, Object};

use super::catalogue::{Content, Freshness, MAX_VARIANTS, Offer, StoredList};
use crate::options::Target;
use crate::{UpstreamOptions, Variant};

/// Version 1 is a single offer, for any capabilities. A file of an unknown version is replaced, as the server can
/// tell it all again.
const VERSION: i64 = 2;
const MARKER_VERSION: i64 = 1;

/// The name is a digest of all that can change what the server offers. That holds secrets, so none of it is readable.
pub fn path(folder: &Path, options: &UpstreamOptions) -> PathBuf {
    let target = match &options.target {
        Target::Command(command) => {
            format!("{:?}", (&command.program, &command.args, &command.env, &command.cwd))
        }
        Target::Url { url, .. } => url.to_string(),
        Target::Streams(_) => String::new(),
    };
    let headers: Vec<_> = options.headers.iter().map(|(name, value)| (name, value.as_bytes())).collect();
    let key = format!("{:?}", (target, headers, options.protocol, &options.capabilities, &options.roots));
    folder.join(hashed_name(&key, 16) + ".json")
}

/// A marker names the catalogue that a server of its name wrote last.
fn marker_name(server: &str) -> String {
    hashed_name(server, 16) + ".latest"
}

pub fn latest(folder: &Path, server: &str) -> Option<PathBuf> {
    let marker = Object::parse(std::fs::read(folder.join(marker_name(server))).ok()?).ok()?;
    let file = folder.join(Path::new(&*marker.str("file")?).file_name()?);
    (marker.get("version")?.as_i64()? == MARKER_VERSION).then_some(file)
}

/// Blocks.
pub fn mark_latest(file: &Path, server: &str) -> std::io::Result<()> {
    if file.parent().and_then(|folder| latest(folder, server)).as_deref() == Some(file) {
        return Ok(());
    }
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let marker = Object::new().with("version", MARKER_VERSION).with("file", &*name);
    eraspan_core::files::folders::replace_file(&file.with_file_name(marker_name(server)), &marker.to_string())
}

pub fn read(file: &Path, freshness: Freshness) -> Option<Content> {
    let stored = Object::parse(std::fs::read(file).ok()?).ok()?;
    let offers = match stored.get("version")?.as_i64()? {
        1 => vec![stored.to_json()],
        VERSION => stored.array("offers")?,
        _ => return None,
    };
    let is_named = |era: &Era| stored.str("era").is_some_and(|name| name == era.to_string());
    Some(Content {
        era: [Era::Legacy, Era::Modern].into_iter().find(is_named),
        wants_roots: stored.get("wantsRoots").and_then(|wants| wants.as_bool()),
        offers: offers.iter().take(MAX_VARIANTS).filter_map(|offer| read_offer(offer, freshness)).collect(),
    })
}

fn read_offer(offer: &Json, freshness: Freshness) -> Option<Offer> {
    let offer = offer.to_object()?;
    let text = |key| offer.str(key).unwrap_or_default().into_owned();
    Some(Offer {
        variant: Variant { capabilities: text("capabilities"), extensions: text("extensions") },
        description: Description::read(offer.object("description")?.into_owned(), ""),
        freshness,
        lists: std::array::from_fn(|place| {
            Some(StoredList::stored(offer.get(ListKind::ALL[place].method())?, freshness))
        }),
    })
}

/// Blocks. The offers that other eraspan processes have written for their own clients stay in the file.
pub fn write(file: &Path, mut content: Content) -> std::io::Result<()> {
    if let Some(stored) = read(file, Freshness::Unconfirmed).filter(|stored| stored.era == content.era) {
        let is_ours = |offer: &Offer| content.offers.iter().any(|ours| ours.variant == offer.variant);
        let others: Vec<Offer> = stored.offers.into_iter().filter(|offer| !is_ours(offer)).collect();
        content.offers.extend(others);
        content.wants_roots = content.wants_roots.or(stored.wants_roots);
    }
    let mut stored = Object::new().with("version", VERSION);
    if let Some(era) = content.era {
        stored.set("era", era.to_string());
    }
    if let Some(wants_roots) = content.wants_roots {
        stored.set("wantsRoots", wants_roots);
    }
    stored.set("offers", Json::array(content.offers.iter().take(MAX_VARIANTS).map(write_offer)));
    eraspan_core::files::folders::replace_file(file, &stored.to_string())
}

fn write_offer(offer: &Offer) -> Object {
    let mut stored = Object::new()
        .with("capabilities", offer.variant.capabilities.as_str())
        .with("extensions", offer.variant.extensions.as_str())
        .with("description", Object::from(offer.description.clone()));
    for (kind, list) in ListKind::ALL.iter().zip(&offer.lists) {
        if let Some(list) = list.as_ref().filter(|list| list.freshness != Freshness::Outdated) {
            stored.set(kind.method(), &list.items);
        }
    }
    stored
}
