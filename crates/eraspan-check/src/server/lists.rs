//! Reads every page of the four lists, and checks their pagination.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use eraspan::{Era, Json, ListKind, Object, Result, Revision, code};

use super::Run;
use super::definitions::Definitions;
use super::exchange::{Draft, Exchange};
use super::findings::id;
use super::link::Link;

const MAX_PAGES: usize = 10_000;

fn draft(revision: Revision, kind: ListKind, cursor: Option<&Json>) -> Draft {
    let params = cursor.iter().fold(Object::new(), |params, cursor| params.with("cursor", *cursor));
    let draft = match revision.era() {
        Era::Modern => Draft::modern(kind.method(), params),
        Era::Legacy => Draft::legacy(kind.method(), params),
    };
    cursor
        .iter()
        .fold(draft, |draft, cursor| draft.described(format!("with the cursor {:.80}", cursor.to_string())))
}

impl<'a> Run<'a> {
    pub(super) fn require_field(
        &mut self,
        sent: &str,
        holder: &Object,
        key: &str,
        is_valid: bool,
        wanted: &str,
    ) {
        if is_valid {
            return self.findings.pass(id::RESULT_FIELDS, "every required field is there");
        }
        let got = match holder.get(key) {
            Some(value) => format!("a result with \"{key}\": {}", self.peer.excerpt(value.as_bytes())),
            None => format!("a result with no \"{key}\""),
        };
        self.findings.fail(id::RESULT_FIELDS, sent, got, format!("\"{key}\" must be {wanted}"));
    }

    pub(super) fn capabilities_in(&mut self, sent: &str, result: &Object) -> Object {
        let capabilities = result.object("capabilities");
        self.require_field(sent, result, "capabilities", capabilities.is_some(), "an object");
        if capabilities.is_some() && eraspan_proto::repair::capabilities(&mut result.clone(), "capabilities")
        {
            self.findings.fail(
                id::CAPABILITIES,
                sent,
                "[] among the capabilities",
                "an empty capability is {}",
            );
        }
        capabilities.unwrap_or_default().into_owned()
    }

    pub(super) async fn check_lists(
        &mut self,
        link: &mut Link<'a>,
        revision: Revision,
        capabilities: &Object,
    ) -> Result<()> {
        for &kind in ListKind::ALL {
            let capability = kind.capability();
            if capabilities.present(capability).is_some() {
                let first = link.ask(draft(revision, kind, None)).await?;
                if first.result().is_some() {
                    self.walk(link, revision, kind, first).await?;
                } else if kind != ListKind::Templates || first.code() != Some(code::METHOD_NOT_FOUND) {
                    let rule = format!("a server that declares \"{capability}\" answers {}", kind.method());
                    self.findings.fail(id::CAPABILITIES, &first.sent, &first, rule);
                }
            } else if kind != ListKind::Templates {
                let first =
                    link.ask_within(draft(revision, kind, None), self.peer.options.probe_timeout).await?;
                if first
                    .result()
                    .and_then(|page| page.array(kind.field()))
                    .is_some_and(|items| !items.is_empty())
                {
                    let got = format!("{capability}, though the capabilities have no \"{capability}\"");
                    self.findings.fail(
                        id::CAPABILITIES,
                        &first.sent,
                        got,
                        format!("a server with {capability} declares them, or no client asks"),
                    );
                }
            }
        }
        self.findings.pass(id::CAPABILITIES, "it lists what it declares, and nothing else");
        Ok(())
    }

    async fn walk(
        &mut self,
        link: &mut Link<'a>,
        revision: Revision,
        kind: ListKind,
        mut reply: Exchange,
    ) -> Result<()> {
        // Only hashes are kept, since a cursor can be as large as a message.
        let (mut cursors, hasher) = (HashSet::new(), RandomState::new());
        let mut definitions = Definitions::new(kind, revision);
        let scope_of = |page: &Object| page.str("cacheScope").map(String::from);
        let first_scope = reply.result().and_then(scope_of);
        for pages in 1..=MAX_PAGES {
            let sent = &reply.sent;
            let Some(page) = reply.result() else {
                self.findings.fail(
                    id::CURSORS,
                    sent,
                    &reply,
                    "a cursor that the server gave leads to a page",
                );
                return Ok(());
            };
            if revision.era() == Era::Modern {
                self.check_modern_fields(sent, page);
                if scope_of(page) != first_scope {
                    self.findings.fail(
                        id::CURSORS,
                        sent,
                        "another cacheScope than on the first page",
                        "all pages of a list have the same cacheScope",
                    );
                }
            }
            let items = page.array(kind.field());
            self.require_field(sent, page, kind.field(), items.is_some(), "an array");
            for item in items.unwrap_or_default() {
                definitions.check(&mut self.findings, &item);
            }
            let Some(cursor) = page.present("nextCursor") else {
                let plural = if pages == 1 { "" } else { "s" };
                self.findings.pass(
                    id::CURSORS,
                    format!("{}: {} in {pages} page{plural}", kind.method(), definitions.count),
                );
                return Ok(());
            };
            let shown = self.peer.excerpt(cursor.as_bytes());
            let fault = match cursor.as_str() {
                None => Some((format!("the nextCursor {shown}"), "a cursor is a string")),
                Some(text) if !cursors.insert(hasher.hash_one(&text)) => Some((
                    format!("a repeated cursor, {shown}"),
                    "each cursor leads on, or the list never ends",
                )),
                Some(_) => None,
            };
            if let Some((got, rule)) = fault {
                self.findings.fail(id::CURSORS, sent, got, rule);
                return Ok(());
            }
            reply = link.ask(draft(revision, kind, Some(&cursor))).await?;
        }
        self.findings.fail(
            id::CURSORS,
            kind.method(),
            format!("another cursor after {MAX_PAGES} pages"),
            "a list ends",
        );
        Ok(())
    }
}
