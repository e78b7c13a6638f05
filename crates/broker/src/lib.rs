//! A Kafka broker of one node, for trials and tests, never for production.
//!
//! Internal to hopline. It speaks the classic group and transaction protocols, and keeps Kafka's own file layout.

mod api;
#[cfg(test)]
mod coordinator_tests;
mod groups;
mod journal;
mod node;
mod server;
mod store;
mod transactions;

pub use server::{Broker, Config, Error};
