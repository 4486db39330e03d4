//! A tool's definition, parsed once for header checks and result conversion.

use eraspan_proto::header::{self, Param};
use eraspan_proto::task::Support;
use eraspan_proto::{Json, Request, RpcError, convert};

use crate::{Error, ErrorKind, Result};

/// A tool's definition, with what forwarding needs of it worked out once.
#[derive(Debug)]
pub struct PreparedTool {
    definition: Json,
    params: Vec<Param>,
    has_wrapped_output: bool,
    task_support: Support,
}

impl PreparedTool {
    /// Reads an item of `tools/list`. It fails if an `x-mcp-header` annotation is invalid.
    pub fn new(definition: Json) -> Result<PreparedTool> {
        let invalid = |why: String| Error::new(ErrorKind::Protocol, why);
        let tool = definition.to_object().ok_or_else(|| invalid("it is no object".into()))?;
        let params = tool
            .get("inputSchema")
            .map_or(Ok(Vec::new()), |schema| Param::all_in(&schema))
            .map_err(invalid)?;
        Ok(PreparedTool {
            has_wrapped_output: convert::has_wrapped_output(&tool),
            task_support: Support::of(&tool),
            definition,
            params,
        })
    }

    /// The definition as the server wrote it.
    pub fn definition(&self) -> &Json {
        &self.definition
    }

    /// Each header that the tool declares, with the argument that it mirrors in this call.
    pub fn mirrored(&self, call: &Request) -> Result<Vec<(&str, Option<Json>)>, RpcError> {
        if self.params.is_empty() {
            return Ok(Vec::new());
        }
        let arguments = call.params().object("arguments").unwrap_or_default();
        let argument = |param: &Param| param.argument(&arguments).map_err(RpcError::invalid_params);
        self.params.iter().map(|param| Ok((param.header.as_str(), argument(param)?))).collect()
    }

    /// Whether its structured results are wrapped in an object for legacy clients, which allow nothing else.
    pub fn has_wrapped_output(&self) -> bool {
        self.has_wrapped_output
    }

    /// Whether a legacy server runs it as a task.
    #[doc(hidden)]
    pub fn task_support(&self) -> Support {
        self.task_support
    }

    /// Whether one of its arguments is mirrored in this header.
    pub fn declares_header(&self, name: &str) -> bool {
        name.starts_with(header::PARAM_PREFIX) && self.params.iter().any(|param| param.header == name)
    }
}
