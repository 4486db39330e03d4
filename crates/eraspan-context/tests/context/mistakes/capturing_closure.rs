// error: async closure does not implement `Fn` because it captures state from its environment
fn main() {
    let greeting = String::from("hello");
    _ = eraspan::server::Tool::new("greet", "Greets.", async move || greeting.clone());
}
