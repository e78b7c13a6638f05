//! Makes every `rdkafka` client, with the TLS and the login that the raw client has.

mod feeder;
mod java;

use std::sync::Arc;

use openssl::error::ErrorStack;
use openssl::x509::X509;
use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfig;
use rdkafka::error::{KafkaError, KafkaResult};

pub use feeder::Native;
pub use java::JavaClient;

use crate::login::{Tokens, roots};
use crate::settings::{Login, Tls};
use crate::{Address, Settings};
use feeder::Feeder;

/// It holds keys and passwords, so it is not `Debug`.
pub struct Clients {
    config: ClientConfig,
    feeder: Option<Feeder>,
}

impl Clients {
    pub fn new(settings: &Settings) -> KafkaResult<Self> {
        let security = settings.security();
        let servers: Vec<_> = settings.bootstrap().iter().map(Address::to_string).collect();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", servers.join(",")).set("security.protocol", security.protocol());
        if let Some(tls) = &security.tls {
            set_tls(&mut config, tls).map_err(|error| KafkaError::ClientCreation(error.to_string()))?;
        }
        let mut feeder = None;
        if let Some(login) = &security.login {
            config.set("sasl.mechanism", login.mechanism());
            match login {
                Login::Plain { user, password } | Login::Scram { user, password, .. } => {
                    config.set("sasl.username", user).set("sasl.password", password.expose());
                }
                Login::OAuth { source, extensions } => {
                    feeder = Some(Feeder::new(Tokens::new(source, settings), extensions)?);
                }
            }
        }
        Ok(Self { config, feeder })
    }

    /// A client with `tuning` on top. With OAuth this waits for a token, and new ones come for as long as the `Arc` lives.
    pub fn create<T: FromClientConfig + Native>(&self, tuning: &[(&str, &str)]) -> KafkaResult<Arc<T>> {
        let mut config = self.config.clone();
        for (key, value) in tuning {
            config.set(*key, *value);
        }
        let client = Arc::new(config.create()?);
        if let Some(feeder) = &self.feeder {
            feeder.feed(&client)?;
        }
        Ok(client)
    }
}

fn set_tls(config: &mut ClientConfig, tls: &Tls) -> Result<(), ErrorStack> {
    config
        .set("enable.ssl.certificate.verification", tls.verify_certificate.to_string())
        .set("ssl.endpoint.identification.algorithm", if tls.verify_host { "https" } else { "none" })
        .set("ssl.ca.pem", pem(&roots(tls))?);
    for (key, list) in tls.algorithms.for_librdkafka() {
        config.set(key, list);
    }
    if let Some(identity) = &tls.identity {
        config
            .set("ssl.certificate.pem", pem(&identity.chain)?)
            .set("ssl.key.pem", String::from_utf8_lossy(&identity.key.private_key_to_pem_pkcs8()?));
    }
    Ok(())
}

fn pem(certificates: &[X509]) -> Result<String, ErrorStack> {
    certificates.iter().map(|certificate| Ok(String::from_utf8_lossy(&certificate.to_pem()?).into_owned())).collect()
}
