// error: a handler cannot return `Found` for a `ToolResult`
struct Found;

fn main() {
    _ = eraspan::server::Tool::new("search", "Searches.", async || Found);
}
