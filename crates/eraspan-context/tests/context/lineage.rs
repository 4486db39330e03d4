//! Claude Code and Codex.

use eraspan::Era;
use eraspan_context::store::{Store, Write};
use serde_json::{Value, json};

use crate::support::{Rig, peers, place};

fn result(spawn: &str, child: &str) -> Value {
    json!({"tool_name": "Agent", "tool_use_id": spawn, "tool_response": {"agentId": child}})
}

#[tokio::test]
async fn a_call_gets_its_place_and_the_live_tree() {
    let rig = Rig::new().await;
    for root in ["zeta", "alpha", "ended"] {
        rig.hook("SessionStart", "root", json!({"session_id": root})).await;
    }
    rig.hook("SessionEnd", "root", json!({"session_id": "ended"})).await;
    for (parent, child) in [("root", "one"), ("root", "two"), ("one", "deep"), ("root", "three")] {
        rig.spawn(parent, child).await;
    }
    rig.hook("SubagentStop", "two", json!({})).await;
    rig.hook("Stop", "root", json!({})).await;
    let lineage = rig.lineage_of("one").await;
    assert_eq!(place(&lineage), "one < root, depth 1, registry");
    assert_eq!(lineage["value"]["subagent"], json!({"id": "one", "type": "worker"}));
    let tree = ["children", "siblings", "roots"].map(|kind| peers(&lineage, kind));
    assert_eq!(tree, ["deep", "root deep three", "zeta alpha"]);
}

#[tokio::test]
async fn a_child_of_two_possible_parents_is_unplaced_until_confirmed() {
    let rig = Rig::new().await;
    rig.spawn("root", "one").await;
    rig.ask_for_child("root", "a").await;
    rig.spawn("one", "b").await;
    assert_eq!(place(&rig.lineage_of("b").await), "id-not-resolvable");
    assert_eq!(peers(&rig.lineage_of("root").await, "siblings"), "one");
    rig.hook("PostToolUse", "one", result("b", "b")).await;
    assert_eq!(place(&rig.lineage_of("b").await), "b < one, depth 2, confirmed");
}

#[tokio::test]
async fn a_repeated_start_claims_no_second_spawn_and_a_refused_spawn_ends_with_its_turn() {
    let rig = Rig::new().await;
    rig.spawn("root", "one").await;
    rig.ask_for_child("root", "refused").await;
    rig.hook("Stop", "root", json!({})).await;
    rig.ask_for_child("one", "deep").await;
    rig.spawn("root", "one").await;
    rig.hook("SubagentStart", "deep", json!({})).await;
    assert_eq!(place(&rig.lineage_of("one").await), "one < root, depth 1, registry");
    assert_eq!(place(&rig.lineage_of("deep").await), "deep < one, depth 2, registry");
}

#[tokio::test]
async fn only_a_resume_brings_back_what_has_stopped() {
    let rig = Rig::new().await;
    rig.ask_for_child("root", "quick").await;
    rig.hook("SubagentStop", "quick", json!({})).await;
    rig.hook("SubagentStart", "quick", json!({})).await;
    rig.hook("PostToolUse", "quick", json!({"tool_name": "Read"})).await;
    assert_eq!(peers(&rig.lineage_of("root").await, "children"), "");
    rig.hook("SubagentStart", "quick", json!({})).await;
    assert_eq!(peers(&rig.lineage_of("root").await, "children"), "quick");
    rig.hook("SessionEnd", "root", json!({})).await;
    rig.hook("SessionStart", "root", json!({})).await;
    assert_eq!(peers(&rig.lineage_of("root").await, "children"), "");
}

#[tokio::test]
async fn codex_states_its_lineage_and_teaches_the_registry() {
    let rig = Rig::new().await;
    let ask = async |turn: Value| rig.whoami("x-codex-turn-metadata", turn, json!({})).await;
    let deep = json!({"session_id": "r", "thread_id": "deep", "parent_thread_id": "t"});
    assert_eq!(place(&ask(deep.clone()).await["lineage"]), "deep < t, depth null, native");
    let middle = ask(json!({"session_id": "r", "thread_id": "t", "parent_thread_id": "r"})).await;
    assert_eq!(peers(&middle["lineage"], "children"), "deep");
    assert_eq!(
        middle["session"],
        json!({"state": "available", "value": {"sessionId": "r"}, "source": "native"})
    );
    assert_eq!(place(&ask(deep.to_string().into()).await["lineage"]), "deep < t, depth 2, native");
    assert_eq!(place(&ask(json!({"session_id": "r"})).await["lineage"]), "host-omitted");
    assert_eq!(place(&ask(json!({"session_id": 7, "thread_id": "t"})).await["lineage"]), "id-not-resolvable");
}

#[tokio::test]
async fn a_codex_spawn_closes_before_its_child_starts() {
    let rig = Rig::new().await;
    let spawn = json!({"turn_id": "1", "tool_name": "spawn_agent", "tool_use_id": "s"});
    for name in ["PreToolUse", "PostToolUse", "Stop"] {
        rig.hook(name, "root", spawn.clone()).await;
    }
    rig.hook("SubagentStart", "t", json!({"turn_id": "2", "cwd": "/tree"})).await;
    let seen =
        rig.whoami("x-codex-turn-metadata", json!({"session_id": "root", "thread_id": "t"}), json!({})).await;
    assert_eq!(place(&seen["lineage"]), "t < root, depth 1, registry");
    assert_eq!(seen["workspace"]["value"]["root"], "/tree");
}

#[tokio::test]
async fn nothing_is_guessed_and_only_a_legacy_connection_is_a_session() {
    let rig = Rig::new().await;
    rig.hook("SessionStart", "root", json!({})).await;
    let forged = json!({"lineage": {"conversation": "root"}});
    let modern = rig.whoami("eraspan/context", forged.clone(), forged).await;
    assert_eq!([&modern["lineage"]["reason"], &modern["session"]["reason"]], ["not-provided"; 2]);
    assert_eq!(modern["workspace"]["source"], "derived");
    let unknown = rig.whoami("claudecode/toolUseId", "unknown".into(), json!({})).await;
    assert_eq!(place(&unknown["lineage"]), "no-shared-runtime");
    let legacy = rig.harness.connect(Era::Legacy).await.unwrap();
    let legacy: Value = legacy.call_tool("whoami", ()).await.unwrap().structured().unwrap();
    assert_eq!(legacy["session"]["source"], "derived");
}

#[tokio::test]
async fn an_event_over_a_limit_stores_nothing() {
    let rig = Rig::new().await;
    let event =
        json!({"hook_event_name": "SubagentStart", "session_id": "other", "agent_id": "x".repeat(513)});
    let error = rig.harness.hook(event).await.unwrap_err().to_string();
    assert!(error.contains("agent_id has 513 bytes, and the limit is 512"), "{error}");
    assert_eq!(peers(&rig.lineage_of("root").await, "roots"), "");
}

#[tokio::test]
async fn records_of_the_first_format_are_read() {
    let rig = Rig::new().await;
    let at = 9_000_000_000_000_000_u64;
    let family = json!({
        "head": {"startedAt": at, "hasEnded": false},
        "root": "root",
        "members": [
            {"id": "root", "resolution": "native", "life": "live", "heardAt": at},
            {"id": "one", "parent": "root", "resolution": "confirmed", "subagent": {"id": "one"}, "life": "live",
             "hasStarted": true, "startedAt": at, "heardAt": at, "turnEndedAt": 0},
        ],
        "spawns": [{"id": "s", "parent": "one", "stage": "running", "claimant": null, "until": at}],
    });
    let notice = json!({"id": "n", "text": "kept", "priority": "high", "from": {}, "to": {"root": "root"}, "state": "pending"});
    let notice = json!({"notice": notice, "createdAt": 1, "expiresAt": at});
    let write = |space, key, value: Value| Write::new(space, key, None, Some(&value.to_string()));
    rig.store
        .commit(vec![write("families.1:", "root", family), write("notices.1:", "n", notice)])
        .await
        .unwrap();
    assert!(rig.hook("SubagentStart", "deep", json!({})).await.contains("kept"));
    assert_eq!(place(&rig.lineage_of("deep").await), "deep < one, depth 2, registry");
}
