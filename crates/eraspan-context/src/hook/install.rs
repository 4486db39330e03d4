//! `hook install` and `hook uninstall`.

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use eraspan_terminal::output;
use similar::TextDiff;

use super::hosts_file::HostsFile;
use super::quoting;
use super::remote::GatewayUrl;
use crate::folders;
use crate::hook_event::Dialect;

/// Which settings to change.
#[derive(Args, Debug)]
pub(crate) struct SettingsFile {
    /// The host
    #[arg(long, value_name = "NAME")]
    host: Dialect,
    /// Its settings, if not your own, such as a project's .claude/settings.json
    #[arg(long)]
    file: Option<PathBuf>,
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl SettingsFile {
    pub fn install(&self, principal: Option<&str>, gateway: Option<&str>) -> Result<(), String> {
        gateway.map(str::parse::<GatewayUrl>).transpose()?;
        let program = program()?;
        if !self.dry_run {
            eraspan_core::files::program::keep().map_err(|error| error.to_string())?;
        }
        let path = program.to_str().ok_or("this program's path is not UTF-8; move it")?;
        let flags = [("--principal", principal), ("--gateway", gateway)];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value?])).flatten();
        let arguments = Vec::from_iter(["hook", "--host", self.host.name()].into_iter().chain(flags));
        let command = quoting::command_line(path, &arguments)?;
        let done =
            "restart the host to use the hooks; `hook uninstall` with the same --host and --file undoes it";
        self.change(|file| file.with_hooks(self.host, &command), done, "has the hooks already")?;
        if self.host == Dialect::Codex {
            output::note(
                "Codex runs a hook only once you have trusted it: type /hooks in Codex, and trust these",
            );
        }
        Ok(())
    }

    pub fn uninstall(&self) -> Result<(), String> {
        self.change(
            |file| Ok(file.without_hooks(self.host)),
            "the hooks are gone",
            "has none of this program's hooks",
        )
    }

    fn file(&self) -> Result<PathBuf, String> {
        let (variable, folder, name) = match self.host {
            Dialect::ClaudeCode => (Some("CLAUDE_CONFIG_DIR"), ".claude", "settings.json"),
            Dialect::Codex => (Some("CODEX_HOME"), ".codex", "hooks.json"),
            Dialect::Cursor => (None, ".cursor", "hooks.json"),
        };
        let folder =
            variable.and_then(folders::from_variable).or_else(|| Some(std::env::home_dir()?.join(folder)));
        let file = self.file.clone().or_else(|| Some(folder?.join(name)));
        file.ok_or_else(|| "there is no home folder; name the host's settings with --file".into())
    }

    fn change(
        &self,
        edit: impl FnOnce(HostsFile<'_>) -> Result<String, String>,
        done: &str,
        idle: &str,
    ) -> Result<(), String> {
        let (file, program) = (self.file()?, program()?);
        let (name, failed) =
            (file.display().to_string(), |why| format!("{} {why}; nothing was changed", file.display()));
        let whole = read(&file).map_err(|error| failed(format!("cannot be read: {error}")))?;
        let (mark, before) = whole.split_at(whole.len() - whole.trim_start_matches('\u{feff}').len());
        let parsed = HostsFile::parse(before, program.file_name().unwrap_or_default());
        let after = parsed.and_then(edit).map_err(failed)?;
        if after == before || before.trim().is_empty() && after.trim() == "{}" {
            output::note(format!("{name} {idle}"));
            return Ok(());
        }
        // With no lines around the change, since settings hold secrets too.
        let diff = TextDiff::from_lines(before, &after)
            .unified_diff()
            .context_radius(0)
            .header(&name, &name)
            .to_string();
        output::text(&diff).map_err(|error| failed(format!("has a change that cannot be shown: {error}")))?;
        if self.dry_run {
            output::note("nothing was written, because of --dry-run");
            return Ok(());
        }
        eraspan_core::files::folders::rewrite_file(&file, format!("{mark}{after}").as_bytes())
            .map_err(|error| failed(format!("cannot be written: {error}")))?;
        output::note(format!("{name} was changed: {done}"));
        Ok(())
    }
}

fn program() -> Result<PathBuf, String> {
    eraspan_core::files::program::lasting_path()
        .map_err(|error| format!("this program's path is unknown: {error}"))
}

/// As it is, with its own line ends. One that is absent is empty.
fn read(file: &Path) -> io::Result<String> {
    if file.exists() { std::fs::read_to_string(file) } else { Ok(String::new()) }
}
