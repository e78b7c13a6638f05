//! How keys and correlation ids are kept and shown.

use std::borrow::Cow;
use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_128;

/// A longer key keeps this many bytes, and a hash of the whole that still tells it from others.
const KEY_BYTES_MAX: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    Shown,
    /// Only a hash is kept, to match records by.
    Off,
}

impl FromStr for Keys {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Keys, Self::Err> {
        match text.trim().to_lowercase().as_str() {
            "show" => Ok(Keys::Shown),
            "off" => Ok(Keys::Off),
            _ => Err("expected show or off"),
        }
    }
}

impl Keys {
    /// What a fact keeps of `key`.
    pub fn keep(self, key: &[u8]) -> Cow<'_, [u8]> {
        let hash = || xxh3_128(key).to_be_bytes();
        match self {
            Keys::Off => hex::encode(hash()).into_bytes().into(),
            Keys::Shown if key.len() > KEY_BYTES_MAX => [&key[..KEY_BYTES_MAX], &hash()].concat().into(),
            Keys::Shown => key.into(),
        }
    }

    pub fn show(self, kept: Option<&[u8]>) -> Option<Shown> {
        kept.filter(|_| self == Keys::Shown).map(Shown::new)
    }
}

/// Kept bytes for people: as text where they are text, else in hex.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shown {
    pub text: String,
    pub encoding: &'static str,
}

impl Shown {
    pub fn new(kept: &[u8]) -> Shown {
        let cut = kept.len() > KEY_BYTES_MAX;
        let bytes = &kept[..kept.len().min(KEY_BYTES_MAX)];
        let (mut text, encoding) = match as_text(bytes) {
            Some(text) => (text.to_owned(), "text"),
            None => (hex::encode(bytes), "hex"),
        };
        if cut {
            text.push('…');
        }
        Shown { text, encoding }
    }
}

/// None for binary bytes. A leading zero is a schema registry's frame, or a small number.
pub(super) fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.starts_with('\0'))
}
