//! A record's headers: its id, its own, and the relay's hop.

use std::num::NonZeroU64;

use hopline_isotope::format::{Context, Hop, STAMP_HEADERS, TraceHeaders, TraceId};
use hopline_wire::HeaderList;
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{Event, Record};

#[derive(Clone, Debug)]
pub struct Stamper {
    pub service: String,
    pub pipeline: String,
    /// Tells this table's numbered events from those of another.
    pub table: String,
}

impl Record {
    /// The id comes first, so that a row's own header of that name still counts.
    #[inline]
    pub fn plain_headers(&self, list: &mut HeaderList) {
        list.clear();
        list.push(b"id", Some(&self.id));
        self.headers.iter().for_each(|(name, value)| list.push(name, value.as_deref()));
    }
}

impl Stamper {
    /// Continues the trace of the row's context or headers, or else starts one.
    pub fn headers(&self, event: &Event, record: &Record, now_ms: i64, list: &mut HeaderList) {
        let given = record.context.iter().map(|json| (STAMP_HEADERS[0].as_bytes(), Some(&json[..])));
        let own = record.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        let trace = self.trace_id(record);
        let context = match TraceHeaders::from_iter(own.clone().chain(given)).context() {
            context if !context.is_none() => context,
            _ => Context::start(trace, event.origin_ms().unwrap_or(now_ms), &self.service, &self.pipeline),
        };
        let hop = Hop { service: (&*self.service).into(), topic: (&*record.topic).into(), time_ms: now_ms };
        let hop_id = NonZeroU64::new(xxh3_64(&trace.0)).unwrap_or(NonZeroU64::MIN);

        list.clear();
        list.push(b"id", Some(&record.id));
        let kept = own.filter(|(name, _)| STAMP_HEADERS.iter().all(|stamp| stamp.as_bytes() != *name));
        kept.for_each(|(name, value)| list.push(name, value));
        context.stamp(&hop, hop_id).iter().for_each(|(name, value)| list.push(name.as_bytes(), Some(value)));
    }

    /// An event id that is a UUID is the trace id. A number may come again after a restore, so its row's time goes in.
    fn trace_id(&self, record: &Record) -> TraceId {
        let numbered = || [self.table.as_bytes(), &record.id, record.created.as_deref().unwrap_or_default()].join(&0);
        TraceId(
            Uuid::try_parse_ascii(&record.id).map_or_else(|_| xxh3_128(&numbered()).to_be_bytes(), Uuid::into_bytes),
        )
    }
}
