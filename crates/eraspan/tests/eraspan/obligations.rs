//! What the specification asks of a library server or client, beyond what the edge and the upstream do.

use eraspan::server::{Server, State, Tool};
use eraspan::types::ToolResult;
use eraspan::{Caller, Client, Era, ErrorKind, Question, testing};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

#[test]
fn a_form_keeps_the_titles_that_older_clients_read() {
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Order {
        #[schemars(extend("enum" = ["s", "l"], "enumNames" = ["Small", "Large"]))]
        size: String,
    }

    let question = Question::form::<Order>("Which size?").unwrap();
    let schema: Value = question.request().params().get("requestedSchema").unwrap().decode().unwrap();
    let expected = json!({"type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"]});
    assert_eq!(schema["properties"]["size"], expected);
}

#[tokio::test]
async fn an_unknown_result_type_is_an_error_unless_the_client_declared_an_extension() {
    let receipt = async || ToolResult::new(["later"]).with_field("resultType", "receipt");
    let server = Server::new("shop", "1.0.0").with(Tool::new("order", "Orders.", receipt));

    let plain = testing::connect(server.clone(), Era::Modern).await.unwrap();
    let error = plain.call_tool("order", ()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Protocol);
    assert!(error.to_string().contains("receipt"), "{error}");

    let builder = Client::builder().capability("extensions", json!({"com.example/receipts": {}}));
    let extended = builder.connect(testing::target(server, Era::Modern)).await.unwrap();
    assert_eq!(extended.call_tool("order", ()).await.unwrap().raw().str("resultType").unwrap(), "receipt");
}

#[tokio::test]
async fn progress_ends_with_its_request_even_if_the_caller_is_kept() {
    async fn keep(caller: Caller, kept: State<OnceCell<Caller>>) -> bool {
        kept.get_or_init(async || caller).await.wants_progress()
    }

    for era in [Era::Legacy, Era::Modern] {
        let server = Server::new("keeper", "1.0.0").state(OnceCell::<Caller>::new());
        let client = testing::connect(server.with(Tool::new("keep", "Keeps its first caller.", keep)), era)
            .await
            .unwrap();
        assert_eq!(client.call_tool("keep", ()).on_progress(drop).await.unwrap().text(), "true");
        assert_eq!(client.call_tool("keep", ()).on_progress(drop).await.unwrap().text(), "false", "{era}");
    }
}
