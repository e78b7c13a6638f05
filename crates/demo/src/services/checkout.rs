//! Places about two orders a second.

use std::time::Duration;

use rdkafka::error::KafkaResult;

use super::Service;
use crate::faults::Fault;
use crate::names::PLACED;
use crate::order::{FIRST, OPENING, Order};
use crate::outbox::Database;

pub fn run(service: &Service, next: &mut u64) -> KafkaResult<()> {
    let producer = service.clients().producer(service.name)?;
    place_orders(service, next, |order, copies| service.send_copies(&producer, PLACED, order, None, copies))
}

pub fn run_on(service: &Service, database: &Database, next: &mut u64) -> Result<(), hopline_outbox::Error> {
    let (runtime, topic) = (&service.shared.runtime, service.shared.names.of(PLACED));
    let mut sql = runtime.block_on(database.connect())?;
    place_orders(service, next, |order, copies| runtime.block_on(database.place(&mut sql, &topic, order, copies)))
}

fn place_orders<E>(
    service: &Service,
    next: &mut u64,
    mut place: impl FnMut(&Order, usize) -> Result<(), E>,
) -> Result<(), E> {
    while service.is_wanted() {
        let order = Order::new(*next);
        *next += 1;
        let copies = if service.has(Fault::Duplicate) { 2 } else { 1 };
        place(&order, copies)?;
        if *next >= FIRST + OPENING {
            service.set_working();
            service.pause(Duration::from_millis(rand::random_range(250..750)));
        }
    }
    Ok(())
}
