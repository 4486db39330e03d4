//! JSON values that keep their original bytes.

mod object;
mod pieces;
mod scan;
mod string;
mod string_blocks;
mod typed;
mod value;

pub use object::Object;
pub use pieces::Pieces;
pub(crate) use pieces::{Output, Splicer};
pub use scan::SyntaxError;
pub(crate) use scan::{skip_space, skip_string};
pub(crate) use string::write_string;
pub use value::Json;
