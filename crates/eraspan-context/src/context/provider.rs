//! Values that are worked out for each request, before its handler runs.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use eraspan::server::HandlerResult;
use eraspan::{BoxFuture, Result};
use futures_util::FutureExt;

use crate::View;
use crate::text::failure;

/// Works out a value for each request, which handlers take as [`Provided`].
///
/// Providers run once each, one at a time, sorted by key. The first that fails fails the request.
///
/// ```
/// # use eraspan::server::HandlerResult;
/// # use eraspan_context::{Provided, Provider, Runtime, View};
/// struct Unread;
///
/// impl Provider for Unread {
///     const KEY: &str = "unread";
///     type Value = usize;
///
///     async fn provide(&self, view: View) -> HandlerResult<usize> {
///         Ok(view.notices().inbox().await?.len())
///     }
/// }
///
/// async fn count(unread: Provided<Unread>) -> usize {
///     *unread
/// }
///
/// let runtime = Runtime::new("mail").provider(Unread);
/// let tool = eraspan::server::Tool::new("count", "Counts notices.", runtime.handler(count));
/// ```
///
/// # What does not compile
///
/// A provider that was never registered cannot be used:
///
/// ```compile_fail,E0277
/// # use eraspan::server::HandlerResult;
/// # use eraspan_context::{Provided, Provider, Runtime, View};
/// # struct Unread;
/// # impl Provider for Unread {
/// #     const KEY: &str = "unread";
/// #     type Value = usize;
/// #     async fn provide(&self, _: View) -> HandlerResult<usize> { Ok(0) }
/// # }
/// # async fn count(unread: Provided<Unread>) -> usize { *unread }
/// let runtime = Runtime::new("mail");
/// let tool = eraspan::server::Tool::new("count", "Counts notices.", runtime.handler(count));
/// ```
///
/// A provider cannot dispatch, publish or acknowledge. With a [`Context`](crate::Context) each of these compiles:
///
/// ```
/// # use eraspan_context::{Context, Draft, Reducer};
/// async fn handle<S: Reducer>(context: Context, event: S::Event, draft: Draft) {
///     _ = context.state::<S>().dispatch("key", event).await;
///     _ = context.notices().publish(draft).await;
///     _ = context.notices().acknowledge("id").await;
/// }
/// ```
///
/// ```compile_fail,E0599
/// # use eraspan_context::{Reducer, View};
/// async fn provide<S: Reducer>(view: View, event: S::Event) {
///     _ = view.state::<S>().dispatch("key", event).await;
/// }
/// ```
///
/// ```compile_fail,E0599
/// # use eraspan_context::{Draft, View};
/// async fn provide(view: View, draft: Draft) {
///     _ = view.notices().publish(draft).await;
/// }
/// ```
///
/// ```compile_fail,E0599
/// # use eraspan_context::View;
/// async fn provide(view: View) {
///     _ = view.notices().acknowledge("id").await;
/// }
/// ```
pub trait Provider: Send + Sync + 'static {
    /// Its name in errors, and its place in the order.
    const KEY: &'static str;

    /// What it gives.
    type Value: Send + Sync + 'static;

    /// Works out the value for one request.
    fn provide(&self, view: View) -> impl Future<Output = HandlerResult<Self::Value>> + Send;
}

/// The value that a provider gave for this request, as a handler's parameter.
pub struct Provided<T: Provider>(pub(crate) Arc<T::Value>);

impl<T: Provider> std::ops::Deref for Provided<T> {
    type Target = T::Value;

    fn deref(&self) -> &T::Value {
        &self.0
    }
}

impl<T: Provider> Clone for Provided<T> {
    fn clone(&self) -> Provided<T> {
        Provided(self.0.clone())
    }
}

impl<T: Provider<Value: std::fmt::Debug>> std::fmt::Debug for Provided<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// A [`Runtime`](crate::Runtime)'s list of providers that has `T` in it. `Place` is inferred.
#[diagnostic::on_unimplemented(
    message = "the provider `{T}` was never registered",
    note = "give it to `Runtime::provider` before making this handler",
    note = "if it is registered, a return type of `impl Sized` may hide it; write `providers![{T}]` there, with every provider in its order"
)]
pub trait Registered<T, Place> {}

#[doc(hidden)]
pub enum First {}

#[doc(hidden)]
pub struct Later<Place>(PhantomData<Place>);

impl<T, Rest> Registered<T, First> for (T, Rest) {}

impl<T, Other, Rest: Registered<T, Place>, Place> Registered<T, Later<Place>> for (Other, Rest) {}

pub(crate) type Value = Arc<dyn Any + Send + Sync>;
pub(crate) type Values = BTreeMap<String, Value>;
pub(crate) type Resolver = Arc<dyn Fn(View) -> BoxFuture<'static, HandlerResult<Value>> + Send + Sync>;

pub(crate) fn resolver<Fut, V>(provide: impl Fn(View) -> Fut + Send + Sync + 'static) -> Resolver
where
    Fut: Future<Output = HandlerResult<V>> + Send + 'static,
    V: Send + Sync + 'static,
{
    Arc::new(move |view| Box::pin(provide(view).map(|value| Ok(Arc::new(value?) as Value))))
}

pub(crate) fn finished(value: impl Send + Sync + 'static) -> Resolver {
    let value: Value = Arc::new(value);
    Arc::new(move |_| Box::pin(std::future::ready(Ok(value.clone()))))
}

/// The panic's own message has gone to stderr, by the panic hook.
pub(crate) async fn without_panic<T>(work: impl Future<Output = HandlerResult<T>>) -> HandlerResult<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err("it panicked".into()))
}

pub(crate) async fn resolve(providers: &BTreeMap<String, Resolver>, view: &View) -> Result<Values> {
    let mut values = Values::new();
    for (key, provide) in providers {
        let value = without_panic(async { provide(view.clone()).await }).await;
        let failed = |error: eraspan::server::BoxError| match error.downcast_ref::<eraspan::Error>() {
            Some(outage) if outage.is_store_down() => outage.clone(),
            _ => failure(format!("the provider \"{key}\" failed: {error}")).caused_by(error),
        };
        values.insert(key.clone(), value.map_err(failed)?);
    }
    Ok(values)
}
