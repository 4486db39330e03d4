//! A gateway's file is a Unix socket.

use std::io;
use std::path::Path;

use tokio::net::{UnixListener, UnixStream};

pub struct Listener(UnixListener);

impl Listener {
    pub fn bind(file: &Path) -> io::Result<Listener> {
        let (_folder, path) = short_path(file)?;
        UnixListener::bind(path).map(Listener)
    }

    pub async fn accept(&mut self) -> io::Result<UnixStream> {
        Ok(self.0.accept().await?.0)
    }
}

pub async fn connect(file: &Path) -> io::Result<UnixStream> {
    let (_folder, path) = short_path(file)?;
    UnixStream::connect(path).await
}

/// A socket's path may have only about 100 bytes. Linux can name the folder by a descriptor, while that is open.
fn short_path(file: &Path) -> io::Result<(Option<std::fs::File>, std::path::PathBuf)> {
    let (true, Some(folder), Some(name)) = (cfg!(target_os = "linux"), file.parent(), file.file_name())
    else {
        return Ok((None, file.to_owned()));
    };
    let folder = std::fs::File::open(folder)?;
    let path =
        Path::new("/proc/self/fd").join(std::os::fd::AsRawFd::as_raw_fd(&folder).to_string()).join(name);
    Ok((Some(folder), path))
}
