// error: future cannot be sent between threads safely
async fn count() -> u8 {
    let count = std::rc::Rc::new(1);
    std::future::ready(()).await;
    *count
}

fn main() {
    _ = eraspan::server::Tool::new("count", "Counts.", count);
}
