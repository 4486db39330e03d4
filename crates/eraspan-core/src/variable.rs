//! Compares the names of environment variables as the system does.

use std::borrow::Cow;
use std::ffi::OsStr;

/// One spelling for all the names of a variable. Windows ignores their case, so there it is in upper case.
pub fn normalize(name: &str) -> Cow<'_, str> {
    if cfg!(windows) { name.to_uppercase().into() } else { name.into() }
}

/// Whether two names mean the same variable.
pub fn is_same(one: &OsStr, other: &OsStr) -> bool {
    if cfg!(windows) { one.eq_ignore_ascii_case(other) } else { one == other }
}
