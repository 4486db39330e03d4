//! An event stream decodes the same wherever reads split it, within the limit, and as we would write it.

#![no_main]

use std::time::Duration;

use eraspan_proto::framing::{EventDecoder, write_event};

/// Each event's name and data, or the id that was salvaged from it; the last event id; and `retry`.
type Decoded = (Vec<(String, Result<Vec<u8>, String>)>, Option<String>, Option<Duration>);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [limit, read_size, stream @ ..] = bytes else { return };
    let limit = usize::from(*limit);
    let whole = decode(limit, [stream]);
    assert_eq!(decode(limit, stream.chunks(usize::from(read_size % 32) + 1)), whole);
    for mut data in whole.0.into_iter().filter_map(|(_, data)| data.ok()) {
        assert!((1..=limit).contains(&data.len()));
        let mut written = Vec::new();
        write_event(&mut written, Some("7"), &data);
        data.retain(|byte| *byte != b'\n');
        let event = (!data.is_empty()).then(|| ("message".into(), Ok(data)));
        assert_eq!(decode(limit, [&written[..]]), (event.into_iter().collect(), Some("7".into()), None));
    }
});

fn decode<'a>(limit: usize, reads: impl IntoIterator<Item = &'a [u8]>) -> Decoded {
    let (mut decoder, mut events) = (EventDecoder::new(limit), Vec::new());
    for mut read in reads {
        while let Some(event) = decoder.next(&mut read) {
            let data = event.data.map(Vec::from);
            events.push((event.name, data.map_err(|cut| format!("{:?} {}", cut.id, cut.is_response))));
        }
    }
    (events, decoder.last_id().map(String::from), decoder.retry())
}
