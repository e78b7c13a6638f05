//! An exactly-once Kafka Streams application that was not changed for the gateway.

use hopline_isotope::format::MARKER_TOPIC;
use testbed::drivers::{Command, Driver, Library, Message};
use testbed::{Process, Scope, View, wait_for};

use super::{Front, dealt};

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");
const CUSTOMERS: usize = 5;
const ROUNDS: usize = 3;
const PER_ROUND: usize = 6 * CUSTOMERS;

#[test]
fn it_counts_exactly_once_while_gateways_are_killed() {
    tally(&Scope::new(&["placed", "counted"], 3), View::Mirror, &[]);
}

#[test]
fn with_trace_its_journey_is_shown() {
    journey(View::Single);
}

pub fn journey(view: View) {
    let scope = Scope::new(&["placed", "counted"], 3).with_markers();
    tally(&scope, view, &["--trace", "--marker-topic", &scope.name(MARKER_TOPIC)]);

    let hopline = scope.on_brokers(HOPLINE).with(&["--route", "@placed > @tally > @counted"]);
    let journeys = hopline.rows(&["trace", "--key", "customer-0"]);
    journeys.are("origin_service inferred", &["intake false"; ROUNDS * PER_ROUND / CUSTOMERS]);
    for journey in &journeys.0 {
        let records = testbed::Rows::of(&journey["records"]).only("outcome", "committed");
        records.are("topic service duplicate", &["placed intake false", "counted tally false"]);
        records.only("topic", "placed").nested("steps").are("service next_topic state", &["tally counted done"]);
    }
    let all = ROUNDS * PER_ROUND;
    let delivery = hopline.report("delivery").only("topic", "placed");
    delivery.are("arrived done dropped duplicates", &[format!("{all} {all} 0 0")]);
}

/// Feeds it in rounds, and kills a gateway as soon as each later round is written.
pub fn tally(scope: &Scope, view: View, arguments: &[&str]) {
    let mut front = Front::start(&scope.kafka, view, 2, arguments);
    let [application, placed, counted] = ["tally", "placed", "counted"].map(|name| scope.name(name));
    let dir = tempfile::tempdir().unwrap();
    let mut java = testbed::java().unwrap();
    java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/gateway/clients/Tally.java"));
    java.args([&front.kafka.bootstrap, &application, &placed, &counted]).arg(dir.path());
    let mut streams = Process::spawn(&java, &dir.path().join("log")).unwrap();

    let mut intake = Driver::start(Library::Librdkafka, &front.kafka);
    let id = intake.producer(&[("client.id", &scope.name("intake"))]);
    let mut direct = Driver::start(Library::Librdkafka, &scope.kafka);
    let reader = direct.consumer(&scope.name("reader"), "read_committed");
    direct.tell(Command::Subscribe { id: reader, topic: &counted });
    let mut counts = [0; CUSTOMERS];
    for round in 0..ROUNDS {
        let keyed = |(n, record)| Message { key: Some(format!("customer-{}", n % CUSTOMERS)), ..record };
        let records = dealt(&round.to_string(), PER_ROUND as i32, 3);
        let records = Vec::from_iter(records.into_iter().enumerate().map(keyed));
        intake.ask::<Vec<i64>>(Command::Send { id, topic: &placed, records: &records });
        if round > 0 {
            front.gateways[round % 2].kill();
            front.gateways[round % 2].restart();
        }
        wait_for("the counts", || {
            streams.check_running().unwrap();
            while counts != [(round + 1) * PER_ROUND / CUSTOMERS; CUSTOMERS] {
                let (_, output) = direct.poll(reader).0.pop()?;
                let customer: usize = output.key.unwrap().strip_prefix("customer-").unwrap().parse().unwrap();
                counts[customer] += 1;
                assert_eq!(output.value, Some(counts[customer].to_string()), "{}", streams.log().unwrap());
            }
            Some(())
        });
    }
}
