//! Flags that several commands share.

mod access;
mod kafka;
mod secret;
mod source;

pub use access::AccessArgs;
pub use kafka::KafkaArgs;
pub use source::{ReadArgs, SourceArgs};
