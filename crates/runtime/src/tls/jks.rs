//! Java's own store format. The `jks` crate allocates whatever length a file announces, so it is not used.

use bytes::Buf;
use openssl::pkey::{PKey, Private};
use openssl::sha::sha1;
use openssl::x509::X509;

use super::{Key, Store, StoreError};
use crate::Secret;

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
pub const JCEKS_MAGIC: [u8; 4] = [0xce; 4];

const DAMAGED: StoreError = StoreError::Damaged("a JKS store");
const DIGEST_BYTES: usize = 20;
/// The format mixes these words into the store's digest.
const WHITENER: &[u8] = b"Mighty Aphrodite";
const KEY_ENTRY: u32 = 1;
const CERTIFICATE_ENTRY: u32 = 2;

pub fn read(bytes: &[u8], password: Option<&Secret>) -> Result<Store, StoreError> {
    let mut rest = bytes;
    let store = entries(&mut rest).ok_or(DAMAGED)?;
    let digest = rest.get(..DIGEST_BYTES).ok_or(DAMAGED)?;
    let body = &bytes[..bytes.len() - rest.len()];
    match password {
        Some(password) if sha1(&[&utf16(password.expose()), WHITENER, body].concat()) != digest => {
            Err(StoreError::StorePassword)
        }
        _ => Ok(store),
    }
}

fn entries(rest: &mut &[u8]) -> Option<Store> {
    rest.split_off(..MAGIC.len())?;
    let version = rest.try_get_u32().ok().filter(|version| matches!(version, 1 | 2))?;
    let certificate = |rest: &mut &[u8]| {
        if version == 2 {
            let _type = field(rest, 2)?;
        }
        X509::from_der(field(rest, 4)?).ok()
    };
    let mut store = Store::default();
    for _ in 0..rest.try_get_u32().ok()? {
        let (tag, _alias, _created) = (rest.try_get_u32().ok()?, field(rest, 2)?, rest.try_get_u64().ok()?);
        match tag {
            KEY_ENTRY => {
                store.keys.push(Key::Jks(field(rest, 4)?.to_vec()));
                for position in 0..rest.try_get_u32().ok()? {
                    let list = if position == 0 { &mut store.certificates } else { &mut store.issuers };
                    list.push(certificate(rest)?);
                }
            }
            CERTIFICATE_ENTRY => store.certificates.push(certificate(rest)?),
            _ => return None,
        }
    }
    Some(store)
}

/// A key is a salt, the PKCS8 bytes under a stream of chained SHA-1 digests, and a digest of those bytes.
pub fn key(protected: &[u8], password: &str) -> Result<PKey<Private>, StoreError> {
    let mut info = der_value(&mut &*protected).ok_or(DAMAGED)?;
    let _algorithm = der_value(&mut info);
    let (salt, rest) = der_value(&mut info).and_then(<[u8]>::split_first_chunk::<DIGEST_BYTES>).ok_or(DAMAGED)?;
    let (encrypted, digest) = rest.split_last_chunk::<DIGEST_BYTES>().ok_or(DAMAGED)?;
    let password = utf16(password);
    let hash = |bytes: &[u8]| sha1(&[&password, bytes].concat());
    let stream = std::iter::successors(Some(hash(salt)), |last| Some(hash(last))).flatten();
    let plain: Vec<_> = encrypted.iter().zip(stream).map(|(byte, mask)| byte ^ mask).collect();
    if hash(&plain) != *digest {
        return Err(StoreError::KeyPassword);
    }
    PKey::private_key_from_pkcs8(&plain).map_err(|_| DAMAGED)
}

/// Bytes that follow their length.
fn field<'a>(rest: &mut &'a [u8], length_bytes: usize) -> Option<&'a [u8]> {
    let length = rest.try_get_uint(length_bytes).ok()?;
    rest.split_off(..usize::try_from(length).ok()?)
}

fn der_value<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let _tag = rest.try_get_u8().ok()?;
    match usize::from(rest.try_get_u8().ok()?) {
        length @ ..=0x7f => rest.split_off(..length),
        long @ 0x81..=0x84 => field(rest, long - 0x80),
        _ => None,
    }
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}
