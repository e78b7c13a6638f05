//! From a Kafka record to the small fact that the engine keeps of it.

mod census;
mod codec;
mod correlate;
mod extract;
mod fact;
mod id;
mod key;
mod source;

pub use census::{Census, Counts};
pub use correlate::Correlate;
pub use extract::{Extractor, Incoming};
pub use fact::{Body, Break, Fact, Hop, HopId, Label, Marker, Position, Role, Stamp, StoredOutcome};
pub use id::Id;
pub use key::{KeySecret, Keys, Shown};
