//! nginx with the config that docs/deploy.md gives, moved to loopback.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};

use crate::child::{Child, free_address};
use crate::load::Connection;
use crate::protocol::REPLICA_HEADER;
use crate::proxy::nginx;

const MANUAL: &str = include_str!("../../../docs/deploy.md");
const TEMPORARY: [&str; 5] = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"];
/// nginx would close a connection after 1,000 requests, and its client would then get another name.
const NAME_CLIENTS: &str = "proxy_set_header Eraspan-Client $connection;\nkeepalive_requests 1000000000;";

pub async fn start(
    replicas: &[SocketAddr],
    names_clients: bool,
    core: Option<usize>,
    folder: &Path,
) -> Result<(Child, SocketAddr)> {
    let (address, file) = (free_address()?, folder.join("nginx.conf"));
    std::fs::write(&file, config(address, replicas, names_clients)?)?;
    let mut command = Child::command(&nginx::find_or_install()?, core)?;
    command.args(["-e", "stderr", "-p"]).arg(folder).arg("-c").arg(file);
    let mut process = Child::spawn("balancer", &mut command, folder)?;
    process.wait_until(async || Connection::open(address).await).await?;
    Ok((process, address))
}

/// Only the addresses and the certificate differ from the manual, and each response names its replica.
fn config(address: SocketAddr, replicas: &[SocketAddr], names_clients: bool) -> Result<String> {
    let documented = MANUAL.split_once("```nginx\n").and_then(|(_, rest)| rest.split_once("```"));
    let (documented, _) = documented.context("docs/deploy.md has no nginx config")?;
    let mut replicas = replicas.iter();
    let moved = documented.lines().filter_map(|line| match line.trim_start().split_once(' ') {
        Some(("server", rest)) if rest != "{" => {
            replicas.next().map(|replica| format!("server {replica};\n"))
        }
        Some(("listen", _)) => {
            Some(format!("listen {address};\nadd_header {REPLICA_HEADER} $upstream_addr always;\n"))
        }
        Some(("location", _)) if names_clients => Some(format!("{line}\n{NAME_CLIENTS}\n")),
        Some(("ssl_certificate" | "ssl_certificate_key", _)) => None,
        _ => Some(format!("{line}\n")),
    });
    let (moved, temporary) =
        (moved.collect::<String>(), TEMPORARY.map(|kind| format!("{kind}_temp_path temp;\n")).concat());
    Ok(format!(
        "daemon off;\nmaster_process off;\npid nginx.pid;\nerror_log stderr warn;\nuser root;\n\
         events {{}}\nhttp {{\naccess_log off;\n{temporary}{moved}}}\n"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_address_of_the_manual_is_left() {
        let on_port = |port| SocketAddr::from(([127, 0, 0, 1], port));
        for count in [1, 3] {
            let config = config(on_port(9), &(1..=count).map(on_port).collect::<Vec<_>>(), false).unwrap();
            let names_a_port =
                |line: &&str| line.contains(':') && !line.contains("://") && !line.contains('#');
            let addressed: Vec<_> = config.lines().filter(names_a_port).collect();
            assert_eq!(addressed.len(), usize::from(count) + 1, "{config}");
            assert!(addressed.iter().all(|line| line.contains(" 127.0.0.1:")), "{config}");
        }
    }
}
