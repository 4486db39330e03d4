// error: `&Search` cannot be the arguments of a handler
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Search {}

async fn search(_: &Search) {}

fn main() {
    _ = eraspan::server::Tool::new("search", "Searches.", search);
}
