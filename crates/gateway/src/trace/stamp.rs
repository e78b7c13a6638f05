//! Adds a hop to the records of one batch. It has no socket or clock.
//!
//! Invariants: only trace headers change, and the batch never outgrows its [`Room`]. What cannot be read is left for
//! the broker to judge.

use std::num::NonZeroU64;

use hopline_isotope::format::{Due, Hop, Relay, STAMP_HEADERS, TraceHeaders, TraceId};
use hopline_wire::{Batch, BatchHeader, Codec, HeaderList, RawRecord, Record};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::unpack::Unpacker;

/// The most that stamps add to one batch, before compression.
const GROWTH_BYTES_MAX: usize = 8 << 20;
/// How large a compressed batch comes out is known only by trying.
const ATTEMPTS_MAX: usize = 4;

/// One batch on its way to a partition.
pub struct Sending<'a> {
    pub hop: Hop<'a>,
    pub partition: i32,
    pub pipeline: &'a str,
    pub sample: f64,
    pub room: Room,
    /// Random. It stands in for the producer id of a producer that has none.
    pub nonce: u128,
}

/// How large the batch may become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub bytes: usize,
    /// The broker may store it uncompressed, and that has to fit too.
    pub counts_uncompressed: bool,
}

/// What became of the records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub started: u64,
    pub continued: u64,
    pub not_sampled: u64,
    /// They needed nothing, as when a library has stamped them.
    pub left: u64,
    pub no_room: u64,
    pub unreadable: u64,
}

impl Tally {
    pub fn changed(&self) -> u64 {
        self.started + self.continued + self.not_sampled
    }

    /// The same records, when the batch goes as it came after all.
    pub fn undone(self) -> Tally {
        Tally { started: 0, continued: 0, not_sampled: 0, no_room: self.no_room + self.changed(), ..self }
    }
}

/// One try at the whole batch.
struct Draft {
    /// Room for the batch's header, then the records.
    bytes: Vec<u8>,
    tally: Tally,
    /// What it takes to continue every trace, whether or not there was room.
    continuing_bytes: usize,
    is_any_trace_cut: bool,
}

impl Sending<'_> {
    /// The batch to send in place of `records`, if any.
    pub fn stamp(&self, records: &[u8], unpacker: &mut Unpacker) -> (Option<Vec<u8>>, Tally) {
        let batch = Batch::parse(records).ok();
        let unreadable = batch.map_or(1, |batch| batch.record_count().into());
        let batch = batch.filter(|batch| batch.size() == records.len() && !batch.is_control());
        let stamped = batch.as_ref().and_then(|batch| self.fit(batch, unpacker.payload(batch)?));
        stamped.unwrap_or((None, Tally { unreadable, ..Tally::default() }))
    }

    fn fit(&self, batch: &Batch<'_>, payload: &[u8]) -> Option<(Option<Vec<u8>>, Tally)> {
        let plain_size = BatchHeader::SIZE + payload.len();
        let spare = self.room.bytes.saturating_sub(batch.size());
        let mut growth = GROWTH_BYTES_MAX;
        if batch.codec() == Codec::None || self.room.counts_uncompressed {
            growth = growth.min(self.room.bytes.saturating_sub(plain_size));
        }
        let mut tally = Tally::default();
        for _ in 0..ATTEMPTS_MAX {
            let mut draft = self.draft(batch, payload, growth, 0)?;
            if draft.is_any_trace_cut && draft.tally.started + draft.tally.not_sampled > 0 {
                draft = self.draft(batch, payload, growth, draft.continuing_bytes)?;
            }
            tally = draft.tally;
            // A batch that the broker would refuse must not get in because we compress it better.
            if tally.changed() == 0 || batch.size() > self.room.bytes {
                break;
            }
            let grown = draft.bytes.len().saturating_sub(plain_size);
            let stamped = batch.with_payload(draft.bytes);
            if stamped.len() <= self.room.bytes {
                return Some((Some(stamped), tally));
            }
            growth = (grown as u64 * spare as u64 / (stamped.len() - batch.size()) as u64 * 9 / 10) as usize;
        }
        Some((None, tally.undone()))
    }

    /// Adds at most `growth` bytes, of which `reserved` are only for records that continue a trace. `None` if the
    /// records are malformed.
    fn draft(&self, batch: &Batch<'_>, mut payload: &[u8], growth: usize, reserved: usize) -> Option<Draft> {
        let likely_growth = growth.min((batch.record_count() as usize).saturating_mul(640));
        let mut bytes = Vec::with_capacity(BatchHeader::SIZE + payload.len() + likely_growth);
        bytes.resize(BatchHeader::SIZE, 0);
        let mut draft = Draft { bytes, tally: Tally::default(), continuing_bytes: 0, is_any_trace_cut: false };
        let (mut spare, mut spare_for_new) = (growth, growth.saturating_sub(reserved));
        let mut relay = Relay::new(self.hop.clone(), self.pipeline);
        let ids = Ids::new(self, batch);
        let mut list = HeaderList::default();
        for _ in 0..batch.record_count() {
            let raw = RawRecord::take(&mut payload, batch)?;
            let headers = split_headers(&raw.record, &mut list);
            let (due, tally) = (relay.due(&headers), &mut draft.tally);
            let put = |name: &str, value: &[u8]| list.push(name.as_bytes(), Some(value));
            let count = match due {
                Due::Nothing => Err(&mut tally.left),
                Due::Start if spare_for_new == 0 => Err(&mut tally.no_room),
                Due::Start => match ids.of(&raw.record) {
                    (trace, id) if trace.is_sampled(self.sample) => {
                        relay.start(trace, self.hop.time_ms, id, put);
                        Ok(&mut tally.started)
                    }
                    _ => {
                        relay.decline(put);
                        Ok(&mut tally.not_sampled)
                    }
                },
                Due::Forward => {
                    relay.forward(&headers, ids.of(&raw.record).1, put);
                    Ok(&mut tally.continued)
                }
            };
            let count = match count {
                Ok(count) => count,
                Err(count) => {
                    *count += 1;
                    draft.bytes.extend_from_slice(raw.bytes);
                    continue;
                }
            };
            let more = raw.size_with(&list).saturating_sub(raw.bytes.len());
            let fits = more <= spare && (due == Due::Forward || more <= spare_for_new);
            if due == Due::Forward {
                draft.continuing_bytes += more;
                draft.is_any_trace_cut |= !fits;
            } else {
                // The next stamp is no smaller, so it is not even made.
                spare_for_new = if fits { spare_for_new - more } else { 0 };
            }
            if fits {
                spare -= more;
                *count += 1;
                raw.write_with(&list, &mut draft.bytes);
            } else {
                tally.no_room += 1;
                draft.bytes.extend_from_slice(raw.bytes);
            }
        }
        payload.is_empty().then_some(draft)
    }
}

/// Gives the record's trace headers, and leaves in `kept` those that a stamp does not replace.
#[inline]
fn split_headers<'a>(record: &Record<'a>, kept: &mut HeaderList) -> TraceHeaders<'a> {
    let mut headers = TraceHeaders::default();
    kept.clear();
    for (name, value) in record.headers() {
        if !(headers.offer(name, value) && STAMP_HEADERS.iter().any(|own| own.as_bytes() == name)) {
            kept.push(name, value);
        }
    }
    headers
}

/// A broker drops a retried batch as a duplicate, so each try must give a record the same ids, on any gateway.
struct Ids {
    producer: u128,
    /// Stands for the topic and the partition.
    seed: u64,
    base_sequence: i32,
}

impl Ids {
    fn new(sending: &Sending<'_>, batch: &BatchHeader) -> Ids {
        // Without a producer id, a retry cannot be told from a new send of equal records.
        let producer = u64::try_from(batch.producer_id())
            .map_or(sending.nonce, |id| u128::from(id) << 16 | u128::from(batch.producer_epoch() as u16));
        let place = [sending.hop.topic.as_bytes(), &sending.partition.to_be_bytes()].concat();
        Ids { producer, seed: xxh3_64(&place), base_sequence: batch.base_sequence() }
    }

    /// The id of the trace that the record would start, and of its hop.
    #[inline]
    fn of(&self, record: &Record<'_>) -> (TraceId, NonZeroU64) {
        let sequence = i64::from(self.base_sequence).wrapping_add(record.offset);
        let mut input = [0; 32];
        input[..16].copy_from_slice(&self.producer.to_be_bytes());
        input[16..24].copy_from_slice(&sequence.to_be_bytes());
        input[24..].copy_from_slice(&record.timestamp.to_be_bytes());
        let hash = xxh3_128_with_seed(&input, self.seed);
        let [random @ .., _, _, _, _, _, _] = hash.to_be_bytes();
        (TraceId::new(record.timestamp.max(0), random), NonZeroU64::new(hash as u64).unwrap_or(NonZeroU64::MIN))
    }
}
