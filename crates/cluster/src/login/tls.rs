//! TLS to a broker, and what each way of failing at it means.

use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::ssl::{self, SslConnector, SslMethod, SslOptions, SslRef, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::{brief, certificate};
use crate::settings::{self, Purpose};
use crate::{Address, Fault, Settings};

/// Results of verification, from OpenSSL's x509_vfy.h.
const NOT_YET_VALID: i32 = 9;
const EXPIRED: i32 = 10;
const HOST_MISMATCH: i32 = 62;
const IP_MISMATCH: i32 = 64;

pub struct Tls {
    connector: SslConnector,
    given: settings::Tls,
    settings: Settings,
}

/// What a handshake agreed on.
pub struct Secured {
    pub protocol: &'static str,
    pub certificate: Option<X509>,
}

impl Secured {
    pub fn of(ssl: &SslRef) -> Self {
        Self { protocol: ssl.version_str(), certificate: ssl.peer_certificate() }
    }
}

pub fn roots(tls: &settings::Tls) -> Vec<X509> {
    tls.roots.clone().unwrap_or_else(hopline_runtime::tls::system_roots)
}

impl Tls {
    pub fn new(settings: &Settings) -> Result<Option<Self>, Fault> {
        let Some(given) = settings.security().tls.clone() else { return Ok(None) };
        let connector = connector(&given).map_err(|error| {
            let (cause, setting) = (reason(&error), settings.dialect_name(Purpose::Identity));
            Fault::Tls(format!("OpenSSL will not use these certificates ({cause}); check {setting}"))
        })?;
        Ok(Some(Self { connector, given, settings: settings.clone() }))
    }

    pub async fn handshake(&self, stream: TcpStream, address: &Address) -> Result<SslStream<TcpStream>, Fault> {
        // Neither a zone nor the root's dot is part of a name in a certificate.
        let host = address.host.split('%').next().unwrap_or_default().trim_end_matches('.');
        let ssl = self.connector.configure().and_then(|ssl| ssl.verify_hostname(self.given.verify_host).into_ssl(host));
        let stream = ssl.and_then(|ssl| SslStream::new(ssl, stream));
        let mut stream = stream.map_err(|error| Fault::Io(address.clone(), reason(&error)))?;
        match Pin::new(&mut stream).connect().await {
            Ok(()) => Ok(stream),
            Err(error) => Err(self.distrust(address, stream.ssl()).unwrap_or_else(|| self.failure(address, &error))),
        }
    }

    /// In TLS 1.3 a broker judges our certificate only after we have finished, and its alert may be lost in the reset.
    pub fn after_handshake(&self, address: &Address, fault: Fault) -> Fault {
        match fault {
            Fault::Io(_, cause) if cause.contains("alert") => Fault::Tls(self.about_identity(address, "")),
            Fault::HungUp(_) => Fault::TlsCutOff(self.about_identity(address, CUT_OFF)),
            fault => fault,
        }
    }

    fn distrust(&self, address: &Address, ssl: &SslRef) -> Option<Fault> {
        let result = ssl.verify_result();
        let chain = ssl.peer_cert_chain().filter(|_| result.as_raw() != 0 && self.given.verify_certificate)?;
        let leaf = chain.iter().next()?;
        let trust = self.settings.dialect_name(Purpose::Roots);
        let what = match result.as_raw() {
            EXPIRED => match chain.iter().find(|link| certificate::has_expired(link)) {
                Some(link) => format!(
                    "expired on {} ({}); renew the broker's ssl.keystore.location, or correct this machine's clock",
                    certificate::date(link.not_after()),
                    brief(&certificate::distinguished(link.subject_name()), &[]),
                ),
                None => format!("is signed by an authority that has expired; put its new certificate in {trust}"),
            },
            NOT_YET_VALID => {
                format!("is not valid before {}; check this machine's clock", certificate::date(leaf.not_before()))
            }
            HOST_MISMATCH | IP_MISMATCH => format!(
                "is not for {}, but for {}; connect by a name that it has, or switch the check off by leaving {} empty",
                address.host.escape_debug(),
                brief(&certificate::hosts(leaf).join(", "), &[]),
                self.settings.dialect_name(Purpose::HostCheck),
            ),
            _ => format!(
                "is not trusted ({}); put the certificate of its issuer, {}, in {trust}",
                result.error_string(),
                brief(&certificate::distinguished(leaf.issuer_name()), &[]),
            ),
        };
        Some(Fault::Tls(format!("the certificate of {address} {what}")))
    }

    fn failure(&self, address: &Address, error: &ssl::Error) -> Fault {
        let cause = error.ssl_error().map(reason).unwrap_or_default();
        let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        if cause.is_empty() || says(&["unexpected eof"]) {
            Fault::TlsCutOff(format!(
                "{address} hung up during the TLS handshake; check that it is a TLS listener whose broker is up, \
                 and whether it wants a client certificate in {}",
                self.settings.dialect_name(Purpose::Identity)
            ))
        } else if says(&["wrong version number", "packet length too long"]) {
            Fault::Tls(format!("{address} does not speak TLS; check the port, and security.protocol"))
        } else if says(&["alert"]) && says(&["certificate", "unknown ca"]) {
            Fault::Tls(self.about_identity(address, ""))
        } else {
            Fault::Tls(format!(
                "the TLS handshake with {address} failed ({cause}); check that the broker offers TLS 1.2 or later \
                 and what {} allows, and whether it wants a client certificate in {}",
                self.settings.dialect_name(Purpose::Algorithms),
                self.settings.dialect_name(Purpose::Identity)
            ))
        }
    }

    fn about_identity(&self, address: &Address, doubt: &str) -> String {
        let setting = self.settings.dialect_name(Purpose::Identity);
        let Some(ours) = self.given.identity.as_ref().and_then(|identity| identity.chain.first()) else {
            return format!("{address} {doubt}wants a client certificate; give a certificate and key with {setting}");
        };
        let subject = brief(&certificate::distinguished(ours.subject_name()), &[]);
        let expiry = certificate::has_expired(ours).then(|| certificate::date(ours.not_after()));
        let expiry = expiry.map(|date| format!(", which expired on {date}")).unwrap_or_default();
        format!(
            "{address} {doubt}refused the client certificate {subject}{expiry}; \
             give a valid certificate from an issuer that the broker trusts with {setting}"
        )
    }
}

const CUT_OFF: &str = "hung up right after the TLS handshake, so either its broker is down or it ";

fn connector(given: &settings::Tls) -> Result<SslConnector, ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    roots(given).into_iter().try_for_each(|root| store.add_cert(root))?;
    // As in Java, any certificate of a trust store is trusted, be it a root or not.
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;

    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    builder.set_cert_store(store.build());
    given.algorithms.apply(&mut builder)?;
    // Frames carry their size, so a cut is noticed without TLS's own goodbye.
    builder.set_options(SslOptions::IGNORE_UNEXPECTED_EOF);
    if !given.verify_certificate {
        builder.set_verify(SslVerifyMode::NONE);
    }
    if let Some(identity) = &given.identity {
        identity.install(&mut builder)?;
    }
    Ok(builder.build())
}

/// Without the paths of OpenSSL's sources.
fn reason(stack: &ErrorStack) -> String {
    stack.errors().iter().filter_map(|error| error.reason()).collect::<Vec<_>>().join(", ")
}
