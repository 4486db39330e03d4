//! Servers in memory behind a whole gateway, on a paused clock, with callers that need no edge.

mod callers;
mod isolation;
mod legacy_server;
mod roots;
mod stack;
