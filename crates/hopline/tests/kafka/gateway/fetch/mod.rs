//! Fetch through the gateway. Records are written straight to the brokers, and node N leads partition N - 1.

mod consumers;
mod polls;
mod routes;

use std::time::{Duration, Instant};

use hopline_wire::batches;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FetchRequest, FetchResponse, MetadataRequest};
use testbed::Kafka;
use testbed::raw::{PRODUCE, Raw, error_name, plain, produce_request, text};

/// The last version that names topics, and the one that today's clients send.
const BY_NAME: i16 = 12;
const BY_ID: i16 = 17;
/// A wait that no test should sit out, and the time that tells that it did not.
const LONG_MS: i32 = 40_000;
const SOON: Duration = Duration::from_secs(20);
/// Long enough for the gateway to have parked its own Fetches, as a rule. No test needs that to pass.
const MOMENT: Duration = Duration::from_millis(150);

struct Topic {
    kafka: Kafka,
    name: String,
    /// With the name and the id filled in.
    blank: FetchTopic,
}

impl Topic {
    fn spread(kafka: &Kafka, partitions: usize) -> Topic {
        Topic::named(kafka, &kafka.spread_topic("fetch", partitions))
    }

    fn named(kafka: &Kafka, name: &str) -> Topic {
        let topics = vec![MetadataRequestTopic::default().with_name(Some(text(name)))];
        let request = MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(false);
        let id = Raw::connect(&kafka.node(1)).call(&request, 12).topics[0].topic_id;
        let blank = FetchTopic::default().with_topic(text(name)).with_topic_id(id);
        Topic { kafka: kafka.clone(), name: name.to_owned(), blank }
    }

    /// Adds `count` batches of one record each.
    fn write(&self, partition: i32, count: usize) {
        (0..count).for_each(|_| self.write_batch(partition, plain(1)));
    }

    fn write_batch(&self, partition: i32, batch: Vec<u8>) {
        let mut request = produce_request(&self.name, None, batch);
        request.topic_data[0].partition_data[0].index = partition;
        let answer = self.leader(partition).call(&request, PRODUCE);
        assert_eq!(error_name(answer.responses[0].partition_responses[0].error_code), "None");
    }

    fn leader(&self, partition: i32) -> Raw {
        Raw::connect(&self.kafka.node(self.kafka.partition(&self.name, partition).leader_id.0 as usize))
    }

    /// A long poll of the first partitions, at these offsets.
    fn poll(&self, offsets: &[i64]) -> FetchRequest {
        let partitions = (0..).zip(offsets).map(|(partition, offset)| {
            let entry = FetchPartition::default().with_partition(partition);
            entry.with_fetch_offset(*offset).with_partition_max_bytes(1 << 20)
        });
        let topic = self.blank.clone().with_partitions(partitions.collect());
        FetchRequest::default().with_max_wait_ms(LONG_MS).with_min_bytes(1).with_topics(vec![topic])
    }

    /// The same with no wait.
    fn look(&self, offsets: &[i64]) -> FetchRequest {
        self.poll(offsets).with_max_wait_ms(0)
    }
}

fn offsets(data: &PartitionData) -> Vec<i64> {
    let whole = batches(data.records.as_deref().expect("records that are not null")).map_while(Result::ok);
    whole.flat_map(|batch| batch.base_offset()..=batch.last_offset()).collect()
}

/// For each partition, its offsets and high watermark, as in `3,4/5`, or its error.
fn words(response: &FetchResponse) -> String {
    assert_eq!((error_name(response.error_code).as_str(), response.session_id), ("None", 0));
    let words = response.responses.iter().flat_map(|topic| &topic.partitions).map(|data| match data.error_code {
        0 => format!("{}/{}", Vec::from_iter(offsets(data).iter().map(i64::to_string)).join(","), data.high_watermark),
        code => error_name(code),
    });
    Vec::from_iter(words).join(" ")
}

/// The answer to a long poll, which must not have been sat out.
#[track_caller]
fn soon(raw: &mut Raw, version: i16) -> FetchResponse {
    let start = Instant::now();
    let response = raw.receive::<FetchRequest>(version);
    assert!(start.elapsed() < SOON, "the answer came only when the wait was over");
    response
}

#[track_caller]
fn call(raw: &mut Raw, request: &FetchRequest, version: i16) -> String {
    raw.send(request, version);
    words(&soon(raw, version))
}

/// Sends a long poll that has to wait.
#[track_caller]
fn park(raw: &mut Raw, request: &FetchRequest, version: i16) {
    raw.send(request, version);
    assert!(raw.is_silent_for(MOMENT), "an answer came with nothing to give");
}
