//! A server that is behind or cut off passes its probes, and says so in its answers.

use testbed::{Cluster, Hopline, Record, Scope, Serve, now_ms, wait_for};

use super::{HOPLINE, ROUTE};

fn check_probes(serve: &Serve) {
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(serve.get(probe).has_status(200).body, "ok\n");
    }
}

fn remote(serve: &Serve) -> Hopline {
    Hopline::new(HOPLINE).with(&["--server", &serve.url("")])
}

#[test]
fn catching_up() {
    let scope = Scope::new(&["placed", "enriched"], 4);
    let intake = scope.service("intake");
    for order in 0..20 {
        intake.send(Record::order(order, "placed", order as i32 % 4, now_ms()));
    }
    let mut serve = Serve::start(&scope.on_brokers(HOPLINE).with(&["--route", ROUTE, "--max-read-rate", "1B"]));
    check_probes(&serve);
    remote(&serve).run(&["trace", "a"]).exits(2).says(&["still on its first read"]);
    assert!(serve.status()["offsets_behind"].as_u64() > Some(0));
    serve.get("/metrics").says(&["\nhopline_judged_timestamp_seconds 0.0\n"]);
    serve.stop().exits(0);
}

#[test]
fn a_kafka_outage() {
    let cluster = Cluster::start(1).unwrap();
    let scope = Scope::with_prefix(cluster.kafka().clone(), "x-");
    scope.create(&["placed", "enriched"], 1, &[]);
    scope.service("intake").send(Record::order(7, "placed", 0, now_ms()));
    let mut serve = Serve::start(&scope.on_brokers(HOPLINE).with(&["--route", ROUTE]));
    serve.wait_until_quiet();
    drop((scope, cluster));

    wait_for("the outage", || serve.status()["outage"].is_string().then_some(()));
    check_probes(&serve);
    serve.get("/metrics").says(&["\nhopline_kafka_outage 1.0\n"]);
    let answer = remote(&serve).run(&["trace", "--key", "order-7"]).exits(2).says(&["the server cannot read Kafka"]);
    assert!(answer.stdout.contains("key order-7"));
    serve.stop().exits(0);
}
