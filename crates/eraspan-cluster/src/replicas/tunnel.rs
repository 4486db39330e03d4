//! A stream of bytes between two replicas, over messages that can be lost.
//!
//! Nothing is sent twice, so nothing runs twice: a gap, a silent peer or a store that is down breaks the tunnel.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use eraspan_core::{Error, ErrorKind};
use eraspan_edge::ReplicaId;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::frame::{Frame, Progress, TunnelId};
use super::sealed_bus::SealedBus;

const PIECE: usize = 64 << 10;
/// Most reads are small, and a quiet stream holds its buffer for long.
const SMALL_PIECE: usize = 4 << 10;
/// How many pieces may be on their way. The store cuts off a subscriber for which too much waits.
const WINDOW: u64 = 8;
const MAX_TUNNELS: usize = 20_000;
const HEARTBEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(5);

/// Why a tunnel broke.
#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// The other replica was gone before it got anything.
    Gone,
    /// It died, or a message went missing, and it may have got all of it.
    Lost,
    /// It still listens, says nothing, and may have got all of it.
    Silent,
    /// The store failed, and may have passed on all of it.
    Cut(Error),
    /// Nothing was sent, since the store is down or this replica is full.
    Local(Error),
}

pub(super) struct Tunnels {
    bus: Arc<SealedBus>,
    by_id: Mutex<HashMap<TunnelId, Arc<Tunnel>>>,
    pub tasks: TaskTracker,
}

pub(super) struct Tunnel {
    id: TunnelId,
    peer: ReplicaId,
    is_ours: bool,
    state: Mutex<State>,
    credited: Notify,
    pub fault: OnceLock<Fault>,
}

struct State {
    /// There is none once the peer has closed the tunnel, or it broke.
    inbox: Option<mpsc::Sender<Bytes>>,
    received: u64,
    consumed: u64,
    /// Counts only what the store has taken, so that a status never overtakes what it tells of.
    sent: u64,
    consumed_by_peer: u64,
    heard_at: Instant,
}

impl Tunnel {
    fn is_open(&self) -> bool {
        self.state.lock().inbox.is_some()
    }

    /// What has arrived is still passed on.
    fn fail(&self, fault: Fault) {
        if let Some(_inbox) = self.state.lock().inbox.take() {
            _ = self.fault.set(fault);
        }
    }

    fn progress(&self) -> Progress {
        let state = self.state.lock();
        Progress { tunnel: self.id, sent: state.sent, consumed: state.consumed }
    }

    fn take(&self, earlier: u64, piece: Option<Bytes>) {
        let mut state = self.state.lock();
        state.heard_at = Instant::now();
        let is_next = earlier == state.received;
        match piece {
            None if is_next => state.inbox = None,
            Some(piece)
                if is_next
                    && state.inbox.as_ref().is_some_and(|inbox| inbox.try_send(piece.clone()).is_ok()) =>
            {
                state.received += 1;
            }
            _ => {
                drop(state);
                self.fail(Fault::Lost);
            }
        }
    }

    fn on_status(&self, progress: &Progress) {
        let mut state = self.state.lock();
        state.heard_at = Instant::now();
        state.consumed_by_peer = state.consumed_by_peer.max(progress.consumed);
        let has_gap = progress.sent > state.received;
        drop(state);
        self.credited.notify_waiters();
        if has_gap {
            self.fail(Fault::Lost);
        }
    }
}

impl Tunnels {
    pub fn new(bus: Arc<SealedBus>) -> Arc<Tunnels> {
        Arc::new(Tunnels { bus, by_id: Mutex::default(), tasks: TaskTracker::new() })
    }

    /// The peer hears of it with the first bytes. Dropping the stream closes it.
    pub fn open(self: &Arc<Tunnels>, peer: ReplicaId) -> Result<(DuplexStream, Arc<Tunnel>), Fault> {
        self.add(fastrand::u64(..), peer, true).ok_or_else(|| {
            let why = format!("{MAX_TUNNELS} requests are already relayed between replicas; try again later");
            Fault::Local(Error::new(ErrorKind::Internal, why))
        })
    }

    fn add(
        self: &Arc<Tunnels>,
        id: TunnelId,
        peer: ReplicaId,
        is_ours: bool,
    ) -> Option<(DuplexStream, Arc<Tunnel>)> {
        let mut by_id = self.by_id.lock();
        if by_id.len() >= MAX_TUNNELS || by_id.contains_key(&id) {
            return None;
        }
        let ((inbox, arrived), (near, far)) = (mpsc::channel(WINDOW as usize), tokio::io::duplex(PIECE));
        let state = State {
            inbox: Some(inbox),
            received: 0,
            consumed: 0,
            sent: 0,
            consumed_by_peer: 0,
            heard_at: Instant::now(),
        };
        let (state, credited, fault) = (Mutex::new(state), Notify::new(), OnceLock::new());
        let tunnel = Arc::new(Tunnel { id, peer, is_ours, state, credited, fault });
        by_id.insert(id, tunnel.clone());
        let (tunnels, carried) = (self.clone(), tunnel.clone());
        self.tasks.spawn(async move {
            let (reader, writer) = tokio::io::split(far);
            tokio::select! {
                () = tunnels.pass_in(&carried, arrived, writer) => {}
                () = tunnels.pass_out(&carried, reader) => {}
            }
            tunnels.by_id.lock().remove(&id);
        });
        Some((near, tunnel))
    }

    /// Returns when the peer has closed the tunnel or it broke.
    async fn pass_in(
        &self,
        tunnel: &Tunnel,
        mut arrived: mpsc::Receiver<Bytes>,
        mut writer: impl AsyncWrite + Unpin,
    ) {
        while let Some(piece) = arrived.recv().await {
            // If our end has let go, `pass_out` still has its last lines to send.
            _ = writer.write_all(&piece).await;
            tunnel.state.lock().consumed += 1;
            let progress = tunnel.progress();
            if progress.consumed.is_multiple_of(WINDOW / 2) {
                self.send(tunnel, Frame::Status(vec![progress])).await;
            }
        }
    }

    /// Returns when our end has closed the tunnel.
    async fn pass_out(&self, tunnel: &Tunnel, mut reader: impl AsyncRead + Unpin) {
        let mut size = SMALL_PIECE;
        loop {
            let has_room = || {
                let state = tunnel.state.lock();
                (state.sent < state.consumed_by_peer + WINDOW).then_some(state.sent)
            };
            let (sent, mut piece) =
                (eraspan_core::wait::until(&tunnel.credited, has_room).await, Vec::with_capacity(size));
            if reader.read_buf(&mut (&mut piece).limit(size)).await.unwrap_or(0) == 0 {
                if sent > 0 || !tunnel.is_ours {
                    self.send(tunnel, Frame::Close(tunnel.id, sent)).await;
                }
                return;
            }
            size = if piece.len() == size { PIECE } else { SMALL_PIECE };
            let frame = match (sent, tunnel.is_ours) {
                (0, true) => Frame::Open(tunnel.id, piece.into()),
                _ => Frame::Data(tunnel.id, sent, piece.into()),
            };
            self.send(tunnel, frame).await;
            tunnel.state.lock().sent += 1;
        }
    }

    async fn send(&self, tunnel: &Tunnel, frame: Frame) {
        if !tunnel.is_open() {
            return;
        }
        match self.bus.send(tunnel.peer, &frame).await {
            Ok(true) => {}
            Ok(false) if matches!(frame, Frame::Open(..)) => tunnel.fail(Fault::Gone),
            Ok(false) => tunnel.fail(Fault::Lost),
            Err(error) => tunnel.fail(Fault::Cut(error)),
        }
    }

    fn find(&self, peer: ReplicaId, id: TunnelId) -> Option<Arc<Tunnel>> {
        self.by_id.lock().get(&id).filter(|tunnel| tunnel.peer == peer).cloned()
    }

    /// Takes a frame, and gives the stream of a tunnel that it opens.
    pub fn receive(self: &Arc<Tunnels>, from: ReplicaId, frame: Frame) -> Option<DuplexStream> {
        match frame {
            Frame::Open(id, piece) => {
                let (stream, tunnel) = self.add(id, from, false)?;
                tunnel.take(0, Some(piece));
                return Some(stream);
            }
            Frame::Data(id, earlier, piece) => self.find(from, id)?.take(earlier, Some(piece)),
            Frame::Close(id, sent) => self.find(from, id)?.take(sent, None),
            Frame::Unknown(ids) => {
                ids.into_iter()
                    .filter_map(|id| self.find(from, id))
                    .for_each(|tunnel| tunnel.fail(Fault::Lost));
            }
            Frame::Status(all) => {
                let is_unknown =
                    |it: &&Progress| self.find(from, it.tunnel).map(|tunnel| tunnel.on_status(it)).is_none();
                let unknown: Vec<TunnelId> = all.iter().filter(is_unknown).map(|it| it.tunnel).collect();
                if !unknown.is_empty() {
                    let bus = self.bus.clone();
                    tokio::spawn(async move { bus.send(from, &Frame::Unknown(unknown)).await });
                }
            }
            _ => {}
        }
        None
    }

    /// Tells each peer of its tunnels, in one message however many they are. Runs until it is dropped.
    pub async fn heartbeat(&self) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let mut by_peer: HashMap<ReplicaId, Vec<Arc<Tunnel>>> = HashMap::new();
            for tunnel in self.by_id.lock().values() {
                if tunnel.state.lock().heard_at.elapsed() >= SILENCE {
                    tunnel.fail(Fault::Silent);
                }
                if tunnel.is_open() && (!tunnel.is_ours || tunnel.progress().sent > 0) {
                    by_peer.entry(tunnel.peer).or_default().push(tunnel.clone());
                }
            }
            let tell = async |(peer, tunnels): (ReplicaId, Vec<Arc<Tunnel>>)| {
                let status = Frame::Status(tunnels.iter().map(|tunnel| tunnel.progress()).collect());
                let fault = match self.bus.send(peer, &status).await {
                    Ok(true) => return,
                    Ok(false) => Fault::Lost,
                    Err(error) => Fault::Cut(error),
                };
                tunnels.iter().for_each(|tunnel| tunnel.fail(fault.clone()));
            };
            // One peer that is slow to reach must not make the others think us dead.
            _ = tokio::time::timeout(HEARTBEAT, join_all(by_peer.into_iter().map(tell))).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use eraspan_core::{BoxFuture, Result};
    use proptest::prelude::*;

    use super::*;
    use crate::Backplane;

    type Ends = Arc<Mutex<HashMap<ReplicaId, Box<dyn Fn(Bytes) + Send + Sync>>>>;

    /// Loses the messages at some places among all that it sends.
    struct Lossy {
        replica: ReplicaId,
        ends: Ends,
        losses: Mutex<std::vec::IntoIter<bool>>,
    }

    impl Backplane for Lossy {
        fn replica(&self) -> ReplicaId {
            self.replica
        }

        fn check(&self) -> Result<()> {
            Ok(())
        }

        fn read<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
            panic!("a tunnel reads no record")
        }

        fn replace<'a>(
            &'a self,
            _: &'a str,
            _: Option<&'a str>,
            _: Option<&'a str>,
            _: Duration,
        ) -> BoxFuture<'a, Result<bool>> {
            panic!("a tunnel writes no record")
        }

        fn read_client<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
            panic!("a tunnel reads no record")
        }

        fn replace_client<'a>(
            &'a self,
            _: &'a [(String, Option<String>)],
            _: Option<&'a str>,
            _: Duration,
        ) -> BoxFuture<'a, Result<bool>> {
            panic!("a tunnel writes no record")
        }

        fn send(&self, to: ReplicaId, message: Bytes) -> BoxFuture<'_, Result<bool>> {
            if self.losses.lock().next() != Some(true) {
                self.ends.lock()[&to](message);
            }
            Box::pin(async { Ok(true) })
        }

        fn broadcast(&self, _: Bytes) -> BoxFuture<'_, Result<()>> {
            panic!("a tunnel broadcasts nothing")
        }

        fn listen(&self, sink: Box<dyn Fn(Bytes) + Send + Sync>) {
            self.ends.lock().insert(self.replica, sink);
        }

        fn leave(&self) -> BoxFuture<'_, ()> {
            panic!("a tunnel ends no replica")
        }
    }

    /// A replica that sends back whatever comes through a tunnel.
    fn echoing(replica: ReplicaId, ends: &Ends, losses: Vec<bool>) -> Arc<Tunnels> {
        let backplane =
            Arc::new(Lossy { replica, ends: ends.clone(), losses: Mutex::new(losses.into_iter()) });
        let bus = Arc::new(SealedBus::new(backplane.clone(), "key", &[]).unwrap());
        let tunnels = Tunnels::new(bus.clone());
        let (receiver, pulsing) = (tunnels.clone(), tunnels.clone());
        backplane.listen(Box::new(move |sealed| {
            let (from, frame) = bus.open(&sealed).unwrap();
            if let Some((mut reader, mut writer)) = receiver.receive(from, frame).map(tokio::io::split) {
                tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
            }
        }));
        tokio::spawn(async move { pulsing.heartbeat().await });
        tunnels
    }

    async fn echo(length: usize, losses: [Vec<bool>; 2]) {
        let is_lossless = losses.iter().flatten().all(|is_lost| !is_lost);
        let ([near_losses, far_losses], ends, peer) = (losses, Ends::default(), ReplicaId::MAX);
        let (near, far) = (echoing(ReplicaId::MIN, &ends, near_losses), echoing(peer, &ends, far_losses));
        let (stream, tunnel) = near.open(peer).unwrap();
        let sent: Vec<u8> = (0..length).map(|place| (place % 251) as u8).collect();
        let ((reader, mut writer), mut echoed) = (tokio::io::split(stream), Vec::new());
        let mut reader = reader.take(length as u64);
        let both = async { tokio::join!(writer.write_all(&sent), reader.read_to_end(&mut echoed)) };
        assert!(tokio::time::timeout(Duration::from_secs(60), both).await.is_ok(), "it hangs");
        assert!(sent.starts_with(&echoed));
        assert!(echoed.len() == length || !is_lossless && tunnel.fault.get().is_some());
        drop((reader, writer));
        tokio::time::sleep(2 * SILENCE).await;
        assert!(near.by_id.lock().is_empty() && far.by_id.lock().is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(40))]

        #[test]
        fn a_tunnel_delivers_all_in_order_or_breaks_and_never_hangs(
            length in prop_oneof![1..10_000_usize, 1..1_200_000_usize],
            losses in prop::array::uniform2(prop::collection::vec(prop::bool::weighted(0.04), 0..30)),
        ) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
            runtime.unwrap().block_on(echo(length, losses));
        }
    }
}
