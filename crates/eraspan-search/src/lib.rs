//! Ranks MCP tools for a query, by their words and optionally by an embedding model.
//!
//! A server's list is read once into [`Tool`]s. An [`Index`] joins the tools that one caller may use, and [`Indexes`]
//! shares both among callers. This crate exists for the gateway, and may change in any release.

mod answer;
mod index;
mod indexes;
mod model;
mod query;
mod rank;
mod similar;
mod summary;
#[cfg(test)]
mod test_tools;
mod tool;
mod words;

pub use self::answer::answer;
pub use self::index::{Hit, Index, Source};
pub use self::indexes::Indexes;
pub use self::model::{Model, ModelSource, Progress};
pub use self::similar::similar_names;
pub use self::tool::Tool;
