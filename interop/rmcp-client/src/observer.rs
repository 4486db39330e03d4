//! Answers questions, and records what arrives outside a result.

use rmcp::model::{
    ClientCapabilities, ClientConfig, CreateMessageRequestParams, CreateMessageResult, ElicitRequestParams,
    ElicitResult, Implementation, ProgressNotificationParam, ProtocolVersion,
    ResourceUpdatedNotificationParam,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

#[derive(Deserialize)]
pub struct Answers {
    elicitation: ElicitResult,
    sampling: CreateMessageResult,
}

/// What has arrived during the current step.
#[derive(Default)]
pub struct Arrivals {
    pub progress: Vec<ProgressNotificationParam>,
    pub questions: Vec<String>,
    pub updates: Vec<String>,
}

pub struct Observer {
    pub revision: ProtocolVersion,
    pub answers: Answers,
    pub arrivals: watch::Sender<Arrivals>,
}

impl ClientHandler for Observer {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation = Some(Default::default());
        capabilities.sampling = Some(Default::default());
        ClientConfig::new(capabilities, Implementation::new("eraspan-interop", "1.0.0"))
            .with_protocol_version(self.revision.clone())
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.arrivals.send_modify(|arrivals| arrivals.questions.push(json!(params).to_string()));
        Ok(self.answers.elicitation.clone())
    }

    async fn create_message(
        &self,
        params: CreateMessageRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        self.arrivals.send_modify(|arrivals| arrivals.questions.push(json!(params).to_string()));
        Ok(self.answers.sampling.clone())
    }

    async fn on_progress(&self, params: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.arrivals.send_modify(|arrivals| arrivals.progress.push(params));
    }

    async fn on_resource_updated(
        &self,
        params: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.arrivals.send_modify(|arrivals| arrivals.updates.push(params.uri));
    }
}
