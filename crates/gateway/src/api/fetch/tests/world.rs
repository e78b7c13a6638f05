//! Brokers in memory and a clock that counts milliseconds, around a [`Merge`].

use std::time::{Duration, Instant};

use hopline_wire::{BatchBuilder, batches};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;
use uuid::Uuid;

use super::super::merge::{Merge, Next};
use super::super::terms::{Ask, Flight, Reply, Terms, Want, blank, record_bytes};
use crate::routes::TopicKey;

const TOPIC: TopicKey = TopicKey::Id(Uuid::max());

/// Partition N is on broker N % 3, and has a batch for each record. An answer takes a millisecond.
pub struct World {
    pub merge: Merge,
    pub ms: u64,
    pub ends: Vec<i64>,
    pub value_bytes: usize,
    /// When a record is added to which partition.
    pub writes: Vec<(u64, usize)>,
    pub brokers: [Health; 3],
    pub requests: usize,
    flights: Vec<(Flight, u64)>,
    zero: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Well,
    Down,
    Frozen,
    Throttling,
}

/// A client's Fetch.
#[derive(Clone, Debug)]
pub struct Call {
    /// Partitions and their offsets.
    pub at: Vec<(usize, i64)>,
    pub wait_ms: u64,
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub hurried_after_ms: u64,
}

pub fn call(at: &[(usize, i64)]) -> Call {
    Call { at: at.to_vec(), wait_ms: 5000, min_bytes: 1, max_bytes: 1 << 30, hurried_after_ms: u64::MAX }
}

pub struct Outcome {
    pub took_ms: u64,
    pub throttle: Duration,
    pub partitions: Vec<PartitionData>,
}

impl Outcome {
    /// For each partition, its offsets and high watermark, as in `3,4/5`, or its error.
    pub fn words(&self) -> String {
        let words = self.partitions.iter().map(|data| match ResponseError::try_from_code(data.error_code) {
            Some(error) => format!("{error:?}"),
            None => {
                let offsets = Vec::from_iter(offsets(data).iter().map(i64::to_string));
                format!("{}/{}", offsets.join(","), data.high_watermark)
            }
        });
        Vec::from_iter(words).join(" ")
    }
}

pub fn offsets(data: &PartitionData) -> Vec<i64> {
    batches(data.records.as_deref().expect("never null")).map(|batch| batch.unwrap().base_offset()).collect()
}

impl World {
    pub fn new(ends: &[i64]) -> Self {
        Self {
            merge: Merge::default(),
            ms: 0,
            ends: ends.to_vec(),
            value_bytes: 30,
            writes: Vec::new(),
            brokers: [Health::Well; 3],
            requests: 0,
            flights: Vec::new(),
            zero: Instant::now(),
        }
    }

    pub fn now(&self) -> Instant {
        self.zero + Duration::from_millis(self.ms)
    }

    pub fn batch(&self, offset: i64) -> Vec<u8> {
        BatchBuilder::new(offset).push(0, None, Some(&vec![0; self.value_bytes]), &[]).build()
    }

    pub fn fetch(&mut self, call: &Call) -> Outcome {
        let terms = Terms { version: 17, is_committed_only: false, max_bytes: call.max_bytes };
        let partitions = call.at.iter().map(|&(partition, offset)| {
            let (broker, topic_id) = (partition as i32 % 3, Uuid::max());
            let ask = Ask { broker, topic_id, offset, leader_epoch: 0, last_fetched_epoch: -1, max_bytes: 1, terms };
            ((TOPIC, partition as i32), Ok(ask))
        });
        let max_wait = Duration::from_millis(call.wait_ms);
        let want = Want { max_wait, min_bytes: call.min_bytes, terms, partitions: partitions.collect() };
        let (start, round) = (self.ms, self.merge.begin(want, self.now()));
        loop {
            let (flights, next) = self.merge.poll(&round, self.ms - start >= call.hurried_after_ms, self.now());
            self.requests += flights.len();
            self.flights.extend(flights.into_iter().map(|flight| (flight, self.ms)));
            let until = match next {
                Next::Wait(until) => until,
                Next::Answer(Reply { throttle, partitions, .. }) => {
                    let partitions = partitions.into_iter().map(|(_, data)| data).collect();
                    return Outcome { took_ms: self.ms - start, throttle, partitions };
                }
            };
            assert!(until > self.now(), "a wait that is over would spin");
            while !self.tick() && self.now() < until && self.ms - start != call.hurried_after_ms {}
        }
    }

    pub fn pass(&mut self, ms: u64) {
        (0..ms).for_each(|_| _ = self.tick());
    }

    /// Whether a flight landed.
    fn tick(&mut self) -> bool {
        self.ms += 1;
        self.writes.iter().filter(|(at, _)| *at == self.ms).for_each(|(_, partition)| self.ends[*partition] += 1);
        let flights = std::mem::take(&mut self.flights);
        let count = flights.len();
        for (flight, sent) in flights {
            let reply = match self.brokers[flight.broker as usize] {
                Health::Down => Some(None),
                Health::Frozen => None,
                Health::Throttling => Some(Some(Reply { throttle: Duration::from_secs(1), ..Reply::default() })),
                Health::Well => self.read(&flight, Duration::from_millis(self.ms - sent)).map(Some),
            };
            match reply {
                Some(reply) => self.merge.land(flight, reply, self.now()),
                None => self.flights.push((flight, sent)),
            }
        }
        self.flights.len() < count
    }

    /// At most four batches of a partition, and the first one whatever its size.
    fn read(&self, flight: &Flight, waited: Duration) -> Option<Reply> {
        let ahead =
            || flight.partitions.iter().map(|((_, partition), ask)| self.ends[*partition as usize] - ask.offset);
        if waited < flight.max_wait && ahead().all(|records| records == 0) {
            return None;
        }
        let (mut total, mut reply) = (0, Reply::default());
        for ((_, partition), ask) in &flight.partitions {
            let (end, mut records) = (self.ends[*partition as usize], Vec::new());
            for batch in (ask.offset..end).take(4).map(|offset| self.batch(offset)) {
                if total == 0 || total + batch.len() <= flight.max_bytes {
                    total += batch.len();
                    records.extend(batch);
                }
            }
            let data = blank(*partition).with_high_watermark(end).with_records(Some(records.into()));
            let code = if ask.offset > end { ResponseError::OffsetOutOfRange.code() } else { 0 };
            reply.partitions.push((TOPIC, data.with_error_code(code)));
        }
        let bytes: usize = reply.partitions.iter().map(|(_, data)| record_bytes(data)).sum();
        let has_error = reply.partitions.iter().any(|(_, data)| data.error_code != 0);
        (has_error || bytes >= flight.min_bytes || waited >= flight.max_wait).then_some(reply)
    }
}
