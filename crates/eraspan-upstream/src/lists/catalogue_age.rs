//! Decides when a lazy server is started in the background, to bring its catalogue up to date.

use std::fs::OpenOptions;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::options::{Target, UpstreamOptions};

const MAX_AGE: Duration = Duration::from_secs(24 * 3600);
/// How long the other processes leave a refresh to the one that has taken it on.
const CLAIM: Duration = Duration::from_secs(5 * 60);
/// An argument of another kind may be a database or a log, which changes all the time.
const SOURCE_EXTENSIONS: [&str; 10] = ["py", "js", "mjs", "cjs", "ts", "jar", "dll", "rb", "php", "sh"];

/// Whether the catalogue is a day old, or older than the server's own code. Of several processes, one is told so.
pub fn claim_refresh(catalogue: &Path, options: &UpstreamOptions) -> bool {
    let claim = || {
        let file = OpenOptions::new().write(true).open(catalogue).ok()?;
        file.try_lock().ok()?;
        let (written, now) = (file.metadata().ok()?.modified().ok()?, SystemTime::now());
        let is_older_than_code =
            code_changed_at(options).is_some_and(|changed| written < changed && changed <= now);
        if now.duration_since(written).is_ok_and(|age| age >= MAX_AGE) {
            file.set_modified(now - MAX_AGE + CLAIM).ok()
        } else {
            is_older_than_code.then_some(())
        }
    };
    claim().is_some()
}

/// When the program, or a script among its arguments, was last changed.
fn code_changed_at(options: &UpstreamOptions) -> Option<SystemTime> {
    let Target::Command(command) = &options.target else { return None };
    let is_source = |file: &&Path| SOURCE_EXTENSIONS.iter().any(|end| file.extension() == Some(end.as_ref()));
    let folder = command.cwd.as_deref().unwrap_or(Path::new("."));
    let scripts = command.args.iter().map(Path::new).filter(is_source).map(|script| folder.join(script));
    let files = scripts.chain(crate::transport::child::resolve(command).ok());
    files.filter_map(|file| file.metadata().ok()?.modified().ok()).max()
}
