//! Logging in to a server that wants OAuth.

mod bridge_flags;
mod commands;
mod guards;
mod hosted;
mod library;
mod lists;
mod providers;
mod settings;
mod shared;
mod tokens;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use self::hosted::{Hosted, consent, get};
use crate::support::{Ran, Sandbox, eventually};

/// A user whose own config has the hosted server as `docs`, and whose browser only notes each URL.
struct User {
    sandbox: Sandbox,
    hosted: Hosted,
}

fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    eventually(what, || {
        found = attempt();
        found.is_some()
    });
    found.unwrap()
}

#[track_caller]
fn assert_ends(ran: &Ran, code: i32, words: &str) {
    // `status` wraps its lines.
    let stdout = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(ran.code == Some(code) && (stdout.contains(words) || ran.stderr.contains(words)), "{ran:?}");
    assert!(!ran.stderr.contains("-token-"), "a token is shown: {ran:?}");
}

impl User {
    fn new() -> User {
        let user = User { sandbox: Sandbox::new(), hosted: Hosted::start() };
        user.install_browser();
        user.configure(json!({}));
        user
    }

    #[cfg(unix)]
    fn install_browser(&self) {
        use std::os::unix::fs::PermissionsExt;

        self.sandbox.write("browser", "#!/bin/sh\necho \"$1\" >> opened\necho noise\n");
        std::fs::set_permissions(self.path("browser"), std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[cfg(windows)]
    fn install_browser(&self) {
        let built = PathBuf::from(crate::support::BINARY).with_file_name("examples").join("test-browser.exe");
        assert!(built.exists(), "build it first: cargo build -p eraspan-cli --examples");
        std::fs::copy(built, self.path("browser.exe")).unwrap();
    }

    fn logged_in() -> User {
        let user = User::new();
        user.log_in();
        user
    }

    fn configure(&self, oauth: Value) {
        let docs = json!({"url": self.hosted.url(), "oauth": oauth});
        self.sandbox.write("home/mcp.json", json!({"mcpServers": {"docs": docs}}));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.sandbox.0.path().join(name).components().collect()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.command(arguments);
        command.env("BROWSER", self.path("browser"));
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments), "")
    }

    fn opened(&self) -> Vec<String> {
        let text = std::fs::read_to_string(self.path("opened")).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
    }

    /// Does the work, and meanwhile agrees to each login that it opens.
    fn agreeing<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let mut answered = self.opened().len();
        std::thread::scope(|scope| {
            let working = scope.spawn(work);
            wait_for("the command", || {
                if let Some(url) = self.opened().get(answered) {
                    answered += 1;
                    assert!(get(&consent(url)).contains("close this tab"));
                }
                working.is_finished().then_some(())
            });
            working.join().unwrap()
        })
    }

    /// Logs in to the URL with these flags.
    fn log_in_with(&self, flags: &[&str]) -> Ran {
        self.agreeing(|| Ran::of(self.command(&["login", &self.hosted.url()]).args(flags), ""))
    }

    fn call_with(&self, flags: &[&str]) -> Ran {
        Ran::of(self.command(&["call", "read", "--url", &self.hosted.url()]).args(flags), "")
    }

    fn log_in(&self) {
        assert_ends(&self.agreeing(|| self.run(&["login", "docs"])), 0, "Logged in to docs");
    }

    /// The file that holds the tokens.
    fn record(&self) -> PathBuf {
        let files = std::fs::read_dir(self.path("home/state/credentials")).unwrap();
        let mut files = files.map(|entry| entry.unwrap().path());
        let is_login = |name: &str| name.starts_with("login-") && name.ends_with(".json");
        files.find(|file| is_login(&file.file_name().unwrap().to_string_lossy())).unwrap()
    }
}
