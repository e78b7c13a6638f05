//! Places about two orders a second.

use std::time::Duration;

use rdkafka::error::KafkaResult;

use super::Service;
use crate::faults::Fault;
use crate::names::PLACED;
use crate::order::{FIRST, OPENING, Order};

pub fn run(service: &Service, next: &mut u64) -> KafkaResult<()> {
    let producer = service.clients().producer(service.name)?;
    while service.is_wanted() {
        let order = Order::new(*next);
        *next += 1;
        let copies = if service.has(Fault::Duplicate) { 2 } else { 1 };
        service.send_copies(&producer, PLACED, &order, None, copies)?;
        if *next >= FIRST + OPENING {
            service.set_working();
            service.pause(Duration::from_millis(rand::random_range(250..750)));
        }
    }
    Ok(())
}
