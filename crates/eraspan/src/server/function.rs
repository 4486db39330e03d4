//! Functions of any number of parameters, async or blocking.
//!
//! What a handler must be is split into steps that each have one trait, so that the compiler can say which step failed.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use crate::BoxFuture;

/// Finds a function's parameters, as a tuple. It asks no more than `FnOnce`, which every closure is.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no function",
    note = "pass the function itself, as in `search`, and not its result, as in `search()`"
)]
pub trait Signature<Parameters> {}

/// A function that can be called again and again, from any thread.
pub trait Callable<Parameters>: Send + Sync + 'static {
    /// What it returns.
    type Output;

    /// Calls it.
    fn call_with(&self, parameters: Parameters) -> Self::Output;
}

/// What an async function returns.
#[diagnostic::on_unimplemented(
    message = "this handler is not async",
    label = "it returns `{Self}`, which is no future",
    note = "write `async fn` or `async ||`; or, if it blocks, wrap it in `eraspan::server::blocking`"
)]
pub trait Async {
    /// What the future gives.
    type Output;
    /// The future itself.
    type Future: Future<Output = Self::Output>;

    /// Gives it as a future.
    fn future(self) -> Self::Future;
}

#[diagnostic::do_not_recommend]
impl<T: Future> Async for T {
    type Output = T::Output;
    type Future = T;

    fn future(self) -> T {
        self
    }
}

/// Implements the traits for each number of parameters, also for more than a handler may have.
macro_rules! functions {
    ($($parameter:ident),*) => {
        impl<F: FnOnce($($parameter),*) -> R, R, $($parameter),*> Signature<($($parameter,)*)> for F {}

        impl<F, R, $($parameter),*> Callable<($($parameter,)*)> for F
        where
            F: Fn($($parameter),*) -> R + Send + Sync + 'static,
        {
            type Output = R;

            #[allow(non_snake_case, reason = "each value is named after its type")]
            fn call_with(&self, ($($parameter,)*): ($($parameter,)*)) -> R {
                self($($parameter),*)
            }
        }

        functions!(@fewer $($parameter),*);
    };
    (@fewer) => {};
    (@fewer $last:ident $(, $parameter:ident)*) => { functions!($($parameter),*); };
}
functions!(P12, P11, P10, P9, P8, P7, P6, P5, P4, P3, P2, P1);

/// Makes a handler of a plain function that may block. It runs on a thread of tokio's blocking pool.
///
/// Its progress and logs reach the client as they happen. A thread cannot be dropped, so take a
/// [`Cancellation`](super::Cancellation) to stop early. To ask a question, use `tokio::runtime::Handle::block_on`.
pub fn blocking<F: Signature<Parameters> + Callable<Parameters>, Parameters>(function: F) -> Blocking<F> {
    Blocking(Arc::new(function))
}

/// What [`blocking`] makes.
pub struct Blocking<F>(Arc<F>);

impl<F: Signature<Parameters>, Parameters> Signature<Parameters> for Blocking<F> {}

impl<F, Parameters: Send + 'static> Callable<Parameters> for Blocking<F>
where
    F: Callable<Parameters, Output: Send + 'static>,
{
    type Output = BoxFuture<'static, F::Output>;

    fn call_with(&self, parameters: Parameters) -> Self::Output {
        let function = self.0.clone();
        Box::pin(async move {
            // If the request is cancelled while it waits for a thread, the function never runs.
            let thread = tokio::task::spawn_blocking(move || F::call_with(&function, parameters));
            match AbortOnDropHandle::new(thread).await.map_err(tokio::task::JoinError::try_into_panic) {
                Ok(output) => output,
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                // The runtime is shutting down, and will drop this future.
                Err(Err(_)) => std::future::pending().await,
            }
        })
    }
}

impl<F> std::fmt::Debug for Blocking<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Blocking").finish_non_exhaustive()
    }
}
