//! librdkafka and Java clients of a running cluster.

use std::path::Path;
use std::time::Duration;

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::ToBytes;
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::{Kafka, java, output, wait_for};

/// The timeout of a single call: long, because a busy machine is not a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

impl Kafka {
    /// Settings that reach this cluster, followed by `settings`.
    pub fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.bootstrap).set("retry.backoff.ms", "20");
        for (key, value) in settings {
            config.set(*key, *value);
        }
        config
    }

    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config(&[]).create().expect("admin client")
    }

    /// Creates a topic with a replica on every broker, and waits until it can be used.
    pub fn create_topic(&self, name: &str, partitions: i32) {
        self.create_topics(&[name], partitions, &[]);
    }

    /// As [`Kafka::create_topic`], for several topics with the same `settings`.
    pub fn create_topics(&self, names: &[&str], partitions: i32, settings: &[(&str, &str)]) {
        let admin = self.admin();
        let replicas = self.brokers() as i32;
        let options = patiently();
        for name in names {
            let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(replicas));
            topic.config = settings.to_vec();
            wait_for("every broker to join", || {
                match block_on(admin.create_topics([&topic], &options)).expect("CreateTopics").remove(0) {
                    Ok(_) => Some(()),
                    Err((_, RDKafkaErrorCode::InvalidReplicationFactor)) => None,
                    Err(error) => panic!("cannot create a topic: {error:?}"),
                }
            });
        }
        self.wait_for_leaders(names, partitions);
    }

    /// Gives a topic `partitions` in all, and waits until they can be used.
    pub fn grow_topic(&self, name: &str, partitions: i32) {
        let growth = NewPartitions::new(name, partitions as usize);
        let mut results = block_on(self.admin().create_partitions([&growth], &patiently())).expect("CreatePartitions");
        results.remove(0).expect("more partitions");
        self.wait_for_leaders(&[name], partitions);
    }

    pub fn delete_topic(&self, name: &str) {
        let mut results = block_on(self.admin().delete_topics(&[name], &patiently())).expect("DeleteTopics");
        results.remove(0).expect("a topic to delete");
        for node in 1..=self.brokers() {
            let replica = self.log_dir(node).join(format!("{name}-0"));
            wait_for("every broker to delete the topic", || (!replica.exists()).then_some(()));
        }
    }

    fn wait_for_leaders(&self, names: &[&str], partitions: i32) {
        wait_for("every partition's leader", || {
            // A new client each time: one that asked a broker too early may keep that answer for minutes.
            let client: BaseConsumer = self.config(&[]).create().expect("consumer");
            let is_led = |name, partition| client.fetch_watermarks(name, partition, Duration::from_secs(2)).is_ok();
            names.iter().all(|name| (0..partitions).all(|partition| is_led(name, partition))).then_some(())
        });
    }

    /// An idempotent producer that does not linger.
    pub fn producer(&self, settings: &[(&str, &str)]) -> FutureProducer {
        let defaults = [("enable.idempotence", "true"), ("linger.ms", "0")];
        self.config(&[&defaults, settings].concat()).create().expect("producer")
    }

    /// A producer that is ready to begin a transaction, which may then stay open for 15 minutes.
    pub fn transactional_producer(&self, transactional_id: &str) -> FutureProducer {
        self.transactional_producer_with(transactional_id, &[])
    }

    pub fn transactional_producer_with(&self, id: &str, settings: &[(&str, &str)]) -> FutureProducer {
        let defaults = [("transactional.id", id), ("transaction.timeout.ms", "900000")];
        let producer = self.producer(&[&defaults, settings].concat());
        producer.init_transactions(PATIENCE).expect("init_transactions");
        producer
    }

    /// A consumer that starts at the beginning and commits only when told to.
    pub fn consumer(&self, group: &str, settings: &[(&str, &str)]) -> BaseConsumer {
        let defaults = [
            ("group.id", group),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "100"),
        ];
        self.config(&[&defaults, settings].concat()).create().expect("consumer")
    }

    /// Commits `(topic, partition, offset)`s for a group without joining it, as a simple group's client does.
    pub fn commit(&self, group: &str, offsets: &[(&str, i32, i64)]) {
        let mut list = TopicPartitionList::new();
        for (topic, partition, offset) in offsets {
            list.add_partition_offset(topic, *partition, Offset::Offset(*offset)).expect("offset");
        }
        let consumer = self.consumer(group, &[]);
        wait_for("a commit", || consumer.commit(&list, CommitMode::Sync).ok());
    }

    /// Makes a group that has had a member, which committed the start of partition 0 and left.
    pub fn commit_as_member(&self, group: &str, topic: &str) {
        let (consumer, mut start) = (self.consumer(group, &[]), TopicPartitionList::new());
        start.add_partition_offset(topic, 0, Offset::Offset(0)).expect("offset");
        consumer.subscribe(&[topic]).expect("a subscription");
        wait_for("a record", || consumer.poll(Duration::from_millis(100))?.ok().map(drop));
        consumer.commit(&start, CommitMode::Sync).expect("a commit");
    }

    /// What a group has committed on a partition.
    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        let consumer = self.consumer(group, &[("isolation.level", "read_uncommitted")]);
        let list = wait_for("committed offsets", || consumer.committed_offsets(list.clone(), PATIENCE).ok());
        match list.elements()[0].offset() {
            Offset::Offset(offset) => Some(offset),
            _ => None,
        }
    }

    /// A partition's log start offset and high watermark.
    pub fn watermarks(&self, topic: &str, partition: i32) -> (i64, i64) {
        let client: BaseConsumer = self.config(&[("isolation.level", "read_uncommitted")]).create().expect("consumer");
        wait_for("watermarks", || client.fetch_watermarks(topic, partition, PATIENCE).ok())
    }

    /// Deletes a partition's records before `offset`, as retention would.
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).expect("offset");
        block_on(self.admin().delete_records(&list, &patiently())).expect("DeleteRecords");
        assert_eq!(self.watermarks(topic, partition).0, offset, "log start of {topic}-{partition}");
    }

    /// Runs a one-file Java program to its end and returns its stdout. Its first argument is the bootstrap address.
    pub fn run_java(&self, source: &Path, arguments: &[&str]) -> String {
        java()
            .and_then(|mut java| output(java.arg(source).arg(&self.bootstrap).args(arguments)))
            .unwrap_or_else(|error| panic!("{error:#}"))
    }
}

fn patiently() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

/// Sends a record, waits for the broker's answer, and returns the partition and offset. Needs no async runtime.
pub fn send<K, V>(producer: &FutureProducer, record: FutureRecord<'_, K, V>) -> (i32, i64)
where
    K: ToBytes + ?Sized,
    V: ToBytes + ?Sized,
{
    delivered(producer.send_result(record).map_err(|(error, _)| error).expect("room in the producer's queue"))
}

pub(crate) fn delivered(pending: DeliveryFuture) -> (i32, i64) {
    let delivery = block_on(pending).expect("the producer lives").map_err(|(error, _)| error).expect("delivery");
    (delivery.partition, delivery.offset)
}
