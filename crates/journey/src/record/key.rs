//! How keys and correlation ids are kept and shown.

use std::borrow::Cow;
use std::fmt;

use hopline_runtime::text::as_text;
use ring::hmac;
use xxhash_rust::xxh3::xxh3_128;

use super::Correlate;

/// A longer key keeps this many bytes, and a hash of the whole that still tells it from others.
const KEY_BYTES_MAX: usize = 1024;
const HASH_PREFIX: &str = "hmac-";
const HASH_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    Shown,
    /// Only a hash is kept, to match records by. Anyone can test a guess against it.
    Off,
    /// A keyed hash stands for each key, and is shown in its place.
    Hashed(KeySecret),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KeySecret([u8; 32]);

impl KeySecret {
    pub fn new(secret: &[u8]) -> KeySecret {
        let digest = ring::digest::digest(&ring::digest::SHA256, secret);
        KeySecret(digest.as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    fn hash(&self, key: &[u8]) -> String {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), key);
        [HASH_PREFIX, &hex::encode(&tag.as_ref()[..HASH_BYTES])].concat()
    }
}

impl fmt::Debug for KeySecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeySecret")
    }
}

impl Keys {
    /// What a fact keeps of `key`.
    pub fn keep(self, key: &[u8]) -> Cow<'_, [u8]> {
        let hash = || xxh3_128(key).to_be_bytes();
        match self {
            Keys::Hashed(secret) => secret.hash(key).into_bytes().into(),
            Keys::Off => hex::encode(hash()).into_bytes().into(),
            Keys::Shown if key.len() > KEY_BYTES_MAX => [&key[..KEY_BYTES_MAX], &hash()].concat().into(),
            Keys::Shown => key.into(),
        }
    }

    /// As [`Keys::keep`], but a hash that was shown finds its key too.
    pub(crate) fn sought(self, typed: &[u8]) -> Cow<'_, [u8]> {
        let digits = typed.strip_prefix(HASH_PREFIX.as_bytes()).unwrap_or_default();
        let is_hash = digits.len() == 2 * HASH_BYTES && digits.iter().all(u8::is_ascii_hexdigit);
        if is_hash && matches!(self, Keys::Hashed(_)) { typed.into() } else { self.keep(typed) }
    }

    /// How the ids of `correlate` are kept. One from a header or a value often repeats a key.
    pub(crate) fn for_ids(self, correlate: Option<&Correlate>) -> Keys {
        match (self, correlate) {
            (_, Some(Correlate::Key)) | (Keys::Hashed(_), Some(Correlate::Header(_) | Correlate::Json(_))) => self,
            _ => Keys::Shown,
        }
    }

    pub fn show(self, kept: Option<&[u8]>) -> Option<Shown> {
        let shown = kept.filter(|_| self != Keys::Off).map(Shown::new)?;
        Some(if self == Keys::Shown { shown } else { Shown { encoding: "hash", ..shown } })
    }

    /// Its name in hopline.toml.
    pub fn name(self) -> &'static str {
        match self {
            Keys::Shown => "show",
            Keys::Off => "off",
            Keys::Hashed(_) => "hash",
        }
    }

    /// Tells one secret from another, and gives neither away.
    pub(crate) fn fingerprint(self) -> Option<String> {
        let Keys::Hashed(secret) = self else { return None };
        Some(KeySecret::new(&secret.0).hash(b""))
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Stores hold these hashes, so they must never change. This one is from Python's `hmac`.
    #[test]
    fn a_keyed_hash_is_hmac_sha256_under_the_secrets_digest() {
        let keys = Keys::Hashed(KeySecret::new(b"0123456789abcdef"));
        assert_eq!(&*keys.keep(b"order-7"), b"hmac-ea261d34061217485852473979d3d57f");
        assert_eq!(keys.fingerprint().unwrap(), "hmac-75213f6ef77979e0aebf919ef0f2356e");
        assert_eq!(format!("{keys:?}"), "Hashed(KeySecret)");
    }

    #[test]
    fn hashed_keys_match_ids_from_headers_and_values() {
        let keys = Keys::Hashed(KeySecret::new(b"pepper"));
        for (correlate, expected) in
            [("key", keys), ("header:id", keys), ("json:/id", keys), ("traceparent", Keys::Shown)]
        {
            assert_eq!(keys.for_ids(Some(&correlate.parse().unwrap())), expected, "{correlate}");
        }
    }
}
