//! Content blocks that older revisions lack become text.

use crate::{Object, Revision};

/// Whether this revision lacks any kind of block.
pub(super) fn lacks_blocks(revision: Revision) -> bool {
    revision < Revision::V2025_06_18
}

/// Returns whether the block changed. Its annotations and `_meta` stay.
pub(super) fn block_for(revision: Revision, block: &mut Object) -> bool {
    let field = |key| block.str(key).unwrap_or_default();
    let text = match &*field("type") {
        "audio" if revision < Revision::V2025_03_26 => {
            format!("[Audio ({}) was left out: MCP {revision} cannot carry it]", field("mimeType"))
        }
        "resource_link" if revision < Revision::V2025_06_18 => {
            let details = ["name", "title", "mimeType", "description"].map(field);
            let details: Vec<&str> =
                details.iter().map(|detail| &**detail).filter(|detail| !detail.is_empty()).collect();
            format!("Resource {} ({})", field("uri"), details.join("; "))
        }
        _ => return false,
    };
    let mut replacement = Object::new().with("type", "text").with("text", text);
    for key in ["annotations", "_meta"] {
        if let Some(value) = block.get(key) {
            replacement.set(key, value);
        }
    }
    *block = replacement;
    true
}

/// [`block_for`], on the `content` of a prompt or sampling message.
pub(super) fn message_for(revision: Revision, message: &mut Object) -> bool {
    message.object_mut("content").is_some_and(|block| block_for(revision, block))
}
