//! The settings that name certificates and keys.

use std::fs;
use std::path::Path;

use hopline_runtime::files;
use hopline_runtime::tls::{Identity, Store, StoreError};
use openssl::x509::X509;

use super::keys;
use super::merged::{Given, Merged};
use crate::Error;

const STORE_BYTES_MAX: u64 = 16 << 20;
const STORE_PASSWORD: &str = "ssl.keystore.password";
const KEY_PASSWORD: &str = "ssl.key.password";
pub const TRUST_PASSWORD: &str = "ssl.truststore.password";

/// None means the system's, which librdkafka calls `probe`.
pub fn roots(source: Option<Given>, password: Option<Given>) -> Result<Option<Vec<X509>>, Error> {
    let Some(source) = source.filter(|source| source.value != "probe") else {
        return Ok(None);
    };
    let roots = match fs::read_dir(&source.value) {
        Ok(entries) if is_path(&source) => {
            let paths = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
            let contents = paths.filter_map(|path| files::read_file(&path, STORE_BYTES_MAX).ok());
            let all: Vec<_> =
                contents.filter_map(|bytes| Store::open(&bytes, None).ok()?.roots().ok()).flatten().collect();
            if all.is_empty() { Err(StoreError::NoCertificate) } else { Ok(all) }
        }
        _ => open(&source, password.as_ref(), TRUST_PASSWORD)?.roots(),
    };
    roots.map(Some).map_err(|error| faulty(&source, &error))
}

pub fn identity(merged: &Merged) -> Result<Option<Identity>, Error> {
    // One file may hold both halves.
    let (key_source, chain_source) = match (merged.get(&keys::KEY)?, merged.get(&keys::CERTIFICATE)?) {
        (Some(key), Some(chain)) => (key, chain),
        (Some(both), None) | (None, Some(both)) => (both.clone(), both),
        (None, None) => return Ok(None),
    };
    let store_password = merged.get(&[STORE_PASSWORD])?;
    let key_password = merged.get(&[KEY_PASSWORD])?.or_else(|| store_password.clone());
    let store = open(&key_source, store_password.as_ref(), STORE_PASSWORD)?;
    let is_one = chain_source.key == key_source.key;
    let key = store.key(key_password.as_ref().map(Given::secret).as_ref());
    // Java connects without a certificate then, and people do name their trust store twice.
    if is_one && key_source.key == keys::KEY[0] && matches!(key, Err(StoreError::NoKey)) {
        let what = format!("{} holds no private key, so no client certificate is sent", gives(&key_source));
        merged.warn(&key_source.origin, &key_source.key, &what);
        return Ok(None);
    }
    let key =
        key.map_err(|error| match error {
            StoreError::KeyPassword => match &key_password {
                Some(password) if password.key == KEY_PASSWORD => {
                    password.error(format!("is not the password of the key in {}", subject(&key_source)))
                }
                _ => key_source
                    .error(format!("{} has a key with its own password; set {KEY_PASSWORD}", gives(&key_source))),
            },
            StoreError::NoKey => key_source
                .error(format!("{} {error}; name a store with one, or set ssl.key.location", gives(&key_source))),
            _ => faulty(&key_source, &error),
        })?;
    let store = if is_one { store } else { open(&chain_source, store_password.as_ref(), STORE_PASSWORD)? };
    store.identity(key).map(Some).map_err(|error| match error {
        StoreError::NoCertificate if is_one => {
            let missing =
                if key_source.key.starts_with("ssl.keystore") { keys::CERTIFICATE[1] } else { keys::CERTIFICATE[2] };
            chain_source.error(format!("{} {error}; set {missing} too", gives(&chain_source)))
        }
        StoreError::Mismatch => chain_source.error(format!(
            "{} is not for the key in {} ({}); give the key and the certificate of one pair",
            gives(&chain_source),
            key_source.key,
            key_source.origin
        )),
        _ => faulty(&chain_source, &error),
    })
}

fn open(source: &Given, password: Option<&Given>, password_key: &str) -> Result<Store, Error> {
    let bytes = if !is_path(source) {
        source.value.clone().into_bytes()
    } else if source.value.contains("-----BEGIN") {
        return Err(source.error("takes the path of a file, not PEM text"));
    } else {
        files::read_file(Path::new(&source.value), STORE_BYTES_MAX)
            .map_err(|reason| source.error(format!("{} cannot be read: {reason}", gives(source))))?
    };
    Store::open(&bytes, password.map(Given::secret).as_ref()).map_err(|error| match (&error, password) {
        (StoreError::StorePassword, Some(password)) => {
            password.error(format!("is not the password of {}", subject(source)))
        }
        (StoreError::StorePassword, None) => {
            source.error(format!("{} needs a password; set {password_key}", gives(source)))
        }
        (StoreError::Format | StoreError::Damaged(_), _) if !is_path(source) => {
            source.error("is not whole PEM text; in a file, end each of its lines but the last with a backslash")
        }
        _ => faulty(source, &error),
    })
}

fn is_path(source: &Given) -> bool {
    source.key.ends_with(".location")
}

fn faulty(source: &Given, error: &StoreError) -> Error {
    source.error(format!("{} {error}", gives(source)))
}

fn subject(source: &Given) -> String {
    if is_path(source) { source.printable() } else { source.key.clone() }
}

fn gives(source: &Given) -> String {
    if is_path(source) { format!("names {}, which", source.printable()) } else { "gives PEM text that".to_owned() }
}
