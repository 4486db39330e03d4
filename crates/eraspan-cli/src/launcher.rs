//! Ends the binary when the npm launcher that started it has been killed. On Windows, Node's job object does that.

use std::os::unix::process::parent_id;
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub fn end_with_it() {
    // An eraspan further down inherits the variable, and has another parent.
    let launcher = parent_id();
    if std::env::var("ERASPAN_LAUNCHER_PID").is_ok_and(|pid| pid == launcher.to_string()) {
        std::thread::spawn(move || {
            while parent_id() == launcher {
                std::thread::sleep(POLL_INTERVAL);
            }
            _ = kill_process(getpid(), Signal::TERM);
        });
    }
}
