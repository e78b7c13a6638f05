//! TLS to clients. A connection keeps the certificates that were in force when it began.

use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::{Result, anyhow};
use hopline_cluster::raw::distinguished;
use hopline_runtime::Secret;
use hopline_runtime::files::{read_file, read_text};
use hopline_runtime::tls::{Store, StoreError};
use openssl::nid::Nid;
use openssl::ssl::{self, Ssl, SslAcceptor, SslMethod, SslOptions, SslRef, SslVerifyMode};
use openssl::x509::X509VerifyResult;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::Refusal;
use super::options::{Naming, Tls};
use super::watched::{FILE_INTERVAL, Watched};

const STORE_BYTES_MAX: u64 = 16 << 20;

pub struct Acceptor {
    context: Watched<SslAcceptor>,
    naming: Naming,
}

impl Acceptor {
    pub fn new(options: &Tls) -> Result<Self> {
        let (naming, options) = (options.principal, options.clone());
        let read = move || Files::read(&options);
        Ok(Self { context: Watched::start("the TLS files".to_owned(), FILE_INTERVAL, read, Files::context)?, naming })
    }

    pub async fn accept(&self, stream: TcpStream) -> Result<SslStream<TcpStream>, Refusal> {
        let mut first = [0];
        match stream.peek(&mut first).await {
            Ok(0) | Err(_) => return Err(Refusal::Gone),
            // The size of a Kafka request begins so.
            Ok(_) if first == [0] => {
                return Err(Refusal::Tls("it does not speak TLS; set its security.protocol to SSL or SASL_SSL".into()));
            }
            Ok(_) => {}
        }
        let stream = Ssl::new(self.context.get().context()).and_then(|ssl| SslStream::new(ssl, stream));
        let mut stream = stream.map_err(|error| Refusal::Tls(error.to_string()))?;
        match Pin::new(&mut stream).accept().await {
            Ok(()) => Ok(stream),
            Err(error) => Err(Refusal::Tls(explain(stream.ssl(), &error))),
        }
    }

    /// None without a certificate, or if it has no such name, or several.
    pub fn principal(&self, ssl: &SslRef) -> Option<String> {
        let certificate = ssl.peer_certificate()?;
        let name = match self.naming {
            Naming::Subject => distinguished(certificate.subject_name()),
            Naming::CommonName => {
                let mut names = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
                let name = names.next().filter(|_| names.next().is_none())?;
                String::from_utf8(name.data().as_slice().to_vec()).ok()?
            }
        };
        Some(name).filter(|name| !name.is_empty())
    }
}

fn explain(ssl: &SslRef, error: &ssl::Error) -> String {
    if ssl.verify_result() != X509VerifyResult::OK {
        let cause = ssl.verify_result().error_string();
        return format!("its certificate is refused ({cause}); it needs a valid one from an issuer in `client-ca`");
    }
    let cause = error.ssl_error().and_then(|stack| stack.errors().first()?.reason()).unwrap_or("it hung up");
    let remedy = if cause.contains("did not return a certificate") {
        "give it one from an issuer in `client-ca`"
    } else {
        "check that it trusts the gateway's certificate, under the name that it dials, and speaks TLS 1.2 or later"
    };
    format!("its TLS handshake failed ({cause}); {remedy}")
}

#[derive(PartialEq)]
struct Files {
    certificate: StoreFile,
    key: Option<StoreFile>,
    key_password: Option<Secret>,
    client_ca: Option<StoreFile>,
}

#[derive(PartialEq)]
struct StoreFile {
    path: PathBuf,
    bytes: Vec<u8>,
    password: Option<Secret>,
    password_option: &'static str,
}

impl Files {
    fn read(options: &Tls) -> Result<Self> {
        let unreadable = |path: &Path, cause| anyhow!("cannot read {}: {cause}", path.display());
        let password = |path: &Option<PathBuf>| {
            let text =
                path.as_ref().map(|path| read_text(path).map_err(|cause| unreadable(path, cause))).transpose()?;
            anyhow::Ok(text.map(|text| Secret::new(text.trim_end_matches(['\r', '\n']))))
        };
        let store = |path: &PathBuf, password_file, password_option| {
            let bytes = read_file(path, STORE_BYTES_MAX).map_err(|cause| unreadable(path, cause))?;
            anyhow::Ok(StoreFile { path: path.clone(), bytes, password: password(password_file)?, password_option })
        };
        let ours = |path| store(path, &options.password_file, "password-file");
        let theirs = |path| store(path, &options.client_ca_password_file, "client-ca-password-file");
        Ok(Self {
            certificate: ours(&options.certificate)?,
            key: options.key.as_ref().map(ours).transpose()?,
            key_password: password(&options.key_password_file)?,
            client_ca: options.client_ca.as_ref().map(theirs).transpose()?,
        })
    }

    fn context(&self) -> Result<SslAcceptor> {
        let key_file = self.key.as_ref().unwrap_or(&self.certificate);
        let key = key_file.take(|store| store.key(self.key_password.as_ref().or(key_file.password.as_ref())))?;
        let identity = self.certificate.take(|store| store.identity(key))?;

        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        // Frames carry their size, so a cut is noticed without TLS's own goodbye.
        builder.set_options(SslOptions::IGNORE_UNEXPECTED_EOF | SslOptions::NO_RENEGOTIATION | SslOptions::NO_TICKET);
        // A resumed session would skip the check of a certificate that has expired since.
        builder.set_session_cache_mode(ssl::SslSessionCacheMode::OFF);
        builder.set_num_tickets(0)?;
        identity.install(&mut builder)?;
        if let Some(file) = &self.client_ca {
            let mut trusted = X509StoreBuilder::new()?;
            // As in Java, any certificate of a trust store is trusted, be it a root or not.
            trusted.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
            for issuer in file.take(Store::roots)? {
                builder.add_client_ca(&issuer)?;
                trusted.add_cert(issuer)?;
            }
            builder.set_verify_cert_store(trusted.build())?;
            builder.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        }
        Ok(builder.build())
    }
}

impl StoreFile {
    fn take<T>(&self, part: impl FnOnce(Store) -> Result<T, StoreError>) -> Result<T> {
        Store::open(&self.bytes, self.password.as_ref()).and_then(part).map_err(|error| {
            let remedy = match error {
                StoreError::StorePassword => format!("; name a file with the right one in `{}`", self.password_option),
                StoreError::KeyPassword => "; name a file with the right one in `key-password-file`".to_owned(),
                StoreError::NoKey => "; name the file that does in `key`".to_owned(),
                _ => String::new(),
            };
            anyhow!("{} {error}{remedy}", self.path.display())
        })
    }
}
