//! Settings, probes and the stop.

use std::net::TcpListener;

use testbed::raw::{FETCH, Raw, fetch_request, plain};
use testbed::{Gateway, Http, Kafka, Signal, View, wait_for};

use super::{hopline, start};

fn probes(gateway: &Gateway) -> [u16; 2] {
    ["/healthz", "/readyz"].map(|path| Http::default().get(&gateway.url(path)).status)
}

#[test]
fn a_stop_fails_the_probe_first_and_then_ends_long_polls() {
    let kafka = Kafka::shared();
    let (topic, mut gateway) =
        (kafka.spread_topic("drained", 2), start(&kafka, View::Single, &["--drain-delay", "3s"]));
    let mut raw = Raw::connect(gateway.kafka());
    gateway.signal(Signal::TERM);
    wait_for("the probe to fail", || (probes(&gateway) == [200, 503]).then_some(()));
    Raw::connect(gateway.kafka()).produce(&topic, None, plain(1));

    let poll = fetch_request(&topic, 1, false).with_min_bytes(1).with_max_wait_ms(600_000);
    assert_eq!(raw.call(&poll, FETCH).responses[0].partitions[0].high_watermark, 1);
    assert!(raw.is_closed_by(&[]));
    assert_eq!(gateway.wait(), Some(0));
}

#[test]
fn it_is_alive_and_not_ready_while_no_broker_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let nowhere = Kafka::shared().at(&silent.local_addr().unwrap().to_string());
    let mut gateway = Gateway::launch(&hopline(), &nowhere, View::Single);
    assert_eq!(probes(&gateway), [200, 503]);
    gateway.stop().exits(0);
}

#[test]
fn settings_come_from_the_file_and_mistakes_name_their_remedy() {
    let (kafka, dir) = (Kafka::shared(), tempfile::tempdir().unwrap());
    let path = dir.path().join("hopline.toml");
    let file = |text: &str| std::fs::write(&path, text).map(|()| ["--config", path.to_str().unwrap()]).unwrap();
    let gateway =
        start(&kafka, View::Single, &file("\u{feff}[gateway]\r\nview = 'Mirror'\r\nadvertise = 'k.example:7'\r\n"));
    let brokers = Raw::connect(gateway.kafka()).call(&kafka_protocol::messages::MetadataRequest::default(), 1).brokers;
    assert_eq!(Vec::from_iter(brokers.iter().map(|it| (it.host.as_str(), it.port))), [("k.example", 7)], "--view wins");

    let run = |arguments: &[&str]| hopline().run(&[&["gateway", "-b", &kafka.bootstrap], arguments].concat()).exits(2);
    run(&[]).says(&["--listen HOST:PORT"]);
    run(&["--listen", "0.0.0.0:0"]).says(&["--advertise"]);
    run(&["--listen", gateway.address()]).says(&["the port is in use"]);
    run(&file("[gateway]\nveiw = 'single'")).says(&["line 2", "veiw"]);
    run(&file("[gateway]\nview = 'both'")).says(&["line 2", "single or mirror"]);
}
