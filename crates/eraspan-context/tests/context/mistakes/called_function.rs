// error: is no function
async fn now() {}

fn main() {
    _ = eraspan::server::Tool::new("now", "Tells the time.", now());
}
