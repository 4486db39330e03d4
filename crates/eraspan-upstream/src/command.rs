//! The command line and environment of a server that runs as a child process.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

/// A server to run as a child process.
#[derive(Clone)]
#[non_exhaustive]
pub struct Command {
    /// A path, or a name to look for in the child's `PATH`.
    pub program: OsString,
    /// The arguments, which no shell reads.
    pub args: Vec<OsString>,
    /// Variables to set, or with `None` to unset, in this order.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// Whether the child starts from our environment. The default is that it does.
    pub inherit_env: bool,
    /// The working directory, if not ours.
    pub cwd: Option<PathBuf>,
    /// Whether the last argument is a line for the system's shell.
    pub(crate) is_shell_line: bool,
}

impl Command {
    /// A command with no arguments.
    pub fn new(program: impl Into<OsString>) -> Command {
        Command {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            inherit_env: true,
            cwd: None,
            is_shell_line: false,
        }
    }

    /// A line for the system's shell, which is `sh`, or `cmd` on Windows.
    pub fn shell(line: impl Into<OsString>) -> Command {
        let shell = if cfg!(windows) {
            Command::new("cmd").args(["/D", "/S", "/C"])
        } else {
            Command::new("sh").args(["-c"])
        };
        Command { is_shell_line: true, ..shell.args([line]) }
    }

    /// Sets a variable.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Command {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    /// Adds arguments.
    #[must_use]
    pub fn args<T: Into<OsString>>(mut self, args: impl IntoIterator<Item = T>) -> Command {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }
}

/// Arguments and variables may hold secrets, so they are not shown.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("program", &self.program).finish_non_exhaustive()
    }
}
