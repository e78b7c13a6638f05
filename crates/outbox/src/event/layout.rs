//! Which column means what in each layout, and the record that a row makes.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;

use super::{Column, Event, Kind, Record, Router, Row, Source, headers, text};
use crate::{Encoding, Layout};

/// A layout's columns, by name or by position.
#[derive(Clone, Debug, Default)]
pub struct Fields<T> {
    pub row_id: Option<T>,
    pub event_id: Option<T>,
    pub created: Option<T>,
    pub topic: Option<T>,
    pub key: Option<T>,
    pub value: Option<T>,
    partition: Option<T>,
    context: Option<T>,
    /// As the layout has them: one of JSON, two arrays, or one for each header.
    headers: Vec<Option<T>>,
}

pub type Names = Fields<String>;

impl Names {
    pub fn of(layout: Layout, router: &Router) -> Names {
        let name = |name: &str| Some(name.to_owned());
        match layout {
            Layout::Hopline => Fields {
                row_id: name("id"),
                event_id: name("event_id"),
                created: name("created_at"),
                topic: name("topic"),
                key: name("key"),
                value: name("value"),
                partition: name("partition"),
                context: name("trace_context"),
                headers: vec![name("headers")],
            },
            Layout::Goharvest => Fields {
                row_id: name("id"),
                event_id: name("id"),
                created: name("create_time"),
                topic: name("kafka_topic"),
                key: name("kafka_key"),
                value: name("kafka_value"),
                headers: vec![name("kafka_header_keys"), name("kafka_header_values")],
                ..Fields::default()
            },
            Layout::Debezium => Fields {
                row_id: name(&router.id),
                event_id: name(&router.id),
                created: router.timestamp.clone(),
                topic: name(&router.route_by),
                key: name(&router.key),
                value: name(&router.payload),
                partition: router.partition.clone(),
                context: None,
                headers: router.headers.iter().map(|(column, _)| name(column)).collect(),
            },
        }
    }

    /// The columns that a table must have.
    pub fn required(&self, router: &Router) -> Vec<&str> {
        let Fields { row_id, event_id, created, topic, key, value, partition, context, headers } = self;
        let additional = headers.iter().chain([partition]).filter(|_| !router.ignores_missing);
        [row_id, event_id, created, topic, key, value, context]
            .into_iter()
            .chain(additional)
            .flatten()
            .map(|n| &**n)
            .collect()
    }

    fn find(&self, columns: &[Column]) -> Fields<usize> {
        let find = |name: &Option<String>| columns.iter().position(|column| Some(&column.name) == name.as_ref());
        Fields {
            row_id: find(&self.row_id),
            event_id: find(&self.event_id),
            created: find(&self.created),
            topic: find(&self.topic),
            key: find(&self.key),
            value: find(&self.value),
            partition: find(&self.partition),
            context: find(&self.context),
            headers: self.headers.iter().map(find).collect(),
        }
    }
}

/// Turns rows into events. It remembers the last row's columns and topic, which the next mostly shares.
pub struct Decoder {
    pub(super) layout: Layout,
    router: Router,
    pub(super) names: Names,
    columns: Arc<[Column]>,
    at: Fields<usize>,
    missing: Option<String>,
    /// A cell, and the topic that it stands for.
    topic: Option<(String, Arc<str>)>,
}

impl Decoder {
    pub fn new(layout: Layout, router: &Router) -> Decoder {
        let (names, router) = (Names::of(layout, router), router.clone());
        Decoder { layout, router, names, columns: Arc::new([]), at: Fields::default(), missing: None, topic: None }
    }

    /// Fails with a column that the table has lost, since no row would be right without it.
    pub fn row(&mut self, row: Row, source: Option<Source>) -> Result<Event, String> {
        self.learn(&row.columns);
        if let Some(missing) = &self.missing {
            return Err(missing.clone());
        }
        Ok(Event {
            record: self.record(&row),
            id_at: self.at.row_id,
            key_at: self.at.key,
            row,
            is_message: false,
            source,
        })
    }

    pub(super) fn learn(&mut self, columns: &Arc<[Column]>) {
        if !Arc::ptr_eq(columns, &self.columns) {
            let mut required = self.names.required(&self.router).into_iter();
            self.missing = required.find(|name| columns.iter().all(|column| column.name != *name)).map(str::to_owned);
            (self.at, self.columns) = (self.names.find(columns), columns.clone());
        }
    }

    pub(super) fn record(&mut self, row: &Row) -> Result<Record, String> {
        let topic = self.topic(self.at.topic.and_then(|at| row.text(at)).ok_or("it names no topic")?)?;
        let at = &self.at;
        let text = |at: Option<usize>| row.text(at?);
        let bytes = |at: Option<usize>| at.map_or(Ok(None), |at| row.bytes(at));
        let partition = text(at.partition).map(|text| {
            text.parse().ok().filter(|number| *number >= 0).ok_or("its partition is not a number from 0 up")
        });
        let mut record = Record {
            topic,
            partition: partition.transpose()?,
            key: bytes(at.key)?,
            value: bytes(at.value)?,
            id: bytes(at.event_id)?.ok_or("its id is NULL")?,
            headers: Vec::new(),
            timestamp_ms: None,
            created: bytes(at.created)?,
            context: None,
        };
        match self.layout {
            Layout::Hopline => {
                record.headers = text(at.headers[0]).map(headers::from_json).transpose()?.unwrap_or_default();
                match bytes(at.context)? {
                    Some(context) if context.starts_with(b"{") => record.context = Some(context),
                    Some(context) if !context.is_empty() => record.headers.push(("traceparent".into(), Some(context))),
                    _ => {}
                }
            }
            Layout::Goharvest => record.headers = headers::from_arrays(text(at.headers[0]), text(at.headers[1]))?,
            Layout::Debezium => {
                for ((_, name), at) in self.router.headers.iter().zip(&at.headers).filter(|(_, at)| at.is_some()) {
                    record.headers.push((name.clone().into(), bytes(*at)?));
                }
                let timestamp = text(at.created).map(|text| text::epoch_ms(text).filter(|ms| *ms >= 0));
                record.timestamp_ms =
                    timestamp.map(|ms| ms.ok_or("its timestamp is no time since 1970")).transpose()?;
                let kind = |at: Option<usize>| at.map_or(Kind::Text, |at| row.columns[at].kind);
                let is_blank = |value: &Bytes| kind(at.value) == Kind::Text && value.iter().all(|byte| *byte <= b' ');
                let value = record.value.filter(|value| !(self.router.has_tombstones && is_blank(value)));
                record.value = value.map(|value| encode(value, kind(at.value), self.router.value_encoding));
                record.key = record.key.map(|key| encode(key, kind(at.key), self.router.key_encoding));
            }
        }
        Ok(record)
    }

    fn topic(&mut self, cell: &str) -> Result<Arc<str>, String> {
        if let Some((_, topic)) = self.topic.as_ref().filter(|(last, _)| last == cell) {
            return Ok(topic.clone());
        }
        let topic = if self.layout == Layout::Debezium { self.router.topic(cell) } else { cell.to_owned() };
        if !hopline_wire::is_topic_name(&topic) {
            let shown = String::from_iter(topic.chars().take(hopline_wire::TOPIC_NAME_MAX + 1));
            return Err(format!("{shown:?} is no topic name, which is 1 to 249 letters, digits, dots, _ and -"));
        }
        if topic.starts_with(crate::kafka::PREFIX) {
            return Err(format!("{topic} has the name of an outbox's checkpoint topic"));
        }
        Ok(self.topic.insert((cell.to_owned(), topic.into())).1.clone())
    }
}

fn encode(bytes: Bytes, kind: Kind, encoding: Encoding) -> Bytes {
    match (encoding, kind) {
        (Encoding::Raw, _) | (_, Kind::Integer) => bytes,
        (_, Kind::Bytes) => format!("\"{}\"", BASE64_STANDARD.encode(bytes)).into(),
        (_, Kind::Text) => text::json_string(&String::from_utf8_lossy(&bytes)).into(),
    }
}
