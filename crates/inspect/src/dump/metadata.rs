//! The JSON form of `__cluster_metadata`.

use std::collections::HashMap;

use hopline_wire::{Schema, Stored, Value};

use super::decoder::Shown;
use super::segment::Entry;

/// Each type of record, with its name in the form `TOPIC_RECORD`.
pub struct Metadata(HashMap<i16, (Schema, String)>);

impl Metadata {
    pub fn new() -> Self {
        Self(Schema::all(Stored::Metadata).map(|(id, schema)| (id, (schema, constant_name(schema.name())))).collect())
    }

    pub fn decode(&self, entry: &Entry) -> Shown<'static> {
        match self.record(entry.value.unwrap_or_default()) {
            Ok(record) => record.into(),
            Err(reason) => Shown::Made(format!("Error at {}, skipping. {reason}", entry.offset)),
        }
    }

    fn record(&self, mut bytes: &[u8]) -> Result<Value, String> {
        match take_short(&mut bytes, "frame version")? {
            1 => {}
            0 => {
                return Err("Could not deserialize metadata record with frame version 0. Note that upgrades from \
                            the preview release of KRaft in 2.8 to newer versions are not supported."
                    .to_owned());
            }
            other => {
                return Err(format!(
                    "Could not deserialize metadata record due to unknown frame version {other}(only frame version 1 \
                     is supported)"
                ));
            }
        }
        let (id, version) = (take_short(&mut bytes, "type")?, take_short(&mut bytes, "version")?);
        let (schema, name) = self.0.get(&id).ok_or_else(|| {
            format!("org.apache.kafka.common.errors.UnsupportedVersionException: Unknown metadata id {id}")
        })?;
        let (data, size) =
            schema.decode_shown(version, bytes).map_err(|_| format!("Failed to deserialize record with type {id}"))?;
        if size < bytes.len() {
            return Err(format!("Found {} byte(s) of garbage after {id}", bytes.len() - size));
        }
        Ok([("type", name.as_str().into()), ("version", version.into()), ("data", data)].into())
    }
}

/// An unsigned varint, which Java reads into a signed 32 bits and then cuts to 16.
fn take_short(bytes: &mut &[u8], what: &str) -> Result<i16, String> {
    let last = bytes.iter().take(5).position(|byte| *byte < 0x80);
    let groups = last.and_then(|last| bytes.split_off(..=last)).ok_or_else(|| format!("Error while reading {what}"))?;
    let number = groups.iter().rev().fold(0, |number: i32, byte| number << 7 | i32::from(byte & 0x7f));
    if number > i16::MAX.into() { Err(format!("Value for {what} was too large.")) } else { Ok(number as i16) }
}

fn constant_name(camel: &str) -> String {
    let (mut name, mut follows_lower) = (String::new(), false);
    for letter in camel.chars() {
        if letter.is_ascii_uppercase() && follows_lower {
            name.push('_');
        }
        follows_lower = !letter.is_ascii_uppercase();
        name.push(letter.to_ascii_uppercase());
    }
    name
}
