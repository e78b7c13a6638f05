//! Reads at least once. It rejects an order with no address, and has a bug: one that weighs nothing is lost.

use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;

use super::service::{Input, Service, TICK};
use crate::faults::Fault;
use crate::names::{ENRICHED, PLACED, REJECTED};

pub fn run(service: &Service) -> KafkaResult<()> {
    let producer = service.shared.clients.producer(service.name)?;
    let consumer = service.subscribe(PLACED)?;
    while service.is_wanted() {
        let Some(Input { message, context, order }) = service.read(&consumer, TICK)? else { continue };
        // Stands for a look-up, so that the waterfall has work to show.
        service.pause(Duration::from_millis(rand::random_range(5..25)));
        let is_lost = order.grams == 0 || (service.has(Fault::Drop) && order.number % 3 == 0);
        if order.city.is_none() {
            service.send(&producer, REJECTED, &order, &context)?;
        } else if !is_lost {
            service.send(&producer, ENRICHED, &order, &context)?;
        }
        consumer.store_offset_from_message(&message)?;
    }
    Ok(())
}
