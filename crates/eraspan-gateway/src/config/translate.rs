//! Translates a host's entry into our own dialect. Variables are not expanded, so that `import` can save the result.
//!
//! One host's word for a key means nothing else to another, so all are accepted in every file.

use super::dialect::Dialect;
use super::document::{Node, Value};
use super::field::Field;
use super::login::LoginKeys;

/// The hosts' own keys that are translated here.
pub(super) const HOST_KEYS: [&str; 20] = [
    "serverUrl",
    "httpUrl",
    "transport",
    "transportType",
    "environment",
    "enabled",
    "disabledTools",
    "disabled_tools",
    "enabled_tools",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
    "timeout",
    "tool_timeout_sec",
    "startup_timeout_sec",
    "startup_timeout_ms",
    "oauthClientId",
    "oauthScopes",
    "oauthGrantType",
];

pub(super) fn translate(entry: &Field<'_>, dialect: Dialect) -> Result<Node, String> {
    let mut native = Native { dialect, members: Vec::new() };
    let mut fields = entry.members()?;
    if let Some(transport) = entry.get("transport").filter(|transport| transport.node.is_table()) {
        fields.retain(|field| field.key != "transport");
        fields.splice(..0, transport.members()?);
    }
    // Of a repeated key the last counts, even if it is null.
    let mut seen = std::collections::HashSet::new();
    let mut fields: Vec<_> = fields.into_iter().rev().filter(|field| seen.insert(field.key)).collect();
    fields.reverse();
    // Our own word for a key wins over a host's, as the later one; Gemini prefers `httpUrl` to `url`.
    // Codex lays `env_http_headers` over `http_headers`, and its bearer token over both.
    fields.sort_by_key(|field| {
        let key = field.key;
        (
            key == "httpUrl",
            !HOST_KEYS.contains(&key),
            key.starts_with("bearer_token"),
            key == "env_http_headers",
        )
    });
    fields.iter().filter(|field| !field.is_null()).try_for_each(|field| native.add(field))?;
    Ok(Node::new(Value::Table(native.members), entry.node.line))
}

struct Native {
    dialect: Dialect,
    members: Vec<(String, Node)>,
}

impl Native {
    fn add(&mut self, field: &Field<'_>) -> Result<(), String> {
        match (field.key, &field.node.value) {
            ("command", Value::Table(_)) => {
                for part in field.members()?.iter().filter(|part| !part.is_null()) {
                    self.copy(if part.key == "path" { "command" } else { part.key }, part);
                }
            }
            ("command", Value::List(words)) => {
                let (program, args) =
                    words.split_first().ok_or_else(|| field.fault("is empty; name the program"))?;
                self.copy("command", &Field { node: program, ..*field });
                self.copy(
                    "args",
                    &Field { node: &Node::new(Value::List(args.into()), field.node.line), ..*field },
                );
            }
            ("serverUrl" | "httpUrl", _) => self.copy("url", field),
            ("transport" | "transportType", _) => self.copy("type", field),
            ("environment", _) => self.copy("env", field),
            ("disabledTools" | "disabled_tools" | "excludeTools", _) => {
                field.items()?;
                self.copy("excludeTools", field);
            }
            ("enabled_tools" | "includeTools", _) => self.include(field),
            ("http_headers" | "headers", _) => {
                field.members()?;
                self.copy("headers", field);
            }
            ("env_http_headers", _) => {
                for header in field.members()? {
                    let default = self.fixed_header(header.key).unwrap_or_default();
                    self.header(header.key, format!("${{{}:-{default}}}", written(&header)?), &header);
                }
            }
            ("bearer_token_env_var", _) => {
                self.header("Authorization", format!("Bearer ${{{}}}", written(field)?), field);
            }
            ("bearer_token", _) => {
                let token = self.dialect.respell("headers", written(field)?);
                self.header("Authorization", format!("Bearer {token}"), field);
            }
            ("tool_timeout_sec", _) => self.duration("callTimeout", field, 1_000.0)?,
            ("startup_timeout_sec", _) => self.duration("startupTimeout", field, 1_000.0)?,
            ("startup_timeout_ms", _) => self.duration("startupTimeout", field, 1.0)?,
            ("timeout", Value::Table(_)) if self.dialect == Dialect::OpenCode => {
                for (theirs, ours) in [("startup", "startupTimeout"), ("execution", "callTimeout")] {
                    if let Some(timeout) = field.get(theirs) {
                        self.duration(ours, &timeout, 1.0)?;
                    }
                }
            }
            ("timeout", _) => match self.dialect.timeout_unit() {
                Some(unit) => self.duration("callTimeout", field, unit)?,
                None => field.warn(
                    "has no effect, since hosts differ on its unit; use \"callTimeout\", as in \"30s\"",
                ),
            },
            ("oauth" | "auth", Value::Table(_)) => {
                let keys = field.members()?.iter().map(|key| self.login_key(key)).collect();
                self.put("oauth", Value::Table(keys), field);
            }
            ("scopes" | "oauth_resource", _) if self.dialect == Dialect::Codex => {
                self.put("oauth", Value::Table(vec![self.login_key(field)]), field);
            }
            ("oauthClientId" | "oauthScopes" | "oauthGrantType", _) => {
                self.put("oauth", Value::Table(vec![self.login_key(field)]), field);
            }
            // These ask for what is done anyway.
            ("auth" | "authProviderType", Value::Text(how))
                if how == "oauth" || how == "dynamic_discovery" => {}
            // These have been read by now, with the host's other restrictions.
            ("enabled" | "tools" | "default_tools_approval_mode", _) => {}
            (key, _) => self.copy(key, field),
        }
        Ok(())
    }

    fn copy(&mut self, key: &str, field: &Field<'_>) {
        let is_placeholder =
            |(_, node): &(String, Node)| node.as_str().is_some_and(|text| text.contains("${"));
        if key == "env" && !self.dialect.has_variables() && field.node.members().iter().any(is_placeholder) {
            field.warn(
                "holds a ${…}, which is passed on as it is, since this file's host fills in no variables",
            );
        }
        let mut node = field.node.clone();
        node.rewrite(&mut |text| self.dialect.respell(key, text));
        self.put(key, node.value, field);
    }

    /// A key of `"oauth"` under our name for it. Hosts write `client_id` and `CLIENT_ID` too.
    fn login_key(&self, field: &Field<'_>) -> (String, Node) {
        let fold = |key: &str| key.to_lowercase().replace('_', "");
        let ours = match field.key {
            "scope" | "oauthScopes" => Some("scopes"),
            "oauthClientId" => Some("clientId"),
            "oauthGrantType" => Some("grant"),
            "oauth_resource" => Some("resource"),
            "callback_url" => Some("redirectUri"),
            key => LoginKeys::KEYS.iter().copied().find(|ours| fold(ours) == fold(key)),
        };
        let mut node = Node { written_as: Some(field.key.to_owned()), ..field.node.clone() };
        node.rewrite(&mut |text| self.dialect.respell("oauth", text));
        (ours.unwrap_or(field.key).to_owned(), node)
    }

    /// Gemini lets `name(arguments)` stand for a tool.
    fn include(&mut self, field: &Field<'_>) {
        let mut node = field.node.clone();
        if self.dialect == Dialect::Gemini {
            node.rewrite(&mut |name| name.split_once('(').map_or(name, |(name, _)| name).to_owned());
        }
        self.copy("includeTools", &Field { node: &node, ..*field });
    }

    /// The value that a header has so far, if it can stand as a variable's default.
    fn fixed_header(&self, name: &str) -> Option<&str> {
        let (_, headers) = self.members.iter().find(|(key, _)| key == "headers")?;
        let (_, value) = headers.members().iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        value.as_str().filter(|value| !value.contains(['{', '}']))
    }

    fn header(&mut self, name: &str, value: String, field: &Field<'_>) {
        let node =
            Node { written_as: Some(field.key.to_owned()), ..Node::new(Value::Text(value), field.node.line) };
        self.put("headers", Value::Table(vec![(name.to_owned(), node)]), field);
    }

    fn duration(&mut self, key: &str, field: &Field<'_>, unit: f64) -> Result<(), String> {
        let number = field.text()?.parse::<f64>().ok().filter(|number| number.is_finite() && *number > 0.0);
        let millis = (number.ok_or_else(|| field.fault("must be a number above zero"))? * unit).ceil() as u64;
        let text =
            if millis.is_multiple_of(1_000) { format!("{}s", millis / 1_000) } else { format!("{millis}ms") };
        self.put(key, Value::Text(text), field);
        Ok(())
    }

    /// Headers, login keys and hidden tools add up; any other key is replaced.
    fn put(&mut self, key: &str, value: Value, field: &Field<'_>) {
        let is_ours = super::entry::Entry::KEYS.contains(&key);
        let earlier = is_ours.then(|| self.members.iter().position(|(name, _)| name == key)).flatten();
        let value = match (key, earlier.map(|place| self.members.remove(place).1.value), value) {
            ("excludeTools", Some(Value::List(earlier)), Value::List(later)) => {
                Value::List([earlier, later].concat())
            }
            ("headers" | "oauth", Some(Value::Table(mut earlier)), Value::Table(later)) => {
                earlier.retain(|(name, _)| !later.iter().any(|(other, _)| other.eq_ignore_ascii_case(name)));
                Value::Table([earlier, later].concat())
            }
            (_, _, value) => value,
        };
        let mut node = Node { written_as: Some(field.key.to_owned()), ..Node::new(value, field.node.line) };
        if let Value::List(items) = &mut node.value {
            items.iter_mut().for_each(|item| _ = item.written_as.get_or_insert_with(|| field.key.to_owned()));
        }
        self.members.push((key.to_owned(), node));
    }
}

fn written<'a>(field: &Field<'a>) -> Result<&'a str, String> {
    field.node.as_str().ok_or_else(|| field.fault("must be a string"))
}
