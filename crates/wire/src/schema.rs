//! The layout of every request, response, header and stored message, read from `schemas.txt`.
//!
//! A line there is `Name type versions option=value…`, and a struct's fields are indented below it.

use std::collections::HashMap;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

static TABLE: LazyLock<HashMap<Key, Message>> =
    LazyLock::new(|| parse(include_str!("schemas.txt")).expect("`cargo xtask schemas` wrote the table"));

pub(crate) type Versions = RangeInclusive<i16>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Request(i16),
    Response(i16),
    RequestHeader,
    ResponseHeader,
    /// A part of a record, by its name.
    Stored(&'static str),
}

/// The kinds of message in internal topics. Each numbers its own types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    GroupKey,
    GroupValue,
    TransactionKey,
    TransactionValue,
    ShareKey,
    ShareValue,
    Metadata,
}

pub(crate) struct Message {
    pub name: &'static str,
    /// For a record of an internal topic, its kind and the number of its type.
    pub record: Option<(Stored, i16)>,
    pub versions: Versions,
    /// The versions with varint lengths and tagged fields.
    pub flexible: Versions,
    pub fields: Vec<Field>,
}

pub(crate) struct Field {
    pub name: &'static str,
    pub versions: Versions,
    pub nullable: Versions,
    /// Of the message's flexible versions, those in which this field is flexible too.
    pub flexible: Versions,
    pub tag: Option<(u32, Versions)>,
    /// Of a tagged field, if it is not zero or empty.
    pub default: Option<&'static str>,
    pub is_array: bool,
    /// The field's type, or that of its elements.
    pub kind: Kind,
    /// At least the memory that one value of `kind` takes once decoded, not counting its arrays.
    pub decoded_bytes: usize,
}

pub(crate) enum Kind {
    Fixed(Scalar),
    String,
    Bytes,
    Struct(Vec<Field>),
}

#[derive(Clone, Copy)]
pub(crate) enum Scalar {
    Bool,
    /// Signed, of so many bytes.
    Int(usize),
    Uint16,
    Float,
    Uuid,
}

impl Scalar {
    pub fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Int(size) => size,
            Self::Uint16 => 2,
            Self::Float => 8,
            Self::Uuid => 16,
        }
    }
}

pub(crate) fn message(key: Key) -> Option<&'static Message> {
    TABLE.get(&key)
}

pub(crate) fn messages() -> impl Iterator<Item = &'static Message> {
    TABLE.values()
}

impl Field {
    pub fn tag_in(&self, version: i16) -> Option<u32> {
        let (tag, versions) = self.tag.as_ref()?;
        (versions.contains(&version) && self.versions.contains(&version)).then_some(*tag)
    }
}

impl Kind {
    fn decoded_bytes(&self) -> usize {
        match self {
            Self::Fixed(scalar) => scalar.size(),
            Self::String | Self::Bytes => size_of::<Option<bytes::Bytes>>(),
            Self::Struct(fields) => {
                let inline = |field: &Field| {
                    if field.is_array { size_of::<Vec<u8>>() } else { field.decoded_bytes }
                };
                let unknown_tags = size_of::<std::collections::BTreeMap<i32, bytes::Bytes>>();
                // Rounding up covers padding, and the flag of a nullable struct.
                (fields.iter().map(inline).sum::<usize>() + unknown_tags + 1).next_multiple_of(8)
            }
        }
    }
}

fn parse(table: &'static str) -> Option<HashMap<Key, Message>> {
    let mut lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    let mut messages = HashMap::new();
    while let Some(line) = lines.next() {
        let (name, kind, versions) = columns(line)?;
        let key = match (kind, name) {
            ("request", _) => Key::Request(option(line, "key=")?.parse().ok()?),
            ("response", _) => Key::Response(option(line, "key=")?.parse().ok()?),
            ("header", "RequestHeader") => Key::RequestHeader,
            ("header", "ResponseHeader") => Key::ResponseHeader,
            ("coordinator-key" | "coordinator-value" | "metadata" | "data", _) => Key::Stored(name),
            _ => return None,
        };
        let flexible = parse_versions(option(line, "flexible=")?)?;
        let stored = match (option(line, "of="), kind) {
            (Some("group"), "coordinator-key") => Some(Stored::GroupKey),
            (Some("group"), _) => Some(Stored::GroupValue),
            (Some("transaction"), "coordinator-key") => Some(Stored::TransactionKey),
            (Some("transaction"), _) => Some(Stored::TransactionValue),
            (Some("share"), "coordinator-key") => Some(Stored::ShareKey),
            (Some("share"), _) => Some(Stored::ShareValue),
            (_, "metadata") => Some(Stored::Metadata),
            _ => None,
        };
        let record = stored.zip(option(line, "key=").and_then(|number| number.parse().ok()));
        messages.insert(key, Message { name, record, versions, flexible, fields: parse_fields(&mut lines, 2)? });
    }
    Some(messages)
}

fn parse_fields(lines: &mut Peekable<impl Iterator<Item = &'static str>>, indent: usize) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while let Some(line) = lines.next_if(|line| line.len() - line.trim_start().len() == indent) {
        let (name, type_name, versions) = columns(line)?;
        let kind = match type_name.trim_start_matches("[]") {
            "bool" => Kind::Fixed(Scalar::Bool),
            "int8" => Kind::Fixed(Scalar::Int(1)),
            "int16" => Kind::Fixed(Scalar::Int(2)),
            "int32" => Kind::Fixed(Scalar::Int(4)),
            "int64" => Kind::Fixed(Scalar::Int(8)),
            "uint16" => Kind::Fixed(Scalar::Uint16),
            "float64" => Kind::Fixed(Scalar::Float),
            "uuid" => Kind::Fixed(Scalar::Uuid),
            "string" => Kind::String,
            "bytes" | "records" => Kind::Bytes,
            "struct" => Kind::Struct(parse_fields(lines, indent + 2)?),
            _ => return None,
        };
        let tag = match option(line, "tag=") {
            Some(tag) => Some((tag.parse().ok()?, parse_versions(option(line, "tagged=")?)?)),
            None => None,
        };
        fields.push(Field {
            name,
            versions,
            nullable: parse_versions(option(line, "nullable=").unwrap_or("none"))?,
            flexible: parse_versions(option(line, "flexible=").unwrap_or("0+"))?,
            tag,
            default: option(line, "default="),
            is_array: type_name.starts_with("[]"),
            decoded_bytes: kind.decoded_bytes(),
            kind,
        });
    }
    Some(fields)
}

fn columns(line: &str) -> Option<(&str, &str, Versions)> {
    let mut words = line.split_ascii_whitespace();
    Some((words.next()?, words.next()?, parse_versions(words.next()?)?))
}

fn option<'a>(line: &'a str, prefix: &str) -> Option<&'a str> {
    line.split_ascii_whitespace().find_map(|word| word.strip_prefix(prefix))
}

/// `3`, `3-5`, `3+` or `none`.
fn parse_versions(text: &str) -> Option<Versions> {
    if text == "none" {
        return Some(Versions::new(0, -1));
    }
    if let Some(first) = text.strip_suffix('+') {
        return Some(first.parse().ok()?..=i16::MAX);
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}
