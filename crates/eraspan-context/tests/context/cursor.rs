use eraspan_context::{Address, Draft};
use serde_json::{Value, json};

use crate::support::{Rig, peers, place, within};

async fn hook(rig: &Rig, name: &str, conversation: &str, mut fields: Value) -> Option<Value> {
    fields["hook_event_name"] = name.into();
    fields["conversation_id"] = conversation.into();
    fields["workspace_roots"] = json!(["/project"]);
    rig.harness.hook(fields).await.unwrap()
}

async fn tool(rig: &Rig, name: &str, conversation: &str, n: u32) {
    let call = json!({"tool_name": "MCP:whoami", "tool_use_id": format!("call-{n}"), "tool_input": {"n": n, "a": 0}});
    hook(rig, name, conversation, call).await;
}

async fn start(rig: &Rig, subagent: &str) {
    hook(rig, "subagentStart", "top", json!({"subagent_id": subagent, "parent_conversation_id": "top"}))
        .await;
}

async fn caller(rig: &Rig, n: u32) -> Value {
    rig.whoami("other", Value::Null, json!({"a": 0, "n": n})).await["lineage"].take()
}

#[tokio::test]
async fn a_call_matches_an_open_hook_by_name_then_arguments_and_a_tie_is_unavailable() {
    let rig = Rig::new().await;
    for (conversation, n) in [("a", 1), ("b", 2), ("c", 2)] {
        hook(&rig, "sessionStart", conversation, json!({})).await;
        tool(&rig, "preToolUse", conversation, n).await;
    }
    assert_eq!(place(&caller(&rig, 1).await), "a < -, depth 0, registry");
    assert_eq!([place(&caller(&rig, 2).await), place(&caller(&rig, 3).await)], ["id-not-resolvable"; 2]);
    tool(&rig, "postToolUse", "b", 2).await;
    tool(&rig, "preToolUse", "b", 2).await;
    assert_eq!(place(&caller(&rig, 2).await), "c < -, depth 0, registry");
    for conversation in ["a", "c"] {
        hook(&rig, "stop", conversation, json!({})).await;
    }
    assert_eq!(place(&caller(&rig, 1).await), "not-provided");
}

#[tokio::test]
async fn a_new_conversation_is_the_one_waiting_subagent_until_it_shows_itself_a_root() {
    let rig = Rig::new().await;
    hook(&rig, "sessionStart", "top", json!({})).await;
    start(&rig, "sub").await;
    tool(&rig, "preToolUse", "new", 1).await;
    assert_eq!(place(&caller(&rig, 1).await), "new < top, depth 1, inferred");
    hook(&rig, "beforeSubmitPrompt", "new", json!({})).await;
    assert_eq!(place(&caller(&rig, 1).await), "new < -, depth 0, registry");
    tool(&rig, "preToolUse", "child", 2).await;
    start(&rig, "sub").await;
    tool(&rig, "preToolUse", "top", 3).await;
    assert_eq!(peers(&caller(&rig, 3).await, "children"), "child");
    hook(&rig, "subagentStop", "top", json!({"subagent_id": "sub"})).await;
    assert_eq!(peers(&caller(&rig, 3).await, "children"), "");
}

#[tokio::test]
async fn among_several_waiting_subagents_only_a_named_one_is_placed() {
    let rig = Rig::new().await;
    tool(&rig, "preToolUse", "early", 1).await;
    hook(&rig, "sessionStart", "top", json!({})).await;
    for subagent in ["early", "x", "y", "z"] {
        start(&rig, subagent).await;
    }
    tool(&rig, "preToolUse", "x", 2).await;
    tool(&rig, "preToolUse", "unknown", 3).await;
    assert_eq!(place(&caller(&rig, 1).await), "early < top, depth 1, registry");
    assert_eq!(place(&caller(&rig, 2).await), "x < top, depth 1, registry");
    assert_eq!(place(&caller(&rig, 3).await), "id-not-resolvable");
    assert_eq!(peers(&caller(&rig, 2).await, "roots"), "");
}

#[tokio::test]
async fn the_subagents_of_an_ended_session_wait_for_no_conversation() {
    let rig = Rig::new().await;
    hook(&rig, "sessionStart", "top", json!({})).await;
    start(&rig, "sub").await;
    hook(&rig, "sessionEnd", "top", json!({})).await;
    tool(&rig, "preToolUse", "new", 1).await;
    assert_eq!(place(&caller(&rig, 1).await), "new < -, depth 0, inferred");
}

#[tokio::test]
async fn a_notice_is_shown_only_after_a_tool() {
    let rig = Rig::new().await;
    let draft = Draft::new(Address::conversation("top"), "hello");
    within(&rig.store, "one", async |context| context.notices().publish(draft).await.unwrap()).await;
    for name in ["sessionStart", "beforeSubmitPrompt", "preToolUse"] {
        assert_eq!(hook(&rig, name, "top", json!({})).await, None);
    }
    let output = hook(&rig, "postToolUse", "top", json!({})).await.unwrap();
    assert!(output["additional_context"].as_str().unwrap().contains("hello"), "{output}");
}
