//! Each mistake gets its own message, which names the setting to change, from `report`, `serve` and `doctor`.

use rdkafka::error::RDKafkaErrorCode;
use testbed::secured::{ADMIN, Listener};
use testbed::{Hopline, Serve};

use super::rig::{RIG, check_each};

/// No message may hold two of these.
const DIAGNOSES: [&str; 13] = [
    "refused the login",
    "does not enable",
    "answered with TLS",
    "does not speak TLS",
    "needs a SASL login",
    "takes no SASL login",
    "wants a client certificate",
    "refused the client certificate",
    "is not trusted",
    "expired on",
    "is not for",
    "cannot get a token",
    "advertised.listeners",
];

/// A row is a fixture, a line to add to it, and what the message must hold.
fn check_table(table: &str, check: fn(&Hopline, &[&str])) {
    let rows = table.trim().lines().map(|row| (row.trim().to_owned(), row.split(" | ").map(str::trim).collect()));
    check_each(rows, |row: Vec<_>| {
        let properties = RIG.fixture(row[0]) + &RIG.fill(row[1]);
        check(&RIG.hopline(properties), &row[2..]);
    });
}

fn fails_on_the_way(hopline: &Hopline, words: &[&str]) {
    let from_report = RIG.report(hopline).exits(2).stderr;
    let from_serve = Serve::new(hopline).attempt(hopline).exits(2).stderr;
    RIG.check_no_secret(&from_serve);
    let failed = RIG.doctor(hopline, "json").exits(1).rows().only("status", "failed");
    for message in [from_report, from_serve, failed.lines("detail remedy").join("\n")] {
        for word in words {
            assert!(message.contains(word), "no {word:?} in: {message}");
        }
        for other in DIAGNOSES.iter().filter(|diagnosis| !words.contains(diagnosis)) {
            assert!(!message.contains(other), "{other:?} in: {message}");
        }
    }
}

fn fails_at_once(hopline: &Hopline, words: &[&str]) {
    RIG.report(hopline).exits(2).says(words);
    RIG.doctor(hopline, "table").exits(2).says(words);
}

#[test]
fn a_wrong_login() {
    let jaas = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required";
    let stale = RIG.secured.write("token", RIG.secured.token(ADMIN.name, -60));
    let forged = RIG.secured.write("token", RIG.read("token").replace(".eyJ", ".eyA"));
    let endpoint = "sasl.oauthbearer.token.endpoint.url";
    let table = format!(
        "
        java/plain-escaped              | {jaas} username='admin' password='wrong-s3cr3t';  | refused the login | sasl.jaas.config | line 6
        librdkafka/scram-512            | sasl.password=wrong-s3cr3t                        | refused the login | sasl.password | line 7
        librdkafka/scram-256-plaintext  | sasl.username=nobody                              | refused the login | sasl.username
        librdkafka/scram-256-plaintext  | bootstrap.servers={{{{ScramOnly}}}}               | does not enable | SCRAM-SHA-512 | sasl.mechanism
        librdkafka/oidc                 | sasl.oauthbearer.client.secret=wrong-s3cr3t       | cannot get a token | sasl.oauthbearer.client.secret
        librdkafka/oidc                 | sasl.oauthbearer.scope=billing                    | cannot get a token | invalid_scope
        java/token-file                 | {endpoint}=file://{forged}                        | refused the login | {endpoint}
        java/token-file                 | {endpoint}=file://{stale}                         | refused the login | expired | {endpoint}
        "
    );
    check_table(&table, fails_on_the_way);
}

#[test]
fn a_wrong_protocol() {
    let table = "
        java/tls                        | security.protocol=PLAINTEXT        | answered with TLS | security.protocol
        java/scram-256                  | security.protocol=SASL_PLAINTEXT   | answered with TLS | security.protocol | SASL_SSL
        java/tls                        | bootstrap.servers={{plaintext}}    | does not speak TLS | security.protocol
        java/scram-256                  | bootstrap.servers={{SaslPlaintext}} | does not speak TLS | security.protocol | SASL_PLAINTEXT
        java/tls                        | bootstrap.servers={{SaslSsl}}      | needs a SASL login | security.protocol
        librdkafka/scram-256-plaintext  | security.protocol=PLAINTEXT        | needs a SASL login | security.protocol
        librdkafka/scram-256-plaintext  | bootstrap.servers={{plaintext}}    | takes no SASL login | security.protocol
    ";
    check_table(table, fails_on_the_way);
}

#[test]
fn a_wrong_certificate() {
    let table = "
        java/pem        | ssl.truststore.location={{dir}}/other-ca.pem            | is not trusted | ssl.truststore.location
        librdkafka/pem  | ssl.ca.location={{dir}}/other-ca.pem                    | is not trusted | ssl.ca.location
        java/event-hubs | #                                                       | is not trusted | ssl.truststore.location
        java/any-host   | ssl.truststore.location={{dir}}/other-ca.pem            | is not trusted | ssl.truststore.location
        java/tls        | bootstrap.servers={{Expired}}                           | expired on | 2021 | ssl.keystore.location
        java/tls        | bootstrap.servers={{Misnamed}}                          | is not for | kafka.invalid | ssl.endpoint.identification.algorithm
        java/tls        | bootstrap.servers={{MutualTls}}                         | wants a client certificate | ssl.keystore.location
        librdkafka/pem  | ssl.certificate.location={{dir}}/self-signed-client.pem | refused the client certificate | ssl.certificate.location
    ";
    check_table(table, fails_on_the_way);
}

#[test]
fn librdkafka_refuses_the_same_certificates() {
    let lines = [
        "bootstrap.servers={{Expired}}",
        "bootstrap.servers={{Misnamed}}",
        "ssl.truststore.location={{dir}}/other-ca.pem",
    ];
    check_each(lines.map(|line| (line.to_owned(), RIG.fixture("java/tls") + &RIG.fill(line))), |properties| {
        assert_eq!(RIG.librdkafka(&properties, &RIG.scope.name("echo")).first_error(), Some(RDKafkaErrorCode::SSL));
    });
}

#[test]
fn an_advertised_address_that_cannot_be_reached() {
    let hopline = RIG.hopline(RIG.fill("bootstrap.servers={{Astray}}"));
    fails_on_the_way(&hopline, &["advertised.listeners", RIG.secured.advertised(Listener::Astray)]);
}

#[test]
fn a_store_that_cannot_be_used() {
    let table = "
        java/jks                 | ssl.truststore.password=wrong-s3cr3t       | ssl.truststore.password | truststore.jks
        java/jks                 | ssl.keystore.password=wrong-s3cr3t         | ssl.keystore.password | keystore.jks
        java/jks                 | ssl.key.password=wrong-s3cr3t              | ssl.key.password | keystore.jks
        java/pkcs12              | ssl.truststore.password=wrong-s3cr3t       | ssl.truststore.password | truststore.p12
        librdkafka/pkcs12        | ssl.keystore.password=wrong-s3cr3t         | ssl.keystore.password | keystore.p12
        librdkafka/pem-encrypted | ssl.key.password=wrong-s3cr3t              | ssl.key.password | encrypted.key
        librdkafka/pem-inline    | ssl.key.password=wrong-s3cr3t              | ssl.key.password
        librdkafka/pem           | ssl.key.location={{dir}}/encrypted.key     | ssl.key.password | encrypted.key
        librdkafka/pem           | ssl.key.location={{dir}}/broker.key        | ssl.key.location
        librdkafka/pem           | ssl.certificate.location={{dir}}/expired-client.pem | ssl.certificate.location | expired on
        java/jks                 | ssl.truststore.location={{dir}}/absent.jks | ssl.truststore.location | absent.jks
    ";
    check_table(table, fails_at_once);
}

#[test]
fn a_mechanism_that_hopline_lacks() {
    let table = "
        refused/kerberos | # | GSSAPI | client.properties line 3
        refused/aws-iam  | # | AWS_MSK_IAM | client.properties line 3
    ";
    check_table(table, fails_at_once);
}
