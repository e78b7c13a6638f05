//! What these tests share: key stores, a topic to read, the fixtures, and the two clients.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use hopline_cluster::{Clients, Settings};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::secured::{ADMIN, Listener, SECRET_MARK, TokenServer};
use testbed::{Answer, Hopline, Record, Scope, Secured, now_ms, send, unique, wait_for};

use super::HOPLINE;

/// librdkafka spends most of its start on timers.
const CASES_AT_ONCE: usize = 4;

pub static RIG: LazyLock<Rig> = LazyLock::new(Rig::new);

pub struct Rig {
    pub secured: &'static Secured,
    /// `placed` holds three orders, and `echo` takes what librdkafka writes.
    pub scope: Scope,
    pub tokens: TokenServer,
    secrets: Vec<String>,
}

impl Rig {
    fn new() -> Rig {
        let secured = Secured::shared();
        secured.shell(include_str!("stores.sh"));
        std::fs::write(secured.dir().join("token"), secured.token(ADMIN.name, 3600)).unwrap();
        let scope = secured.scope(&["placed", "echo"], 1);
        let intake = scope.service("intake");
        for order in 0..3 {
            intake.send(Record::order(order, "placed", 0, now_ms() - 60_000));
        }
        // A password, the start of any JWT, the client credentials in Base64, and a line of each private key.
        let mut secrets = [SECRET_MARK, "eyJhbGci", "YWRtaW46"].map(str::to_owned).to_vec();
        secrets.extend(
            secured.shell("for key in client traditional; do sed -n 12p $key.key; done").lines().map(Into::into),
        );
        Rig { secured, scope, tokens: secured.token_server(3600), secrets }
    }

    pub fn path(&self, name: &str) -> String {
        self.secured.dir().join(name).display().to_string()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// A fixture such as `java/jks`, with its blanks filled in.
    pub fn fixture(&self, name: &str) -> String {
        self.fill(&std::fs::read_to_string(source(&format!("fixtures/{name}.properties"))).unwrap())
    }

    pub fn fill(&self, template: &str) -> String {
        let Some((before, rest)) = template.split_once("{{") else { return template.to_owned() };
        let (blank, after) = rest.split_once("}}").unwrap();
        let value = match blank.split_once(' ').unwrap_or((blank, "")) {
            ("dir", _) => self.secured.dir().display().to_string(),
            ("token-url", _) => self.tokens.url.clone(),
            ("plaintext", _) => self.secured.kafka().bootstrap.clone(),
            ("escaped", file) => self.read(file).trim().replace('\n', r"\n"),
            // As Kafka's manual shows it, which leaves no line ends in the value.
            ("continued", file) => self.read(file).trim().replace('\n', " \\\n    "),
            (name, _) => {
                let listener = Listener::ALL.into_iter().find(|listener| format!("{listener:?}") == name);
                self.secured.address(listener.expect("a known blank")).to_owned()
            }
        };
        format!("{before}{value}{}", self.fill(after))
    }

    /// The program on a new file with `properties`.
    pub fn hopline(&self, properties: impl AsRef<[u8]>) -> Hopline {
        Hopline::new(HOPLINE).with(&["-F", &self.secured.write("client.properties", properties)])
    }

    /// Fails if the run shows a secret.
    #[track_caller]
    pub fn run(&self, hopline: &Hopline, arguments: &[&str]) -> Answer {
        let answer = hopline.run(arguments);
        self.check_no_secret(&answer.stdout);
        self.check_no_secret(&answer.stderr);
        answer
    }

    #[track_caller]
    pub fn check_no_secret(&self, text: &str) {
        for secret in &self.secrets {
            assert!(!text.contains(secret), "{secret} shows in:\n{text}");
        }
    }

    #[track_caller]
    pub fn report(&self, hopline: &Hopline) -> Answer {
        let topic = self.scope.name("placed");
        self.run(hopline, &["report", "topology", "--window", "all", "--format", "json", "--topics", &topic])
    }

    #[track_caller]
    pub fn doctor(&self, hopline: &Hopline, format: &str) -> Answer {
        self.run(hopline, &["doctor", "--for", "report", "--format", format, "--topics", &self.scope.name("placed")])
    }

    #[track_caller]
    pub fn check_reads_the_orders(&self, hopline: &Hopline) {
        self.report(hopline)
            .exits(0)
            .rows()
            .are("producer_service records", &[format!("{} 3", self.scope.name("intake"))]);
    }

    /// A producer and a consumer of `topic`, as hopline makes them.
    pub fn librdkafka(&self, properties: &str, topic: &str) -> Librdkafka {
        let file = self.secured.write("client.properties", properties);
        let settings = Settings::load(None, Some(Path::new(&file)), &[], std::iter::empty()).unwrap();
        self.check_no_secret(&format!("{settings:?}"));
        let clients = Clients::new(&settings).unwrap();
        let producer = clients.create(&[("enable.idempotence", "true"), ("message.timeout.ms", "60000")]).unwrap();
        let consumer: Arc<BaseConsumer> = clients
            .create(&[("group.id", &unique("echo")), ("enable.auto.commit", "false"), ("fetch.wait.max.ms", "100")])
            .unwrap();
        Librdkafka { producer, consumer, topic: topic.to_owned() }
    }
}

pub struct Librdkafka {
    producer: Arc<FutureProducer>,
    consumer: Arc<BaseConsumer>,
    topic: String,
}

impl Librdkafka {
    pub fn first_error(&self) -> Option<RDKafkaErrorCode> {
        let _ = self.consumer.fetch_metadata(Some(&self.topic), Duration::from_millis(100));
        wait_for("an error", || self.consumer.poll(Duration::from_secs(1))?.err()).rdkafka_error_code()
    }

    /// Writes a record, and reads it back. A first call starts the consumer at that record.
    pub fn check_echo(&self) {
        let value = unique("echo");
        let (partition, offset) = send(&self.producer, FutureRecord::<(), _>::to(&self.topic).payload(&value));
        if self.consumer.assignment().unwrap().count() == 0 {
            let mut start = TopicPartitionList::new();
            start.add_partition_offset(&self.topic, partition, Offset::Offset(offset)).unwrap();
            self.consumer.assign(&start).unwrap();
        }
        let echo = wait_for("the record to come back", || {
            let message = self.consumer.poll(Duration::from_secs(1))?;
            // On a busy machine librdkafka can miss the last tenth of a short session, and must then connect again.
            let code = message.as_ref().err().and_then(|error| error.rdkafka_error_code());
            if matches!(code, Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::BrokerTransportFailure)) {
                return None;
            }
            let message = message.expect("a consumer without trouble");
            (message.offset() == offset).then(|| message.payload().unwrap().to_vec())
        });
        assert_eq!(echo, value.as_bytes());
    }
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/security").join(name)
}

/// The names of the fixtures in a folder.
pub fn fixtures(dialect: &str) -> Vec<String> {
    let files = source("fixtures").join(dialect).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut names: Vec<_> = files.map(|file| format!("{dialect}/{}", file.file_stem().unwrap().display())).collect();
    assert_ne!(names.len(), 0);
    names.sort();
    names
}

/// Checks every case on a thread of its name, a few at a time, and then names all that failed.
#[track_caller]
pub fn check_each<T: Send>(cases: impl IntoIterator<Item = (String, T)>, check: impl Fn(T) + Sync) {
    let (mut cases, mut failed) = (cases.into_iter().peekable(), Vec::new());
    while cases.peek().is_some() {
        thread::scope(|scope| {
            let start = |(name, case): (String, T)| {
                (name.clone(), thread::Builder::new().name(name).spawn_scoped(scope, || check(case)).unwrap())
            };
            let running: Vec<_> = cases.by_ref().take(CASES_AT_ONCE).map(start).collect();
            failed.extend(running.into_iter().filter_map(|(name, thread)| thread.join().is_err().then_some(name)));
        });
    }
    assert!(failed.is_empty(), "failed: {failed:#?}");
}
