//! Alarms that latch, shelve, mask and delay, in the formats of JAWS 5. Internal to hopline: its interface may change
//! with any release.
//!
//! `engine` has the rules. The [`Processor`] runs them over Kafka topics, whose client is the [`Console`]. The [`Desk`]
//! runs them for the pipeline's own alarms, and shows both kinds.

mod console;
mod desk;
mod engine;
mod error;
mod jaws;
mod processor;
mod reading;
mod rights;
mod shown;
mod site;

pub use console::{Board, Console, Filtered, Happening, Operation, Rule};
pub use desk::{Condition, Counts, Desk, Listing, Options as DeskOptions, Receiver};
pub use error::Error;
pub use hopline_registry::Client as Registry;
pub use jaws::{Names, Topic, Who, Write, files, model};
pub use processor::Processor;
pub use rights::rights;
pub use shown::{Origin, OverrideRow, Query, Row, Shown, View};
pub use site::Address;
