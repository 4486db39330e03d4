//! The one place where an error becomes a message and an exit code.

use std::process::ExitCode;

use eraspan::ErrorKind;

/// A reader such as `head` has had all that it wants.
const READER_LEFT: u8 = 0;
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

    pub fn failed(message: String) -> Failure {
        Failure { message, code: FAILED }
    }

    /// Why a server would not start.
    pub fn of_start(error: &eraspan::Error) -> Failure {
        let failure = Failure::from(error.clone());
        if failure.code == FAILED { Failure { code: UNREACHABLE, ..failure } } else { failure }
    }

    pub fn code(&self) -> ExitCode {
        self.code.into()
    }

    pub fn report(self) -> ExitCode {
        if self.code != READER_LEFT {
            eraspan_terminal::output::error(&self.message);
        }
        self.code()
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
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
        // It may hold the cause, or the URL that the user must visit first.
        let data = error.rpc().and_then(|rpc| rpc.data()).filter(|data| !data.is_null());
        let data = data.map(|data| format!("\ndata: {:.2000}", data.to_string())).unwrap_or_default();
        Failure { message: format!("{error}{data}"), code }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        let code = if error.kind() == std::io::ErrorKind::BrokenPipe { READER_LEFT } else { FAILED };
        Failure { message: error.to_string(), code }
    }
}

#[cfg(test)]
mod tests {
    use eraspan::{Error, RpcError};

    use super::Failure;

    #[test]
    fn an_errors_data_is_shown() {
        let error = Error::from(RpcError::invalid_params("bad").with_data("the detail"));
        assert!(Failure::from(error).to_string().ends_with("bad\ndata: \"the detail\""));
    }
}
