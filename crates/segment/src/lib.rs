//! Kafka's segment files, and the pairing of transactions with their markers.
//!
//! Internal to hopline.

mod pairing;

pub use pairing::{Outcome, Pairing};
