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

async fn greet(_: Hook, _: Context, _: Provided<Team>) -> HandlerResult<Option<String>> {
    Ok(None)
}

fn main() {
    _ = App::new(Runtime::new("app"), eraspan::Server::new("app", "1")).on(HookKind::AfterTool, greet);
}
