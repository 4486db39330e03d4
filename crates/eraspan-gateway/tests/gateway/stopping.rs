use std::time::Duration;

use eraspan_gateway::Gateway;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Mock, config_of};

#[tokio::test]
async fn a_legacy_call_that_a_shutdown_cuts_off_gets_an_error() {
    let mock = Mock { ignored: vec!["tools/call"], ..Mock::named("a") };
    let gateway = Gateway::start(config_of(std::slice::from_ref(&mock)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let post = async |headers: &str, method: &str, params: Value| {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let head =
            "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: application/json";
        let request = format!("{head}\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        let (mut stream, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut response).await.unwrap();
        response
    };
    let call = async {
        let hello =
            post("", "initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}})).await;
        let session = hello.split_inclusive('\n').find(|line| line.starts_with("mcp-session-id")).unwrap();
        post(session, "tools/call", json!({"name": "a__echo"})).await
    };
    let called = async {
        while !mock.methods.lock().iter().any(|method| method == "tools/call") {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let (served, response) = tokio::join!(gateway.serve_http(listener, called), call);
    served.unwrap();
    assert!(response.contains("it was stopped"), "{response}");
}
