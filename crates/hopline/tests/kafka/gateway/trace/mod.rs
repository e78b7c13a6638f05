//! `--trace`. What reached a topic is read from the brokers themselves, by librdkafka.

mod journeys;
mod markers;
mod sizes;
mod stamps;

use hopline_isotope::format::{Reading, STAMP_HEADERS, TraceHeaders};
use rdkafka::consumer::Consumer;
use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::raw::Raw;
use testbed::{Gateway, Kafka, PATIENCE, View, unique};

use super::{hopline, start};

struct Rig {
    kafka: Kafka,
    gateway: Gateway,
    /// It exists only after [`Rig::init`].
    marker_topic: String,
}

impl Rig {
    fn start(view: View, arguments: &[&str]) -> Rig {
        let (kafka, marker_topic) = (Kafka::shared(), unique("markers"));
        let gateway = start(&kafka, view, &[&["--trace", "--marker-topic", &marker_topic], arguments].concat());
        Rig { kafka, gateway, marker_topic }
    }

    /// Gives what it printed.
    fn init(&self) -> String {
        let init = ["gateway", "init", "-b", &self.kafka.bootstrap, "--marker-topic", &self.marker_topic];
        hopline().with(&["--partitions", "1"]).run(&init).exits(0).stdout
    }

    /// Of one partition, which the gateway can reach.
    fn topic(&self, settings: &[(&str, &str)]) -> String {
        let topic = unique("traced");
        self.kafka.create_topics(&[&topic], 1, settings);
        self.raw().await_leader(&topic, 1);
        topic
    }

    fn raw(&self) -> Raw {
        Raw::connect(self.gateway.kafka())
    }

    fn records(&self, outcome: &str) -> u64 {
        self.gateway.metric("hopline_gateway_trace_records_total", &[&format!("outcome=\"{outcome}\"")]) as u64
    }

    fn markers(&self, outcome: &str) -> u64 {
        self.gateway.metric("hopline_gateway_markers_total", &[&format!("outcome=\"{outcome}\"")]) as u64
    }
}

/// The first `count` records of partition 0, with their checksums verified.
fn read(kafka: &Kafka, topic: &str, count: usize, settings: &[(&str, &str)]) -> Vec<OwnedMessage> {
    let consumer = kafka.consumer(topic, &[&[("check.crcs", "true")], settings].concat());
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    (0..count).map(|_| consumer.poll(PATIENCE).expect("a record").unwrap().detach()).collect()
}

fn headers(record: &OwnedMessage) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
    record.headers().into_iter().flat_map(Headers::iter).map(|header| (header.key, header.value))
}

fn own_headers(record: &OwnedMessage) -> Vec<(&str, Option<&[u8]>)> {
    headers(record).filter(|(name, _)| !STAMP_HEADERS.contains(name)).collect()
}

fn reading(record: &OwnedMessage) -> Reading<'_> {
    let (reading, faults) = headers(record).collect::<TraceHeaders<'_>>().read();
    assert_eq!(faults.iter().count(), 0, "{record:?}");
    reading
}

/// The services of its hops, or what else it is.
fn hops(record: &OwnedMessage) -> String {
    match reading(record) {
        Reading::Stamp(stamp) => Vec::from_iter(stamp.hops.iter().map(|hop| &*hop.service)).join(" "),
        other => format!("{other:?}"),
    }
}
