//! Values as compact bytes, for temporary files and the store.

use std::io;

use serde::{Deserialize, Serialize};

/// Appends `value` to `bytes`.
pub fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) -> io::Result<()> {
    *bytes = postcard::to_extend(value, std::mem::take(bytes)).map_err(io::Error::other)?;
    Ok(())
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
