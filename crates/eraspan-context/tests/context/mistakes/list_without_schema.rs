// error: a tool cannot return a list of `Found`
struct Found;

fn main() {
    _ = eraspan::server::Tool::new("search", "Searches.", async || vec![Found]);
}
