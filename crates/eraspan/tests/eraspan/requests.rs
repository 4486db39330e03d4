//! What a request and its result gain and lose between the eras.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn every_kind_of_request_crosses_every_pairing() {
    let completion =
        json!({"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": "x"}});
    let cases = [
        (CALL, json!({"name": "t", "arguments": {"a": 1}}), text("done")),
        ("prompts/get", json!({"name": "p"}), json!({"messages": []})),
        ("resources/read", json!({"uri": "a:b"}), json!({"contents": [{"uri": "a:b", "text": "x"}]})),
        ("completion/complete", completion, json!({"completion": {"values": ["xy"]}})),
        ("vendor/unknown", json!({"a": 1}), json!({"b": 2})),
    ];
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        for (method, params, mut result) in cases.clone() {
            let id = client.send(method, params.clone());
            let got = server.next(method).await;
            let sent = if server_era == Modern { stamped(params, &client.capabilities) } else { params };
            assert_eq!(got["params"], sent);
            assert_ne!(got["id"], id);

            server.reply(&got, result.clone());
            if client_era == Modern {
                result["resultType"] = json!("complete");
                result["_meta"] = json!({SERVER_INFO: {"name": "mock", "version": "1"}});
            }
            if client_era == Modern && method == "resources/read" {
                (result["ttlMs"], result["cacheScope"]) = (json!(0), json!("private"));
            }
            assert_eq!(client.reply(&id).await.result(), &result);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_callers_own_meta_is_kept_in_both_directions() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        let id = client.send(CALL, json!({"name": "t", "_meta": {"traceparent": "00-1"}}));
        let call = server.next(CALL).await;
        assert_eq!(call.meta()["traceparent"], "00-1");
        assert_eq!(call.raw.contains("io.modelcontextprotocol/"), server_era == Modern);
        server.reply(&call, json!({"content": [], "_meta": {"vendor/cost": 3}}));
        assert_eq!(client.reply(&id).await.result()["_meta"]["vendor/cost"], 3);
    }
}

#[tokio::test(start_paused = true)]
async fn cache_hints_reach_only_a_modern_client() {
    let hinted = json!({"resultType": "complete", "contents": [], "ttlMs": 500, "cacheScope": "public"});
    for (era, ttl, scope) in [(Legacy, Value::Null, Value::Null), (Modern, json!(500), json!("public"))] {
        let (client, server) = pair(era, Modern).await;
        server.answers("resources/read", hinted.clone());
        let read = client.request("resources/read", json!({"uri": "a:b"})).await;
        assert_eq!((&read.result()["ttlMs"], &read.result()["cacheScope"]), (&ttl, &scope));
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_resource_has_the_code_of_the_clients_era() {
    let code = |era| if era == Legacy { -32002 } else { -32602 };
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        server.refuses("resources/read", error(code(server_era)));
        let reply = client.request("resources/read", json!({"uri": "a:gone"})).await;
        reply.assert_error(code(client_era), "the mock says no");
        if (client_era, server_era) == (Modern, Legacy) {
            assert_eq!(reply["error"]["data"]["uri"], "a:gone");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_error_is_relayed_whole() {
    let error = json!({"code": -32602, "message": "no such tool", "data": [1], "vendor": true});
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        server.refuses(CALL, error.clone());
        assert_eq!(client.reply(&client.call("t")).await["error"], error);
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_complaint_about_our_request_is_not_relayed_as_our_own() {
    for refusal in [error(-32020), unsupported(&["2031-01-01"])] {
        let (client, server) = pair(Modern, Modern).await;
        server.refuses(CALL, refusal);
        client.reply(&client.call("t")).await.assert_error(-32603, "server \"mock\"");
    }
}

#[tokio::test(start_paused = true)]
async fn an_extensions_result_type_passes_only_between_modern_peers() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        server.answers(CALL, json!({"resultType": "task", "taskId": "1"}));
        let reply = client.reply(&client.call("t")).await;
        match (client_era, server_era) {
            (Modern, Modern) => assert_eq!(reply.result()["resultType"], "task"),
            _ => reply.assert_error(-32603, "task"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn progress_returns_under_each_clients_own_token() {
    for (client_era, server_era) in PAIRINGS {
        let server = Server::new(server_era);
        let bridge = Bridge::new(&server);
        let clients = [bridge.client(client_era).await, bridge.client(client_era).await];
        for (step, client) in (1..).zip(&clients) {
            client.send(CALL, json!({"name": "t", "_meta": {"progressToken": "same"}}));
            server.progress(&server.next(CALL).await, step);
        }
        quiet().await;
        for (step, client) in (1..).zip(&clients) {
            assert_eq!(
                client.next(PROGRESS).await["params"],
                json!({"progressToken": "same", "progress": step})
            );
            assert_eq!(client.count(PROGRESS), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_ids_one_and_quoted_one_each_get_their_own_reply() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        let mut calls = Vec::new();
        for id in [json!(1), json!("1")] {
            calls.push((client.send_as(id, CALL, json!({"name": "t"})), server.next(CALL).await));
        }
        for (id, call) in calls.iter().rev() {
            server.reply(call, text(&id.to_string()));
            assert_eq!(client.reply(id).await.text(), id.to_string());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn absent_params_stay_absent() {
    let (client, server) = pair(Legacy, Legacy).await;
    client.write(json!({"jsonrpc": "2.0", "id": 1, "method": "vendor/bare"}));
    assert_eq!(server.next("vendor/bare").await.get("params"), None);
}
