//! What the settings of either dialect come to.

use std::path::PathBuf;
use std::sync::Once;

use hopline_runtime::Secret;
use hopline_runtime::tls::Identity;
use openssl::error::ErrorStack;
use openssl::ssl::{SslContextBuilder, SslVersion};
use openssl::x509::X509;

#[derive(Clone, Debug, Default)]
pub struct Security {
    pub tls: Option<Tls>,
    pub login: Option<Login>,
}

impl Security {
    /// The value of `security.protocol`.
    pub fn protocol(&self) -> &'static str {
        match (&self.tls, &self.login) {
            (None, None) => "PLAINTEXT",
            (Some(_), None) => "SSL",
            (None, Some(_)) => "SASL_PLAINTEXT",
            (Some(_), Some(_)) => "SASL_SSL",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Tls {
    /// None means the system's.
    pub roots: Option<Vec<X509>>,
    pub identity: Option<Identity>,
    pub verify_host: bool,
    pub verify_certificate: bool,
    pub algorithms: Algorithms,
}

/// What a handshake may agree on, in OpenSSL's notation. None leaves OpenSSL's choice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Algorithms {
    pub(super) oldest: Option<SslVersion>,
    pub(super) newest: Option<SslVersion>,
    pub(super) ciphers_1_2: Option<String>,
    pub(super) ciphers_1_3: Option<String>,
    pub(super) curves: Option<String>,
    pub(super) signatures: Option<String>,
}

impl Algorithms {
    pub fn apply(&self, context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
        context.set_min_proto_version(self.oldest.or(Some(SslVersion::TLS1_2)))?;
        context.set_max_proto_version(self.newest)?;
        self.ciphers_1_2.iter().try_for_each(|list| context.set_cipher_list(list))?;
        self.ciphers_1_3.iter().try_for_each(|list| context.set_ciphersuites(list))?;
        self.curves.iter().try_for_each(|list| context.set_groups_list(list))?;
        self.signatures.iter().try_for_each(|list| context.set_sigalgs_list(list))
    }

    /// The same as settings of librdkafka. It has none for versions, so TLS 1.2 is ruled out by
    /// leaving it only ciphers that need a pre-shared key, which OpenSSL then does not offer.
    pub fn for_librdkafka(&self) -> impl Iterator<Item = (&'static str, &str)> {
        if self.newest.is_some() || self.ciphers_1_3.is_some() {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| tracing::warn!("librdkafka may use any TLS 1.3 suite, though the settings limit them"));
        }
        let ciphers = if self.oldest == Some(SslVersion::TLS1_3) { Some("kPSK") } else { self.ciphers_1_2.as_deref() };
        let lists = [
            ("ssl.cipher.suites", ciphers),
            ("ssl.curves.list", self.curves.as_deref()),
            ("ssl.sigalgs.list", self.signatures.as_deref()),
        ];
        lists.into_iter().filter_map(|(key, list)| Some((key, list?)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Login {
    Plain { user: String, password: Secret },
    Scram { hash: ScramHash, user: String, password: Secret },
    OAuth { source: TokenSource, extensions: Vec<(String, String)> },
}

impl Login {
    /// The value of `sasl.mechanism`.
    pub fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain { .. } => "PLAIN",
            Self::Scram { hash: ScramHash::Sha256, .. } => "SCRAM-SHA-256",
            Self::Scram { hash: ScramHash::Sha512, .. } => "SCRAM-SHA-512",
            Self::OAuth { .. } => "OAUTHBEARER",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScramHash {
    Sha256,
    Sha512,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TokenSource {
    ClientCredentials {
        /// Starts with `http://` or `https://`.
        url: String,
        client_id: String,
        secret: Secret,
        scope: Option<String>,
        /// Whether the id and secret are form-encoded before they go into the Basic header.
        urlencode: bool,
        /// What the endpoint's certificate is checked against. None means the system's.
        roots: Option<Vec<X509>>,
    },
    /// To be read again for each login.
    File(PathBuf),
}

/// What a setting is for. The two dialects have different names for most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The certificates that are trusted.
    Roots,
    /// The client's certificate.
    Identity,
    HostCheck,
    /// TLS versions and ciphers.
    Algorithms,
    Mechanism,
    /// The password, or the OAuth client's secret.
    Credentials,
    TokenEndpoint,
}

/// A setting as it was given, fit to print.
#[derive(Clone, Debug)]
pub struct Shown {
    pub key: String,
    /// Masked, unless it is known not to be secret.
    pub value: String,
    pub origin: super::Origin,
    /// False if it was passed over.
    pub used: bool,
}
