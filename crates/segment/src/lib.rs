//! Kafka's segment files, and the pairing of transactions with their markers.
//!
//! Internal to hopline. Files are only ever read, so a broker may be running on them.
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut buffer = Vec::new();
//! for partition in hopline_segment::LogDir::open("/var/lib/kafka".as_ref())?.partitions() {
//!     let survey = partition.survey();
//!     for piece in &survey.pieces {
//!         for batch in hopline_wire::batches(piece.read(&mut buffer)?) {
//!             let batch = batch?;
//!             batch.verify()?;
//!             println!("{}: {:?}", batch.base_offset(), survey.pairing.outcome(&batch));
//!         }
//!     }
//! }
//! # Ok(()) }
//! ```

mod checkpoint;
mod companions;
mod error;
mod file;
pub mod internal;
mod log_dir;
mod pairing;
mod piece;
mod survey;
#[cfg(test)]
mod tests;
mod walk;

pub use checkpoint::{LogStarts, checkpoint_text, high_watermarks, log_starts};
pub use companions::{Aborted, OffsetEntry, ProducerEntry, TimeEntry};
pub use error::{Cause, Damage, Error};
pub use log_dir::{LogDir, Partition, base_offset};
pub use pairing::{Outcome, Pairing};
pub use piece::{PIECE_BYTES, Piece};
pub use survey::{DAMAGE_LISTED_MAX, Survey};
