//! One test's corner of a shared cluster.

use hopline_isotope::format::MARKER_TOPIC;
use rdkafka::producer::{FutureProducer, Producer};

use crate::{Hopline, Kafka, PATIENCE, Service, unique};

/// Gives topics, groups and services a prefix of their own, so that tests can call them `placed` and `enrich`.
#[derive(Clone)]
pub struct Scope {
    pub kafka: Kafka,
    prefix: String,
    pub(crate) markers: FutureProducer,
}

impl Scope {
    /// A fresh scope on the shared cluster, with `topics` of `partitions` each.
    pub fn new(topics: &[&str], partitions: i32) -> Scope {
        let scope = Scope::with_prefix(Kafka::shared(), &format!("{}-", unique("t")));
        scope.create(topics, partitions, &[]);
        scope
    }

    pub fn with_prefix(kafka: Kafka, prefix: &str) -> Scope {
        let markers = kafka.producer(&[("linger.ms", "1000"), ("compression.type", "zstd")]);
        Scope { kafka, prefix: prefix.to_owned(), markers }
    }

    /// The name on the cluster.
    pub fn name(&self, short: &str) -> String {
        format!("{}{short}", self.prefix)
    }

    pub(crate) fn short<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.prefix).expect("a name of this scope")
    }

    pub fn create(&self, topics: &[&str], partitions: i32, settings: &[(&str, &str)]) {
        let names: Vec<_> = topics.iter().map(|topic| self.name(topic)).collect();
        self.kafka.create_topics(&names.iter().map(String::as_str).collect::<Vec<_>>(), partitions, settings);
    }

    /// Creates the topic that [`Service::mark`] writes to.
    pub fn with_markers(self) -> Scope {
        self.create(&[MARKER_TOPIC], 1, &[]);
        self
    }

    /// Waits until the brokers have every marker.
    pub fn flush_markers(&self) {
        self.markers.flush(PATIENCE).expect("markers are delivered");
    }

    /// A traced service that is not transactional and reads nothing yet.
    pub fn service(&self, name: &str) -> Service {
        Service::new(self.clone(), name)
    }

    /// The program on this scope's brokers. `@` in its arguments stands for the prefix.
    pub fn on_brokers(&self, program: &str) -> Hopline {
        self.hopline(program).with(&["-b", &self.kafka.bootstrap])
    }

    /// The program on the files of the first broker, which has a replica of every partition.
    pub fn on_files(&self, program: &str) -> Hopline {
        self.hopline(program).with(&["--log-dir", &self.kafka.log_dir(1).to_string_lossy()])
    }

    fn hopline(&self, program: &str) -> Hopline {
        Hopline::new(program).prefixed(&self.prefix).with(&["--marker-topic", &self.name(MARKER_TOPIC)])
    }
}
