//! Every rdkafka client of the demo is made here. They log through the `log` crate, which hopline does not print.

use std::sync::Arc;
use std::time::Duration;

use hopline_cluster::{Native, Settings};
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaResult;
use rdkafka::producer::FutureProducer;

/// The timeout of one call to the cluster.
pub const PATIENCE: Duration = Duration::from_secs(20);

pub type Admin = Arc<AdminClient<DefaultClientContext>>;

pub struct Clients(hopline_cluster::Clients);

impl Clients {
    pub fn new(settings: &Settings) -> KafkaResult<Clients> {
        hopline_cluster::Clients::new(settings).map(Clients)
    }

    pub fn admin(&self) -> KafkaResult<Admin> {
        self.create("admin", &[])
    }

    pub fn producer(&self, service: &str) -> KafkaResult<Arc<FutureProducer>> {
        self.create(service, &[("enable.idempotence", "true"), ("linger.ms", "0")])
    }

    pub fn marker_producer(&self) -> KafkaResult<Arc<FutureProducer>> {
        self.create("markers", &[("enable.idempotence", "true"), ("linger.ms", "200")])
    }

    pub fn transactional_producer(
        &self,
        service: &str,
        id: &str,
        timeout: Duration,
    ) -> KafkaResult<Arc<FutureProducer>> {
        let timeout_ms = timeout.as_millis().to_string();
        self.create(service, &[("transactional.id", id), ("transaction.timeout.ms", &timeout_ms), ("linger.ms", "0")])
    }

    /// It commits only the offsets that its service stores.
    pub fn consumer(&self, service: &str, group: &str) -> KafkaResult<Arc<BaseConsumer>> {
        let settings = [
            ("group.id", group),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.offset.store", "false"),
            ("auto.commit.interval.ms", "500"),
            ("session.timeout.ms", "10000"),
            ("queued.max.messages.kbytes", "4096"),
        ];
        self.create(service, &settings)
    }

    fn create<T: FromClientConfig + Native>(&self, service: &str, settings: &[(&str, &str)]) -> KafkaResult<Arc<T>> {
        let id = format!("hopline-demo-{service}");
        let common = [
            ("client.id", id.as_str()),
            // Or a client that outlives the clean-up would bring a topic back.
            ("allow.auto.create.topics", "false"),
            // A broker may not know a new topic yet, and its answer would hold for minutes.
            ("topic.metadata.refresh.interval.ms", "5000"),
            ("enable.metrics.push", "false"),
            ("retry.backoff.ms", "20"),
        ];
        self.0.create(&[&common, settings].concat())
    }
}
