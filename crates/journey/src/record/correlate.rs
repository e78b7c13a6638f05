//! Trace ids for records that have no tracing headers.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use hopline_wire::Record;
use serde_json::value::RawValue;

use super::fact::Traceparent;

/// A schema registry's frame before a JSON value: a zero and the schema's id.
const REGISTRY_FRAME_BYTES: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Correlate {
    Key,
    /// The trace id of the W3C `traceparent` header.
    Traceparent,
    Header(String),
    /// A JSON pointer into the value.
    Json(String),
}

impl FromStr for Correlate {
    type Err = String;

    fn from_str(text: &str) -> Result<Correlate, String> {
        let (kind, argument) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        match (kind.to_lowercase().as_str(), argument) {
            ("key", "") => Ok(Correlate::Key),
            ("traceparent", "") => Ok(Correlate::Traceparent),
            ("header", name) if !name.is_empty() => Ok(Correlate::Header(name.to_owned())),
            ("json", pointer) if pointer.starts_with('/') => Ok(Correlate::Json(pointer.to_owned())),
            ("json", _) => Err("a JSON pointer begins with `/`, as in json:/order/id".to_owned()),
            _ => Err("expected key, traceparent, header:NAME or json:/pointer".to_owned()),
        }
    }
}

impl fmt::Display for Correlate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Correlate::Key => f.write_str("key"),
            Correlate::Traceparent => f.write_str("traceparent"),
            Correlate::Header(name) => write!(f, "header:{name}"),
            Correlate::Json(pointer) => write!(f, "json:{pointer}"),
        }
    }
}

impl Correlate {
    /// The record's id. An empty one would join unrelated records, so it counts as none.
    pub fn id<'a>(&self, record: &Record<'a>) -> Option<Cow<'a, [u8]>> {
        let id = match self {
            Correlate::Key => record.key?.into(),
            Correlate::Traceparent => w3c_ids(header(record, "traceparent")?)?.0.into(),
            Correlate::Header(name) => header(record, name)?.into(),
            Correlate::Json(pointer) => json_field(record.value?, pointer)?,
        };
        Some(id).filter(|id: &Cow<'_, [u8]>| !id.is_empty())
    }
}

fn header<'a>(record: &Record<'a>, wanted: &str) -> Option<&'a [u8]> {
    record.headers().filter(|(name, _)| *name == wanted.as_bytes()).last()?.1
}

/// None unless the record has a valid one.
pub(super) fn traceparent(record: &Record<'_>) -> Option<Traceparent> {
    let (trace, span) = w3c_ids(header(record, "traceparent")?)?;
    let mut ids = [0; size_of::<Traceparent>()];
    let (trace_bytes, span_bytes) = ids.split_at_mut(trace.len() / 2);
    hex::decode_to_slice(trace, trace_bytes).and(hex::decode_to_slice(span, span_bytes)).ok()?;
    Some(ids)
}

/// The digits of the trace's id, and of the span's.
fn w3c_ids(header: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = header.trim_ascii().split(|byte| *byte == b'-');
    let mut field = |digits: usize| {
        let is_hex = |field: &&[u8]| field.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        fields.next().filter(|field| field.len() == digits).filter(is_hex)
    };
    let (version, trace, parent, _flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
    let is_zero = |id: &[u8]| id.iter().all(|byte| *byte == b'0');
    let overlong = version == b"00" && fields.next().is_some();
    (version != b"ff" && !overlong && !is_zero(trace) && !is_zero(parent)).then_some((trace, parent))
}

/// A string's text, or a number as it is written, so that a long one loses no digit.
fn json_field<'a>(value: &'a [u8], pointer: &str) -> Option<Cow<'a, [u8]>> {
    let json = if value.first() == Some(&0) { value.get(REGISTRY_FRAME_BYTES..)? } else { value };
    let mut text = str::from_utf8(json).ok()?.trim();
    for token in pointer.split('/').skip(1) {
        let member: &RawValue = if text.starts_with('[') {
            serde_json::from_str::<Vec<&RawValue>>(text).ok()?.get(token.parse::<usize>().ok()?)?
        } else {
            let members: foldhash::HashMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            members.get(&token.replace("~1", "/").replace("~0", "~"))?
        };
        text = member.get();
    }
    match text.bytes().next()? {
        b'"' => Some(serde_json::from_str::<String>(text).ok()?.into_bytes().into()),
        b'-' | b'0'..=b'9' => Some(text.as_bytes().into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_finds_strings_and_numbers_only() {
        let json = br#" {"a":{"id":"x\u0031","n":123456789012345678901},"l":[7,{"a/b":"y"}],"z":null}"#;
        let framed = [&[0, 0, 0, 0, 9][..], json].concat();
        for value in [&json[..], &framed] {
            let found = |pointer| json_field(value, pointer).map(|id| String::from_utf8(id.into()).unwrap());
            assert_eq!(found("/a/id").as_deref(), Some("x1"));
            assert_eq!(found("/a/n").as_deref(), Some("123456789012345678901"));
            assert_eq!(found("/l/1/a~1b").as_deref(), Some("y"));
            for pointer in ["/a", "/z", "/l/2", "/l/x", "/missing", "/a/id/deeper"] {
                assert_eq!(found(pointer), None, "{pointer}");
            }
        }
        assert_eq!(json_field(b"not json", "/a"), None);
    }

    #[test]
    fn only_a_valid_traceparent_names_a_trace() {
        let (trace, parent) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
        for (header, valid) in [
            (format!("00-{trace}-{parent}-01"), true),
            (format!("01-{trace}-{parent}-01-more"), true),
            (format!("00-{trace}-{parent}-01-more"), false),
            (format!("ff-{trace}-{parent}-01"), false),
            (format!("00-{}-{parent}-01", "0".repeat(32)), false),
            (format!("00-{trace}-{parent}"), false),
        ] {
            assert_eq!(w3c_ids(header.as_bytes()), valid.then_some((trace.as_bytes(), parent.as_bytes())), "{header}");
        }
    }
}
