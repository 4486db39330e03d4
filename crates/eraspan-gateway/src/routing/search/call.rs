//! `eraspan__call` and `eraspan__call_read_only`: turns such a call into the one that it names.

use std::sync::Arc;

use eraspan::{
    BoxFuture, Caller, Description, Era, Json, ListKind, Object, Outcome, Request, Result, Service, method,
};
use eraspan_context::HostCall;
use eraspan_proto::convert;
use eraspan_search::Tool;

use super::snapshot::Snapshot;
use super::{CALL, CALL_READ_ONLY, DESCRIBE, Refusal, SEARCH, Search, arguments, is_for_the_model};
use crate::access::{self, audit};
use crate::config::rules::Item;
use crate::routing::endpoint::Endpoint;
use crate::routing::table::Route;
use crate::routing::view::View;

pub(in crate::routing) struct UnwrapCalls {
    pub search: Arc<Search>,
    pub endpoint: Arc<Endpoint>,
}

/// What was decided about a call, as an extension of its caller.
pub(super) enum Verdict {
    /// It is for a server's tool, even if that has the name of one of ours.
    Forward,
    /// It gets this tool error. The call descends all the same, since a client that asked for a task expects one.
    Refused(String),
}

/// What a name leads to.
enum Target {
    Tool(Object),
    /// The caller's rules leave out this server's tool.
    Forbidden(Route),
    Unknown,
}

/// The call that the wrapping one names. All but its name and arguments stay, so the answers of a retry do too.
fn unwrapped(wrapping: &Request) -> Result<(String, Request), String> {
    let given = arguments::of(wrapping)?;
    // A host that asks its user about one value must not have us run another.
    if let Some(key) = given.repeated(&["name", "arguments"]) {
        return Err(format!("\"{key}\" is given twice. Give it once."));
    }
    let name = arguments::name(&given)?;
    let example = "as in {\"name\": \"files__read\", \"arguments\": {\"path\": \"notes.txt\"}}";
    // Running the tool without what the model meant for it could do harm. Some hosts add a null for nothing.
    if given.iter().any(|(key, value)| key != "name" && key != "arguments" && !value.is_null()) {
        return Err(format!("Put all of the tool's own arguments in the object \"arguments\", {example}."));
    }
    let own = match given.present("arguments") {
        Some(own) if own.is_object() => own,
        Some(own) => {
            let hint = if own.is_string() { ", and not a string that holds one" } else { "" };
            return Err(format!("\"arguments\" must be a JSON object{hint}, {example}."));
        }
        None => Object::new().into(),
    };
    let mut call = wrapping.clone();
    call.params_mut().set("name", name.as_str());
    call.params_mut().set("arguments", own);
    Ok((name, call))
}

async fn target(view: &View, name: &str, caller: &Caller) -> Result<Target> {
    let kind = ListKind::Tools;
    let route = match view.route_name(kind, name, caller).await {
        Ok(route) => route,
        Err(error) if error.rpc().is_some() => return Ok(Target::Unknown),
        Err(error) => return Err(error),
    };
    if !view.allows_item(kind, &route, caller) {
        return Ok(Target::Forbidden(route));
    }
    // A table keeps a name until the next list, so the caller's own process is asked what the tool is now.
    let definition = match view.service(route.server, caller)?.tool(&route.key, caller).await {
        Some(tool) => Some(tool.definition().clone()),
        None => Box::pin(listed_definition(view, &route, name, caller)).await,
    };
    let definition = definition.and_then(|definition| definition.to_object()).filter(is_for_the_model);
    Ok(definition.map_or(Target::Unknown, Target::Tool))
}

/// For a tool that a layer adds or that is gone. A server that is down keeps its last list, and the call meets its error.
async fn listed_definition(view: &View, route: &Route, name: &str, caller: &Caller) -> Option<Json> {
    let (kind, servers) = (ListKind::Tools, [route.server]);
    let lists = view.read_lists(kind, &servers, None, view.list_wait(), caller).await;
    let table = view.enter(kind, &servers, &lists, caller);
    table.items(route.server).find(|(offered, _)| offered == name).map(|(_, definition)| definition.clone())
}

fn audit_refusal(request: &Request, outcome: &str, caller: &Caller) {
    audit::refused(caller.principal(), caller.address(), None, request, outcome);
}

impl UnwrapCalls {
    /// The real call, and its tool's definition unless the tool is one of ours.
    async fn check(&self, wrapping: &Request, caller: &Caller) -> Result<(Request, Option<Object>), Refusal> {
        let (name, call) =
            unwrapped(wrapping).inspect_err(|_| audit_refusal(wrapping, "tool_error", caller))?;
        let (view, caller) = self.search.combined.view(caller);
        match target(&view, &name, &caller).await.inspect_err(|_| audit_refusal(&call, "failure", &caller))? {
            Target::Tool(tool)
                if wrapping.target().as_deref() == Some(CALL) || Tool::is_marked_read_only(&tool) =>
            {
                return Ok((call, Some(tool)));
            }
            Target::Tool(_) => {
                audit_refusal(&call, "tool_error", &caller);
                return Err(
                    format!("{name} is not marked read-only, and did not run. Call it with {CALL}.").into()
                );
            }
            _ if name == SEARCH || name == DESCRIBE => return Ok((call, None)),
            _ if name == CALL || name == CALL_READ_ONLY => {
                audit_refusal(wrapping, "tool_error", &caller);
                return Err(format!("\"name\" must be a tool that {SEARCH} found, and not {name}.").into());
            }
            Target::Forbidden(route) => {
                let server = &view.members[route.server].server.name;
                access::demand(&caller, server, &Item::Tool((*route.key).into()));
                drop(audit::forbidden(&caller, server, &call));
            }
            Target::Unknown => audit_refusal(&call, "unknown", &caller),
        }
        let snapshot = Box::pin(Snapshot::take(&view, &self.search.indexes, &caller)).await?;
        Err(snapshot.unknown_tool(&name).into())
    }

    async fn forward(&self, wrapping: Request, caller: &Caller) -> Result<Outcome> {
        let (call, tool) = match self.check(&wrapping, caller).await {
            Ok((call, Some(tool))) => (call, tool),
            Ok((call, None)) => return self.endpoint.call(call, caller).await,
            Err(Refusal::Mistake(text)) => {
                return self.endpoint.call(wrapping, &caller.with_extension(Verdict::Refused(text))).await;
            }
            Err(Refusal::Failure(error)) => return Err(error),
        };
        let caller = caller.with_extension(Verdict::Forward).with_extension(HostCall(wrapping));
        let mut outcome = self.endpoint.call(call, &caller).await?;
        // The edge knows only the wrapping call, so it cannot tell that this tool's output needs an object around it.
        if let Outcome::Complete(reply) = &mut outcome
            && caller.revision().era() == Era::Legacy
            && convert::has_wrapped_output(&tool)
            && let Some(value) =
                reply.result().get("structuredContent").filter(|value| value.is_object() || value.is_null())
        {
            convert::wrap_output(reply.result_mut(), &value);
        }
        Ok(outcome)
    }
}

impl Service for UnwrapCalls {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.endpoint)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.endpoint.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        if request.method() == method::CALL_TOOL
            && matches!(request.target().as_deref(), Some(CALL | CALL_READ_ONLY))
        {
            Box::pin(self.forward(request, caller))
        } else {
            self.endpoint.call(request, caller)
        }
    }
}
