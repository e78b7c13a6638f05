mod marking;
mod settings;
mod stamping;

use std::num::NonZeroU64;

use hopline_isotope::format::{Context, Header, Hop, TraceId};
use hopline_wire::BatchBuilder;

const NOW: i64 = 1_800_000_000_000;

/// The headers that a library gives the first record of a trace.
fn library_stamp(topic: &str) -> Vec<Header> {
    let hop = Hop { service: "intake".into(), topic: topic.into(), time_ms: NOW - 50 };
    Context::start(TraceId([7; 16]), NOW - 50, "intake", "orders").stamp(&hop, NonZeroU64::MIN)
}

fn push(batch: &mut BatchBuilder, value: &[u8], headers: &[Header]) {
    let headers: Vec<_> = headers.iter().map(|(name, value)| (name.as_bytes(), Some(&value[..]))).collect();
    batch.push(NOW - 9, Some(b"key"), Some(value), &headers);
}
