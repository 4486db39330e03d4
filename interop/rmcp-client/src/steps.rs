//! Performs a plan's steps and says what was seen.

use anyhow::{Result, bail};
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequest, ProtocolVersion, ReadResourceRequestParams, ServerNotification, SubscribeRequestParams,
    SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{PeerRequestOptions, RunningService};
use serde_json::{Value, json};

use crate::observer::{Arrivals, Observer};
use crate::plan::{Call, Step};

type Client = RunningService<RoleClient, Observer>;

pub async fn perform(client: &Client, step: Step) -> Result<Value> {
    client.service().arrivals.send_replace(Arrivals::default());
    match step {
        Step::List => {
            let names: Vec<_> = client.list_all_tools().await?.into_iter().map(|tool| tool.name).collect();
            Ok(json!({ "tools": names }))
        }
        Step::Call(params) => call(client, params).await,
        Step::Cancel(params) => cancel(client, params).await,
        Step::Read { uri } => {
            Ok(json!({ "result": client.read_resource(ReadResourceRequestParams::new(uri)).await? }))
        }
        Step::Watch { uri, trigger } if client.service().revision == ProtocolVersion::V_2026_07_28 => {
            listen(client, uri, trigger).await
        }
        Step::Watch { uri, trigger } => subscribe(client, uri, trigger).await,
    }
}

async fn call(client: &Client, params: Call) -> Result<Value> {
    let result = client.call_tool(params.into()).await?;
    // Each notification is handled by a task of its own, which may not have run yet.
    tokio::task::yield_now().await;
    let arrivals = client.service().arrivals.borrow();
    Ok(json!({ "result": result, "progress": arrivals.progress, "questions": arrivals.questions }))
}

async fn cancel(client: &Client, params: Call) -> Result<Value> {
    let request = CallToolRequest::new(params.into()).into();
    let mut pending = client.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
    let token = pending.progress_token.clone();
    let progressed = |arrivals: &Arrivals| arrivals.progress.iter().any(|seen| seen.progress_token == token);
    let mut arrivals = client.service().arrivals.subscribe();
    tokio::select! {
        result = &mut pending.rx => return Ok(json!({ "result": result?? })),
        progress = arrivals.wait_for(progressed) => drop(progress?),
    }
    pending.cancel(None).await?;
    Ok(json!({ "cancelled": true }))
}

async fn listen(client: &Client, uri: String, trigger: Call) -> Result<Value> {
    let filter = SubscriptionFilter::builder().resource_subscription(uri).build();
    let mut subscription = client.listen(filter).await?;
    let mut seen = call(client, trigger).await?;
    seen["updated"] = match subscription.next().await? {
        Some(ServerNotification::ResourceUpdatedNotification(update)) => update.params.uri.into(),
        other => bail!("{other:?} is not a resource update"),
    };
    subscription.cancel().await?;
    Ok(seen)
}

async fn subscribe(client: &Client, uri: String, trigger: Call) -> Result<Value> {
    client.subscribe(SubscribeRequestParams::new(&uri)).await?;
    let mut seen = call(client, trigger).await?;
    let mut arrivals = client.service().arrivals.subscribe();
    seen["updated"] =
        json!(arrivals.wait_for(|arrivals| !arrivals.updates.is_empty()).await?.updates.first());
    client.unsubscribe(UnsubscribeRequestParams::new(uri)).await?;
    Ok(seen)
}
