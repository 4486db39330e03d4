// error: the provider `Team` was never registered
// error: write `providers![Team]` there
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

fn runtime() -> Runtime<impl Sized> {
    Runtime::new("app").provider(Team)
}

fn main() {
    _ = runtime().handler(async |_: Context, team: Provided<Team>| *team);
}
