//! A seeded pipeline with every fault that shows without consumer groups, and the routes that describe it.

use std::ops::Range;

use hopline_isotope::format::{Consume, Hop, MARKER_TOPIC, Position, TraceHeaders};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use testbed::{Record, Scope, Service};

pub const PARTITIONS: i32 = 3;
pub const TOPICS: [&str; 13] = [
    "placed",
    "placed-retry",
    "dlq",
    "enriched",
    "shipped",
    "flagged",
    "billed.v1",
    "rekeyed",
    "batched",
    "rows",
    "loaded",
    "rows-dlq",
    "synced",
];
/// A name that would break SQL, JSON, a script's statements or a pattern, if it were not kept as text.
pub const SHIP: &str = "sh'ip.`v2`;\n\n\"${x}\" -- é🚚\\u0027%s";

const ORDER_EVERY_MS: i64 = 1_100;
const BAD_VALUES: [Option<&[u8]>; 9] = [
    None,
    Some(b""),
    Some(b"abc"),
    Some(b"null"),
    Some(b"\xff\xfe"),
    Some(b"-9223372036854775809"),
    Some(b"2;t=0"),
    Some(br#"{"t":"AZ69OS8OeG+9zufGfF2sbw==","s":"\ud800"}"#),
    Some(br#"{"t":"AZ69","h":[[]]}"#),
];

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Healthy,
    /// As the Java library writes: no extension, on records or markers.
    Java,
    Skewed,
    Split,
    Duplicated,
    AbortedFirst,
    Dropped,
    Unread,
    DeadLettered,
    CopiedToDeadLetters,
    Stripped,
    Retried,
    ParkedForRetry,
    BareDeadLetter,
    BadHeader,
    BinaryKey,
    /// Its output comes only with [`Pipeline::catch_up`].
    Delayed,
}

const FATES: [Fate; 17] = {
    use Fate::*;
    [
        Healthy,
        Java,
        Skewed,
        Split,
        Duplicated,
        AbortedFirst,
        Dropped,
        Unread,
        DeadLettered,
        CopiedToDeadLetters,
        Stripped,
        Retried,
        ParkedForRetry,
        BareDeadLetter,
        BadHeader,
        BinaryKey,
        Delayed,
    ]
};

pub struct Pipeline {
    scope: Scope,
    start_ms: i64,
    random: StdRng,
    writer: Service,
    aborter: Service,
    /// Placed records that `enrich` has marked, and not yet answered.
    pub delayed: Vec<Record>,
    batch: Vec<Record>,
}

/// As hopline.toml.
pub fn config(scope: &Scope) -> String {
    let routes = [
        format!("orders: @placed > @enrich > @enriched|@dlq! > {} > @shipped > @notify", json!(scope.name(SHIP))),
        "@enriched > @fraud? > @flagged".to_owned(),
        "@placed > @bill > @billed.v1".to_owned(),
        "@shipped > @rekey > @rekeyed".to_owned(),
        "@billed.v1 > @batch > @batched".to_owned(),
        "@flagged > @sync > @synced".to_owned(),
        "legacy: @rows > @load > @loaded|@rows-dlq!".to_owned(),
    ];
    let correlate =
        "\"@rows\" = \"key\"\n\"@loaded\" = \"json:/id\"\n\"@flagged\" = \"key\"\n\"@synced\" = \"header:id\"";
    format!("routes = {}\ndeadline = \"5s\"\n[correlate]\n{correlate}\n", json!(routes)).replace('@', &scope.name(""))
}

impl Pipeline {
    pub fn new(scope: &Scope, start_ms: i64, seed: u64) -> Pipeline {
        let (writer, aborter) = (scope.service("intake"), scope.service("enrich").transactional("enrich-1"));
        let random = StdRng::seed_from_u64(seed);
        Pipeline { scope: scope.clone(), start_ms, random, writer, aborter, delayed: Vec::new(), batch: Vec::new() }
    }

    /// Every fate comes once in as many orders as there are fates, and the rest is left to the seed.
    pub fn place(&mut self, orders: Range<usize>) {
        for order in orders {
            let fate =
                if order % 3 == 0 { *FATES.choose(&mut self.random).unwrap() } else { FATES[order % FATES.len()] };
            let time_ms = self.start_ms + order as i64 * ORDER_EVERY_MS;
            let mut record = Record::order(order, "placed", self.random.random_range(0..PARTITIONS), time_ms);
            if fate == Fate::BinaryKey {
                record.key = [&[0, 0xff][..], &order.to_be_bytes()].concat();
            }
            let placed = self.send("intake", record, fate);
            self.bill(&placed);
            self.enrich(placed, fate);
            self.load(order, time_ms);
        }
    }

    pub fn catch_up(&mut self) {
        for placed in std::mem::take(&mut self.delayed) {
            let enriched = self.forward("enrich", &placed, "enriched", Fate::Healthy);
            self.ship(&enriched, Fate::Healthy);
        }
    }

    fn enrich(&mut self, placed: Record, fate: Fate) {
        if fate != Fate::Unread {
            self.mark("enrich", &placed, fate);
        }
        let copy = |topic| placed.onto(topic, 30);
        let outputs = match fate {
            Fate::Dropped | Fate::Unread => vec![],
            Fate::Delayed => return self.delayed.push(placed),
            Fate::DeadLettered => return drop(self.forward("enrich", &placed, "dlq", fate)),
            Fate::CopiedToDeadLetters => return drop(self.writer.send_as_is(copy("dlq"))),
            Fate::BareDeadLetter => return drop(self.writer.send_as_is(copy("dlq").bare())),
            Fate::Stripped => return drop(self.writer.send_as_is(copy("enriched").bare())),
            Fate::ParkedForRetry => return drop(self.writer.send_as_is(copy("placed-retry"))),
            Fate::Retried => {
                let retry = self.writer.send_as_is(copy("placed-retry"));
                vec![self.forward("enrich", &retry, "enriched", fate)]
            }
            Fate::Split => {
                let line = |number| Record { value: format!("line {number}"), ..placed.clone() };
                Vec::from_iter((1..=3).map(|number| self.forward("enrich", &line(number), "enriched", fate)))
            }
            Fate::Duplicated => {
                let first = self.send("enrich", copy("enriched"), fate);
                self.send("enrich", placed.onto("enriched", 900), fate);
                vec![first]
            }
            Fate::AbortedFirst => {
                self.aborter.begin();
                self.aborter.send(Record { value: "never".to_owned(), ..copy("enriched") });
                self.aborter.abort();
                vec![self.forward("enrich", &placed, "enriched", fate)]
            }
            Fate::Skewed => vec![self.send("enrich", placed.onto("enriched", -2_500), fate)],
            _ => vec![self.forward("enrich", &placed, "enriched", fate)],
        };
        for enriched in outputs {
            self.check_for_fraud(&enriched, fate);
            self.ship(&enriched, fate);
        }
    }

    fn ship(&mut self, enriched: &Record, fate: Fate) {
        self.mark(SHIP, enriched, fate);
        if self.random.random_ratio(1, 10) {
            return;
        }
        let shipped = self.forward(SHIP, enriched, "shipped", fate);
        if self.random.random_ratio(9, 10) {
            self.mark("notify", &shipped, fate);
        }
        // It passes on neither headers nor keys.
        self.mark("rekey", &shipped, fate);
        self.writer.send_as_is(Record { key: b"other".into(), ..shipped.onto("rekeyed", 5).bare() });
    }

    /// A filter, behind which a service loses the headers but keeps an id.
    fn check_for_fraud(&mut self, enriched: &Record, fate: Fate) {
        self.mark("fraud", enriched, fate);
        if fate != Fate::Split && self.random.random_ratio(1, 3) {
            let flagged = self.forward("fraud", enriched, "flagged", Fate::Healthy);
            if self.random.random_ratio(3, 4) {
                let headers = vec![("id".to_owned(), Some(flagged.key.clone()))];
                self.writer.send_as_is(Record { key: Vec::new(), headers, ..flagged.onto("synced", 70) });
            }
        }
    }

    /// These two write no markers, and the second joins three traces in each output.
    fn bill(&mut self, placed: &Record) {
        if self.random.random_ratio(1, 12) {
            return;
        }
        let billed = self.forward("bill", placed, "billed.v1", Fate::Healthy);
        self.batch.push(billed.clone());
        if self.batch.len() == 3 {
            let mut context = headers(&billed).context();
            self.batch.drain(..).take(2).for_each(|input| context.link(&headers(&input).context()));
            let output = billed.onto("batched", 40);
            let (service, topic) = (self.scope.name("batch").into(), self.scope.name("batched").into());
            let stamp = context.stamp(&Hop { service, topic, time_ms: output.time_ms }, self.random.random());
            self.writer.send_as_is(Record { headers: owned(stamp), ..output });
        }
    }

    /// No headers at all. An id comes twice, and is sometimes answered once, never, or by a dead letter.
    fn load(&mut self, order: usize, time_ms: i64) {
        let id = format!("row-{}", order / 2);
        let row = Record { key: id.clone().into(), ..Record::order(order, "rows", order as i32 % PARTITIONS, time_ms) };
        let row = self.writer.send_as_is(row);
        let answer = match self.random.random_range(0..8) {
            0 => return,
            1 => row.onto("rows-dlq", 15),
            _ => Record { key: Vec::new(), value: json!({"id": id}).to_string(), ..row.onto("loaded", 25) },
        };
        self.writer.send_as_is(answer);
    }

    fn forward(&mut self, service: &str, input: &Record, topic: &str, fate: Fate) -> Record {
        let delay_ms = if self.random.random_ratio(1, 8) {
            self.random.random_range(1_000..40_000)
        } else {
            self.random.random_range(20..400)
        };
        self.send(service, input.onto(topic, delay_ms), fate)
    }

    fn send(&mut self, service: &str, record: Record, fate: Fate) -> Record {
        let context = headers(&record).context();
        if context.is_none() {
            return self.write(self.writer.stamp(record), fate);
        }
        let (service, topic) = (self.scope.name(service).into(), self.scope.name(&record.topic).into());
        let stamp = context.stamp(&Hop { service, topic, time_ms: record.time_ms }, self.random.random());
        self.write(Record { headers: owned(stamp), ..record }, fate)
    }

    /// Markers name no group, so that `report` has no more to go by than Flink.
    fn mark(&mut self, service: &str, input: &Record, fate: Fate) {
        let position =
            Position { topic: self.scope.name(&input.topic).into(), partition: input.partition, offset: input.offset };
        let consume = Consume { service: &self.scope.name(service), position, group: None, fetched_only: false };
        let headers = owned(headers(input).marker(&consume).expect("a traced input"));
        let marker =
            Record { partition: 0, key: Vec::new(), value: String::new(), headers, ..input.onto(MARKER_TOPIC, 9) };
        self.write(marker, if fate == Fate::Java { fate } else { Fate::Healthy });
    }

    /// Returns the record as it was meant, whatever became of its headers.
    fn write(&mut self, record: Record, fate: Fate) -> Record {
        let mut written = record.clone();
        if fate == Fate::Java {
            written.headers.retain(|(name, _)| name != "x-isotope-ext");
        }
        if fate == Fate::BadHeader {
            let spoilt = if self.random.random() { 0 } else { self.random.random_range(0..written.headers.len()) };
            written.headers[spoilt].1 = BAD_VALUES.choose(&mut self.random).unwrap().map(<[u8]>::to_vec);
        }
        Record { offset: self.writer.send_as_is(written).offset, ..record }
    }
}

fn headers(record: &Record) -> TraceHeaders<'_> {
    record.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())).collect()
}

fn owned(headers: Vec<(&'static str, Vec<u8>)>) -> Vec<(String, Option<Vec<u8>>)> {
    headers.into_iter().map(|(name, value)| (name.to_owned(), Some(value))).collect()
}
