// error: this handler is not async
fn now() -> String {
    "noon".into()
}

fn main() {
    _ = eraspan::server::Tool::new("now", "Tells the time.", now);
}
