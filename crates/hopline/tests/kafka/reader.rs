//! `hopline-cluster` against real brokers and real clients.

mod codecs;
mod endings;
mod groups;
mod transactions;

use std::ops::{ControlFlow, Range};
use std::path::Path;

use hopline_cluster::{Groups, OpenTransaction, Outcome, Plan, ScanOptions, Settings, Source, Visitor};
use hopline_wire::Record;
use rdkafka::producer::{FutureProducer, FutureRecord};
use testbed::{Kafka, send, unique};
use tokio::runtime::Runtime;

/// A source behind blocking calls.
struct Reader {
    source: Source,
    runtime: Runtime,
}

#[derive(Debug, PartialEq)]
struct Row {
    offset: i64,
    key: String,
    value: String,
    outcome: Outcome,
}

/// What a scan of one partition showed, in offset order.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    rows: Vec<Row>,
    lost: Vec<i64>,
    open: Vec<OpenTransaction>,
}

#[derive(Default)]
struct Collector {
    seen: Seen,
    pieces: Vec<Range<i64>>,
    /// Runs at the first record, while the scan waits for its memory.
    meanwhile: Option<Box<dyn FnOnce() + Send>>,
}

impl Visitor for Collector {
    fn piece(&mut self, _: usize, offsets: Range<i64>) {
        self.pieces.push(offsets);
    }

    fn record(&mut self, record: &Record<'_>, outcome: Outcome) -> ControlFlow<()> {
        if let Some(action) = self.meanwhile.take() {
            action();
        }
        let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap().to_vec()).unwrap();
        self.seen.rows.push(Row { offset: record.offset, key: text(record.key), value: text(record.value), outcome });
        ControlFlow::Continue(())
    }

    fn lost(&mut self, offsets: Range<i64>) {
        self.seen.lost.extend(offsets);
    }
}

impl Reader {
    fn of(kafka: &Kafka) -> Self {
        let settings = Settings::load(Some(&kafka.bootstrap), None, &[], std::iter::empty());
        let runtime = Runtime::new().unwrap();
        let source = runtime.block_on(Source::connect(&settings.unwrap())).unwrap();
        Self { source, runtime }
    }

    /// The files of partition 0 on the first broker.
    fn of_files(kafka: &Kafka, topic: &str) -> Self {
        Self {
            source: Source::open(&kafka.log_dir(1).join(format!("{topic}-0"))).unwrap(),
            runtime: Runtime::new().unwrap(),
        }
    }

    fn groups(&self, topic: &str) -> Groups {
        self.runtime.block_on(self.source.groups(&[topic.to_owned()])).unwrap()
    }

    fn plan(&self, topic: &str, since_ms: Option<i64>) -> Plan {
        self.runtime.block_on(self.source.plan(&[topic.to_owned()], since_ms)).unwrap()
    }

    fn read(&self, topic: &str) -> Seen {
        self.scan(&self.plan(topic, None))
    }

    fn scan(&self, plan: &Plan) -> Seen {
        self.scan_with(plan, ScanOptions::default(), Collector::default())
    }

    /// With so little memory that most fetches come after `action`.
    fn scan_during(&self, plan: &Plan, action: impl FnOnce() + Send + 'static) -> Seen {
        let options = ScanOptions { memory_bytes: 0, ..ScanOptions::default() };
        let collector = Collector { meanwhile: Some(Box::new(action)), ..Collector::default() };
        self.scan_with(plan, options, collector)
    }

    /// Checks that there was no problem, and that the pieces tile the plan's one span.
    fn scan_with(&self, plan: &Plan, options: ScanOptions, collector: Collector) -> Seen {
        let scan = self.source.scan(plan, options, vec![collector]);
        let mut scan = self.runtime.block_on(scan).unwrap();
        assert_eq!([&plan.problems[..], &scan.problems].concat(), []);
        let Collector { mut seen, pieces, .. } = scan.visitors.remove(0);
        let mut tiled: Vec<_> = pieces.into_iter().flatten().collect();
        tiled.sort();
        assert_eq!(tiled, Vec::from_iter(plan.spans[0].start..plan.spans[0].end));
        seen.rows.sort_by_key(|row| row.offset);
        seen.lost.sort();
        seen.open = scan.open;
        seen
    }
}

impl Seen {
    fn offsets(&self) -> Vec<i64> {
        self.rows.iter().map(|row| row.offset).collect()
    }
}

/// A new topic of one partition.
fn topic(kafka: &Kafka, settings: &[(&str, &str)]) -> String {
    let topic = unique("reader");
    kafka.create_topics(&[&topic], 1, settings);
    topic
}

/// Writes a batch of one record, and returns its offset.
fn put(producer: &FutureProducer, topic: &str, key: &str, value: &str) -> i64 {
    send(producer, FutureRecord::to(topic).key(key).payload(value)).1
}

fn java_client(kafka: &Kafka, arguments: &[&str]) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/reader/Client.java");
    kafka.run_java(&source, arguments)
}
