//! Certificates and private keys, from the files that users have: PEM, DER, PKCS12 and JKS.

mod jks;
mod pem;

use std::iter;
use std::sync::Once;

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::ssl::SslContextBuilder;
use openssl::x509::{X509, X509VerifyResult};

use crate::Secret;

/// What is wrong with a store. Each message follows the store's name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("is not a PEM, DER, PKCS12 or JKS file")]
    Format,
    #[error("is a JCEKS store; convert it with keytool -importkeystore -deststoretype PKCS12")]
    Jceks,
    #[error("is {0} that is damaged or cut short; copy it again")]
    Damaged(&'static str),
    #[error("is a PKCS12 store that cannot be decrypted; export it again, with one password for it and its key")]
    Undecryptable,
    #[error("does not open with this password")]
    StorePassword,
    #[error("holds a key that does not open with this password")]
    KeyPassword,
    #[error("holds no certificate")]
    NoCertificate,
    #[error("holds no private key")]
    NoKey,
    #[error("holds no certificate that matches the private key; give the key and the certificate of one pair")]
    Mismatch,
    #[error("holds a certificate that expired on {0}; renew it")]
    Expired(String),
}

/// An open store. Its keys may have a password of their own.
#[derive(Default)]
pub struct Store {
    certificates: Vec<X509>,
    /// Those that are there only to vouch for a key, and which Java therefore does not trust.
    issuers: Vec<X509>,
    keys: Vec<Key>,
}

enum Key {
    Open(PKey<Private>),
    Pem(String),
    Jks(Vec<u8>),
}

impl Store {
    /// Tells the format from the bytes. Like Java, it reads a JKS store without a password, unchecked.
    pub fn open(bytes: &[u8], password: Option<&Secret>) -> Result<Self, StoreError> {
        enable_legacy_ciphers();
        if bytes.starts_with(&jks::MAGIC) {
            jks::read(bytes, password)
        } else if bytes.starts_with(&jks::JCEKS_MAGIC) {
            Err(StoreError::Jceks)
        } else if let Ok(store) = Pkcs12::from_der(bytes) {
            Self::from_pkcs12(&store, password.map_or("", Secret::expose))
        } else if let Ok(certificate) = X509::from_der(bytes) {
            Ok(Self { certificates: vec![certificate], ..Self::default() })
        } else if let Ok(key) = PKey::private_key_from_der(bytes) {
            Ok(Self { keys: vec![Key::Open(key)], ..Self::default() })
        } else {
            pem::read(&String::from_utf8_lossy(bytes))
        }
    }

    fn from_pkcs12(store: &Pkcs12, password: &str) -> Result<Self, StoreError> {
        // The bindings panic on it.
        if password.contains('\0') {
            return Err(StoreError::StorePassword);
        }
        let parsed = store.parse2(password).map_err(|stack| {
            let is_mac = stack.errors().iter().any(|error| error.reason() == Some("mac verify failure"));
            if is_mac { StoreError::StorePassword } else { StoreError::Undecryptable }
        })?;
        Ok(Self {
            certificates: parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect(),
            issuers: Vec::new(),
            keys: parsed.pkey.into_iter().map(Key::Open).collect(),
        })
    }

    /// The certificates to trust. Never empty.
    pub fn roots(self) -> Result<Vec<X509>, StoreError> {
        if self.certificates.is_empty() { Err(StoreError::NoCertificate) } else { Ok(self.certificates) }
    }

    /// The first key that the password opens.
    pub fn key(&self, password: Option<&Secret>) -> Result<PKey<Private>, StoreError> {
        let password = password.map_or("", Secret::expose);
        let opened = self.keys.iter().map(|key| match key {
            Key::Open(key) => Ok(key.clone()),
            Key::Pem(block) => pem::key(block, password),
            Key::Jks(protected) => jks::key(protected, password),
        });
        opened.reduce(Result::or).unwrap_or(Err(StoreError::NoKey))
    }

    /// Pairs a key with its certificate in this store, which must not have expired.
    pub fn identity(&self, key: PKey<Private>) -> Result<Identity, StoreError> {
        if self.certificates.is_empty() {
            return Err(StoreError::NoCertificate);
        }
        let matching = self.certificates.iter().filter(|c| c.public_key().is_ok_and(|public| public.public_eq(&key)));
        let leaf = matching.reduce(|a, b| if b.not_after() > a.not_after() { b } else { a });
        let leaf = leaf.ok_or(StoreError::Mismatch)?;
        if Asn1Time::days_from_now(0).is_ok_and(|now| leaf.not_after() < now) {
            return Err(StoreError::Expired(leaf.not_after().to_string()));
        }
        // Java's brokers want the chain in order, and a store may hold unrelated certificates too.
        let mut rest: Vec<_> = self.certificates.iter().chain(&self.issuers).filter(|c| *c != leaf).collect();
        let chain = iter::successors(Some(leaf), |last| {
            let is_root = last.issued(last) == X509VerifyResult::OK;
            let issuer = rest.iter().position(|c| !is_root && c.issued(last) == X509VerifyResult::OK)?;
            Some(rest.remove(issuer))
        });
        Ok(Identity { key, chain: chain.cloned().collect() })
    }
}

/// A private key, and its certificate followed by those that vouch for it.
#[derive(Clone, Debug)]
pub struct Identity {
    pub key: PKey<Private>,
    /// Never empty.
    pub chain: Vec<X509>,
}

impl Identity {
    /// Makes it what this side of a connection shows.
    pub fn install(&self, context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
        let mut chain = self.chain.iter();
        chain.next().map(|leaf| context.set_certificate(leaf)).transpose()?;
        chain.try_for_each(|issuer| context.add_extra_chain_cert(issuer.clone()))?;
        context.set_private_key(&self.key)
    }
}

/// The certificates that the system trusts.
pub fn system_roots() -> Vec<X509> {
    rustls_native_certs::load_native_certs().certs.iter().flat_map(|der| X509::from_der(der)).collect()
}

/// Java 8 and OpenSSL 1 encrypt stores with RC2 and DES. No TLS cipher suite of our build uses them.
fn enable_legacy_ciphers() {
    static LOADED: Once = Once::new();
    // The legacy provider finds MD5 only in a default provider that was loaded by name.
    LOADED.call_once(|| std::mem::forget(["default", "legacy"].map(|name| Provider::try_load(None, name, true))));
}
