//! Reads at least once. It rejects an order with no address, and has a bug: one that weighs nothing is lost.

use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;

use super::service::{Service, TICK};
use crate::faults::Fault;
use crate::names::{ENRICHED, PLACED, REJECTED};

pub fn run(service: &Service) -> KafkaResult<()> {
    let producer = service.clients().producer(service.name)?;
    let consumer = service.subscribe(PLACED)?;
    while service.is_wanted() {
        let Some(input) = service.read(&consumer, TICK)? else { continue };
        let order = &input.order;
        // Stands for a look-up, so that the waterfall has work to show.
        service.pause(Duration::from_millis(rand::random_range(5..25)));
        let is_lost = order.grams == 0 || (service.has(Fault::Drop) && order.number % 3 == 0);
        if order.city.is_none() {
            service.pass_on(&producer, REJECTED, &input)?;
        } else if !is_lost {
            service.pass_on(&producer, ENRICHED, &input)?;
        }
        consumer.store_offset_from_message(&input.message)?;
    }
    Ok(())
}
