#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod convert;
mod detect;
mod framing;
mod generate;
mod header;
mod json;
mod message;
mod repair;

use eraspan_proto::Object;

fn object(text: &str) -> Object {
    Object::parse(text.to_owned()).unwrap()
}
