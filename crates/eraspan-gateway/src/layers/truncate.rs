//! `maxResultChars`: truncates a long result's text and links, and removes its long `structuredContent`.

use std::sync::Arc;

use eraspan::types::Content;
use eraspan::{
    BoxFuture, Caller, Description, Entry, Json, ListKind, Listing, Object, Outcome, Reply, Request, Result,
    Service, method,
};

use super::Remainders;
use super::derived::DerivedLists;
use crate::names::{REMAINDER_PREFIX, is_remainder};

pub(crate) struct Truncate {
    limit: usize,
    remainders: Arc<Remainders>,
    derived: DerivedLists,
    inner: Arc<dyn Service>,
}

/// An extension of a caller of the combined endpoint, which makes the links in a result lead back to their server.
pub(crate) struct OfferLinks(pub Box<dyn Fn(Object) -> BoxFuture<'static, Object> + Send + Sync>);

/// The object that has a block's text: a text block itself, or the resource that a block embeds.
fn text_container(block: &mut Object) -> Option<&mut Object> {
    match block.str("type").as_deref() {
        Some("text") => Some(block),
        Some("resource") => block.object_mut("resource"),
        _ => None,
    }
}

/// Cuts the blocks' text to `limit` characters in all, and gives what is left of each. Other blocks stay as they are.
fn split(blocks: Vec<Json>, mut limit: usize) -> (Vec<Json>, Vec<String>) {
    let (mut kept, mut remainders) = (Vec::new(), Vec::new());
    for written in blocks {
        let mut block = written.to_object().unwrap_or_default();
        let holder = text_container(&mut block);
        let value = holder.as_ref().and_then(|holder| holder.get("text"));
        let text = value.as_ref().and_then(Json::as_str).unwrap_or_default();
        let (Some(holder), Some((end, _))) = (holder, text.char_indices().nth(limit)) else {
            limit -= text.chars().count();
            kept.push(written);
            continue;
        };
        holder.set("text", &text[..end]);
        kept.extend((end > 0).then(|| block.to_json()));
        remainders.push(text[end..].to_owned());
        limit = 0;
    }
    (kept, remainders)
}

/// Keeps the first resource links whose JSON has `limit` characters in all, and gives the others.
fn split_links(blocks: Vec<Json>, limit: usize) -> (Vec<Json>, Vec<Json>) {
    let mut size = 0;
    blocks.into_iter().partition(|block| {
        if block.to_object().is_none_or(|block| block.str("type").as_deref() != Some("resource_link")) {
            return true;
        }
        size += block.to_string().chars().count();
        size <= limit
    })
}

impl Truncate {
    pub fn new(limit: usize, remainders: Arc<Remainders>, inner: Arc<dyn Service>) -> Truncate {
        Truncate { limit, remainders, derived: DerivedLists::default(), inner }
    }

    async fn call_and_cut(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        let mut outcome = self.inner.call(request, caller).await?;
        if let Outcome::Complete(reply) = &mut outcome {
            self.cut(reply.result_mut(), caller).await?;
        }
        Ok(outcome)
    }

    async fn cut(&self, result: &mut Object, caller: &Caller) -> Result<()> {
        let limit = self.limit;
        // No text has more characters than its JSON has bytes.
        let if_long = |key| result.present(key).filter(|json| json.as_bytes().len() > limit);
        let structured = if_long("structuredContent")
            .map(|json| json.to_string())
            .filter(|json| json.chars().count() > limit);
        if structured.is_none() && if_long("content").is_none() {
            return Ok(());
        }
        let mut blocks = result.array("content").unwrap_or_default();
        if blocks.is_empty() {
            // The model still gets the start of a result that has only structured content.
            blocks.extend(structured.as_ref().map(|json| Json::from(Content::text(json))));
        }
        let (blocks, mut texts) = split(blocks, limit);
        let (mut blocks, links) = split_links(blocks, limit);
        let mut cuts = Vec::new();
        if !texts.is_empty() {
            let whole = limit + texts.iter().map(|text| text.chars().count()).sum::<usize>();
            cuts.push(format!("The text was cut to {limit} of its {whole} characters by maxResultChars."));
        }
        if !links.is_empty() {
            let count = links.len();
            cuts.push(format!(
                "{count} resource links were left out by maxResultChars, and are a JSON array in the rest."
            ));
            let mut rest = Object::new().with("content", Json::array(links));
            if let Some(OfferLinks(offer)) = caller.extensions().get() {
                rest = offer(rest).await;
            }
            texts.extend(rest.get("content").map(|links| links.to_string()));
        }
        // A part of a JSON value would pass for the whole, so all of it moves to the rest.
        if let Some(json) = structured {
            let size = json.chars().count();
            cuts.push(format!("The structuredContent of {size} characters was left out by maxResultChars, and is the last part of the rest."));
            result.remove("structuredContent");
            texts.push(json);
        }
        if texts.is_empty() {
            return Ok(());
        }
        let id = eraspan_core::random_token()?;
        let uri = format!("{REMAINDER_PREFIX}{id}");
        let note = format!("[{} For 10 minutes, the rest is the resource {uri} ]", cuts.join(" "));
        blocks.extend([Content::text(note), Content::link(&uri, "rest of the result")].map(Json::from));
        result.set("content", Json::array(blocks));
        Box::pin(self.remainders.keep(id, texts, caller.principal().unwrap_or_default())).await;
        Ok(())
    }
}

/// A tool with an `outputSchema` promises `structuredContent`, which a result that is cut may not have.
fn without_output_schema(tool: &Entry) -> Option<Entry> {
    let mut definition = tool.definition().to_object()?;
    if definition.remove("outputSchema") {
        Entry::read(ListKind::Tools, definition.into()).ok()
    } else {
        Some(tool.clone())
    }
}

impl Service for Truncate {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.inner)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async {
            let own = self.inner.describe(caller).await?;
            Ok(if own.capability("resources").is_some() {
                own
            } else {
                own.with_capability("resources", Object::new())
            })
        })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        match request.method() {
            method::CALL_TOOL => Box::pin(self.call_and_cut(request, caller)),
            method::READ_RESOURCE if request.target().is_some_and(|uri| is_remainder(&uri)) => {
                Box::pin(async move {
                    let rest = self.remainders.read(&request.required_str("uri")?, caller).await?;
                    Ok(Outcome::Complete(Reply::new(rest).by(self.inner.describe(caller).await?.info())))
                })
            }
            _ => self.inner.call(request, caller),
        }
    }

    fn list<'a>(
        &'a self,
        kind: ListKind,
        request: Option<&'a Request>,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Arc<Listing>>> {
        Box::pin(async move {
            if kind.capability() == "resources"
                && self.inner.describe(caller).await?.capability("resources").is_none()
            {
                return Ok(Arc::new(Listing::empty(kind)));
            }
            let own = self.inner.list(kind, request, caller).await?;
            let fitted = || own.with_entries(own.entries().iter().filter_map(without_output_schema));
            Ok(if kind == ListKind::Tools { self.derived.get(&own, fitted) } else { own })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_text_is_lost_and_no_other_block_changes(texts in prop::collection::vec(prop::option::of(".{0,9}"), 0..6), limit in 0..30_usize) {
            let image = Json::from(Content::image([1], "image/png").with_field("text", "not a text block"));
            let blocks = texts.iter().map(|text| text.as_ref().map_or(image.clone(), |text| Content::text(text).into()));
            let (kept, remainders) = split(blocks.collect(), limit);
            let (images, shown): (Vec<_>, Vec<_>) = kept.into_iter().partition(|block| *block == image);
            let shown: String = shown.iter().filter_map(|block| block.to_object()?.str("text").map(String::from)).collect();
            let whole: String = texts.iter().flatten().cloned().collect();
            prop_assert_eq!(shown.chars().count(), whole.chars().count().min(limit));
            prop_assert_eq!(shown + &remainders.concat(), whole);
            prop_assert_eq!(images.len(), texts.iter().filter(|text| text.is_none()).count());
        }
    }
}
