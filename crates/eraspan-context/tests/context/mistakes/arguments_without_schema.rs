// error: `Search` cannot be the arguments of a handler
#[derive(serde::Deserialize)]
struct Search {}

async fn search(_: Search, _: eraspan::Caller) {}

fn main() {
    _ = eraspan::server::Tool::new("search", "Searches.", search);
}
