// error: `Search` cannot be the arguments of a handler
#[derive(schemars::JsonSchema)]
struct Search {}

fn main() {
    _ = eraspan::server::Tool::new("search", "Searches.", async |_: Search| "found");
}
