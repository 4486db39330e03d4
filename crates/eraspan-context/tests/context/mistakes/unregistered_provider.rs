// error: the provider `Team` was never registered
use eraspan::server::HandlerResult;
use eraspan_context::*;

struct Team;

impl Provider for Team {
    const KEY: &str = "team";
    type Value = u8;

    async fn provide(&self, _: View) -> HandlerResult<u8> {
        Ok(0)
    }
}

fn main() {
    let handler = Runtime::new("app").handler(async |team: Provided<Team>| *team);
    _ = eraspan::server::Tool::new("team", "Names the team.", handler);
}
