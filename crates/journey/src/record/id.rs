//! The one kind of key that facts are filed under.

use hopline_isotope::format::TraceId;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{Break, Position};
use crate::names::Name;

/// Evenly spread over its range, so that ranges of ids share out the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u128);

const CORRELATION: u64 = 1;
const POSITION: u64 = 2;
const BREAK: u64 = 1 << 32;

impl Id {
    /// Reversible, so a fact need not repeat its trace id.
    pub fn of_trace(trace: TraceId) -> Id {
        Id(spread(u128::from_be_bytes(trace.0)))
    }

    pub fn trace(self) -> TraceId {
        TraceId(spread(self.0).to_be_bytes())
    }

    /// The trace id itself, which begins with its time, so that new traces lie together.
    pub fn in_store_order(self) -> u128 {
        spread(self.0)
    }

    pub fn from_store_order(key: u128) -> Id {
        Id(spread(key))
    }

    pub fn of_correlation(id: &[u8]) -> Id {
        Id(xxh3_128_with_seed(id, CORRELATION))
    }

    /// A sign of a break, with this key on this topic. The null key is a key too.
    pub fn of_break(sign: Break, topic: Name, key: Option<&[u8]>) -> Id {
        let kind = 1 + 2 * sign as u64 + u64::from(key.is_some());
        Id(xxh3_128_with_seed(key.unwrap_or_default(), BREAK * kind + u64::from(topic.number())))
    }

    pub fn of_position(at: Position) -> Id {
        let mut bytes = [0; 16];
        bytes[..4].copy_from_slice(&at.topic.number().to_be_bytes());
        bytes[4..8].copy_from_slice(&at.partition.to_be_bytes());
        bytes[8..].copy_from_slice(&at.offset.to_be_bytes());
        Id(xxh3_128_with_seed(&bytes, POSITION))
    }
}

/// Mixes the low half into the high half, where a UUIDv7 has its time. Its own inverse.
fn spread(bits: u128) -> u128 {
    bits ^ (u128::from(xxh3_64(&(bits as u64).to_be_bytes())) << 64)
}
