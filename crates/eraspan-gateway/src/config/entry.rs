//! One entry of `"mcpServers"`.

use std::path::Path;

use eraspan::upstream::{Command, Protocol, UpstreamOptions};
use eraspan::{Json, Object};

use super::document::Value;
use super::field::Field;
use super::{Isolation, ServerConfig, environment};

/// Running the server without these could expose what its user meant to guard.
const REFUSED: [&str; 6] =
    ["includeTools", "excludeTools", "disabledTools", "confirmTools", "envFile", "oauth"];
const IGNORED: [&str; 6] = ["start", "idleTimeout", "maxResultChars", "exposeAsTools", "context", "timeout"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stdio,
    Http,
    Sse,
}

const KINDS: [(&str, Kind); 5] = [
    ("stdio", Kind::Stdio),
    ("http", Kind::Http),
    ("streamable-http", Kind::Http),
    ("streamableHttp", Kind::Http),
    ("sse", Kind::Sse),
];
const ISOLATIONS: [(&str, Isolation); 3] =
    [("principal", Isolation::Principal), ("session", Isolation::Session), ("shared", Isolation::Shared)];

/// The server that an entry describes, or nothing if it is disabled. `folder` is the config file's.
pub(super) fn read(entry: &Field<'_>, folder: &Path) -> Option<ServerConfig> {
    let disabled = entry.get("disabled").map_or(Ok(false), |disabled| disabled.flag());
    if disabled == Ok(true) {
        return None;
    }
    let (mut prefix, mut isolation) = (entry.key.to_owned(), Isolation::Principal);
    let options = disabled
        .and_then(|_| entry.read_into("prefix", &mut prefix, read_prefix))
        .and_then(|()| entry.read_into("isolation", &mut isolation, |field| field.choice(&ISOLATIONS)))
        .and_then(|()| read_options(entry, folder));
    Some(ServerConfig { name: entry.key.to_owned(), prefix, isolation, options })
}

fn read_prefix(prefix: &Field<'_>) -> Result<String, String> {
    match prefix.node.value {
        Value::Flag(_) => Err(prefix.fault("must be a string; \"\" means no prefix")),
        _ => prefix.text(),
    }
}

fn read_options(entry: &Field<'_>, folder: &Path) -> Result<UpstreamOptions, String> {
    for field in entry.members()?.iter().filter(|field| !field.is_null()) {
        if REFUSED.contains(&field.key) {
            return Err(field
                .fault("is not supported by this version of eraspan; remove it to run the server without"));
        }
        if IGNORED.contains(&field.key) {
            let hint = if field.key == "timeout" { "; use \"callTimeout\"" } else { "" };
            tracing::warn!(
                "{}",
                eraspan::printable(&field.fault(format!("has no effect in this version of eraspan{hint}")))
            );
        }
    }
    let mut options = read_target(entry, folder)?;
    entry.read_into("protocol", &mut options.protocol, |field| {
        field.text()?.parse::<Protocol>().map_err(|error| field.fault(format!("is wrong: {error}")))
    })?;
    entry.read_into("fallback", &mut options.strict_fallback, |field| {
        field.choice(&[("lenient", false), ("strict", true)])
    })?;
    entry.read_into("probeTimeout", &mut options.probe_timeout, Field::duration)?;
    entry.read_into("startupTimeout", &mut options.startup_timeout, Field::duration)?;
    entry.read_into("callTimeout", &mut options.call_timeout, Field::duration)?;
    entry.read_into("inputTimeout", &mut options.input_timeout, Field::duration)?;
    entry.read_into("concurrency", &mut options.concurrency, |field| field.count(1))?;
    entry.read_into("capabilities", &mut options.capabilities, |field| read_capabilities(field).map(Some))?;
    entry.variables.take_used().iter().for_each(|value| options.add_secret(value));
    entry.read_into("roots", &mut options.roots, |field| read_roots(field, folder).map(Some))?;
    Ok(options)
}

fn read_target(entry: &Field<'_>, folder: &Path) -> Result<UpstreamOptions, String> {
    let kind = entry.get("type").map(|kind| kind.choice(&KINDS)).transpose()?;
    match (entry.get("command"), entry.get("url"), kind) {
        (Some(command), None, None) | (Some(command), _, Some(Kind::Stdio)) => {
            read_command(entry, &command, folder)
        }
        (None, Some(url), None) | (_, Some(url), Some(Kind::Http | Kind::Sse)) => read_url(entry, &url, kind),
        (Some(_), Some(_), None) => {
            Err(entry.fault("has both \"command\" and \"url\"; remove one, or choose with \"type\""))
        }
        _ => {
            let keys: Vec<&str> = entry.members()?.iter().map(|field| field.key).collect();
            let needed = match kind {
                Some(Kind::Stdio) => "a \"command\" for its type",
                Some(_) => "a \"url\" for its type",
                None => "a \"command\" or a \"url\"",
            };
            Err(entry.fault(format!("needs {needed}, and has only [{:.200}]", keys.join(", "))))
        }
    }
}

fn read_command(entry: &Field<'_>, program: &Field<'_>, folder: &Path) -> Result<UpstreamOptions, String> {
    let mut command = Command::new(program.text()?);
    if command.program.is_empty() {
        return Err(program.fault("is empty; name the program to run"));
    }
    if Path::new(&command.program).components().count() > 1 {
        command.program = folder.join(&command.program).into();
    }
    entry.read_into("args", &mut command.args, |args| {
        Ok(args.texts()?.into_iter().map(Into::into).collect())
    })?;
    entry.read_into("inheritEnv", &mut command.inherit_env, Field::flag)?;
    command.cwd =
        Some(entry.get("cwd").map_or(Ok(folder.to_owned()), |cwd| cwd.text().map(|cwd| folder.join(cwd)))?);
    let mut values = Vec::new();
    for variable in entry.get("env").map(|env| env.members()).transpose()?.unwrap_or_default() {
        let value = (!variable.is_null()).then(|| variable.text()).transpose()?;
        values.extend(value.clone());
        command.env.push((variable.key.into(), value.map(Into::into)));
    }
    environment::prepare(&mut command);
    let mut options = UpstreamOptions::command(command);
    values.iter().for_each(|value| options.add_secret(value));
    Ok(options)
}

fn read_url(entry: &Field<'_>, url: &Field<'_>, kind: Option<Kind>) -> Result<UpstreamOptions, String> {
    let open = if kind == Some(Kind::Sse) { UpstreamOptions::sse_url } else { UpstreamOptions::url };
    let mut options = open(&url.text()?).map_err(|error| url.fault(format!("is wrong: {error}")))?;
    for header in entry.get("headers").map(|headers| headers.members()).transpose()?.unwrap_or_default() {
        options
            .add_header(header.key, &header.text()?)
            .map_err(|error| header.fault(format!("is wrong: {error}")))?;
    }
    Ok(options)
}

/// The object of the handshake, or just the names in it.
fn read_capabilities(field: &Field<'_>) -> Result<Json, String> {
    match field.node.value {
        Value::List(_) => {
            Ok(field.texts()?.into_iter().map(|name| (name, Object::new().into())).collect::<Object>().into())
        }
        _ => field.members().map(|_| field.node.to_json()),
    }
}

/// Each root is a path, a URI, or an object with a `uri` and a `name`.
fn read_roots(field: &Field<'_>, folder: &Path) -> Result<Json, String> {
    let read = |root: &Field<'_>| {
        let place = root.get("uri").unwrap_or(*root).text()?;
        let from_path = || {
            url::Url::from_file_path(folder.join(&place))
                .ok()
                .and_then(|url| url.as_str().parse::<url::Url>().ok())
        };
        let uri = if place.contains("://") { Some(place.clone()) } else { from_path().map(String::from) };
        let mut written =
            Object::new().with("uri", uri.ok_or_else(|| root.fault("must hold paths or file:// URIs"))?);
        if let Some(name) = root.get("name") {
            written.set("name", name.text()?);
        }
        Ok(written)
    };
    Ok(Json::array(field.items()?.iter().map(read).collect::<Result<Vec<_>, String>>()?))
}
