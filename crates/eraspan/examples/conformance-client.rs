//! The client that the official conformance suite runs, as `conformance-client URL`.
//!
//! It uses everything that the server offers, and exits with 3 if it is not authorized, or with 1 at any other error.

use std::env;
use std::process::ExitCode;

use eraspan::server::HandlerResult;
use eraspan::types::{Elicited, Root, Sampled, ToolDefinition};
use eraspan::upstream::UpstreamOptions;
use eraspan::upstream::oauth::{Grant, OAuth, PrivateKey};
use eraspan::{Client, Error, ErrorKind};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::{Position, Url};

/// What the suite asks of the client in one scenario.
#[derive(Default, Deserialize)]
struct Context {
    #[serde(rename = "toolCalls")]
    tool_calls: Option<Vec<ToolCall>>,
    client_id: Option<String>,
    client_secret: Option<String>,
    issuer: Option<String>,
    private_key_pem: Option<String>,
    signing_algorithm: Option<String>,
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    arguments: Value,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Some(url) = env::args().nth(1) else {
        eprintln!("usage: conformance-client URL");
        return ExitCode::from(2);
    };
    run(&url).await.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error:?}");
        let kind = error.downcast_ref::<Error>().map(Error::kind);
        ExitCode::from(if kind == Some(ErrorKind::Unauthorized) { 3 } else { 1 })
    })
}

async fn run(url: &str) -> HandlerResult<()> {
    let context =
        env::var("MCP_CONFORMANCE_CONTEXT").ok().map(|text| serde_json::from_str(&text)).transpose()?;
    let (context, mut options): (Context, _) = (context.unwrap_or_default(), UpstreamOptions::url(url)?);
    options.oauth = Some(oauth(&context)?);
    if let Ok(revision) = env::var("MCP_CONFORMANCE_PROTOCOL_VERSION") {
        options.protocol = revision.parse()?;
    }
    let client = Client::builder()
        .name("conformance-client", "1.0.0")
        .on_form(async |_| Ok(Elicited::Accepted(json!({}))))
        .on_sampling(async |_| Ok(Sampled::new("none", "There is no model here.")))
        .on_roots(async || Ok(vec![Root::new("file:///conformance")]))
        .connect(options)
        .await?;
    let used = use_everything(&client, context).await;
    client.close().await;
    used
}

fn oauth(context: &Context) -> HandlerResult<OAuth> {
    let mut oauth = OAuth::default().on_login(async |url| {
        visit(&url).await.map_err(|error| Error::new(ErrorKind::Internal, error.to_string())).map(Some)
    });
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO").unwrap_or_default();
    if scenario.starts_with("auth/client-credentials") {
        oauth.grant = Grant::ClientCredentials;
    }
    if scenario == "auth/basic-cimd" {
        oauth.client_metadata_url = Some("https://conformance-test.local/client-metadata.json".into());
    }
    oauth.client_id = context.client_id.clone();
    oauth.client_secret = context.client_secret.clone();
    oauth.issuer = context.issuer.clone();
    if let Some(pem) = &context.private_key_pem {
        oauth.private_key = Some(PrivateKey::from_pem(pem, context.signing_algorithm.as_deref())?);
    }
    Ok(oauth)
}

/// Stands in for the browser: the suite's authorization servers redirect at once.
async fn visit(url: &str) -> HandlerResult<String> {
    let url = Url::parse(url)?;
    let (host, target) = (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..]);
    let (mut stream, mut response) = (tokio::net::TcpStream::connect(host).await?, String::new());
    stream
        .write_all(format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())
        .await?;
    stream.read_to_string(&mut response).await?;
    let mut headers = response.lines().filter_map(|line| line.split_once(": "));
    let location = headers.find(|(name, _)| name.eq_ignore_ascii_case("location"));
    Ok(location.ok_or("the authorization endpoint did not redirect")?.1.to_owned())
}

async fn use_everything(client: &Client, context: Context) -> HandlerResult<()> {
    let server = client.describe().await?;
    if server.capability("tools").is_some() {
        let tools = client.tools().await?;
        for call in context.tool_calls.map_or_else(|| plan_calls(&tools), Ok)? {
            println!("{:?}", client.call_tool(&call.name, call.arguments).await?.text());
        }
    }
    if server.capability("resources").is_some() {
        for resource in client.resources().await? {
            println!("{:?}", client.read_resource(&resource.uri()).await?.text());
        }
    }
    if server.capability("prompts").is_some() {
        for prompt in client.prompts().await? {
            println!("{:?}", client.get_prompt(&prompt.name(), ()).await?.messages());
        }
    }
    Ok(())
}

fn plan_calls(tools: &[ToolDefinition]) -> HandlerResult<Vec<ToolCall>> {
    let schema_of = |tool: &ToolDefinition| -> HandlerResult<Value> {
        Ok(tool.input_schema().ok_or("a tool has no schema")?.decode()?)
    };
    match env::var("MCP_CONFORMANCE_SCENARIO").as_deref() {
        // Its mock lists a tool that cannot be called.
        Ok("json-schema-ref-no-deref") => Ok(Vec::new()),
        Ok("json-schema-2020-12-preservation") => {
            let tool = tools.iter().find(|tool| tool.name() == "json_schema_2020_12_tool");
            let schema = schema_of(tool.ok_or("the tool with the schema is not listed")?)?;
            Ok(vec![ToolCall { name: "json_schema_echo".into(), arguments: json!({"schema": schema}) }])
        }
        _ => tools
            .iter()
            .map(|tool| Ok(ToolCall { name: tool.name().into(), arguments: example_of(&schema_of(tool)?) }))
            .collect(),
    }
}

/// A value of the schema's type, with only the required fields.
fn example_of(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required
                .map(|name| (name.to_owned(), example_of(&schema["properties"][name])))
                .collect::<Map<_, _>>()
                .into()
        }
        Some("array") => json!([]),
        Some("number" | "integer") => json!(2),
        Some("boolean") => json!(true),
        _ => json!("text"),
    }
}
