//! What one client waits for: a call, and the first call of a proxy that has just been started.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::timeout;

use crate::child::Child;
use crate::load::{Client, Connection, REPLY_TIMEOUT, Work};
use crate::meter::{Subject, blame};
use crate::proxy::Prepared;
use crate::report::median;

/// Tokio's timers count in milliseconds, which is too coarse for a start.
const KNOCK_INTERVAL: Duration = Duration::from_micros(50);

/// The median time of the calls that one client makes in `duration`, in microseconds.
pub async fn latency(subject: &Subject, duration: Duration) -> Result<f64> {
    let calls = async {
        let mut client = Client::connect(&subject.endpoint, 0).await?;
        let (end, mut micros) = (Instant::now() + duration, Vec::new());
        while Instant::now() < end {
            let began = Instant::now();
            client.perform(Work::SMALL_CALL).await?;
            micros.push(began.elapsed().as_secs_f64() * 1e6);
        }
        median(micros).context("no call was made")
    };
    within_time(subject, duration + REPLY_TIMEOUT, calls).await
}

/// Microseconds from the start of the program until a client has a right reply to its first call.
pub async fn cold_start(mut proxy: Prepared, folder: &Path) -> Result<f64> {
    let (process, began) = Child::spawn_timed(proxy.name, &mut proxy.command, folder)?;
    let subject = Subject { process, endpoint: proxy.endpoint };
    let first_call = async {
        let connection = loop {
            match Connection::open(subject.endpoint.address).await {
                Ok(connection) => break connection,
                Err(error) if began.elapsed() > REPLY_TIMEOUT => return Err(error),
                Err(_) => std::thread::sleep(KNOCK_INTERVAL),
            }
        };
        Client::on(connection, &subject.endpoint, 0).await?.perform(Work::SMALL_CALL).await?;
        Ok(began.elapsed().as_secs_f64() * 1e6)
    };
    within_time(&subject, REPLY_TIMEOUT, first_call).await
}

pub async fn within_time<T>(
    subject: &Subject,
    limit: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout(limit, work)
        .await
        .context("a request got no reply")
        .flatten()
        .map_err(|error| blame(subject, &error))
}
