// error: `eraspan_context::Context` cannot be the arguments of a handler
fn main() {
    _ = eraspan::server::Tool::new("who", "Names the agent.", async |_: eraspan_context::Context| "you");
}
