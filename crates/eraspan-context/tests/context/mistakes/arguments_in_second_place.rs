// error: `Search` cannot be a further parameter of a handler
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Search {}

async fn search(_: eraspan::Caller, _: Search) {}

fn main() {
    _ = eraspan::server::Tool::new("search", "Searches.", search);
}
