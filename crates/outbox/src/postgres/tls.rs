//! TLS to Postgres, by `sslmode`.

use std::path::Path;
use std::pin::Pin;

use hopline_runtime::tls::{Store, system_roots};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::X509VerifyResult;
use openssl::x509::store::X509StoreBuilder;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::conninfo::{Conninfo, Host, SslMode};
use crate::error::{Error, Result};

/// The files are read each time, so a renewed certificate needs no restart.
pub async fn handshake(info: &Conninfo, host: &Host, stream: TcpStream) -> Result<SslStream<TcpStream>> {
    let ssl = connector(info)?.configure().map(|ssl| ssl.verify_hostname(info.ssl_mode == SslMode::VerifyFull));
    let mut stream = ssl.and_then(|ssl| SslStream::new(ssl.into_ssl(&host.name)?, stream)).map_err(unusable)?;
    match (Pin::new(&mut stream).connect().await, stream.ssl().verify_result()) {
        (Ok(()), _) => Ok(stream),
        (Err(_), verdict) if verdict != X509VerifyResult::OK && verifies(info) => Err(Error::setup(format!(
            "the certificate of Postgres at {host} is not trusted ({}); give its authority's in sslrootcert, and \
             connect by a name that is in it",
            verdict.error_string()
        ))),
        (Err(error), _) => Err(Error::outage(format!("TLS with Postgres at {host} failed: {error}"))),
    }
}

/// The hash of the server's certificate, to which a SCRAM login is bound (RFC 5929).
pub fn end_point(stream: &SslStream<TcpStream>) -> Option<Vec<u8>> {
    let certificate = stream.ssl().peer_certificate()?;
    let digest = match certificate.signature_algorithm().object().nid().signature_algorithms()?.digest {
        Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
        nid => MessageDigest::from_nid(nid)?,
    };
    certificate.digest(digest).ok().map(|hash| hash.to_vec())
}

/// As in libpq, `require` checks the issuer too if it is given one.
fn verifies(info: &Conninfo) -> bool {
    info.ssl_mode >= SslMode::VerifyCa || info.ssl_mode == SslMode::Require && info.root_certificate.is_some()
}

fn connector(info: &Conninfo) -> Result<SslConnector> {
    let faulty = |setting: &str, path: &Path, why: &dyn std::fmt::Display| {
        Error::setup(format!("{setting} {}: {why}", path.display()))
    };
    let open = |setting: &str, path: &Path| {
        let bytes = std::fs::read(path).map_err(|error| faulty(setting, path, &error))?;
        Store::open(&bytes, info.key_password.as_ref()).map_err(|error| faulty(setting, path, &error))
    };
    let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(unusable)?;
    if verifies(info) {
        let roots = match &info.root_certificate {
            Some(path) => open("sslrootcert", path)?.roots().map_err(|error| faulty("sslrootcert", path, &error))?,
            None if info.ssl_mode == SslMode::VerifyCa => {
                return Err(Error::setup(
                    "sslmode=verify-ca needs sslrootcert; for a public authority use verify-full",
                ));
            }
            None => system_roots(),
        };
        let mut store = X509StoreBuilder::new().map_err(unusable)?;
        roots.into_iter().try_for_each(|root| store.add_cert(root)).map_err(unusable)?;
        builder.set_cert_store(store.build());
    } else {
        builder.set_verify(SslVerifyMode::NONE);
    }
    if let Some(path) = &info.certificate {
        let key_path = info.key.as_ref().unwrap_or(path);
        let key = open("sslkey", key_path)?.key(info.key_password.as_ref());
        let key = key.map_err(|error| faulty("sslkey", key_path, &error))?;
        let identity = open("sslcert", path)?.identity(key).map_err(|error| faulty("sslcert", path, &error))?;
        identity.install(&mut builder).map_err(unusable)?;
    }
    Ok(builder.build())
}

fn unusable(error: ErrorStack) -> Error {
    Error::setup(format!("OpenSSL will not use the Postgres settings ({error}); check sslrootcert, sslcert and sslkey"))
}
