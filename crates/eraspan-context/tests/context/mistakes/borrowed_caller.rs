// error: `&Caller` cannot be a further parameter of a handler
async fn search(_: eraspan::server::State<u8>, _: &eraspan::Caller) {}

fn main() {
    _ = eraspan::server::Tool::new("search", "Searches.", search);
}
