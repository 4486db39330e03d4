// error: `i64` cannot be a further parameter of a handler
async fn add(left: i64, right: i64) -> i64 {
    left + right
}

fn main() {
    _ = eraspan::server::Tool::new("add", "Adds.", add);
}
