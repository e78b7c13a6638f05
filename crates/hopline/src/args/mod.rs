//! Flags that several commands share.

mod kafka;
mod source;
pub mod values;

pub use kafka::KafkaArgs;
pub use source::ReadArgs;
