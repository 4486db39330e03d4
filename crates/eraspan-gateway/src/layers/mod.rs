//! The layers of a server's stack. Each is a small `Service` that applies one policy and wraps the next.
//!
//! `Authorize` is the outermost, and turns a client's list request into `Service::list`. So no other layer meets a list
//! in `call`. `crate::server` puts them in order.

mod app_tools;
mod authorize;
mod confirm;
mod context;
mod derived;
mod expose;
mod filter;
mod fixed_lists;
mod lease;
mod meter;
mod original_target;
mod remainders;
mod task_support;
mod truncate;

pub(crate) use self::app_tools::HideAppTools;
pub(crate) use self::authorize::{Authorize, Recheck};
pub(crate) use self::confirm::Confirm;
pub(crate) use self::context::AddContext;
pub(crate) use self::expose::Expose;
pub(crate) use self::filter::{FilterTools, ToolRules};
pub(crate) use self::fixed_lists::FixedLists;
pub(crate) use self::lease::HoldLease;
pub(crate) use self::meter::Measure;
pub(crate) use self::original_target::retarget;
pub(crate) use self::remainders::Remainders;
pub(crate) use self::task_support::ListTaskSupport;
pub(crate) use self::truncate::{OfferLinks, Truncate};
