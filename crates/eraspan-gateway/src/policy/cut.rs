//! `maxResultChars`: a long result's text is cut, and the rest is kept for a while as a resource.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use eraspan::types::{Content, ReadResult, ResourceContents};
use eraspan::{Caller, Json, Object, Result};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::tenants;

const URI_START: &str = "eraspan://results/";
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
/// Past either, a server's oldest rests go first. The newest always stays.
const MAX_RESTS: usize = 1_000;
const MAX_BYTES: usize = 64 << 20;

pub(crate) fn is_rest(uri: &str) -> bool {
    uri.starts_with(URI_START)
}

pub(super) struct Cutter {
    limit: usize,
    rests: Arc<Mutex<VecDeque<Rest>>>,
}

struct Rest {
    uri: String,
    principal: String,
    /// What is left of each block.
    texts: Vec<String>,
    bytes: usize,
    _expiry: AbortOnDropHandle<()>,
}

/// Cuts the text blocks to `limit` characters in all, and gives what is left of each. Other blocks stay as they are.
fn split(blocks: Vec<Json>, mut limit: usize) -> (Vec<Json>, Vec<String>) {
    let (mut kept, mut rests) = (Vec::new(), Vec::new());
    for written in blocks {
        let block = written.to_object().unwrap_or_default();
        let text =
            block.str("text").filter(|_| block.str("type").as_deref() == Some("text")).unwrap_or_default();
        let Some((end, _)) = text.char_indices().nth(limit) else {
            limit -= text.chars().count();
            kept.push(written);
            continue;
        };
        kept.extend((end > 0).then(|| block.clone().with("text", &text[..end]).to_json()));
        rests.push(text[end..].to_owned());
        limit = 0;
    }
    (kept, rests)
}

impl Cutter {
    pub fn new(limit: usize) -> Cutter {
        Cutter { limit, rests: Arc::default() }
    }

    pub fn cut(&self, result: &mut Object, caller: &Caller) -> Result<()> {
        // No text has more characters than its JSON has bytes.
        let content = result.get("content").filter(|content| content.as_bytes().len() > self.limit);
        let (mut blocks, texts) =
            split(content.and_then(|content| content.to_array()).unwrap_or_default(), self.limit);
        if texts.is_empty() {
            return Ok(());
        }
        let (uri, limit) = (format!("{URI_START}{}", eraspan::random_token()?), self.limit);
        let whole = limit + texts.iter().map(|text| text.chars().count()).sum::<usize>();
        let note = format!(
            "[The text was cut to {limit} of its {whole} characters by maxResultChars. For 10 minutes, the rest is the resource {uri} ]"
        );
        blocks.extend([Content::text(note), Content::link(&uri, "rest of the result")].map(Json::from));
        result.set("content", Json::array(blocks));
        self.keep(uri, texts, caller);
        Ok(())
    }

    fn keep(&self, uri: String, texts: Vec<String>, caller: &Caller) {
        let (rests, expiring) = (Arc::downgrade(&self.rests), uri.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            rests.upgrade().into_iter().for_each(|rests| rests.lock().retain(|rest| rest.uri != expiring));
        });
        let (principal, bytes) = (tenants::principal(caller).to_owned(), texts.iter().map(String::len).sum());
        let mut rests = self.rests.lock();
        let mut total: usize = bytes + rests.iter().map(|rest| rest.bytes).sum::<usize>();
        while (rests.len() >= MAX_RESTS || total > MAX_BYTES)
            && let Some(oldest) = rests.pop_front()
        {
            total -= oldest.bytes;
        }
        rests.push_back(Rest { uri, principal, texts, bytes, _expiry: AbortOnDropHandle::new(expiry) });
    }

    /// Only the principal whose result it was can read it.
    pub fn rest(&self, uri: &str, caller: &Caller) -> Option<Object> {
        let rests = self.rests.lock();
        let rest =
            rests.iter().find(|rest| rest.uri == uri && rest.principal == tenants::principal(caller))?;
        let contents = rest
            .texts
            .iter()
            .map(|text| ResourceContents::text(text).with_uri(uri).with_mime_type("text/plain"));
        Some(ReadResult::new(contents).into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_is_lost_and_no_other_block_changes(texts in prop::collection::vec(prop::option::of(".{0,9}"), 0..6), limit in 0..30_usize) {
            let image = Json::from(Content::image([1], "image/png").with_field("text", "not a text block"));
            let blocks = texts.iter().map(|text| text.as_ref().map_or(image.clone(), |text| Content::text(text).into()));
            let (kept, rests) = split(blocks.collect(), limit);
            let (images, shown): (Vec<_>, Vec<_>) = kept.into_iter().partition(|block| *block == image);
            let shown: String = shown.iter().filter_map(|block| block.to_object()?.str("text").map(String::from)).collect();
            let whole: String = texts.iter().flatten().cloned().collect();
            prop_assert_eq!(shown.chars().count(), whole.chars().count().min(limit));
            prop_assert_eq!(shown + &rests.concat(), whole);
            prop_assert_eq!(images.len(), texts.iter().filter(|text| text.is_none()).count());
        }
    }
}
