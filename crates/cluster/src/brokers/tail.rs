//! Committed records of a few partitions, each from where its reader left off. For topics that hold state.

use hopline_wire::{AbortList, BatchError, Record, Scratch, batches};
use kafka_protocol::ResponseError::OffsetOutOfRange;
use kafka_protocol::messages::FetchResponse;

use super::fetch::{Fetched, Isolation, fetched, request};
use super::leaders::{Answers, Target};
use super::metadata::{Partition, topic_name};
use super::{Brokers, Fault};

/// From each leader.
const FETCH_BYTES: usize = 1 << 20;

pub struct Cursor {
    partition: Partition,
    pub next: i64,
    /// Whether to fetch for it.
    pub is_wanted: bool,
    /// As of the last fetch for it.
    pub is_at_end: bool,
}

pub enum Tailed<'a> {
    Record(&'a Record<'a>),
    /// The batch at this offset cannot be read, and is passed over.
    Damaged(i64),
    /// The partition ends before the cursor, as when its topic was made anew. It is read from its start.
    Rewound,
}

impl Cursor {
    pub fn new(topic: &str, partition: i32, next: i64) -> Cursor {
        Cursor { partition: Partition::new(&topic_name(topic), partition), next, is_wanted: true, is_at_end: false }
    }
}

impl Brokers {
    /// One fetch from each leader, which does not wait for new records. `visit` is told whose each record is.
    pub async fn tail(&self, cursors: &mut [Cursor], mut visit: impl FnMut(usize, Tailed<'_>)) -> Result<(), Fault> {
        let wanted = cursors.iter().filter(|cursor| cursor.is_wanted);
        let offsets =
            std::collections::BTreeMap::from_iter(wanted.map(|cursor| (cursor.partition.clone(), cursor.next)));
        let ask = |targets: &[Target]| {
            let offsets = Vec::from_iter(targets.iter().map(|(partition, _)| offsets[partition]));
            request(Isolation::Committed, targets, &offsets, FETCH_BYTES)
        };
        let mut answers = self.ask_leaders(&Vec::from_iter(offsets.keys().cloned()), ask, outcomes).await;
        let is_starved = answers.values().flatten().any(|fetched| !fetched.records.is_empty());
        for (index, cursor) in cursors.iter_mut().enumerate() {
            match answers.remove(&cursor.partition) {
                None => {}
                Some(Err(Fault::Kafka(OffsetOutOfRange))) => {
                    let extent = self.extent(&cursor.partition.topic, cursor.partition.index).await?;
                    if cursor.next > extent.high_watermark {
                        cursor.next = 0;
                        visit(index, Tailed::Rewound);
                    }
                    (cursor.next, cursor.is_at_end) = (cursor.next.max(extent.log_start), false);
                }
                Some(fetched) => {
                    let fetched = fetched?;
                    // Compaction may have left nothing before the end.
                    let (end, is_bare) = (fetched.visible_end, fetched.records.is_empty() && !is_starved);
                    committed(fetched, &mut cursor.next, |tailed| visit(index, tailed))?;
                    cursor.is_at_end = cursor.next >= end || is_bare;
                }
            }
        }
        Ok(())
    }
}

fn outcomes(answer: FetchResponse) -> Answers<Fetched> {
    let of_topics = answer.responses.into_iter().flat_map(|topic| {
        let name = topic.topic;
        topic
            .partitions
            .into_iter()
            .map(move |data| (Partition::new(&name, data.partition_index), fetched(data, Isolation::Committed)))
    });
    of_topics.collect()
}

/// Visits the committed records from `next` on, and moves it past the batches that were read.
pub(super) fn committed(fetched: Fetched, next: &mut i64, mut visit: impl FnMut(Tailed<'_>)) -> Result<(), Fault> {
    let (records, mut aborts, mut scratch) = (fetched.records, AbortList::new(fetched.aborted), Scratch::new());
    for (index, batch) in batches(&records).enumerate() {
        let batch = match batch {
            Ok(batch) => batch,
            Err(BatchError::CutOff { .. }) if index > 0 => break,
            Err(_) => return Err(Fault::Kafka(kafka_protocol::ResponseError::CorruptMessage)),
        };
        let is_skipped = aborts.is_aborted(&batch) || batch.is_control();
        if batch.verify().is_err() {
            visit(Tailed::Damaged(*next));
        } else if !is_skipped {
            let read = batch.records(&mut scratch).and_then(|mut records| {
                records.try_for_each(|record| {
                    record.map(|record| (record.offset >= *next).then(|| visit(Tailed::Record(&record)))).map(drop)
                })
            });
            if read.is_err() {
                visit(Tailed::Damaged(*next));
            }
        }
        *next = (*next).max(batch.last_offset() + 1);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use hopline_wire::BatchBuilder;

    use super::*;

    #[test]
    fn a_changed_bit_in_a_key_or_a_value_is_damage_and_not_another_record() {
        let batch = |offset| BatchBuilder::new(offset).push(0, Some(b"key"), Some(b"value"), &[]).build();
        for from_end in [2, 9] {
            let mut changed = batch(1);
            *changed.iter_mut().nth_back(from_end).unwrap() ^= 1;
            let records = [batch(0), changed, batch(2)].concat().into();
            let fetched = Fetched { records, aborted: Vec::new(), high_watermark: 3, visible_end: 3 };
            let (mut next, mut seen) = (0, Vec::new());
            let visit = |tailed: Tailed<'_>| match tailed {
                Tailed::Record(record) => seen.push(Ok(record.offset)),
                Tailed::Damaged(offset) => seen.push(Err(offset)),
                Tailed::Rewound => unreachable!(),
            };
            committed(fetched, &mut next, visit).unwrap();
            assert_eq!((seen, next), (vec![Ok(0), Err(1), Ok(2)], 3));
        }
    }
}
