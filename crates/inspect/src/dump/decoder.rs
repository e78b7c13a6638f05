//! What a record's line says of its key and value.

use hopline_wire::{Stored, Value};

use super::coordinator::Coordinator;
use super::metadata::Metadata;
use super::segment::Entry;
use super::text::{Piece, put};
use super::{Release, Stop, old_forms};

#[derive(Clone, Debug)]
pub enum Decoder {
    Classes {
        key: Class,
        value: Class,
    },
    Offsets,
    TransactionLog,
    ClusterMetadata,
    ShareGroupState,
    /// Fails with this reason at the first log, where Kafka fails to load a class.
    Refused(String),
}

/// Kafka's built-in decoder classes.
#[derive(Clone, Copy, Debug, Default)]
pub enum Class {
    #[default]
    String,
    Integer,
    Long,
}

impl Class {
    pub fn named(name: &str) -> Result<Self, String> {
        match name.rsplit_once('.') {
            Some(("org.apache.kafka.tools.api" | "kafka.serializer", short)) => match short {
                "StringDecoder" => Some(Self::String),
                "IntegerDecoder" => Some(Self::Integer),
                "LongDecoder" => Some(Self::Long),
                _ => None,
            },
            _ => None,
        }
        .ok_or_else(|| {
            format!(
                "Failed to load decoder class {name}: hopline runs no JVM classes. It has \
                 org.apache.kafka.tools.api.StringDecoder, IntegerDecoder and LongDecoder."
            )
        })
    }

    #[inline]
    fn decode(self, bytes: Option<&[u8]>, offset: i64) -> Result<Option<Shown<'_>>, Stop> {
        let Some(bytes) = bytes else { return Ok(None) };
        let number = match self {
            Self::String => return Ok(Some(Shown::Text(bytes))),
            Self::Integer => bytes.first_chunk().map(|bytes| i32::from_be_bytes(*bytes).into()),
            Self::Long => bytes.first_chunk().map(|bytes| i64::from_be_bytes(*bytes)),
        };
        let too_short = || Stop::Input(format!("the record at offset {offset} is too short for {self:?}Decoder"));
        Ok(Some(Shown::Number(number.ok_or_else(too_short)?)))
    }
}

pub enum Shown<'a> {
    Text(&'a [u8]),
    Number(i64),
    Made(String),
    Json(Box<Value>),
}

impl From<Value> for Shown<'_> {
    fn from(value: Value) -> Self {
        Self::Json(Box::new(value))
    }
}

impl Piece for Shown<'_> {
    #[inline]
    fn put(self, text: &mut Vec<u8>) {
        match self {
            Self::Text(bytes) => bytes.put(text),
            Self::Number(number) => number.put(text),
            Self::Made(made) => made.as_str().put(text),
            Self::Json(value) => super::json::Json(&value).put(text),
        }
    }
}

pub const TOMBSTONE: Shown<'static> = Shown::Text(b"<DELETE>");

/// A key and a payload, each left out if there is none.
pub type Pair<'a> = (Option<Shown<'a>>, Option<Shown<'a>>);

/// Splits off the version, or the type, that leads a key or value.
pub fn versioned(bytes: &[u8]) -> Option<(i16, &[u8])> {
    bytes.split_first_chunk().map(|(version, rest)| (i16::from_be_bytes(*version), rest))
}

/// A decoder in the form that one release gives it.
pub struct Contents {
    form: Form,
    release: Release,
}

enum Form {
    Classes(Class, Class),
    Old(fn(&Entry) -> Option<Pair<'static>>),
    Coordinator(Coordinator),
    Metadata(Metadata),
}

impl Contents {
    pub fn new(decoder: &Decoder, release: Release) -> Self {
        let coordinator = |key, value| Form::Coordinator(Coordinator::new(key, value, release));
        let form = match decoder {
            Decoder::Classes { key, value } => Form::Classes(*key, *value),
            Decoder::Refused(_) => Form::Classes(Class::String, Class::String),
            Decoder::Offsets if release < Release(3, 8) => Form::Old(old_forms::offsets),
            Decoder::Offsets => coordinator(Stored::GroupKey, Stored::GroupValue),
            Decoder::TransactionLog if release < Release(4, 1) => Form::Old(old_forms::transaction),
            Decoder::TransactionLog => coordinator(Stored::TransactionKey, Stored::TransactionValue),
            Decoder::ShareGroupState => coordinator(Stored::ShareKey, Stored::ShareValue),
            Decoder::ClusterMetadata => Form::Metadata(Metadata::new()),
        };
        Self { form, release }
    }

    #[inline]
    pub fn put(&self, text: &mut Vec<u8>, entry: &Entry, starts_line: bool) -> Result<(), Stop> {
        let offset = entry.offset;
        let (key, payload) = match &self.form {
            Form::Classes(key, value) => (key.decode(entry.key, offset)?, value.decode(entry.value, offset)?),
            Form::Old(decode) => decode(entry).ok_or_else(|| {
                Stop::Input(format!("the record at offset {offset} is damaged, or not of this decoder's topic"))
            })?,
            Form::Coordinator(coordinator) => coordinator.decode(entry)?,
            Form::Metadata(metadata) => (None, Some(metadata.decode(entry))),
        };
        if starts_line && (key.is_some() || payload.is_some() && self.release >= Release(4, 3)) {
            text.push(b'|');
        }
        if let Some(key) = key {
            put!(text, " key: ", key);
        }
        if let Some(payload) = payload {
            put!(text, " payload: ", payload);
        }
        Ok(())
    }
}
