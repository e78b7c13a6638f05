//! The same connection as properties of Kafka's Java client, for a program that runs elsewhere.

use openssl::error::ErrorStack;

use super::pem;
use crate::settings::{Login, Tls, TokenSource};
use crate::{Address, Settings};

const SECURITY: &str = "org.apache.kafka.common.security";

/// No secret is in it. Each is a placeholder, which the client fills from a variable of its own process.
pub struct JavaClient {
    pub properties: Vec<(&'static str, String)>,
    /// The names of those variables.
    pub variables: Vec<&'static str>,
}

impl JavaClient {
    /// `shaded` goes before the name of each of Kafka's classes.
    pub fn new(settings: &Settings, shaded: &str) -> Result<JavaClient, ErrorStack> {
        let mut client = JavaClient { properties: Vec::new(), variables: Vec::new() };
        let security = settings.security();
        client.set("bootstrap.servers", Vec::from_iter(settings.bootstrap().iter().map(Address::to_string)).join(","));
        client.set("security.protocol", security.protocol());
        if let Some(tls) = &security.tls {
            client.set_tls(tls)?;
        }
        if let Some(login) = &security.login {
            client.set_login(login, shaded)?;
        }
        if !client.variables.is_empty() {
            client.set("config.providers", "env");
            client.set(
                "config.providers.env.class",
                format!("{shaded}org.apache.kafka.common.config.provider.EnvVarConfigProvider"),
            );
        }
        Ok(client)
    }

    fn set_tls(&mut self, tls: &Tls) -> Result<(), ErrorStack> {
        if let Some(roots) = &tls.roots {
            self.set("ssl.truststore.type", "PEM");
            self.set("ssl.truststore.certificates", one_line(&pem(roots)?));
        }
        if let Some(identity) = &tls.identity {
            self.set("ssl.keystore.type", "PEM");
            self.set("ssl.keystore.certificate.chain", one_line(&pem(&identity.chain)?));
            let key = self.secret("HOPLINE_KAFKA_SSL_KEYSTORE_KEY");
            self.set("ssl.keystore.key", key);
        }
        if !tls.verify_host {
            self.set("ssl.endpoint.identification.algorithm", "");
        }
        Ok(())
    }

    fn set_login(&mut self, login: &Login, shaded: &str) -> Result<(), ErrorStack> {
        self.set("sasl.mechanism", login.mechanism());
        let module = match login {
            Login::Plain { .. } => "plain.PlainLoginModule",
            Login::Scram { .. } => "scram.ScramLoginModule",
            Login::OAuth { .. } => "oauthbearer.OAuthBearerLoginModule",
        };
        let options = match login {
            Login::Plain { user, .. } | Login::Scram { user, .. } => {
                [option("username", user), option("password", &self.secret("HOPLINE_KAFKA_SASL_PASSWORD"))].concat()
            }
            Login::OAuth { source, extensions } => {
                let handler = format!("{shaded}{SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler");
                self.set("sasl.login.callback.handler.class", handler);
                let extensions = extensions.iter().map(|(name, value)| option(&format!("extension_{name}"), value));
                self.set_token_source(source)? + &String::from_iter(extensions)
            }
        };
        self.set("sasl.jaas.config", format!("{shaded}{SECURITY}.{module} required{options};"));
        Ok(())
    }

    /// Returns the options for JAAS.
    fn set_token_source(&mut self, source: &TokenSource) -> Result<String, ErrorStack> {
        const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
        match source {
            TokenSource::File(path) => {
                self.set(ENDPOINT, format!("file:{}", path.display()));
                Ok(String::new())
            }
            TokenSource::ClientCredentials { url, client_id, scope, urlencode, roots, .. } => {
                self.set(ENDPOINT, url);
                self.set("sasl.oauthbearer.header.urlencode", urlencode.to_string());
                let secret = self.secret("HOPLINE_KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET");
                let mut options = option("clientId", client_id) + &option("clientSecret", &secret);
                options.extend(scope.iter().map(|scope| option("scope", scope)));
                if let Some(roots) = roots {
                    options += &option("ssl.truststore.type", "PEM");
                    options += &option("ssl.truststore.certificates", &one_line(&pem(roots)?));
                }
                Ok(options)
            }
        }
    }

    fn set(&mut self, key: &'static str, value: impl Into<String>) {
        self.properties.push((key, value.into()));
    }

    fn secret(&mut self, variable: &'static str) -> String {
        self.variables.push(variable);
        format!("${{env:{variable}}}")
    }
}

fn option(name: &str, value: &str) -> String {
    format!(" {name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// Kafka's reader of PEM takes any white space for a line's end.
fn one_line(pem: &str) -> String {
    pem.trim().replace('\n', " ")
}
