//! Keeps one client's batches for a partition in order while its leader changes.
//!
//! A client that talks to brokers sends its pipelined batches to one of them, where they fail together. Here the route
//! can change between two. The second would then reach a leader that has no state for the producer and accepts any
//! sequence, and the first would be out of order for ever. Two rules prevent that:
//!
//! - Batches in flight for a partition are all on one upstream connection.
//! - After a batch has failed for its route, later sequences are turned away until it comes again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hopline_wire::BatchHeader;

use crate::routes::TopicKey;

/// The client may have given the batch up, or sent it again on another connection.
const FENCED_FOR: Duration = Duration::from_secs(10);

pub type Partition = (TopicKey, i32);

/// Where an idempotent producer's batch belongs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sequence {
    producer: (i64, i16),
    first: i32,
}

impl Sequence {
    pub fn of(records: &[u8]) -> Option<Sequence> {
        let header = BatchHeader::parse(records).ok().filter(|header| header.producer_id() >= 0)?;
        Some(Sequence { producer: (header.producer_id(), header.producer_epoch()), first: header.base_sequence() })
    }

    /// Sequences wrap at 2³¹.
    fn follows(self, other: Sequence) -> bool {
        self.producer == other.producer && self.first.wrapping_sub(other.first) << 1 > 0
    }
}

/// A batch in flight.
#[derive(Clone, Copy, PartialEq)]
pub struct Ticket(u64);

#[derive(Default)]
pub struct Order {
    flights: HashMap<Partition, Flights>,
    fences: HashMap<Partition, (Sequence, Instant)>,
    swept: Option<Instant>,
    tickets: u64,
}

struct Flights {
    count: usize,
    /// Tells upstream connections apart.
    via: usize,
    last: Ticket,
    /// The last may have to be sent again, so nothing is to go after it.
    is_held: bool,
}

impl Order {
    pub fn is_held(&self, partition: &Partition) -> bool {
        self.flights.get(partition).is_some_and(|flights| flights.is_held)
    }

    pub fn is_last(&self, partition: &Partition, ticket: Ticket) -> bool {
        self.flights.get(partition).is_some_and(|flights| flights.last == ticket)
    }

    pub fn fences(&self) -> usize {
        self.fences.len()
    }

    /// None if the batch must be turned away, and then [`Order::fail`]ed.
    pub fn admit(
        &mut self,
        partition: &Partition,
        sequence: Option<Sequence>,
        via: usize,
        is_held: bool,
        now: Instant,
    ) -> Option<Ticket> {
        let count = match self.flights.get(partition) {
            Some(flights) if flights.via != via => return None,
            flights => flights.map_or(0, |flights| flights.count),
        };
        if self.is_fenced(partition, sequence, now) {
            return None;
        }
        self.fences.remove(partition);
        self.tickets += 1;
        let last = Ticket(self.tickets);
        self.flights.insert(partition.clone(), Flights { count: count + 1, via, last, is_held });
        Some(last)
    }

    /// An admitted batch has its outcome.
    pub fn land(&mut self, partition: &Partition) {
        match self.flights.get_mut(partition) {
            Some(flights) if flights.count > 1 => flights.count -= 1,
            _ => drop(self.flights.remove(partition)),
        }
    }

    /// A batch has failed, and the next may find another route.
    pub fn fail(&mut self, partition: &Partition, sequence: Option<Sequence>, now: Instant) {
        if self.swept.is_none_or(|swept| now > swept + FENCED_FOR) {
            self.swept = Some(now);
            self.fences.retain(|_, (_, until)| now < *until);
        }
        if let Some(sequence) = sequence.filter(|_| !self.is_fenced(partition, sequence, now)) {
            self.fences.insert(partition.clone(), (sequence, now + FENCED_FOR));
        }
    }

    fn is_fenced(&self, partition: &Partition, sequence: Option<Sequence>, now: Instant) -> bool {
        let fence = self.fences.get(partition).zip(sequence);
        fence.is_some_and(|((failed, until), sequence)| now < *until && sequence.follows(*failed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is `VERB EPOCH SEQUENCE [CONNECTION]`, or `wait SECONDS`.
    #[track_caller]
    fn check(script: &str) {
        let (mut order, mut now, partition) = (Order::default(), Instant::now(), (TopicKey::named("t"), 0));
        for line in script.split(';') {
            let words = Vec::from_iter(line.split_whitespace());
            let number = |place: usize| words.get(place).map_or(0, |word| word.parse::<i32>().unwrap());
            let sequence = Some(Sequence { producer: (7, number(1) as i16), first: number(2) });
            match words[0] {
                "wait" => now += Duration::from_secs(number(1) as u64),
                "done" => order.land(&partition),
                "fails" => {
                    order.land(&partition);
                    order.fail(&partition, sequence, now);
                }
                verb => {
                    let is_admitted = order.admit(&partition, sequence, number(3) as usize, false, now).is_some();
                    assert_eq!(is_admitted, verb == "goes", "{line}");
                    if !is_admitted {
                        order.fail(&partition, sequence, now);
                    }
                }
            }
        }
    }

    #[test]
    fn a_batch_does_not_overtake_one_on_another_connection() {
        check("goes 0 0 1; stays 0 5 2; fails 0 0; stays 0 9 2; goes 0 0 2; goes 0 5 2; goes 0 9 2");
        check("goes 0 0 1; stays 0 5 2; done; stays 0 9 2; goes 0 5 2; goes 0 9 2");
    }

    #[test]
    fn the_earliest_failure_must_come_again_first() {
        check("goes 0 0; goes 0 5; fails 0 0; fails 0 5; stays 0 5; goes 0 0; goes 0 5");
        check("goes 0 2147483647; fails 0 2147483647; stays 0 3; goes 0 2147483647; goes 0 3");
    }

    #[test]
    fn a_new_epoch_or_time_lifts_the_fence() {
        check("goes 0 5; fails 0 5; goes 1 9");
        check("goes 0 0; fails 0 0; wait 9; stays 0 5; wait 2; goes 0 5");
    }
}
