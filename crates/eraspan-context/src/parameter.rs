//! The parameters of a handler that runs in a context.
//!
//! What a parameter is and whether its provider is registered are separate steps, so that the compiler can say which failed.

use std::marker::PhantomData;

use eraspan::Result;
use eraspan::server::internal::{Extracted, FirstParameter, NoArguments};
use eraspan::server::{Extract, Invocation, Setup};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::text::failure;
use crate::{Context, Provided, Provider, Registered};

/// A parameter that comes from a request's context: [`Context`] itself, or [`Provided`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not come from a request's context",
    note = "after its input, a hook or a script can take only `Context` and `Provided<T>`"
)]
pub trait FromContext: Sized {
    /// The provider that it needs, as `Provided<T>`, or `()`.
    #[doc(hidden)]
    type Needs;

    #[doc(hidden)]
    fn from_context(context: &Context) -> Result<Self>;
}

impl FromContext for Context {
    type Needs = ();

    fn from_context(context: &Context) -> Result<Context> {
        Ok(context.clone())
    }
}

impl<T: Provider> FromContext for Provided<T> {
    type Needs = Provided<T>;

    fn from_context(context: &Context) -> Result<Provided<T>> {
        let value = context.values.get(T::KEY).and_then(|value| value.clone().downcast().ok());
        value.map(Provided).ok_or_else(|| failure(format!("the provider \"{}\" gave another type", T::KEY)))
    }
}

/// A [`FromContext::Needs`] that the list of providers `P` meets.
pub trait MetBy<P, Place> {}

impl<P> MetBy<P, ()> for () {}

impl<T: Provider, P: Registered<T, Place>, Place> MetBy<P, Place> for Provided<T> {}

/// A further parameter of a function for [`Runtime::handler`](crate::Runtime::handler): whatever is [`FromContext`] or [`Extract`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a further parameter of a handler",
    note = "the arguments are one struct, and come first: put each argument in a field of that struct",
    note = "every other parameter must be `Context`, `Provided<T>`, or anything that is `Extract`, taken by value"
)]
pub trait Parameter<Kind>: Sized {
    #[doc(hidden)]
    type Needs;

    /// What must be taken from the request before its context is there.
    #[doc(hidden)]
    type Early: Send + 'static;

    #[doc(hidden)]
    fn early(invocation: &Invocation<'_>) -> Result<Self::Early>;

    #[doc(hidden)]
    fn finish(early: Self::Early, context: &Context) -> Result<Self>;

    #[doc(hidden)]
    fn check(_: &Setup<'_>) -> Result<()> {
        Ok(())
    }
}

/// Marks a parameter that is [`FromContext`].
pub enum Contextual {}

#[diagnostic::do_not_recommend]
impl<E: Extract + Send + 'static> Parameter<Extracted> for E {
    type Needs = ();
    type Early = E;

    fn early(invocation: &Invocation<'_>) -> Result<E> {
        E::extract(invocation)
    }

    fn finish(early: E, _: &Context) -> Result<E> {
        Ok(early)
    }

    fn check(setup: &Setup<'_>) -> Result<()> {
        <E as Extract>::check(setup)
    }
}

#[diagnostic::do_not_recommend]
impl<C: FromContext> Parameter<Contextual> for C {
    type Needs = C::Needs;
    type Early = ();

    fn early(_: &Invocation<'_>) -> Result<()> {
        Ok(())
    }

    fn finish((): (), context: &Context) -> Result<C> {
        C::from_context(context)
    }
}

/// The first parameter, which may also be the arguments. Its items are those of [`Parameter`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the arguments of a handler",
    note = "the arguments are a struct with `#[derive(serde::Deserialize, schemars::JsonSchema)]`; it needs both",
    note = "if it is not meant as the arguments, it must be `Context`, `Provided<T>`, or anything that is `Extract`"
)]
pub trait Leading<Kind>: Sized {
    type Arguments: DeserializeOwned + JsonSchema;
    type Needs;
    type Early: Send + 'static;

    fn early(arguments: Self::Arguments, invocation: &Invocation<'_>) -> Result<Self::Early>;

    fn finish(early: Self::Early, context: &Context) -> Result<Self>;

    fn check(_: &Setup<'_>) -> Result<()> {
        Ok(())
    }
}

/// Marks a first parameter that any handler could have.
pub struct Plain<Kind>(PhantomData<Kind>);

#[diagnostic::do_not_recommend]
impl<T: FirstParameter<Kind> + Send + 'static, Kind> Leading<Plain<Kind>> for T {
    type Arguments = T::Arguments;
    type Needs = ();
    type Early = T;

    fn early(arguments: T::Arguments, invocation: &Invocation<'_>) -> Result<T> {
        T::make(arguments, invocation)
    }

    fn finish(early: T, _: &Context) -> Result<T> {
        Ok(early)
    }

    fn check(setup: &Setup<'_>) -> Result<()> {
        <T as FirstParameter<Kind>>::check(setup)
    }
}

#[diagnostic::do_not_recommend]
impl<C: FromContext> Leading<Contextual> for C {
    type Arguments = NoArguments;
    type Needs = C::Needs;
    type Early = ();

    fn early(_: NoArguments, _: &Invocation<'_>) -> Result<()> {
        Ok(())
    }

    fn finish((): (), context: &Context) -> Result<C> {
        C::from_context(context)
    }
}

/// All of a handler's parameters, as a tuple, for a runtime with the providers `P`.
#[diagnostic::on_unimplemented(
    message = "this handler has more than eight parameters",
    note = "put the arguments in one struct, and several states in one `State<T>`"
)]
pub trait Parameters<P, Shape>: Sized {
    type Arguments: DeserializeOwned + JsonSchema;
    type Early: Send + 'static;

    fn early(arguments: Self::Arguments, invocation: &Invocation<'_>) -> Result<Self::Early>;

    fn finish(early: Self::Early, context: &Context) -> Result<Self>;

    fn check(setup: &Setup<'_>) -> Result<()>;
}

impl<P> Parameters<P, ()> for () {
    type Arguments = NoArguments;
    type Early = ();

    fn early(_: NoArguments, _: &Invocation<'_>) -> Result<()> {
        Ok(())
    }

    fn finish((): (), _: &Context) -> Result<()> {
        Ok(())
    }

    fn check(_: &Setup<'_>) -> Result<()> {
        Ok(())
    }
}

/// All parameters of a hook's or a script's function, as a tuple.
#[diagnostic::on_unimplemented(
    message = "this function must take `{Input}` as its first parameter",
    note = "after that it may take `Context` and `Provided<T>`, up to eight parameters in all"
)]
pub trait WithInput<Input, P, Shape>: Sized {
    fn make(input: Input, context: &Context) -> Result<Self>;
}

/// Implements both for each number of parameters.
macro_rules! parameters {
    ($($name:ident: $type:ident as $kind:ident in $place:ident),*) => {
        impl<P, First, Kind, Place, $($type, $kind, $place),*> Parameters<P, ((Kind, Place), $(($kind, $place)),*)>
            for (First, $($type),*)
        where
            First: Leading<Kind, Needs: MetBy<P, Place>>,
            $($type: Parameter<$kind, Needs: MetBy<P, $place>>),*
        {
            type Arguments = First::Arguments;
            type Early = (First::Early, $($type::Early),*);

            fn early(arguments: First::Arguments, invocation: &Invocation<'_>) -> Result<Self::Early> {
                Ok((First::early(arguments, invocation)?, $($type::early(invocation)?),*))
            }

            fn finish((first, $($name),*): Self::Early, context: &Context) -> Result<Self> {
                Ok((First::finish(first, context)?, $($type::finish($name, context)?),*))
            }

            fn check(setup: &Setup<'_>) -> Result<()> {
                First::check(setup)$(.and_then(|()| $type::check(setup)))*
            }
        }

        impl<Input, P, $($type: FromContext<Needs: MetBy<P, $place>>, $place),*> WithInput<Input, P, ($($place,)*)>
            for (Input, $($type),*)
        {
            fn make(input: Input, _context: &Context) -> Result<Self> {
                Ok((input, $($type::from_context(_context)?),*))
            }
        }

        parameters!(@fewer $($name: $type as $kind in $place),*);
    };
    (@fewer) => {};
    (@fewer $_name:ident: $_type:ident as $_kind:ident in $_place:ident $(, $($rest:tt)*)?) => { parameters!($($($rest)*)?); };
}
parameters!(
    b: B as Kb in Pb, c: C as Kc in Pc, d: D as Kd in Pd, e: E as Ke in Pe, f: F as Kf in Pf, g: G as Kg in Pg,
    h: H as Kh in Ph
);
