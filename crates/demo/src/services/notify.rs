//! The last step: it reads, and commits.

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;

use super::service::{Service, TICK};
use crate::faults::Fault;
use crate::names::SHIPPED;

pub fn run(service: &Service) -> KafkaResult<()> {
    if service.has(Fault::Stop) {
        service.pause(TICK);
        return Ok(());
    }
    // Dropping it commits, and leaves the group.
    let consumer = service.subscribe(SHIPPED)?;
    while service.is_wanted() && !service.has(Fault::Stop) {
        if let Some(input) = service.read(&consumer, TICK)? {
            consumer.store_offset_from_message(&input.message)?;
        }
    }
    Ok(())
}
