//! Starts children on a thread of their own, since finding and starting a program takes milliseconds.
//!
//! The thread never ends. Linux takes the end of a thread for the death of its children's parent, and a sandbox such as
//! `bwrap --die-with-parent` would then kill its server. So the runtime's blocking threads cannot be used.

use std::sync::{Arc, LazyLock};

use eraspan_core::{ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::Started;
use crate::Command;
use crate::peer::Peer;

type Job = Box<dyn FnOnce() + Send>;

const MAX_QUEUED: usize = 64;

static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (jobs, mut queue) = mpsc::channel::<Job>(MAX_QUEUED);
    // Without the thread the queue is closed, which each sender notices.
    _ = std::thread::Builder::new().name("spawner".into()).spawn(move || {
        while let Some(job) = queue.blocking_recv() {
            job();
        }
    });
    jobs
});

/// A child whose start is cancelled is killed, or is not started at all.
pub(super) async fn start(peer: &Arc<Peer>, command: &Command) -> Result<Started> {
    let ((sender, started), runtime) = (oneshot::channel(), Handle::current());
    // The token makes a stop of the server wait for the job.
    let (own_peer, command, token) = (peer.clone(), command.clone(), peer.tasks.token());
    let job: Job = Box::new(move || {
        let _entered = runtime.enter();
        if !sender.is_closed() {
            _ = sender.send(super::start(&own_peer, &command));
        }
        drop(token);
    });
    if let Err(unsent) = JOBS.send(job).await {
        unsent.0();
    }
    let lost = |_| peer.error(ErrorKind::Internal, "the thread that starts servers has failed; try again");
    started.await.map_err(lost)?
}
