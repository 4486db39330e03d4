//! Older clients get what their revision can hold.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn blocks_that_a_revision_lacks_become_text() {
    let audio = json!({"type": "audio", "data": "AA==", "mimeType": "audio/wav"});
    let link = json!({"type": "resource_link", "uri": "a:b", "name": "b"});
    let cases = [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
    ];
    for era in ERAS {
        let server = Server::new(era);
        server.answers(CALL, json!({"content": [audio, link]}));
        server.answers("prompts/get", json!({"messages": [{"role": "user", "content": link}]}));
        let bridge = Bridge::new(&server);
        for (revision, types) in cases {
            let client = bridge.client_of(revision).await;
            let called = client.reply(&client.call("t")).await;
            assert_eq!(
                [0, 1].map(|index| called.result()["content"][index]["type"].clone()),
                types,
                "{revision}"
            );
            assert_says(&called.result()["content"][1], "a:b");
            let prompt = client.request("prompts/get", json!({"name": "p"})).await;
            assert_eq!(prompt.result()["messages"][0]["content"]["type"], types[1]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn output_that_is_no_object_is_wrapped_with_its_schema_for_legacy_clients_only() {
    let (schema, output) = (json!({"type": "array"}), json!([1, 2]));
    let wrapper = json!({"type": "object", "properties": {"result": schema}, "required": ["result"]});
    for (era, served_schema, served) in
        [(Legacy, &wrapper, &json!({"result": output})), (Modern, &schema, &output)]
    {
        let (client, server) = pair(era, Modern).await;
        server.answers(
            "tools/list",
            json!({"tools": [{"name": "t", "inputSchema": {}, "outputSchema": schema}]}),
        );
        server.answers(CALL, json!({"content": [], "structuredContent": output}));
        assert_eq!(&client.reply(&client.call("t")).await.result()["structuredContent"], served);
        assert_eq!(&client.list_tools().await.result()["tools"][0]["outputSchema"], served_schema);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_is_wrapped_too_where_its_schema_was() {
    let (client, server) = pair(Legacy, Modern).await;
    let schema = json!({"anyOf": [{"type": "object"}, {"type": "null"}]});
    server
        .answers("tools/list", json!({"tools": [{"name": "t", "inputSchema": {}, "outputSchema": schema}]}));
    server.answers(CALL, json!({"content": [], "structuredContent": {"a": 1}}));
    assert_eq!(
        client.reply(&client.call("t")).await.result()["structuredContent"],
        json!({"result": {"a": 1}})
    );
}

#[tokio::test(start_paused = true)]
async fn a_client_from_before_elicitation_is_not_said_to_have_it() {
    let server = Server::new(Modern);
    let client = Bridge::new(&server).client_of("2025-03-26").await;
    assert_eq!(client.reach(&server, "t").await.1.meta()[CAPABILITIES].get("elicitation"), None);
}

#[tokio::test(start_paused = true)]
async fn a_batch_gets_one_array_with_a_reply_for_each_request() {
    for era in ERAS {
        let server = Server::new(era);
        server.answers(CALL, text("done"));
        let client = Bridge::new(&server).client_of("2025-03-26").await;
        let note = notification("notifications/initialized", json!({}));
        client.write(json!([request(1, CALL, json!({"name": "t"})), note, request(2, "ping", json!({})), 5]));
        let replies = client.next_batch().await;
        assert_eq!(
            replies.as_array().unwrap()[..2],
            [success(&json!(1), text("done")), success(&json!(2), json!({}))]
        );
        assert_eq!((&replies[2]["error"]["code"], replies.get(3)), (&json!(-32600), None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_from_any_later_revision_is_refused() {
    for era in ERAS {
        let (client, _server) = pair(era, Legacy).await;
        client.write(json!([request(1, "ping", json!({}))]));
        client.reply(&Value::Null).await.assert_error(-32600, "2025-03-26");
    }
}
