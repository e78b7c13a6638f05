//! A client's batch on its way into a log, with Kafka's checks and error codes.

use hopline_wire::{Batch, BatchError, BatchHeader, Scratch, stamp};
use kafka_protocol::ResponseError::{self, CorruptMessage, InvalidRecord, InvalidTimestamp, MessageTooLarge};

use super::rules::Rules;
use super::{Denied, Store};

/// Where a batch is, whether from this request or from the one that it repeats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Appended {
    pub base_offset: i64,
    /// -1 unless the topic is on `LogAppendTime`.
    pub append_ms: i64,
    pub log_start: i64,
}

impl Store {
    /// Appends `bytes`, which must be one sound batch that `vet` accepts too.
    pub fn produce(
        &mut self,
        topic: &str,
        partition: i32,
        bytes: &[u8],
        now_ms: i64,
        vet: impl FnOnce(&BatchHeader) -> Result<(), Denied>,
    ) -> Result<Appended, Denied> {
        let log = self.log(topic, partition)?;
        let rules = log.rules;
        if rules.internal {
            return Err(Denied::new(ResponseError::InvalidTopicException, format!("{topic} is internal")));
        }
        let batch = check_batch(bytes, &rules)?;
        let latest = check_records(&batch, &rules, now_ms)?;
        vet(&batch)?;
        let log_start = log.start();
        let (base_offset, timestamp) = match log.producers.check(&batch)? {
            Some(original) => (original.base_offset, original.timestamp),
            None => {
                let (offset, timestamp) = (log.end(), if rules.log_append_time { now_ms } else { latest });
                let bytes = stamp(&batch, offset, timestamp, rules.log_append_time);
                self.write_log(topic, partition, |log| log.append(&bytes))?;
                (offset, timestamp)
            }
        };
        Ok(Appended { base_offset, append_ms: if rules.log_append_time { timestamp } else { -1 }, log_start })
    }
}

fn check_batch<'a>(bytes: &'a [u8], rules: &Rules) -> Result<Batch<'a>, Denied> {
    let batch = Batch::parse(bytes).map_err(|error| match error {
        BatchError::Legacy { .. } => Denied::new(InvalidRecord, "only batches in format v2 are accepted"),
        BatchError::Length(_) | BatchError::Magic(_) => Denied::new(CorruptMessage, error),
        _ => Denied::new(InvalidRecord, error),
    })?;
    if batch.size() != bytes.len() {
        return Err(Denied::new(InvalidRecord, "a request holds exactly one batch for a partition"));
    }
    if bytes.len() as i64 > rules.batch_bytes_max {
        let (size, limit) = (bytes.len(), rules.batch_bytes_max);
        return Err(Denied::new(MessageTooLarge, format!("the batch has {size} bytes; max.message.bytes is {limit}")));
    }
    batch.verify().map_err(|error| Denied::new(CorruptMessage, error))?;
    let fault = if batch.base_offset() != 0 {
        "its base offset is not 0"
    } else if batch.last_offset() + 1 != i64::from(batch.record_count()) {
        "its count of records does not match its range of offsets"
    } else if batch.is_control() {
        "only the broker writes control records"
    } else if batch.producer_id() >= 0 && (batch.base_sequence() < 0 || batch.producer_epoch() < 0) {
        "it has a producer id, but no sequence or epoch"
    } else if batch.producer_id() < 0 && batch.is_transactional() {
        "it is transactional, but has no producer id"
    } else {
        return Ok(batch);
    };
    Err(Denied::new(InvalidRecord, format!("the batch is refused: {fault}")))
}

/// Gives the largest timestamp, for which the header is not trusted.
fn check_records(batch: &Batch, rules: &Rules, now_ms: i64) -> Result<i64, Denied> {
    if batch.is_log_append_time() && !rules.log_append_time {
        return Err(Denied::new(InvalidTimestamp, "only the broker sets LogAppendTime"));
    }
    let (mut scratch, mut latest) = (Scratch::new(), -1);
    for record in batch.records(&mut scratch).map_err(|error| Denied::new(InvalidRecord, error))? {
        let record = record.map_err(|error| Denied::new(InvalidRecord, error))?;
        if rules.compact && record.key.is_none() {
            return Err(Denied::new(InvalidRecord, "a compacted topic takes no record without a key"));
        }
        latest = record.timestamp.max(latest);
    }
    if !rules.log_append_time && latest > now_ms.saturating_add(rules.ahead_ms_max) {
        let message = format!("timestamp {latest} is further ahead than message.timestamp.after.max.ms allows");
        return Err(Denied::new(InvalidTimestamp, message));
    }
    Ok(latest)
}
