// error: `Search` cannot be the arguments of a handler
struct Search;

fn main() {
    _ = eraspan::server::Tool::new("search", "Searches.", eraspan::server::blocking(|_: Search| "found"));
}
