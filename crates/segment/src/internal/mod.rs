//! The records of `__transaction_state` and `__consumer_offsets`.
//!
//! A key is a 16-bit record type and a message; a value is a 16-bit version and a message, or null to delete.

mod groups;
mod transactions;

use hopline_wire::{Schema, Value, WireError};

pub use groups::{GroupRecord, GroupValue, MemberValue, OffsetValue};
pub use transactions::{TransactionRecord, TransactionState, TransactionValue};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
/// Those that Kafka marks as internal. Old brokers create them when asked about them by name.
pub const TOPICS: [&str; 3] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, "__share_group_state"];

/// Java's `String.hashCode`, by which Kafka places a group or a transactional id, and its tools order their sets.
pub fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

/// A record's key and value.
pub type Encoded = (Vec<u8>, Option<Vec<u8>>);

/// One type of record.
struct Layout {
    record_type: i16,
    key: &'static str,
    value: &'static str,
    /// The version that we write: the one that Kafka writes on the classic protocols.
    version: i16,
}

impl Layout {
    fn encode(&self, key: Value, value: Option<Value>) -> Result<Encoded, WireError> {
        let encode = |name, prefix: i16, version, value: &Value| {
            let mut out = prefix.to_be_bytes().to_vec();
            schema(name).encode(version, value, &mut out).map(|()| out)
        };
        let value = value.map(|value| encode(self.value, self.version, self.version, &value));
        Ok((encode(self.key, self.record_type, 0, &key)?, value.transpose()?))
    }

    /// `key` is what follows the record type.
    fn key<T>(&self, key: &[u8], read: impl FnOnce(&Value) -> Option<T>) -> Result<T, WireError> {
        decode(self.key, 0, key, read)
    }

    fn value<T>(&self, value: Option<&[u8]>, read: impl FnOnce(&Value) -> Option<T>) -> Result<Option<T>, WireError> {
        let read = |value| split_number(self.value, value).and_then(|(at, body)| decode(self.value, at, body, read));
        value.map(read).transpose()
    }
}

fn schema(name: &'static str) -> Schema {
    Schema::named(name).expect("the schema table holds every coordinator record")
}

fn decode<T>(
    name: &'static str,
    version: i16,
    bytes: &[u8],
    read: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, WireError> {
    read(&schema(name).decode(version, bytes)?).ok_or_else(|| WireError::Malformed {
        message: name,
        version,
        reason: "a field holds what Kafka never writes there".to_owned(),
    })
}

/// Takes the record type off a key, or the version off a value.
fn split_number<'a>(message: &'static str, bytes: &'a [u8]) -> Result<(i16, &'a [u8]), WireError> {
    let too_short = || WireError::Malformed { message, version: 0, reason: "it is under two bytes long".to_owned() };
    let (number, rest) = bytes.split_first_chunk().ok_or_else(too_short)?;
    Ok((i16::from_be_bytes(*number), rest))
}
