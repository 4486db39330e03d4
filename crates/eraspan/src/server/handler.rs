//! Plain functions as handlers.

use std::panic::AssertUnwindSafe;

use eraspan_core::schema;
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::function::{Async, Callable, Signature};
use super::{Extract, HandlerResult, Invocation, Respond, Setup, Step};
use crate::{BoxFuture, Json, Object, Result, RpcError, code};

/// An async function that answers a request, or a plain one inside [`blocking`](super::blocking).
///
/// Its first parameter may be the arguments: any type that is [`Deserialize`] and [`JsonSchema`]. The others, up to
/// eight in all, may be anything that is [`Extract`]. `Shape` only tells those forms apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no function",
    note = "pass the function itself, as in `search`, and not its result, as in `search()`"
)]
pub trait Handler<Shape>: Send + Sync + 'static {
    /// The type of the arguments.
    type Arguments: DeserializeOwned + JsonSchema;
    /// What the function returns.
    type Output;

    #[doc(hidden)]
    fn start(
        &self,
        arguments: Self::Arguments,
        invocation: &Invocation<'_>,
    ) -> Result<impl Future<Output = Self::Output> + Send + use<Self, Shape>>;

    #[doc(hidden)]
    fn check(&self) -> Check;
}

// There is one implementation for all functions, because with several the compiler names only the trait.
impl<F, P, Kind> Handler<(P, Kind)> for F
where
    F: Signature<P> + Callable<P, Output: Async<Future: Send>>,
    P: Parameters<Kind>,
{
    type Arguments = P::Arguments;
    type Output = <F::Output as Async>::Output;

    fn start(
        &self,
        arguments: P::Arguments,
        invocation: &Invocation<'_>,
    ) -> Result<impl Future<Output = <Self as Handler<(P, Kind)>>::Output> + Send + use<F, P, Kind>> {
        Ok(self.call_with(P::make(arguments, invocation)?).future())
    }

    fn check(&self) -> Check {
        P::check
    }
}

/// The arguments of a handler that takes none.
#[derive(Deserialize, JsonSchema)]
#[schemars(description = "", extend("properties" = {}))]
pub struct NoArguments {}

/// A handler's first parameter. `Kind` is `Extracted` or `Decoded`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the arguments of a handler",
    label = "this handler takes `{Self}` as its first parameter",
    note = "the arguments are a struct with `#[derive(serde::Deserialize, schemars::JsonSchema)]`; it needs both",
    note = "take it by value, and give it owned fields such as `String`",
    note = "if it is not meant as the arguments, it must be `Extract`, such as `Caller` or `State<T>`",
    note = "a function that takes `Context` or `Provided<T>` goes through `Runtime::handler`"
)]
pub trait FirstParameter<Kind>: Sized {
    /// The type that the request's arguments are read as.
    type Arguments: DeserializeOwned + JsonSchema;

    /// Makes the parameter.
    fn make(arguments: Self::Arguments, invocation: &Invocation<'_>) -> Result<Self>;

    /// See [`Extract::check`].
    fn check(setup: &Setup<'_>) -> Result<()>;
}

/// Marks a parameter that is [`Extract`].
pub enum Extracted {}

/// Marks the parameter that is the arguments.
pub enum Decoded {}

#[diagnostic::do_not_recommend]
impl<E: Extract> FirstParameter<Extracted> for E {
    type Arguments = NoArguments;

    fn make(_: NoArguments, invocation: &Invocation<'_>) -> Result<E> {
        E::extract(invocation)
    }

    fn check(setup: &Setup<'_>) -> Result<()> {
        <E as Extract>::check(setup)
    }
}

#[diagnostic::do_not_recommend]
impl<A: DeserializeOwned + JsonSchema> FirstParameter<Decoded> for A {
    type Arguments = A;

    fn make(arguments: A, _: &Invocation<'_>) -> Result<A> {
        Ok(arguments)
    }

    fn check(_: &Setup<'_>) -> Result<()> {
        Ok(())
    }
}

/// All of a handler's parameters, as a tuple.
#[diagnostic::on_unimplemented(
    message = "this handler has more than eight parameters",
    note = "put the arguments in one struct, and several states in one `State<T>`"
)]
pub trait Parameters<Kind>: Sized {
    type Arguments: DeserializeOwned + JsonSchema;

    fn make(arguments: Self::Arguments, invocation: &Invocation<'_>) -> Result<Self>;

    fn check(setup: &Setup<'_>) -> Result<()>;
}

impl Parameters<()> for () {
    type Arguments = NoArguments;

    fn make(_: NoArguments, _: &Invocation<'_>) -> Result<()> {
        Ok(())
    }

    fn check(_: &Setup<'_>) -> Result<()> {
        Ok(())
    }
}

macro_rules! parameters {
    ($(($($further:ident),*))*) => {$(
        impl<First: FirstParameter<Kind>, Kind, $($further: Extract),*> Parameters<Kind> for (First, $($further),*) {
            type Arguments = First::Arguments;

            fn make(arguments: First::Arguments, invocation: &Invocation<'_>) -> Result<Self> {
                Ok((First::make(arguments, invocation)?, $($further::extract(invocation)?),*))
            }

            fn check(setup: &Setup<'_>) -> Result<()> {
                First::check(setup)$(.and_then(|()| <$further as Extract>::check(setup)))*
            }
        }
    )*};
}
parameters! { () (B) (B, C) (B, C, D) (B, C, D, E) (B, C, D, E, F) (B, C, D, E, F, G) (B, C, D, E, F, G, H) }

/// Arguments that do not fit the handler's schema or type.
#[derive(Debug)]
pub(super) struct BadArguments(pub String);

impl std::fmt::Display for BadArguments {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "invalid arguments: {}", self.0)
    }
}

impl std::error::Error for BadArguments {}

type Running = BoxFuture<'static, HandlerResult<Step<Object>>>;
type Start = dyn Fn(&Json, &Invocation<'_>) -> HandlerResult<Running> + Send + Sync;

/// [`Extract::check`] for all that one handler needs.
pub(super) type Check = fn(&Setup<'_>) -> Result<()>;

/// A handler whose types are forgotten.
pub(super) struct Erased(Box<Start>);

impl Erased {
    pub fn new<R: Into<Object>, H: Handler<Shape, Output: Respond<R>>, Shape: 'static>(handler: H) -> Erased {
        Erased(Box::new(move |arguments, invocation| {
            let running = handler.start(schema::decode(arguments).map_err(BadArguments)?, invocation)?;
            Ok(Box::pin(async { Ok(running.await.respond()?.map(Into::into)) }))
        }))
    }

    pub async fn run(&self, arguments: &Json, invocation: Invocation<'_>) -> HandlerResult<Step<Object>> {
        catch_panic(async {
            let running = self.0(arguments, &invocation)?;
            // Only now, so that bad arguments are refused at once and make no task.
            if let Some(task) = invocation.task {
                task.start_unless_deferred().await;
            }
            let ended = running.await;
            invocation.finish();
            ended
        })
        .await
    }
}

/// The panic's own message goes to stderr, by the panic hook, and may not be fit for a client.
pub(super) async fn catch_panic<T, E: From<RpcError>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let why = "the handler panicked; the server's stderr says where";
    let panicked = |_| Err(RpcError::new(code::INTERNAL_ERROR, why).into());
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked)
}
