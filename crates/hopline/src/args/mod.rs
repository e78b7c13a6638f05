//! Flags that several commands share. Where a flag's help differs between commands, it does so after a semicolon.

mod access;
mod desk;
mod exports;
mod format;
mod jaws;
pub mod kafka;
mod metrics;
pub mod parse;
mod postgres;
mod reading;
mod secret;
mod source;
mod stamping;
pub mod times;

pub use access::AccessArgs;
pub use desk::{DROP_RATE, DeskArgs};
pub use exports::{ExportArgs, ReportPrefixArgs};
pub use format::FormatArgs;
pub use jaws::{JawsArgs, RegistryArgs, TopicPrefixArgs};
pub use kafka::{KafkaArgs, mask_stray_secret};
pub use metrics::MetricsArgs;
pub use postgres::OutboxArgs;
pub use reading::ReadArgs;
pub use source::SourceArgs;
pub use stamping::StampingArgs;
