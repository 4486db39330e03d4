//! Scripts that play a child, each written once for `sh` and once for the `cmd` of Windows.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use crate::support::{BINARY, Sandbox};

/// How an error tells that a child ended with the code 3.
pub const EXITED_WITH_3: &str = if cfg!(windows) { "exit code: 3" } else { "exit status: 3" };

/// In both texts, `"$0"` stands for the binary.
pub struct Script<'a> {
    pub sh: &'a str,
    pub cmd: &'a str,
}

impl Script<'_> {
    /// The program and its arguments.
    pub fn words(&self, sandbox: &Sandbox) -> Vec<String> {
        if !cfg!(windows) {
            return ["sh", "-c", self.sh, BINARY].map(String::from).into();
        }
        let name = format!("{:x}.cmd", BuildHasherDefault::<DefaultHasher>::default().hash_one(self.cmd));
        let file = sandbox.0.path().join("my scripts").join(&name);
        // `cmd` reads a script as it goes, so one that may be running is not written again.
        if !file.exists() {
            sandbox.write(&format!("my scripts/{name}"), batch_file(self.cmd));
        }
        vec![file.to_str().unwrap().to_owned()]
    }

    pub fn entry(&self, sandbox: &Sandbox) -> Value {
        let words = self.words(sandbox);
        json!({"command": words[0], "args": words[1..]})
    }
}

/// The content of a `.cmd` file with these lines.
pub fn batch_file(lines: &str) -> String {
    let binary = std::path::absolute(BINARY).unwrap();
    let lines = lines.replace("\"$0\"", &format!("\"{}\"", binary.display()));
    ["@echo off"].into_iter().chain(lines.lines()).map(|line| format!("{}\r\n", line.trim_start())).collect()
}
