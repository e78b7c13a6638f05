//! Each file under `fixtures/` logs in: through the program, through librdkafka and, if it is Java's, through Java.

use testbed::secured::{ADMIN, Listener};
use testbed::{Hopline, Serve, java, output, wait_for};

use super::HOPLINE;
use super::rig::{RIG, check_each, fixtures, source};

fn every_fixture() -> impl Iterator<Item = (String, String)> {
    [fixtures("java"), fixtures("librdkafka")].concat().into_iter().map(|name| (name.clone(), RIG.fixture(&name)))
}

fn trusts_the_system(properties: &str) -> bool {
    properties.contains("=SASL_SSL") && !properties.contains("ssl.truststore.") && !properties.contains("ssl.ca.")
}

#[test]
fn the_program_reads_with_every_fixture() {
    check_each(every_fixture(), |properties| {
        let mut hopline = RIG.hopline(&properties);
        if trusts_the_system(&properties) {
            hopline = hopline.with_variable("SSL_CERT_FILE", &RIG.path("ca.pem"));
        }
        RIG.check_reads_the_orders(&hopline);
        let rows = RIG.doctor(&hopline, "json").exits(0).rows();
        rows.only("check", "broker").are("status", &["ok"]);
    });
}

#[test]
fn librdkafka_writes_and_reads_with_every_fixture() {
    check_each(every_fixture(), |mut properties| {
        // This process keeps its environment. The demo's test covers the system's roots.
        if trusts_the_system(&properties) {
            properties += &RIG.fill("ssl.ca.location={{dir}}/ca.pem\n");
        }
        RIG.librdkafka(&properties, &RIG.scope.name("echo")).check_echo();
    });
}

#[test]
fn the_java_client_takes_the_same_files() {
    let write = |name: &String| RIG.secured.write(&name.replace('/', "-"), RIG.fixture(name));
    let files: Vec<_> = fixtures("java").iter().map(write).collect();
    let mut java = java().unwrap();
    java.arg(RIG.fill("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={{token-url}},file://{{dir}}/token"))
        .arg(RIG.fill("-Djavax.net.ssl.trustStore={{dir}}/truststore.jks"))
        .arg(source("Read.java"))
        .arg(RIG.scope.name("placed"))
        .args(&files);
    assert_eq!(output(&mut java).unwrap().lines().collect::<Vec<_>>(), vec!["order-0"; files.len()]);
}

#[test]
fn the_demo_runs_behind_a_login_with_the_roots_of_the_system() {
    let hopline = RIG.hopline(RIG.fixture("java/confluent-cloud"));
    let mut demo = Serve::demo(&hopline.with_variable("SSL_CERT_FILE", &RIG.path("ca.pem")));
    wait_for("an order to pass every service", || {
        let edges = demo.report("topology").lines("producer_service");
        edges.iter().any(|service| service.ends_with("ship")).then_some(())
    });
    for page in ["/", "/api/v1/status", "/metrics"] {
        RIG.check_no_secret(&demo.get(page).has_status(200).body);
    }
    RIG.check_no_secret(&demo.stop().exits(0).stderr);
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let address = RIG.secured.address(Listener::SaslSsl);
    let stale = RIG.fixture("librdkafka/scram-512") + "sasl.username=nobody\nsasl.password=old-s3cr3t\n";
    let hopline = Hopline::new(HOPLINE)
        .with(&["--command-config", &RIG.secured.write("stale.properties", stale.replace(address, "stale"))])
        .with_variable("HOPLINE_KAFKA_SASL_USERNAME", "somebody")
        .with_variable("HOPLINE_KAFKA_SASL_PASSWORD", ADMIN.password)
        .with(&["--bootstrap-server", address, "-X", "sasl.username=admin"]);
    RIG.check_reads_the_orders(&hopline);

    let settings = RIG.doctor(&hopline, "json").exits(0).rows().only("check", "setting");
    let origins =
        [("sasl.username", "-X"), ("sasl.password", "HOPLINE_KAFKA_SASL_PASSWORD"), ("security.protocol", "line 2")];
    for (key, origin) in origins {
        let row = settings.only("subject", key).only("status", "ok").one().clone();
        assert!(row["detail"].as_str().unwrap().contains(origin), "{row}");
    }
    assert!(RIG.doctor(&hopline, "table").exits(0).stdout.contains("HOPLINE_KAFKA_SASL_PASSWORD"));
}

#[test]
fn flags_alone_log_in_and_help_shows_no_secret() {
    let hopline = Hopline::new(HOPLINE)
        .with(&["-b", RIG.secured.address(Listener::SaslPlaintext)])
        .with(&["-X", "security.protocol=SASL_PLAINTEXT", "-X", "sasl.mechanisms=PLAIN"])
        .with(&["-X", "sasl.username=admin", "-X", &format!("sasl.password={}", ADMIN.password)]);
    RIG.check_reads_the_orders(&hopline);

    let variables = [
        "HOPLINE_KAFKA_SASL_PASSWORD",
        "HOPLINE_KEY_SECRET",
        "HOPLINE_TOKEN",
        "HOPLINE_OPERATOR_TOKEN",
        "HOPLINE_VIEWER_TOKEN",
    ];
    let hopline =
        variables.iter().fold(hopline, |hopline, name| hopline.with_variable(name, "a-s3cr3t-of-some-length"));
    for command in ["report", "trace", "routes", "serve", "demo", "doctor"] {
        assert!(RIG.run(&hopline, &[command, "--help"]).exits(0).stdout.contains("--command-config"));
    }
}
