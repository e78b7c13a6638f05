//! Looks inside transactions and segment files, and says why a consumer group is not moving.
//!
//! Internal to hopline. It also holds the drop-ins for three of Kafka's own tools.

pub mod dump;
pub mod logs;
pub mod rights;
pub mod tools;
pub mod watch;
pub mod why;
