//! Plain async functions that take a context among their parameters.

use std::marker::PhantomData;
use std::sync::Arc;

use eraspan::server::{Extract, Handler, Invocation, NoArguments};
use eraspan::{BoxFuture, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::text::failure;
use crate::{Context, Provided, Provider, Registered, Runtime};

/// A parameter that comes from a request's context: [`Context`] itself, or [`Provided`]. `Place` is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not come from this runtime's context",
    note = "take `Context`, or `Provided<T>` for a `T` that was given to `Runtime::provider`"
)]
pub trait FromContext<P, Place>: Sized {
    #[doc(hidden)]
    fn from_context(context: &Context) -> Result<Self>;
}

impl<P> FromContext<P, ()> for Context {
    fn from_context(context: &Context) -> Result<Context> {
        Ok(context.clone())
    }
}

impl<T: Provider, P: Registered<T, Place>, Place> FromContext<P, Place> for Provided<T> {
    fn from_context(context: &Context) -> Result<Provided<T>> {
        let value = context.values.get(T::KEY).and_then(|value| value.clone().downcast().ok());
        value.map(Provided).ok_or_else(|| failure(format!("the provider \"{}\" gave another type", T::KEY)))
    }
}

/// A parameter of a function for [`Runtime::handler`]: whatever is [`FromContext`] or [`Extract`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of this runtime's handlers",
    note = "take `Context`, `Provided<T>` for a `T` that was given to `Runtime::provider`, or anything that is `Extract`"
)]
pub trait Parameter<P, Place>: Sized {
    /// What must be taken from the request before its context is there.
    #[doc(hidden)]
    type Early: Send + 'static;

    #[doc(hidden)]
    fn early(invocation: &Invocation<'_>) -> Result<Self::Early>;

    #[doc(hidden)]
    fn finish(early: Self::Early, context: &Context) -> Result<Self>;
}

#[doc(hidden)]
pub enum Extracted {}

#[doc(hidden)]
pub struct Contextual<Place>(PhantomData<Place>);

impl<E: Extract + Send + 'static, P> Parameter<P, Extracted> for E {
    type Early = E;

    fn early(invocation: &Invocation<'_>) -> Result<E> {
        E::extract(invocation)
    }

    fn finish(early: E, _: &Context) -> Result<E> {
        Ok(early)
    }
}

impl<C: FromContext<P, Place>, P, Place> Parameter<P, Contextual<Place>> for C {
    type Early = ();

    fn early(_: &Invocation<'_>) -> Result<()> {
        Ok(())
    }

    fn finish((): (), context: &Context) -> Result<C> {
        C::from_context(context)
    }
}

/// What [`Runtime::handler`] makes: a [`Handler`] that runs in its request's context.
pub struct WithContext<F, P> {
    pub(crate) runtime: Runtime<P>,
    pub(crate) function: Arc<F>,
}

impl<F: Send + Sync + 'static, P> WithContext<F, P> {
    fn run<Fut: Future<Output: Send> + Send + 'static>(
        &self,
        invocation: &Invocation<'_>,
        call: impl FnOnce(&F, &Context) -> Result<Fut> + Send + 'static,
    ) -> BoxFuture<'static, Result<Fut::Output>> {
        let (engine, function) = (self.runtime.engine.clone(), self.function.clone());
        let (request, caller) = (invocation.request().clone(), invocation.caller().clone());
        Box::pin(async move {
            let handle = |context| async move {
                let running = call(&function, &context)?;
                Ok(running.await)
            };
            engine.run_call(&request, &caller, handle).await?
        })
    }
}

impl<F, P> std::fmt::Debug for WithContext<F, P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WithContext").finish_non_exhaustive()
    }
}

/// An async function for a hook or a script: it takes its `Input`, then up to five of [`FromContext`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot handle `{Input}`",
    note = "it must be an async function that takes `{Input}` first, then `Context` or a registered `Provided<T>`"
)]
pub trait ContextFn<Input, Output, P, Shape>: Send + Sync + 'static {
    #[doc(hidden)]
    fn start(&self, input: Input, context: &Context) -> Result<BoxFuture<'static, Output>>;
}

#[doc(hidden)]
pub enum Bare {}

#[doc(hidden)]
pub enum Typed {}

macro_rules! functions {
    ($($name:ident: $kind:ident in $place:ident),*) => {
        impl<F, P: 'static, Fut, $($kind: Parameter<P, $place>, $place),*> Handler<(Bare, Fut, $(($kind, $place)),*)>
            for WithContext<F, P>
        where
            F: Fn($($kind),*) -> Fut + Send + Sync + 'static,
            Fut: Future<Output: Send> + Send + 'static,
        {
            type Arguments = NoArguments;
            type Output = Result<Fut::Output>;

            fn start(&self, _: NoArguments, invocation: &Invocation<'_>) -> Result<impl Future<Output = Result<Fut::Output>> + Send + use<F, P, Fut, $($kind, $place),*>> {
                $(let $name = $kind::early(invocation)?;)*
                Ok(self.run(invocation, move |function, _context| Ok(function($($kind::finish($name, _context)?),*))))
            }
        }

        impl<F, P: 'static, Fut, A, $($kind: Parameter<P, $place>, $place),*> Handler<(Typed, Fut, A, $(($kind, $place)),*)>
            for WithContext<F, P>
        where
            F: Fn(A, $($kind),*) -> Fut + Send + Sync + 'static,
            Fut: Future<Output: Send> + Send + 'static,
            A: DeserializeOwned + JsonSchema + Send + 'static,
        {
            type Arguments = A;
            type Output = Result<Fut::Output>;

            fn start(&self, arguments: A, invocation: &Invocation<'_>) -> Result<impl Future<Output = Result<Fut::Output>> + Send + use<F, P, Fut, A, $($kind, $place),*>> {
                $(let $name = $kind::early(invocation)?;)*
                Ok(self.run(invocation, move |function, _context| Ok(function(arguments, $($kind::finish($name, _context)?),*))))
            }
        }

        impl<F, Input, P, Fut, $($kind: FromContext<P, $place>, $place),*> ContextFn<Input, Fut::Output, P, (Fut, $(($kind, $place)),*)>
            for F
        where
            F: Fn(Input, $($kind),*) -> Fut + Send + Sync + 'static,
            Fut: Future + Send + 'static,
        {
            fn start(&self, input: Input, _context: &Context) -> Result<BoxFuture<'static, Fut::Output>> {
                Ok(Box::pin(self(input, $($kind::from_context(_context)?),*)))
            }
        }
    };
}
functions!();
functions!(a: E1 in I1);
functions!(a: E1 in I1, b: E2 in I2);
functions!(a: E1 in I1, b: E2 in I2, c: E3 in I3);
functions!(a: E1 in I1, b: E2 in I2, c: E3 in I3, d: E4 in I4);
functions!(a: E1 in I1, b: E2 in I2, c: E3 in I3, d: E4 in I4, e: E5 in I5);
