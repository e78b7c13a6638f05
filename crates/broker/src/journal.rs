//! What the two coordinators share: their records on the way to and from an internal topic.

use std::fmt::Display;

use hopline_wire::{Batch, Scratch, WireError};
use kafka_protocol::ResponseError;

use crate::store::{Producer, Store, StoreError};

/// Of any name that a client gives a coordinator to keep. A record could hold 32,767.
pub const ID_BYTES_MAX: usize = 4096;

/// An error is the code that Kafka would answer.
pub type Outcome<T = ()> = Result<T, ResponseError>;

type Encoded = Result<(Vec<u8>, Option<Vec<u8>>), WireError>;
type Decode<R> = fn(&[u8], Option<&[u8]>) -> Result<Option<R>, WireError>;

/// Appends one batch, and gives the offset of its first record.
pub fn write(
    store: &mut Store,
    topic: &str,
    producer: Option<Producer>,
    records: impl IntoIterator<Item = Encoded>,
    now_ms: i64,
) -> Result<i64, StoreError> {
    let unfit = |error: WireError| StoreError::Damaged { topic: topic.into(), offset: -1, reason: error.to_string() };
    let records: Vec<_> = records.into_iter().collect::<Result<_, _>>().map_err(unfit)?;
    store.append_internal(topic, producer, &records, now_ms)
}

/// The records that `decode` knows, each with its offset. A marker has none.
pub fn read<R>(topic: &str, batch: &Batch, decode: Decode<R>) -> Result<Vec<(i64, R)>, StoreError> {
    let mut known = Vec::new();
    if !batch.is_control() {
        let mut scratch = Scratch::default();
        for record in batch.records(&mut scratch).map_err(|error| damaged(topic, batch, error))? {
            let record = record.map_err(|error| damaged(topic, batch, error))?;
            let decoded = decode(record.key.unwrap_or_default(), record.value);
            known.extend(decoded.map_err(|error| damaged(topic, batch, error))?.map(|r| (record.offset, r)));
        }
    }
    Ok(known)
}

pub fn damaged(topic: &str, batch: &Batch, reason: impl Display) -> StoreError {
    StoreError::Damaged { topic: topic.into(), offset: batch.base_offset(), reason: reason.to_string() }
}

/// The store reports a failed write itself, and that stops the broker. Until then clients try again.
pub fn unavailable(_: StoreError) -> ResponseError {
    ResponseError::CoordinatorNotAvailable
}

pub fn code<T>(outcome: &Outcome<T>) -> i16 {
    outcome.as_ref().err().map_or(0, |error| error.code())
}
