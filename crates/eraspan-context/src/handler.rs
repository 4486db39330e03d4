//! Plain functions that take a context among their parameters.

use std::sync::Arc;

use eraspan::server::internal::{Async, Callable, Signature};
use eraspan::server::{Handler, Invocation, Setup};
use eraspan::{BoxFuture, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::parameter::{Parameters, WithInput};
use crate::{Context, Runtime};

type Start<Arguments, Output> =
    dyn Fn(Arguments, &Invocation<'_>) -> Result<BoxFuture<'static, Result<Output>>> + Send + Sync;

/// What [`Runtime::handler`] makes: a [`Handler`] that runs in its request's context.
pub struct WithContext<Arguments, Output> {
    start: Box<Start<Arguments, Output>>,
    check: fn(&Setup<'_>) -> Result<()>,
}

impl<P> Runtime<P> {
    /// Makes a handler, for a tool, prompt or resource, of a function that takes [`Context`] or
    /// [`Provided`](crate::Provided) among its parameters. Other handlers run no provider and open no store.
    pub fn handler<F, Taken, Shape>(
        &self,
        function: F,
    ) -> WithContext<Taken::Arguments, <F::Output as Async>::Output>
    where
        F: Signature<Taken> + Callable<Taken, Output: Async<Future: Send + 'static, Output: Send + 'static>>,
        Taken: Parameters<P, Shape> + 'static,
    {
        let (engine, function) = (self.engine.clone(), Arc::new(function));
        let finish: fn(_, &Context) -> _ = Taken::finish;
        let start = move |arguments, invocation: &Invocation<'_>| {
            let (engine, function) = (engine.clone(), function.clone());
            let early = Taken::early(arguments, invocation)?;
            let (request, caller) = (invocation.request().clone(), invocation.caller().clone());
            let handle = move |context: Context| {
                let running = finish(early, &context).map(|taken| F::call_with(&function, taken).future());
                async move { Ok(running?.await) }
            };
            let running: BoxFuture<'static, _> =
                Box::pin(async move { engine.run_call(&request, &caller, handle).await? });
            Ok(running)
        };
        WithContext { start: Box::new(start), check: Taken::check }
    }
}

/// The `Shape` of a [`WithContext`].
pub enum InContext {}

impl<A: DeserializeOwned + JsonSchema + 'static, O: 'static> Handler<InContext> for WithContext<A, O> {
    type Arguments = A;
    type Output = Result<O>;

    fn start(
        &self,
        arguments: A,
        invocation: &Invocation<'_>,
    ) -> Result<impl Future<Output = Result<O>> + Send + use<A, O>> {
        (self.start)(arguments, invocation)
    }

    fn check(&self) -> fn(&Setup<'_>) -> Result<()> {
        self.check
    }
}

impl<A, O> std::fmt::Debug for WithContext<A, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WithContext").finish_non_exhaustive()
    }
}

/// An async function for a hook or a script: it takes its `Input`, then up to seven of [`FromContext`](crate::FromContext).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot handle `{Input}`",
    note = "it must be an async function that takes `{Input}` first, then `Context` or a registered `Provided<T>`"
)]
pub trait ContextFn<Input, Output, P, Shape>: Send + Sync + 'static {
    #[doc(hidden)]
    fn start(&self, input: Input, context: &Context) -> Result<BoxFuture<'static, Output>>;
}

impl<F, Input, Output, P, Taken, Places> ContextFn<Input, Output, P, (Taken, Places)> for F
where
    F: Signature<Taken> + Callable<Taken, Output: Async<Output = Output, Future: Send + 'static>>,
    Taken: WithInput<Input, P, Places>,
{
    fn start(&self, input: Input, context: &Context) -> Result<BoxFuture<'static, Output>> {
        Ok(Box::pin(self.call_with(Taken::make(input, context)?).future()))
    }
}
