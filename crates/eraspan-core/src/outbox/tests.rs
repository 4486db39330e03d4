use futures_util::FutureExt;
use proptest::prelude::*;

use super::*;
use crate::budget::tests::{budget_of, seeded};

const MIB: usize = 1 << 20;

fn outbox_within(limit: usize, is_resumable: bool) -> Arc<Outbox> {
    Arc::new(Outbox::new(budget_of(limit), is_resumable))
}

fn filler(bytes: usize) -> Bytes {
    vec![b'x'; bytes].into()
}

fn all_of(reader: &Reader) -> Vec<Bytes> {
    std::iter::from_fn(|| reader.take()).map(|(_, message)| message).collect()
}

fn written_by(reader: &mut Reader) -> Vec<u8> {
    let mut all = Vec::new();
    while reader.readable().now_or_never() == Some(true) {
        let mut out = Vec::new();
        reader.take_into(&mut out, |out, _| out.push(b'<'), b">");
        all.extend(out);
    }
    all
}

#[test]
fn a_reader_that_loses_a_notice_is_cut_off_and_no_reply_or_change_is_lost() {
    let outbox = outbox_within(512 * MIB, false);
    let stalled = outbox.attach();
    outbox.put(Bytes::from("reply"));
    outbox.push("change".into(), Priority::Change);
    (0..100).for_each(|_| outbox.offer(filler(MIB)));
    assert_eq!(stalled.readable().now_or_never(), Some(false));
    assert_eq!(all_of(&outbox.attach())[..2], ["reply", "change"]);
}

#[test]
fn logs_and_progress_push_out_no_change_and_end_no_stream() {
    let outbox = outbox_within(512 * MIB, false);
    let stalled = outbox.attach();
    for (change, flood) in
        [("first", Priority::Log), ("second", Priority::Progress), ("third", Priority::Log)]
    {
        outbox.push(change.into(), Priority::Change);
        (0..20).for_each(|_| outbox.push(filler(MIB), flood));
    }
    let (changes, others): (Vec<_>, Vec<_>) = all_of(&stalled).into_iter().partition(|it| it.len() < MIB);
    assert_eq!(changes, ["first", "second", "third"]);
    assert!(others.len() < 10);
}

#[test]
fn a_repeated_change_is_merged_only_for_a_reader_that_is_behind() {
    let outbox = outbox_within(512 * MIB, false);
    let reader = outbox.attach();
    (0..3).for_each(|_| outbox.push("change".into(), Priority::Change));
    assert_eq!(all_of(&reader).len(), 3);
    outbox.push(filler(MIB), Priority::Log);
    (0..3).for_each(|_| outbox.push("change".into(), Priority::Change));
    assert_eq!(all_of(&reader)[1..], ["change"]);
}

#[test]
fn the_logs_of_many_stalled_readers_leave_the_budget_to_calls() {
    let budget = budget_of(16 * MIB);
    let outboxes: Vec<_> = (0..20).map(|_| Arc::new(Outbox::new(budget, false))).collect();
    let readers: Vec<_> = outboxes.iter().map(Outbox::attach).collect();
    for outbox in &outboxes {
        (0..2_000).for_each(|_| outbox.push(filler(1_000), Priority::Log));
    }
    assert!(budget.charge(Source::Server).try_cover(4 * MIB));
    drop((outboxes, readers));
    assert_eq!(budget.held(), 0);
}

#[test]
fn a_sender_waits_for_room() {
    let outbox = outbox_within(512 * MIB, false);
    outbox.put(filler(BACKLOG));
    let mut waiting = Box::pin(outbox.send(Bytes::from("next")));
    assert!((&mut waiting).now_or_never().is_none());
    outbox.attach().take();
    assert!(waiting.now_or_never().is_some());
}

#[test]
fn a_large_message_is_written_whole_even_if_its_reader_is_cut_off_meanwhile() {
    let outbox = outbox_within(512 * MIB, false);
    let (mut reader, mut out) = (outbox.attach(), Vec::new());
    outbox.put(filler(MIB));
    reader.take_into(&mut out, |out, _| out.push(b'<'), b">");
    assert!(reader.is_within_message());
    outbox.cut_off();
    out.extend(written_by(&mut reader));
    assert_eq!(out, [b"<", &*filler(MIB), b">"].concat());
}

#[test]
fn of_large_replies_only_the_newest_and_the_unfinished_can_be_sent_again() {
    let budget = budget_of(48 * MIB);
    let streams: Vec<_> = (0..6).map(|_| Arc::new(Outbox::new(budget, true))).collect();
    streams.iter().for_each(|stream| stream.put(filler(MIB)));
    streams[0].attach().take_into(&mut Vec::new(), |_, _| {}, b"");
    streams[1..].iter().for_each(|stream| drop(written_by(&mut stream.attach())));
    let is_kept: Vec<bool> = streams.iter().map(|stream| stream.rewind(0)).collect();
    assert_eq!(is_kept, [true, false, false, false, true, true]);
    assert_eq!(budget.held(), 3 * MIB);
}

proptest! {
    #![proptest_config(seeded())]

    /// Each step sends some messages, reads some, and loses the last few with the connection.
    #[test]
    fn a_client_that_resumes_sees_each_message_once_and_in_order(steps in prop::collection::vec((0..5_u8, 0..5_usize, 0..5_usize), 0..20)) {
        let outbox = Arc::new(Outbox::resumable());
        let (mut sent, mut seen) = (0_u8, Vec::new());
        for (sends, reads, lost) in steps.into_iter().chain([(0, 100, 0)]) {
            (sent..sent + sends).for_each(|message| outbox.offer(vec![message].into()));
            sent += sends;
            prop_assert!(outbox.rewind(seen.last().map_or(0, |(number, _)| *number)));
            let reader = outbox.attach();
            let read: Vec<_> = std::iter::from_fn(|| reader.take()).take(reads).collect();
            seen.extend_from_slice(&read[..read.len().saturating_sub(lost)]);
        }
        prop_assert_eq!(seen.iter().map(|(_, message)| message[0]).collect::<Vec<_>>(), (0..sent).collect::<Vec<_>>());
    }

    /// Each step floods with logs or progress, announces one of a few changes, and may read a little.
    #[test]
    fn every_change_is_read_after_it_was_last_announced(steps in prop::collection::vec((any::<bool>(), 0..60_000_usize, 0..4_u8, 0..3_usize), 0..60)) {
        let outbox = outbox_within(256 << 10, false);
        let (reader, mut unread) = (outbox.attach(), std::collections::BTreeSet::new());
        for (is_log, flood, change, reads) in steps.into_iter().chain([(true, 0, 0, 1_000)]) {
            outbox.push(filler(2 + flood), if is_log { Priority::Log } else { Priority::Progress });
            outbox.push(vec![change].into(), Priority::Change);
            unread.insert(change);
            std::iter::from_fn(|| reader.take()).take(reads).for_each(|(_, message)| _ = unread.remove(&message[0]));
        }
        prop_assert!(unread.is_empty());
        prop_assert_eq!(outbox.budget.held(), 0);
    }
}

#[test]
fn a_message_that_was_cut_off_can_be_resumed_unless_the_budget_is_short() {
    for (size, is_kept) in [(8 * MIB, true), (40 * MIB, false)] {
        let outbox = outbox_within(64 * MIB, true);
        outbox.put(filler(size));
        outbox.attach().take_into(&mut Vec::new(), |_, _| {}, b"");
        assert_eq!(outbox.rewind(0), is_kept);
    }
}
