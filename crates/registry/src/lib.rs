//! A client of Confluent-compatible schema registries, their framing, and a small server for trials and tests.
//! Internal to hopline: its interface may change with any release.

mod client;
pub mod protobuf;
mod server;
mod subjects;

use apache_avro::Schema;
use serde::{Deserialize, Serialize};

pub use client::{Client, Error, Registered};
pub use server::{Server, StartError};

/// A zero byte, and the schema's id.
pub const FRAME_BYTES: usize = 5;
/// Of one schema, with those of its references.
const REFERENCES_MAX: usize = 1000;

/// A schema as it is registered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub schema: String,
    #[serde(default, rename = "schemaType", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(default, deserialize_with = "or_none", skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
}

/// It is found by subject and version. Some clients misspell the name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    #[serde(deserialize_with = "number_or_text")]
    pub version: i64,
}

pub fn frame(id: u32) -> [u8; FRAME_BYTES] {
    let [a, b, c, d] = id.to_be_bytes();
    [0, a, b, c, d]
}

/// The schema's id, and the body.
pub fn unframe(bytes: &[u8]) -> Option<(u32, &[u8])> {
    match bytes.split_first_chunk()? {
        // An id is a positive `int`, and a registry need not know how to deny any other.
        (&[0, a @ ..0x80, b, c, d], body) => Some((u32::from_be_bytes([a, b, c, d]), body)),
        _ => None,
    }
}

impl Text {
    /// An Avro schema with its references written into it. The inner error says why it is none.
    fn resolve<E>(&self, mut fetch: impl FnMut(&Reference) -> Result<Text, E>) -> Result<Result<Schema, String>, E> {
        if let Some(kind) = self.kind.as_ref().filter(|kind| *kind != "AVRO") {
            return Ok(Err(format!("it is {kind}, not Avro")));
        }
        let (mut wanted, mut seen, mut texts) = (self.references.clone(), Vec::new(), Vec::new());
        while let Some(reference) = wanted.pop() {
            if seen.len() > REFERENCES_MAX {
                return Ok(Err(format!("it has over {REFERENCES_MAX} references")));
            }
            if !seen.contains(&(reference.subject.clone(), reference.version)) {
                let text = fetch(&reference)?;
                seen.push((reference.subject, reference.version));
                wanted.extend(text.references);
                texts.push(text.schema);
            }
        }
        let parsed = Schema::parse_str_with_list(&self.schema, texts);
        Ok(parsed
            .and_then(|(mut schema, others)| schema.denormalize(&others).map(|()| schema))
            .map_err(|error| error.to_string()))
    }
}

fn or_none<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Reference>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

fn number_or_text<'de, D: serde::Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
    let value = serde_json::Value::deserialize(from)?;
    value
        .as_i64()
        .or_else(|| value.as_str()?.parse().ok())
        .ok_or_else(|| serde::de::Error::custom("a version is a number"))
}
