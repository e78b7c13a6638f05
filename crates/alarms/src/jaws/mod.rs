//! The formats of JAWS 5: topics, records, schemas and files.

mod codec;
pub mod files;
pub mod model;
mod record;
mod schema;
#[cfg(test)]
mod tests;
mod topic;

pub use codec::{Codec, ask};
pub use record::{Incoming, Key, Who, Write};
pub use schema::Part;
pub use topic::{Names, Topic};

/// Of a key or value that is read. An effective alarm holds several, and must fit Kafka's default limit of 1 MB.
pub const RECORD_BYTES_MAX: usize = 512 << 10;
/// Of an input, of which an effective alarm holds up to six with text in them.
pub const INPUT_BYTES_MAX: usize = 64 << 10;
