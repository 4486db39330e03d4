//! Parses the events that hosts send to a hook, and writes the hook's output.

use eraspan::{Json, Object, Result};

use crate::text::{MAX_ID_BYTES, MAX_PATH_BYTES, failure, fingerprint, unwrapped, within};

/// Whose hook format it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Dialect {
    #[value(alias = "claude")]
    ClaudeCode,
    Codex,
    Cursor,
}

/// What happened in a host, in the same terms for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HookKind {
    /// The user started or resumed a conversation.
    SessionStart,
    /// The user sent a prompt.
    Prompt,
    /// A tool is about to run.
    BeforeTool,
    /// A tool has run.
    AfterTool,
    /// A tool has failed.
    ToolFailure,
    /// A subagent starts or resumes.
    SubagentStart,
    /// A subagent has stopped.
    SubagentStop,
    /// A turn has ended.
    Stop,
    /// The conversation has ended, with all its subagents.
    SessionEnd,
}

/// Each kind's name in Claude Code and Codex, and in Cursor.
const NAMES: [(HookKind, &str, &str); 9] = [
    (HookKind::SessionStart, "SessionStart", "sessionStart"),
    (HookKind::Prompt, "UserPromptSubmit", "beforeSubmitPrompt"),
    (HookKind::BeforeTool, "PreToolUse", "preToolUse"),
    (HookKind::AfterTool, "PostToolUse", "postToolUse"),
    (HookKind::ToolFailure, "PostToolUseFailure", "postToolUseFailure"),
    (HookKind::SubagentStart, "SubagentStart", "subagentStart"),
    (HookKind::SubagentStop, "SubagentStop", "subagentStop"),
    (HookKind::Stop, "Stop", "stop"),
    (HookKind::SessionEnd, "SessionEnd", "sessionEnd"),
];

/// What a gateway needs of every event: who speaks, where, and of which tool.
const REPORTED_KEYS: [&str; 11] = [
    "hook_event_name",
    "session_id",
    "turn_id",
    "conversation_id",
    "parent_conversation_id",
    "agent_id",
    "agent_type",
    "subagent_id",
    "subagent_type",
    "tool_name",
    "tool_use_id",
];
/// Stands for `tool_input` in a reported event.
const FINGERPRINT_KEY: &str = "eraspan/inputFingerprint";

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Dialect::ClaudeCode => "claude-code",
            Dialect::Codex => "codex",
            Dialect::Cursor => "cursor",
        }
    }

    /// The names of the events that this host has.
    pub fn events(self) -> impl Iterator<Item = &'static str> {
        let has = move |kind| (self, kind) != (Dialect::Codex, HookKind::ToolFailure);
        let name = move |pascal, camel| if self == Dialect::Cursor { camel } else { pascal };
        NAMES
            .into_iter()
            .filter(move |(kind, ..)| has(*kind))
            .map(move |(_, pascal, camel)| name(pascal, camel))
    }
}

/// A host's id, or nothing if it is absent or empty.
pub(crate) fn id(object: &Object, key: &str) -> Result<Option<String>> {
    let Some(value) = object.present(key) else { return Ok(None) };
    let id = value.as_str().ok_or_else(|| failure(format!("\"{key}\" is no string")))?;
    within(MAX_ID_BYTES, key, &id)?;
    Ok(Some(id.into_owned()).filter(|id| !id.is_empty()))
}

/// One event from a host.
#[derive(Clone)]
pub struct Hook {
    raw: Object,
    name: &'static str,
    kind: HookKind,
    pub(crate) dialect: Dialect,
    /// The root, or in Cursor the conversation that speaks or spawns, whose root must be looked up.
    pub(crate) session: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) agent_type: Option<String>,
    pub(crate) workspace: Option<String>,
    tool: Option<String>,
    tool_use: Option<String>,
}

impl Hook {
    /// Gives nothing for an event that we do not follow. `installed_for` decides only what the keys leave open.
    pub(crate) fn read(input: Vec<u8>, installed_for: Option<Dialect>) -> Result<Option<Hook>> {
        let input = input.strip_prefix("\u{feff}".as_bytes()).map(<[u8]>::to_vec).unwrap_or(input);
        let raw =
            Object::parse(input).map_err(|error| failure(format!("the event is no JSON object: {error}")))?;
        let name =
            id(&raw, "hook_event_name")?.ok_or_else(|| failure("the event has no \"hook_event_name\""))?;
        let Some((kind, pascal, camel)) = NAMES.into_iter().find(|names| names.1 == name || names.2 == name)
        else {
            return Ok(None);
        };
        let dialect = if name == camel || raw.contains("conversation_id") && !raw.contains("session_id") {
            Dialect::Cursor
        } else if raw.contains("turn_id") || installed_for == Some(Dialect::Codex) {
            Dialect::Codex
        } else {
            Dialect::ClaudeCode
        };
        let [session, agent, agent_type] = match (dialect, kind) {
            (Dialect::Cursor, HookKind::SubagentStart | HookKind::SubagentStop) => [
                id(&raw, "parent_conversation_id")?.or(id(&raw, "conversation_id")?),
                id(&raw, "subagent_id")?,
                id(&raw, "subagent_type")?,
            ],
            (Dialect::Cursor, _) => [id(&raw, "conversation_id")?, None, None],
            _ => [id(&raw, "session_id")?, id(&raw, "agent_id")?, id(&raw, "agent_type")?],
        };
        let first_root = || Some(raw.array("workspace_roots")?.first()?.as_str()?.into_owned());
        let workspace = raw.str("cwd").map(String::from).filter(|cwd| !cwd.is_empty()).or_else(first_root);
        within(MAX_PATH_BYTES, "the workspace's path", workspace.as_deref().unwrap_or_default())?;
        let (tool, tool_use) = (id(&raw, "tool_name")?, id(&raw, "tool_use_id")?);
        let name = if dialect == Dialect::Cursor { camel } else { pascal };
        Ok(Some(Hook { raw, name, kind, dialect, session, agent, agent_type, workspace, tool, tool_use }))
    }

    /// What happened.
    pub fn kind(&self) -> HookKind {
        self.kind
    }

    /// The tool's name, in the host's spelling.
    pub fn tool_name(&self) -> Option<&str> {
        self.tool.as_deref()
    }

    /// The host's id for this use of the tool. It makes a good idempotency key, since a hook may come twice.
    pub fn tool_use_id(&self) -> Option<&str> {
        self.tool_use.as_deref()
    }

    /// The tool's arguments.
    pub fn tool_input(&self) -> Option<Object> {
        unwrapped(self.raw.present("tool_input")?).to_object()
    }

    /// The event as the host wrote it.
    pub fn raw(&self) -> &Object {
        &self.raw
    }

    /// Whether the host gives this event's output to the agent. If not, what a handler returns is dropped.
    pub fn carries_context(&self) -> bool {
        match (self.dialect, self.kind) {
            (Dialect::Cursor, kind) => kind == HookKind::AfterTool,
            (_, HookKind::SubagentStop | HookKind::Stop | HookKind::SessionEnd) => false,
            _ => true,
        }
    }

    /// Cursor names a subagent's parent, so its spawns need no watching.
    pub(crate) fn is_spawn(&self) -> bool {
        // Codex puts a tool's namespace before its name, with nothing between them.
        let is_spawn =
            matches!(self.tool_name(), Some("Agent" | "Task" | "spawn_agent" | "collaborationspawn_agent"));
        self.dialect != Dialect::Cursor && is_spawn
    }

    /// The subagent that a spawn's result names.
    pub(crate) fn spawned(&self) -> Result<Option<String>> {
        match self.raw.present("tool_response").and_then(|response| unwrapped(response).to_object()) {
            Some(response) => Ok(id(&response, "agentId")?.or(id(&response, "agent_id")?)),
            None => Ok(None),
        }
    }

    /// By which a call of Cursor's is told from another of the same tool.
    pub(crate) fn input_fingerprint(&self) -> Result<Option<String>> {
        match self.tool_input() {
            Some(input) => Ok(Some(fingerprint(&input.to_string()))),
            None => id(&self.raw, FINGERPRINT_KEY),
        }
    }

    /// An event that places its agent in the same way, and has no prompt, argument or result.
    pub(crate) fn essence(&self) -> Result<Object> {
        let kept = REPORTED_KEYS.into_iter().filter_map(|key| Some((key.to_owned(), self.raw.get(key)?)));
        let mut event: Object = kept.collect();
        self.workspace.iter().for_each(|workspace| event.set("cwd", workspace.as_str()));
        if self.dialect == Dialect::Cursor {
            let roots = self.raw.array("workspace_roots").unwrap_or_default();
            event.set("workspace_roots", Json::array(roots.into_iter().take(1)));
            if self.tool_name().is_some_and(|name| name.starts_with("MCP:")) {
                self.input_fingerprint()?.into_iter().for_each(|print| event.set(FINGERPRINT_KEY, print));
            }
        }
        if self.is_spawn()
            && self.kind == HookKind::AfterTool
            && let Some(child) = self.spawned()?
        {
            event.set("tool_response", Object::new().with("agentId", child));
        }
        Ok(event)
    }

    /// The text in an [output](Hook::output) of any dialect.
    pub(crate) fn text_of(output: &Object) -> Option<String> {
        let nested = || Some(output.object("hookSpecificOutput")?.str("additionalContext")?.into_owned());
        output.str("additional_context").map(String::from).or_else(nested)
    }

    /// The output that gives `text` to the agent. It never holds a permission decision.
    pub(crate) fn output(&self, text: &str) -> Json {
        if self.dialect == Dialect::Cursor {
            return Object::new().with("additional_context", text).into();
        }
        let output = Object::new().with("hookEventName", self.name).with("additionalContext", text);
        Object::new().with("hookSpecificOutput", output).into()
    }
}

/// Prompts and arguments may be private, so they are not shown.
impl std::fmt::Debug for Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Hook").field("kind", &self.kind).field("tool", &self.tool).finish_non_exhaustive()
    }
}
