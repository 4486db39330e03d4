//! The one place where an error becomes a message and an exit code.

use std::io::Write;
use std::process::ExitCode;

use eraspan::ErrorKind;

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const UNAUTHORIZED: u8 = 3;
const UNREACHABLE: u8 = 4;

pub struct Failure {
    message: String,
    code: u8,
}

impl Failure {
    pub fn usage(message: String) -> Failure {
        Failure { message, code: USAGE }
    }

    pub fn report(self) -> ExitCode {
        _ = writeln!(std::io::stderr(), "error: {}", self.message);
        ExitCode::from(self.code)
    }
}

impl From<eraspan::Error> for Failure {
    fn from(error: eraspan::Error) -> Failure {
        let code = match error.kind() {
            ErrorKind::Config => USAGE,
            ErrorKind::Unauthorized => UNAUTHORIZED,
            ErrorKind::Unreachable => UNREACHABLE,
            _ => FAILED,
        };
        Failure { message: error.to_string(), code }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure { message: error.to_string(), code: FAILED }
    }
}
