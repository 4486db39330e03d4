//! Bytes that the bridge has no reason to change arrive as they were written.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

/// Sends `members` in a call, its progress and its result, and checks each at the other end.
async fn assert_survives(members: &str) {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        let own = json!({"_meta": {"progressToken": 1}});
        let meta = &if client_era == Modern { stamped(own, &json!({})) } else { own }["_meta"];
        let params = format!(r#"{{"name":"t","arguments":{{{members}}},{members},"_meta":{meta}}}"#);
        client.write(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#));
        let call = server.next(CALL).await;
        assert_says(&call.raw, &format!(r#""arguments":{{{members}}},{members}"#));

        let (id, token) = (&call["id"], &call.meta()["progressToken"]);
        let params = format!(r#"{{"progressToken":{token},{members}}}"#);
        server.send(format!(r#"{{"jsonrpc":"2.0","method":"{PROGRESS}","params":{params}}}"#));
        assert_says(client.next(PROGRESS).await.raw, members);

        let kind = if server_era == Modern { r#""resultType":"complete","# } else { "" };
        server.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{{kind}{members},"content":[]}}}}"#));
        assert_says(client.reply(&json!(1)).await.raw, members);
    }
}

const ODD: &str = r#""z":1.0,"a":[1E+2,-0,0.10,12345678901234567890123],"\u006b":"\u00e9\/é\ud83d\ude00","n":{ "b" : null }"#;

#[tokio::test(start_paused = true)]
async fn unknown_fields_key_order_numbers_and_escapes_survive_a_call() {
    assert_survives(ODD).await;
}

#[tokio::test(start_paused = true)]
async fn they_survive_in_a_list_and_in_an_error() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        server.holds("tools/list");
        let item = format!(r#"{{{ODD},"name":"t","inputSchema":{{"type":"object"}}}}"#);
        let error = format!(r#"{{"message":"no",{ODD},"code":1}}"#);
        for (method, body, kept) in [
            ("tools/list", format!(r#""result":{{"tools":[{item}]}}"#), &item),
            (CALL, format!(r#""error":{error}"#), &error),
        ] {
            let id = client.send(method, json!({"name": "t"}));
            server.send(format!(r#"{{"jsonrpc":"2.0","id":{},{body}}}"#, server.next(method).await["id"]));
            assert_says(client.reply(&id).await.raw, kept);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn they_survive_in_a_question_and_its_answer_across_eras() {
    let (client, server) = pair(Legacy, Modern).await;
    let id = client.reach(&server, "t").await.1["id"].clone();
    let question = format!(r#"{{"method":"{ELICIT}","params":{{{ODD}}}}}"#);
    let round = format!(
        r#"{{"resultType":"input_required","inputRequests":{{"q":{question}}},"requestState":"\u0073"}}"#
    );
    server.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{round}}}"#));
    let asked = client.next(ELICIT).await;
    assert_says(&asked.raw, ODD);
    client.write(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{{ODD}}}}}"#, asked["id"]));
    let retry = server.next(CALL).await.raw;
    assert_says(&retry, ODD);
    assert_says(&retry, r#""requestState":"\u0073""#);
}

#[tokio::test(start_paused = true)]
async fn an_id_returns_in_its_own_spelling() {
    let (client, _server) = pair(Legacy, Modern).await;
    for id in ["12345678901234567890123", "1.50", r#""\u0061""#] {
        client.write(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/list"}}"#));
        assert_says(client.reply(&serde_json::from_str(id).unwrap()).await.raw, &format!(r#""id":{id},"#));
    }
}

fn value() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        "true|false|null",
        r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,4})?([eE][+-]?[0-9]{1,2})?",
        r#""([a-z é世😀{}\[\],:]|\\["\\/bfnrt]|\\u[0-9a-cA-C][0-9a-fA-F]{3}){0,8}""#,
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        // Nested keys that routing reads at the top must mean nothing further down.
        let member = ("id|_meta|resultType|name|k", "[ \t]?", inner.clone())
            .prop_map(|(key, space, value)| format!("{space}\"{key}\"{space}:{value}{space}"));
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(|items| format!("[{}]", items.join(", "))),
            prop::collection::vec(member, 0..3).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(20260728),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_json_survives_a_call(members in prop::collection::vec((r"x([a-z]|\\u00[4-7][1-9]){0,4}", value()), 1..4)) {
        let members: Vec<String> = members.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(assert_survives(&members.join(",")));
    }
}
