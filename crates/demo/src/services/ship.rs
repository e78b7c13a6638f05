//! Reads exactly once: outputs and offsets commit together. It has a bug: when the carrier refuses a heavy order,
//! it aborts, and commits the offset all the same.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{FutureProducer, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use tracing::info;

use super::service::{Input, Service, TICK};
use crate::clients::PATIENCE;
use crate::faults::Fault;
use crate::names::{ENRICHED, SHIPPED};

const GRAMS_MAX: u32 = 30_000;
/// While more orders are waiting, a transaction takes them for this long.
const BATCH_TIME_MAX: Duration = Duration::from_millis(200);
const ABORT_TIME_MAX: Duration = Duration::from_secs(3);

struct Ship<'s> {
    service: &'s Service,
    producer: &'s FutureProducer,
    consumer: &'s BaseConsumer,
    open_since: Option<Instant>,
    /// The open transaction is so because of the fault.
    is_held: bool,
}

pub fn run(service: &Service) -> KafkaResult<()> {
    let (shared, name) = (&service.shared, service.name);
    let timeout = shared.faults.transaction_timeout;
    let producer = service.clients().transactional_producer(name, &shared.names.of(name), timeout)?;
    producer.init_transactions(PATIENCE)?;
    let consumer = service.subscribe(ENRICHED)?;
    let mut ship = Ship { service, producer: &producer, consumer: &consumer, open_since: None, is_held: false };
    let result = ship.work();
    let Some(since) = ship.open_since else { return result };
    // If this fails, the next start or the timeout aborts it.
    let _ = ship.producer.abort_transaction(ABORT_TIME_MAX);
    if result.is_err() && ship.is_held && since.elapsed() >= timeout {
        shared.faults.time_out();
        info!("the open transaction timed out, and was aborted; {name} starts again from its last commit");
        return Ok(());
    }
    result
}

impl Ship<'_> {
    fn work(&mut self) -> KafkaResult<()> {
        while self.service.is_wanted() {
            let holds = self.service.has(Fault::Transaction);
            let wait = if self.open_since.is_some() && !holds { Duration::ZERO } else { TICK };
            let input = self.service.read(self.consumer, wait)?;
            match &input {
                Some(input) if input.order.grams > GRAMS_MAX && !holds => self.give_up(input)?,
                Some(input) => {
                    self.write(input)?;
                    self.move_past(input)?;
                }
                None => {}
            }
            if holds {
                self.is_held = self.open_since.is_some();
            } else if input.is_none() || self.open_since.is_some_and(|since| since.elapsed() > BATCH_TIME_MAX) {
                self.commit()?;
            }
        }
        Ok(())
    }

    fn give_up(&mut self, input: &Input<'_>) -> KafkaResult<()> {
        self.commit()?;
        self.write(input)?;
        self.producer.abort_transaction(PATIENCE)?;
        self.open_since = None;
        self.move_past(input)
    }

    fn write(&mut self, input: &Input<'_>) -> KafkaResult<()> {
        self.begin()?;
        self.service.pass_on(self.producer, SHIPPED, input)
    }

    fn move_past(&mut self, Input { message, .. }: &Input<'_>) -> KafkaResult<()> {
        self.begin()?;
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(message.topic(), message.partition(), Offset::Offset(message.offset() + 1))?;
        let group = self.consumer.group_metadata().ok_or(KafkaError::Canceled)?;
        self.producer.send_offsets_to_transaction(&offsets, &group, PATIENCE)
    }

    fn begin(&mut self) -> KafkaResult<()> {
        if self.open_since.is_none() {
            self.producer.begin_transaction()?;
            self.open_since = Some(Instant::now());
        }
        Ok(())
    }

    fn commit(&mut self) -> KafkaResult<()> {
        if self.open_since.is_some() {
            self.producer.commit_transaction(PATIENCE)?;
            (self.open_since, self.is_held) = (None, false);
        }
        Ok(())
    }
}
