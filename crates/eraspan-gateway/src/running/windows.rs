//! A gateway's file is empty, and its name is that of a named pipe.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions};

/// A pipe has no backlog, so it refuses a client while the one before is being accepted.
const ERROR_PIPE_BUSY: i32 = 231;
const RETRY_DELAY: Duration = Duration::from_millis(20);

pub struct Listener {
    name: String,
    next: NamedPipeServer,
}

fn pipe_name(file: &Path) -> String {
    format!(r"\\.\pipe\eraspan-{}", file.file_name().unwrap_or_default().to_string_lossy())
}

impl Listener {
    pub fn bind(file: &Path) -> io::Result<Listener> {
        let name = pipe_name(file);
        let next = ServerOptions::new().first_pipe_instance(true).create(&name)?;
        std::fs::write(file, "")?;
        Ok(Listener { name, next })
    }

    /// Every user may open a pipe for reading, but only its owner for writing, so a client must first write a byte.
    pub async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        self.next.connect().await?;
        let mut connected = std::mem::replace(&mut self.next, ServerOptions::new().create(&self.name)?);
        tokio::time::timeout(super::REPORT_TIMEOUT, tokio::io::AsyncReadExt::read_u8(&mut connected))
            .await??;
        Ok(connected)
    }
}

pub async fn connect(file: &Path) -> io::Result<NamedPipeClient> {
    // The caller's time limit ends this loop.
    let mut pipe = loop {
        match ClientOptions::new().open(pipe_name(file)) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                tokio::time::sleep(RETRY_DELAY).await
            }
            opened => break opened?,
        }
    };
    tokio::io::AsyncWriteExt::write_u8(&mut pipe, 0).await?;
    Ok(pipe)
}
