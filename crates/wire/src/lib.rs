//! Kafka's bytes: record batches, their codecs, and request and response frames.
//!
//! Internal to hopline. Nothing here opens a socket or a file, and no input makes it panic or
//! allocate beyond a stated limit.

mod aborts;
mod batch;
mod builder;
mod codec;
mod crc;
mod envelope;
mod error;
mod frame;
pub mod legacy;
mod parts;
mod record;
mod rewrite;
mod schema;
#[cfg(test)]
mod tests;
mod topics;
mod value;
mod varint;
mod walk;

pub use aborts::AbortList;
pub use batch::{BATCH_BYTES_MAX, Batch, BatchHeader, Batches, MARKER_BYTES, Marker, batches, stamp};
pub use builder::BatchBuilder;
pub use codec::{Codec, DECOMPRESSED_BYTES_MAX, Scratch};
pub use crc::{crc32c, crc32c_append};
pub use error::{BatchError, WireError};
pub use frame::{
    FRAME_BYTES_MAX, RequestFrame, decode_response, encode_request, encode_response, frame_size, split_response,
};
pub use parts::{fetch_response_parts, produce_request_parts};
pub use record::{Headers, Record, Records};
pub use rewrite::{HeaderList, RawRecord};
pub use schema::Stored;
pub use topics::{TOPIC_NAME_MAX, fits_topic_name, is_topic_name, java_partition};
pub use value::{Schema, Value};
pub use walk::DECODED_BYTES_MAX;
