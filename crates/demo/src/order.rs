//! The orders. A few are odd, in ways that the services handle badly.

use serde::{Deserialize, Serialize};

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

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub number: u64,
    pub item: String,
    pub city: Option<String>,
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

    pub fn key(&self) -> String {
        format!("order-{}", self.number)
    }
}

/// The key of an order that is stuck from the start.
pub fn first_stuck_key() -> String {
    Order::new(FIRST + WITHOUT_ADDRESS).key()
}
