mod properties;
mod reading;
mod relaying;
mod writing;

use std::num::NonZeroU64;

use super::*;

const VECTOR: &str = r#"{"t":"AZ69OS8OeG+9zufGfF2sbw==","o":1781291101966,"s":"order-intake-service","p":"order","h":[{"s":"order-intake-service","t":"orders.placed","m":1781291101966}],"x":false}"#;
const VECTOR_ID: &str = "019ebd392f0e786fbdcee7c67c5dac6f";
const VECTOR_MS: i64 = 1_781_291_101_966;

/// A record, as far as its headers go.
#[derive(Clone, Debug, Default)]
struct Record(Vec<(&'static str, Option<Vec<u8>>)>);

impl Record {
    fn of(headers: Vec<Header>) -> Record {
        Record(headers.into_iter().map(|(name, value)| (name, Some(value))).collect())
    }

    fn sent(context: &Context, service: &str, topic: &str, time_ms: i64, hop_id: u64) -> Record {
        let hop = Hop { service: service.into(), topic: topic.into(), time_ms };
        Record::of(context.stamp(&hop, id(hop_id)))
    }

    /// The published test vector, with hop id 1.
    fn vector() -> Record {
        let context = Context::start(VECTOR_ID.parse().unwrap(), VECTOR_MS, "order-intake-service", "order");
        Record::sent(&context, "order-intake-service", "orders.placed", VECTOR_MS, 1)
    }

    /// The first record of the trace whose id repeats `byte`.
    fn origin(byte: u8) -> Record {
        Record::sent(&Context::start(TraceId([byte; 16]), 5, "intake", "orders"), "intake", "placed", 5, byte.into())
    }

    fn json(json: &str) -> Record {
        Record::default().with("x-isotope", json)
    }

    /// The next hop, whose id and time are both `n`.
    fn then(&self, n: u64) -> Record {
        Record::sent(&self.context(), "rust", "next", n as i64, n)
    }

    /// The next hop by a Java service that forwards every header, so that the extension goes stale.
    fn then_java(&self, n: u64) -> Record {
        let mut next = self.then(n).without("x-isotope-ext");
        next.0.extend(self.0.iter().filter(|(name, _)| *name == "x-isotope-ext").cloned());
        next
    }

    fn without(mut self, name: &str) -> Record {
        self.0.retain(|(own, _)| *own != name);
        self
    }

    fn with(self, name: &'static str, value: impl AsRef<[u8]>) -> Record {
        self.without(name).and(name, Some(value.as_ref()))
    }

    fn and(mut self, name: &'static str, value: Option<&[u8]>) -> Record {
        self.0.push((name, value.map(Vec::from)));
        self
    }

    fn text(&self, name: &str) -> &str {
        let (_, value) = self.0.iter().rfind(|(own, _)| *own == name).unwrap();
        str::from_utf8(value.as_ref().unwrap()).unwrap()
    }

    fn lines(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| format!("{name}: {}", self.text(name))).collect()
    }

    fn headers(&self) -> TraceHeaders<'_> {
        self.0.iter().map(|(name, value)| (name, value.as_deref())).collect()
    }

    fn context(&self) -> Context {
        self.headers().context()
    }

    fn reading(&self) -> Reading<'_> {
        self.headers().read().0
    }

    fn faults(&self) -> Vec<Fault> {
        self.headers().read().1.iter().collect()
    }

    #[track_caller]
    fn stamp(&self) -> Stamp<'_> {
        match self.reading() {
            Reading::Stamp(stamp) => stamp,
            other => panic!("not a stamp: {other:?}"),
        }
    }
}

fn id(number: u64) -> NonZeroU64 {
    NonZeroU64::new(number).unwrap()
}

fn consume<'a>(topic: &'a str, group: &'a str) -> Consume<'a> {
    let position = Position { topic: topic.into(), partition: 2, offset: 41 };
    Consume { service: "ship", position, group: Some(group), fetched_only: false }
}
