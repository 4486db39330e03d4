//! A host's hooks: reading an event, running or reporting it, and putting ourselves in the host's file.

mod hosts_file;
pub(crate) mod install;
mod quoting;
pub(crate) mod remote;
pub(crate) mod route;

use eraspan::server::HandlerResult;
use eraspan::{BoxFuture, Json, Result};

pub use self::hosts_file::JSONC;
pub use self::remote::HOOK_PATH;
pub use self::route::is_hook_request;
use crate::context::provider::without_panic;
use crate::engine::{Engine, Origin};
use crate::text::failure;
use crate::{Context, Hook, HookKind, Host, InvocationKind, Observed, Reason, lineage};

/// A function of the user's, with its types forgotten.
pub(crate) type Erased<Input, Output> =
    Box<dyn Fn(Input, &Context) -> Result<BoxFuture<'static, HandlerResult<Output>>> + Send + Sync>;

pub(crate) type Handlers = [(HookKind, Erased<Hook, Option<String>>)];

/// Records an event, runs its handlers, and gives what the hook is to print.
pub(crate) async fn handle(
    engine: &Engine,
    handlers: &Handlers,
    principal: Option<&str>,
    hook: &Hook,
) -> Result<Option<Json>> {
    let handlers: Vec<_> = handlers.iter().filter(|(kind, _)| *kind == hook.kind()).collect();
    let has_user_code = !handlers.is_empty() || !engine.settings.read().providers.is_empty();
    let records = engine.records(principal);
    let origin = Origin {
        kind: InvocationKind::Hook,
        host: Observed::native(Host::new(hook.dialect.name())),
        session: Reason::HostOmitted.into(),
        placement: lineage::place_hook(&records, hook, has_user_code).await?,
    };
    let handle = |context: Context| async move {
        let mut lines = Vec::new();
        for (_, handler) in handlers {
            let said = without_panic(async { handler(hook.clone(), &context)?.await }).await;
            let said =
                said.map_err(|error| failure(format!("a handler of {:?} failed: {error}", hook.kind())))?;
            lines.extend(said.filter(|text| !text.is_empty()));
        }
        if !hook.carries_context() {
            return Ok(None);
        }
        // Last, so that nothing can fail between marking a notice as shown and showing it.
        lines.extend(context.notices().attempt().await?.iter().map(ToString::to_string));
        Ok((!lines.is_empty()).then(|| hook.output(&lines.join("\n"))))
    };
    engine.run(records, origin, handle).await?
}
