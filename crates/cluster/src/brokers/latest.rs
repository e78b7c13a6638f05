//! The newest committed value of a key, as a compacted topic holds it.

use std::ops::Range;

use hopline_wire::{BatchError, Marker, Scratch, batches};
use kafka_protocol::ResponseError::CorruptMessage;

use super::fetch::{Fetched, Isolation};
use super::metadata::{Partition, topic_name};
use super::{Brokers, Extent, Fault};

const FIRST_WINDOW: i64 = 16;
const FETCH_BYTES: usize = 1 << 20;

impl Brokers {
    /// Searches back from the high watermark, since the tail may hold only markers and aborted records. While an open
    /// transaction hides the tail, that is a fault: what lies before it may be out of date.
    pub async fn latest(&self, topic: &str, partition: i32, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let Extent { log_start, high_watermark, stable, .. } = self.extent(topic, partition).await?;
        if stable < high_watermark {
            return Err(Fault::Undecided(stable));
        }
        let partition = Partition::new(&topic_name(topic), partition);
        let (mut end, mut window) = (high_watermark, FIRST_WINDOW);
        while end > log_start {
            let start = log_start.max(end - window);
            let (mut rest, mut newest) = (start..end, None);
            while !rest.is_empty() {
                let fetched = self.fetch_from(&partition, Isolation::Committed, rest.start, FETCH_BYTES).await?;
                let Some(fetched) = fetched else { break };
                newest = last_value(fetched, key, &mut rest).map_err(|_| Fault::Kafka(CorruptMessage))?.or(newest);
            }
            if let Some(value) = newest {
                return Ok(value);
            }
            (end, window) = (start, window.saturating_mul(8));
        }
        Ok(None)
    }
}

/// Moves `rest` past the batches that it read. `Some(None)` is a tombstone.
fn last_value(fetched: Fetched, key: &[u8], rest: &mut Range<i64>) -> Result<Option<Option<Vec<u8>>>, BatchError> {
    let Fetched { records, mut aborted, .. } = fetched;
    let (mut scratch, mut newest) = (Scratch::new(), None);
    for (index, batch) in batches(&records).enumerate() {
        let batch = match batch {
            Err(BatchError::CutOff { .. }) if index > 0 => break,
            batch => batch?,
        };
        let begun = |&(producer, first): &(i64, i64)| producer == batch.producer_id() && first <= batch.last_offset();
        if batch.marker() == Ok(Some(Marker::Abort)) {
            aborted.retain(|transaction| !begun(transaction));
        } else if !(batch.is_control() || batch.is_transactional() && aborted.iter().any(begun)) {
            for record in batch.records(&mut scratch)? {
                let record = record?;
                if rest.contains(&record.offset) && record.key == Some(key) {
                    newest = Some(record.value.map(<[u8]>::to_vec));
                }
            }
        }
        rest.start = rest.start.max(batch.last_offset() + 1);
    }
    Ok(newest)
}
