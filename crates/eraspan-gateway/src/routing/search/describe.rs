//! `eraspan__describe`.

use eraspan::types::ToolResult;
use eraspan::{Caller, Era, Json, ListKind, Object};
use eraspan_proto::convert;

use super::list::own_tools;
use super::snapshot::Snapshot;
use super::{OWN_TOOLS, Refusal, Search, arguments};

/// How many unknown names of one request get suggestions, which take a pass over all tools each.
const MAX_EXPLAINED: usize = 5;

impl Search {
    /// The definitions as in a list, and then a text about the names that are unknown.
    ///
    /// A bare array would not do, because Gemini CLI fails a call whose text is JSON but no object.
    pub(super) async fn describe_tools(
        &self,
        arguments: &Object,
        caller: &Caller,
    ) -> Result<Object, Refusal> {
        let names = arguments::names(arguments)?;
        let (view, caller) = self.combined.view(caller);
        let snapshot = Snapshot::take(&view, &self.indexes, &caller).await?;
        let (mut definitions, mut unknown) = (Vec::new(), Vec::new());
        for name in &names {
            let own = || {
                OWN_TOOLS
                    .iter()
                    .position(|own| own == name)
                    .map(|place| own_tools(&view, &caller).remove(place))
            };
            match snapshot.definition(name).cloned().or_else(own) {
                Some(definition) => definitions.push(definition),
                None => unknown.push(name),
            }
        }
        let explain = |name: &&String| {
            let is_owner = |(server, _): &&(usize, _)| view.members[*server].naming.has_prefix_of(name);
            match snapshot.failures.iter().find(is_owner) {
                Some((_, error)) => {
                    format!("A tool cannot be described at the moment: {}", error.message_for(&caller))
                }
                None => snapshot.unknown_tool(name),
            }
        };
        let mut notes: Vec<String> = unknown.iter().take(MAX_EXPLAINED).map(explain).collect();
        if unknown.len() > MAX_EXPLAINED {
            notes.push(format!("{} more of the names are unknown.", unknown.len() - MAX_EXPLAINED));
        }
        if definitions.is_empty() {
            return Err(notes.join("\n").into());
        }
        let mut list = Object::new().with(ListKind::Tools.field(), Json::array(definitions));
        if caller.revision().era() == Era::Legacy {
            convert::tools_for_legacy(&mut list);
        }
        let notes = (!notes.is_empty()).then(|| notes.join("\n"));
        Ok(ToolResult::new([list.to_string()].into_iter().chain(notes)).into())
    }
}
