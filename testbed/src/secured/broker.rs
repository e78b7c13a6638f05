//! The secured broker's listeners and settings.

use std::path::Path;

use anyhow::Result;

use super::tokens::{AUDIENCE, ISSUER, KEY_SET};
use super::{ADMIN, AWKWARD, EVENT_HUBS, PRINCIPALS_MAX, numbered_user};
use crate::cluster::ExtraListener;
use crate::ports::free_addresses;
use crate::{Cluster, ClusterOptions};

pub(super) const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listener {
    /// Asks for no client certificate.
    Tls,
    /// Requires a client certificate.
    MutualTls,
    /// PLAIN, both SCRAMs and OAUTHBEARER. As on each SASL listener, a session lasts 5 seconds.
    SaslSsl,
    SaslPlaintext,
    /// SASL_PLAINTEXT with SCRAM-SHA-512 alone.
    ScramOnly,
    /// TLS with a certificate that ended in 2021.
    Expired,
    /// TLS with a certificate for `kafka.invalid`.
    Misnamed,
    /// Plaintext, advertised under a loopback address on which nothing listens.
    Astray,
}

impl Listener {
    pub const ALL: [Listener; 8] = {
        use Listener::*;
        [Tls, MutualTls, SaslSsl, SaslPlaintext, ScramOnly, Expired, Misnamed, Astray]
    };

    pub(super) fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }

    fn at(self, address: String) -> ExtraListener {
        let protocol = match self {
            Listener::Tls | Listener::MutualTls | Listener::Expired | Listener::Misnamed => "SSL",
            Listener::SaslSsl => "SASL_SSL",
            Listener::SaslPlaintext | Listener::ScramOnly => "SASL_PLAINTEXT",
            Listener::Astray => "PLAINTEXT",
        };
        // The port stays the broker's own, so that no other test's server can be there.
        let host = if self == Listener::Astray { "127.0.0.2" } else { "127.0.0.1" };
        ExtraListener { name: self.name(), protocol, advertised: address.replace("127.0.0.1", host), address }
    }

    fn settings(self, dir: &str) -> Vec<String> {
        let settings = match self {
            Listener::Tls | Listener::Astray => Vec::new(),
            Listener::MutualTls => vec!["ssl.client.auth=required".to_owned()],
            Listener::SaslSsl | Listener::SaslPlaintext => every_mechanism(),
            Listener::ScramOnly => vec![
                "sasl.enabled.mechanisms=SCRAM-SHA-512".to_owned(),
                format!("scram-sha-512.sasl.jaas.config={SCRAM_MODULE} required;"),
            ],
            Listener::Expired => vec![format!("ssl.keystore.location={dir}/expired-keystore.pem")],
            Listener::Misnamed => vec![format!("ssl.keystore.location={dir}/misnamed-keystore.pem")],
        };
        settings.iter().map(|setting| format!("listener.name.{}.{setting}", self.name().to_lowercase())).collect()
    }
}

fn every_mechanism() -> Vec<String> {
    let named = [ADMIN, AWKWARD, EVENT_HUBS].map(|user| (user.name.to_owned(), user.password.to_owned()));
    let users = named.into_iter().chain((0..PRINCIPALS_MAX).map(numbered_user));
    // Debug quotes as JAAS does, and the properties file takes off one more layer of backslashes.
    let users: String = users.map(|(name, password)| format!(r#" "user_{name}"={password:?}"#)).collect();
    vec![
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER".to_owned(),
        format!("plain.sasl.jaas.config={PLAIN_MODULE} required{};", users.replace('\\', r"\\")),
        format!("scram-sha-256.sasl.jaas.config={SCRAM_MODULE} required;"),
        format!("scram-sha-512.sasl.jaas.config={SCRAM_MODULE} required;"),
        format!(
            r#"oauthbearer.sasl.jaas.config={OAUTH}.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";"#
        ),
        format!("oauthbearer.sasl.server.callback.handler.class={OAUTH}.OAuthBearerValidatorCallbackHandler"),
    ]
}

pub(super) fn start(dir: &Path) -> Result<(Cluster, Vec<ExtraListener>)> {
    let dir = dir.display().to_string();
    let addresses = free_addresses(Listener::ALL.len())?;
    let listeners: Vec<_> = Listener::ALL.iter().zip(addresses).map(|(kind, address)| kind.at(address)).collect();
    let super_users = ["ANONYMOUS", "CN=admin", ADMIN.name, AWKWARD.name, EVENT_HUBS.name].join(";User:");
    let common = format!(
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:{super_users}
        num.network.threads=1
        transaction.partition.verification.enable=false
        connections.max.reauth.ms=5000
        ssl.keystore.type=PEM
        ssl.keystore.location={dir}/broker-keystore.pem
        ssl.truststore.type=PEM
        ssl.truststore.location={dir}/ca.pem
        sasl.oauthbearer.jwks.endpoint.url=file://{dir}/{KEY_SET}
        sasl.oauthbearer.expected.audience={AUDIENCE}
        sasl.oauthbearer.expected.issuer={ISSUER}
        sasl.oauthbearer.clock.skew.seconds=0"
    );
    let own = Listener::ALL.map(|listener| listener.settings(&dir)).concat().join("\n");
    let scram =
        |bits| [ADMIN, AWKWARD].map(|user| format!("SCRAM-SHA-{bits}=[name={},password={}]", user.name, user.password));
    let options = ClusterOptions {
        settings: &[&common, &own],
        jvm_flags: &[&format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file://{dir}/{KEY_SET}")],
        scram_users: &[scram(256), scram(512)].concat(),
        listeners: &listeners,
        ..ClusterOptions::default()
    };
    Ok((Cluster::start_with(1, &options)?, listeners))
}
