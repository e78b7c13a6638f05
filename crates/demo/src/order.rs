//! The orders. A few are odd, in ways that the services handle badly.

use hopline_registry::{protobuf, unframe};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::names::SHIPPED;

pub const FIRST: u64 = 1001;
/// So many are placed at once at the start. The odd ones are among them.
pub const OPENING: u64 = 12;
/// The odd ones come again every half hour, so that some are stuck after the first have left the store.
const CYCLE: u64 = 3600;
const WITHOUT_ADDRESS: u64 = 2;
const GIFT_CARD: u64 = 5;
const PIANO: u64 = 8;

const ITEMS: [&str; 5] = ["kettle", "lamp", "notebook", "umbrella", "teapot"];
const CITIES: [&str; 4] = ["Lisbon", "Nairobi", "Osaka", "Quito"];

/// No registry has this schema: the services know it, and tracing has no need to.
const SCHEMA_ID: u32 = 1;

#[derive(Message, Serialize, Deserialize)]
pub struct Order {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(string, tag = "2")]
    pub item: String,
    #[prost(string, optional, tag = "3")]
    pub city: Option<String>,
    #[prost(uint32, tag = "4")]
    pub grams: u32,
}

impl Order {
    pub fn new(number: u64) -> Order {
        let place = (number - FIRST) % CYCLE;
        let pick = |names: &[&'static str]| names[place as usize % names.len()];
        let (item, grams) = match place {
            GIFT_CARD => ("gift card", 0),
            PIANO => ("piano", 300_000),
            _ => (pick(&ITEMS), 800),
        };
        let city = (place != WITHOUT_ADDRESS).then(|| pick(&CITIES).to_owned());
        Order { number, item: item.to_owned(), city, grams }
    }

    /// Protobuf in a schema registry's frame on `shipped`, and JSON on the other topics.
    pub fn value_on(&self, topic: &str) -> Vec<u8> {
        match topic {
            SHIPPED => [&protobuf::frame(SCHEMA_ID)[..], &self.encode_to_vec()].concat(),
            _ => serde_json::to_vec(self).expect("an order is plain data"),
        }
    }

    /// None for anything but an order.
    pub fn of_value(value: &[u8]) -> Option<Order> {
        match unframe(value) {
            Some(_) => Order::decode(value.strip_prefix(&protobuf::frame(SCHEMA_ID))?).ok(),
            None => serde_json::from_slice(value).ok(),
        }
    }

    pub fn key(&self) -> String {
        format!("order-{}", self.number)
    }
}

/// The key of an order that is stuck from the start.
pub fn first_stuck_key() -> String {
    Order::new(FIRST + WITHOUT_ADDRESS).key()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::PLACED;

    #[test]
    fn a_shipped_order_is_framed_protobuf_and_reads_back_as_any_other() {
        let order = Order::new(FIRST);
        assert!(order.value_on(SHIPPED).starts_with(b"\0\0\0\0\x01\0\x08\xe9\x07\x12\x06kettle"));
        for topic in [PLACED, SHIPPED] {
            assert_eq!(Order::of_value(&order.value_on(topic)).map(|read| read.city), Some(order.city.clone()));
        }
        assert!(Order::of_value(b"\0\0\0\0\x02\0").is_none());
    }
}
