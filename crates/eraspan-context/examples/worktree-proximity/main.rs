//! Warns agents in linked git worktrees when they edit the same file.
//!
//! ```sh
//! cargo build -p eraspan-context --example worktree-proximity
//! target/debug/examples/worktree-proximity hook install --host claude-code
//! claude mcp add proximity -- $PWD/target/debug/examples/worktree-proximity
//! target/debug/examples/worktree-proximity status
//! ```

mod claims;
mod nearby;
mod worktree;

use std::process::ExitCode;

use eraspan::server::{HandlerResult, Server, Structured, Tool};
use eraspan_context::{Address, App, Context, Draft, Hook, HookKind, Provided, Runtime};

use crate::claims::{Claim, Claims, Event};
use crate::nearby::{Nearby, Neighbours};

fn main() -> ExitCode {
    eraspan_context::run(async |_| {
        let runtime = Runtime::new("worktree-proximity").provider(Nearby);
        let status =
            Tool::new("status", "Shows the live agents, and the files they edit.", runtime.handler(status));
        let server = Server::new("worktree-proximity", "1.0.0").with(status.read_only());
        Ok(App::new(runtime, server)
            .on(HookKind::AfterTool, claim)
            .on(HookKind::SubagentStop, release)
            .on(HookKind::Stop, release)
            .on(HookKind::SessionEnd, release)
            .script("report", "Prints what `status` gives, as one line of JSON.", report))
    })
}

async fn status(nearby: Provided<Nearby>) -> Structured<Neighbours> {
    Structured(Neighbours::clone(&nearby))
}

async fn report(_: Vec<String>, nearby: Provided<Nearby>) -> HandlerResult<ExitCode> {
    println!("{}", serde_json::to_string(&*nearby)?);
    Ok(ExitCode::SUCCESS)
}

/// Records what a tool has edited, and tells both sides of each new overlap.
async fn claim(hook: Hook, context: Context, nearby: Provided<Nearby>) -> HandlerResult<Option<String>> {
    let identity = context.identity();
    let (Some(lineage), Some(workspace)) = (identity.lineage.value(), identity.workspace.value()) else {
        return Ok(None);
    };
    let mut warnings = Vec::new();
    for file in worktree::edited_files(&hook, &workspace.root).await? {
        // Two conversations may give their calls the same id.
        let call = hook.tool_use_id().unwrap_or(&context.invocation().id);
        let key = format!("{} {call} {}", lineage.conversation, file.path);
        let own = Claim { agent: lineage.conversation.clone(), root: lineage.root.clone(), file };
        let dispatched = context.state::<Claims>().dispatch(&key, Event::Edited(own.clone())).await?;
        let is_live = |other: &&Claim| nearby.is_live(&other.agent, &other.root);
        for other in dispatched.output.iter().filter(|_| !dispatched.is_replay).filter(is_live) {
            let notice = Draft::new(Address::conversation(&other.agent), own.warning());
            context.notices().publish(notice).await?;
            warnings.push(other.warning());
        }
    }
    Ok(Some(warnings.join("\n")))
}

async fn release(hook: Hook, context: Context) -> HandlerResult<Option<String>> {
    let Some(lineage) = context.identity().lineage.value() else { return Ok(None) };
    let event = match hook.kind() {
        HookKind::SessionEnd => Event::Ended { root: lineage.root.clone() },
        _ => Event::Stopped { agent: lineage.conversation.clone() },
    };
    context.state::<Claims>().dispatch(&context.invocation().id, event).await?;
    Ok(None)
}
