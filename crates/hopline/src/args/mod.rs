//! Flags that several commands share.

mod access;
mod alarms;
mod exports;
mod kafka;
mod postgres;
mod secret;
mod source;
mod stamping;
pub mod times;

pub use access::AccessArgs;
pub use alarms::{DeskArgs, JawsArgs};
pub use exports::{ExportArgs, report_prefix};
pub use kafka::{KafkaArgs, mask_stray_secret};
pub use postgres::OutboxArgs;
pub use source::{ReadArgs, SourceArgs};
pub use stamping::StampingArgs;
