//! TLS, logins and identity modes, in front of the broker of `testbed::Secured`.

mod kop;
mod modes;
mod rights;
mod sessions;
mod tenants;
mod tls;

use std::path::Path;

use hopline_cluster::Settings;
use hopline_cluster::raw::Dialer;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest};
use testbed::raw::{PRODUCE, Raw, error_name, plain, produce_request, text};
use testbed::secured::{ADMIN, Listener};
use testbed::{Gateway, View, wait_for};

use crate::security::rig::RIG;

const TLS: &str = "tls.certificate = '{{dir}}/broker-keystore.pem'";
const REPLAY: &str = "identity = 'replay'\nmechanisms = ['PLAIN', 'OAUTHBEARER']";
const EVERY_MECHANISM: &str = "mechanisms = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER']
    oauth = { jwks = '{{dir}}/jwks.json', issuer = 'testbed', audience = 'kafka' }";
const TRUST: &str = "ssl.truststore.type=PEM\nssl.truststore.location={{dir}}/ca.pem";

/// A gateway that logs in as a super user, with `lines` under `[gateway.security]`.
#[track_caller]
fn start(lines: &[&str]) -> Gateway {
    let own = RIG.fill(&password("PLAIN", ADMIN.name, ADMIN.password));
    start_at(RIG.secured.address(Listener::SaslSsl), &own, lines)
}

#[track_caller]
fn start_at(brokers: &str, own: &str, lines: &[&str]) -> Gateway {
    let config = RIG.secured.write("hopline.toml", RIG.fill(&format!("[gateway.security]\n{}", lines.join("\n"))));
    let own = RIG.secured.write("gateway.properties", own);
    super::start(&RIG.secured.kafka().at(brokers), View::Single, &["--config", &config, "-F", &own])
}

/// The line that names a new users file.
fn users_file(users: &str) -> String {
    format!("users-file = '{}'", RIG.secured.write("users.toml", users))
}

/// A client's properties, as are the next two.
fn password(mechanism: &str, user: &str, password: &str) -> String {
    let module = if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
    format!(
        "security.protocol=SASL_SSL\n{TRUST}\nsasl.mechanism={mechanism}\nsasl.jaas.config=\
         org.apache.kafka.common.security.{module} required username=\"{user}\" password=\"{password}\";"
    )
}

fn token(token: &str) -> String {
    let package = "org.apache.kafka.common.security.oauthbearer";
    format!(
        "security.protocol=SASL_SSL\n{TRUST}\nsasl.mechanism=OAUTHBEARER\n\
         sasl.login.callback.handler.class={package}.OAuthBearerLoginCallbackHandler\n\
         sasl.jaas.config={package}.OAuthBearerLoginModule required;\n\
         sasl.oauthbearer.token.endpoint.url=file://{}",
        RIG.secured.write("token", token)
    )
}

/// With a new certificate for `name` from the authority `ca`.
fn certificate(name: &str, ca: &str) -> String {
    let store = RIG.secured.write("keystore.pem", RIG.read("client.key"));
    RIG.secured.shell(&format!(
        "openssl req -new -key client.key -subj /O=Shop/CN={name} |
         openssl x509 -req -CA {ca}.pem -CAkey {ca}.key -set_serial 1000 -days 1 >>{store}"
    ));
    format!("security.protocol=SSL\n{TRUST}\nssl.keystore.type=PEM\nssl.keystore.location={store}")
}

fn pointed_at(gateway: &Gateway, properties: &str) -> String {
    format!("bootstrap.servers={}\n{}\n", gateway.address(), RIG.fill(properties))
}

/// Connects, logs in and writes a record, with no retry. Gives the error's name, `None`, or why it could not ask.
fn write(gateway: &Gateway, properties: &str, topic: &str) -> String {
    let file = RIG.secured.write("client.properties", pointed_at(gateway, properties));
    let settings = Settings::load(None, Some(Path::new(&file)), &[], std::iter::empty()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let answer = runtime.block_on(async {
        let (connection, _) = Dialer::new(&settings)?.connect(&settings.bootstrap()[0]).await?;
        connection.ask(&produce_request(topic, None, plain(1)), PRODUCE).await
    });
    answer.map_or_else(
        |fault| fault.to_string(),
        |answer| error_name(answer.responses[0].partition_responses[0].error_code),
    )
}

#[track_caller]
fn log_in(raw: &mut Raw, mechanism: &str, message: &str) -> SaslAuthenticateResponse {
    assert_eq!(raw.call(&SaslHandshakeRequest::default().with_mechanism(text(mechanism)), 1).error_code, 0);
    raw.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into()), 2)
}

fn bearer(token: &str) -> String {
    format!("n,,\u{1}auth=Bearer {token}\u{1}\u{1}")
}

#[track_caller]
fn wait_for_log(gateway: &Gateway, words: &str) {
    wait_for(words, || gateway.stderr().contains(words).then_some(()));
    RIG.check_no_secret(&gateway.stderr());
}
