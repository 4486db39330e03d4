//! The gateway's use of request context: its runtime, and the `_meta` key that carries it to servers.

pub(crate) mod agents;
mod provider;

use std::process::ExitCode;
use std::sync::Arc;

use eraspan::{Caller, Object, Request, Result, method};
use eraspan_context::{App, HookCommand, Runtime};

use self::provider::CommandProvider;
use crate::config::ProviderConfig;
use crate::store::SharedStore;

/// The folder of the store that the gateway and `eraspan hook` share.
const NAME: &str = "gateway";
const META: &str = "_meta";
const KEY: &str = "eraspan/context";

pub(crate) fn runtime(providers: &[ProviderConfig], store: Option<&SharedStore>) -> Runtime {
    let runtime = store.map(SharedStore::records).into_iter().fold(Runtime::new(NAME), Runtime::store);
    providers.iter().fold(runtime, |runtime, config| {
        let provider = Arc::new(CommandProvider::new(config));
        runtime.json_provider(&config.key, move |view| provider.clone().provide(view))
    })
}

/// `eraspan hook`. It reads no config, so it runs no provider.
pub fn run_hook(command: HookCommand) -> ExitCode {
    command.run(async { Ok(App::new(runtime(&[], None), eraspan::Server::new(NAME, ""))) })
}

/// Removes a client's own value for our key, so that a server can trust where it came from.
pub(crate) fn strip(params: &mut Object) {
    if params.object(META).is_some_and(|meta| meta.contains(KEY)) {
        params.edit(META, |meta| meta.remove(KEY));
    }
}

/// Adds the context to a call, a prompt's request or a read.
pub(crate) async fn add(runtime: &Runtime, request: &mut Request, caller: &Caller) -> Result<()> {
    if matches!(request.method(), method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE) {
        let context = runtime.with_context(request, caller, async |context| context.to_object()).await??;
        request.params_mut().edit(META, |meta| meta.set(KEY, context));
    }
    Ok(())
}
