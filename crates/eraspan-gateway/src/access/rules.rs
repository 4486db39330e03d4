//! What a principal with some scopes may do. No I/O and no clock.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Rate;
use crate::config::Rule;

/// The principal whose rule gives the defaults.
pub(crate) const EVERYONE: &str = "*";
/// The principal of `ERASPAN_TOKEN`.
pub(crate) const OPERATOR: &str = "default";

#[derive(Clone, Default)]
pub(crate) struct Rules {
    pub principals: HashMap<String, Rule>,
    pub scopes: BTreeMap<String, Rule>,
}

/// Who a token proved its sender to be.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub principal: Arc<str>,
    /// A static token has none, and no scope's rule concerns it.
    pub scopes: Option<Arc<[String]>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict<'r> {
    Allowed,
    /// No token of this principal would do, so it is told that there is no such thing.
    Absent,
    NeedsScope(&'r str),
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.principals.is_empty() && self.scopes.is_empty()
    }

    /// Whether two principals may get different lists.
    pub fn limit_servers(&self) -> bool {
        self.principals.values().chain(self.scopes.values()).any(|rule| rule.servers.is_some())
    }

    /// The scopes that open some server.
    pub fn granting_scopes(&self) -> impl Iterator<Item = (&str, &Rule)> {
        self.scopes.iter().filter(|(_, rule)| rule.servers.is_some()).map(|(scope, rule)| (&**scope, rule))
    }

    fn own(&self, identity: &Identity) -> Option<&Rule> {
        self.principals.get(&*identity.principal)
    }

    fn held<'r>(&'r self, identity: &'r Identity) -> impl Iterator<Item = &'r Rule> {
        identity.scopes.iter().flat_map(|scopes| scopes.iter()).filter_map(|scope| self.scopes.get(scope))
    }

    pub(super) fn judge(&self, identity: &Identity, server: &str, tool: Option<&str>) -> Verdict<'_> {
        let mut rules = self.own(identity).into_iter().chain(self.principals.get(EVERYONE));
        if rules.find_map(|rule| rule.servers.as_ref()).is_some_and(|reach| !reach.includes(server, tool)) {
            return Verdict::Absent;
        }
        let grants = |rule: &Rule| rule.servers.as_ref().is_some_and(|reach| reach.includes(server, tool));
        if identity.scopes.is_none()
            || self.granting_scopes().next().is_none()
            || self.held(identity).any(grants)
        {
            return Verdict::Allowed;
        }
        // The narrowest, which the user is the most likely to be given.
        let granting = self.granting_scopes().filter(|(_, rule)| grants(rule));
        let narrowest =
            granting.min_by_key(|(_, rule)| rule.servers.as_ref().map(|reach| reach.breadth(server)));
        narrowest.map_or(Verdict::Absent, |(scope, _)| Verdict::NeedsScope(scope))
    }

    /// The principal's own, or else the most generous of its scopes', or else everyone's.
    pub(super) fn rate(&self, identity: &Identity) -> Option<Rate> {
        let of_scopes =
            || self.held(identity).filter_map(|rule| rule.rate_limit).min_by_key(|rate| rate.interval());
        (self.own(identity).and_then(|rule| rule.rate_limit))
            .or_else(of_scopes)
            .or_else(|| self.principals.get(EVERYONE)?.rate_limit)
    }

    /// Nothing means that no rule says.
    pub(super) fn is_admin(&self, identity: &Identity) -> Option<bool> {
        let is_operator = identity.scopes.is_none() && *identity.principal == *OPERATOR;
        (self.own(identity).and_then(|rule| rule.admin))
            .or_else(|| {
                (is_operator || self.held(identity).any(|rule| rule.admin == Some(true))).then_some(true)
            })
            .or_else(|| self.principals.get(EVERYONE)?.admin)
    }

    pub(super) fn admin_scope(&self) -> Option<&str> {
        self.scopes.iter().find(|(_, rule)| rule.admin == Some(true)).map(|(scope, _)| &**scope)
    }
}
