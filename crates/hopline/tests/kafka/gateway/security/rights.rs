//! What the gateway's own login needs.

use testbed::Hopline;

use super::*;

#[test]
fn the_printed_acls_are_enough_to_create_the_marker_topic_stamp_and_mark() {
    let (own, client) = (RIG.secured.principal(), RIG.secured.principal());
    let scope = RIG.secured.scope(&["orders"], 1);
    let (topic, markers) = (scope.name("orders"), scope.name("markers"));
    RIG.secured.allow(&client, &[&format!("All Topic {topic}"), "Read Group echo-*"]);
    let hopline = Hopline::new(env!("CARGO_BIN_EXE_hopline")).with(&["-F", &own.file, "--marker-topic", &markers]);
    let grant = |check| {
        let principal = format!("User:{}", own.name);
        let doctor = hopline.run(&["doctor", "--for", "gateway", "--principal", &principal, "--format", "json"]);
        RIG.secured.run_acls(&doctor.rows().only("check", check).lines("detail").join("\n"));
    };

    grant("acl");
    hopline.run(&["doctor", "--for", "gateway"]).exits(0);
    hopline.run(&["gateway", "init"]).exits(2).says(&["grant Create"]);
    grant("optional-acl");
    hopline.run(&["gateway", "init"]).exits(0);

    let config = RIG.secured.write("hopline.toml", RIG.fill(&format!("[gateway.security]\n{REPLAY}\n{TLS}")));
    let brokers = RIG.secured.kafka().at(RIG.secured.address(Listener::SaslSsl));
    let gateway = Gateway::start(&hopline.with(&["--config", &config, "--trace"]), &brokers, View::Single);
    RIG.librdkafka(&pointed_at(&gateway, &password("PLAIN", &client.name, &client.password)), &topic).check_echo();
    let written = || gateway.metric("hopline_gateway_markers_total", &[r#"outcome="written""#]);
    wait_for("a marker", || (written() > 0.0).then_some(()));
    assert!(!gateway.stderr().contains("size limit"), "{}", gateway.stderr());
}
