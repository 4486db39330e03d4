//! From a tool's arguments to paths in a repository.

use std::io;
use std::path::{Path, PathBuf};

use eraspan_context::Hook;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

const PATCH_HEADS: [&str; 4] = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct File {
    /// The git folder that linked worktrees share.
    pub repository: String,
    pub worktree: String,
    /// From the top of the worktree.
    pub path: String,
}

impl File {
    pub fn is_same_path(&self, other: &File) -> bool {
        (&self.repository, &self.path) == (&other.repository, &other.path)
    }
}

pub async fn edited_files(hook: &Hook, workspace: &Path) -> io::Result<Vec<File>> {
    let mut files = Vec::new();
    for path in named_paths(hook) {
        files.extend(locate(&workspace.join(path)).await?);
    }
    Ok(files)
}

fn named_paths(hook: &Hook) -> Vec<PathBuf> {
    let input = hook.tool_input().unwrap_or_default();
    match hook.tool_name().unwrap_or_default() {
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" | "Delete" => ["file_path", "notebook_path"]
            .iter()
            .filter_map(|key| Some(input.str(key)?.as_ref().into()))
            .collect(),
        "apply_patch" => {
            let path = |line: &str| Some(PATCH_HEADS.iter().find_map(|head| line.strip_prefix(head))?.into());
            input.str("command").unwrap_or_default().lines().filter_map(path).collect()
        }
        _ => Vec::new(),
    }
}

/// Gives nothing for a file outside any repository.
async fn locate(file: &Path) -> io::Result<Option<File>> {
    // A deleted file's folder may be gone too.
    let Some(folder) = file.ancestors().skip(1).find(|folder| folder.is_dir()) else { return Ok(None) };
    let question =
        ["rev-parse", "--path-format=absolute", "--git-common-dir", "--show-toplevel", "--show-prefix"];
    let answer = Command::new("git").args(question).current_dir(folder).output().await?;
    let answer = String::from_utf8_lossy(&answer.stdout);
    let [repository, worktree, prefix] = answer.lines().collect::<Vec<_>>()[..] else { return Ok(None) };
    let path = format!("{prefix}{}", file.strip_prefix(folder).unwrap_or(file).display());
    Ok(Some(File { repository: repository.into(), worktree: worktree.into(), path }))
}
