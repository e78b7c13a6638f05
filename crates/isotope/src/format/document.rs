//! The JSON in `x-isotope`: reading the exact layout that both libraries write, and writing it.
//!
//! Invariant: whatever [`Document::canonical`] accepts, [`lenient::parse`] reads the same way.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use smallvec::SmallVec;

use super::{Fault, HEADER_BYTES_MAX, HOPS_MAX, Hop, NAME_BYTES_MAX, TraceId, lenient, text};

#[derive(Debug, PartialEq)]
pub struct Document<'a> {
    pub trace: TraceId,
    pub origin_ms: Option<i64>,
    pub origin_service: Option<Cow<'a, str>>,
    pub pipeline: Option<Cow<'a, str>>,
    pub hops: SmallVec<[Hop<'a>; 4]>,
    pub evicted: bool,
    /// By index, the JSON of each hop that has nulls, which a [`Hop`] cannot hold.
    pub hops_with_nulls: Vec<(usize, String)>,
}

impl<'a> Document<'a> {
    /// Gives `None` for the JSON literal `null`.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Document<'a>>, Fault> {
        if bytes.len() > HEADER_BYTES_MAX {
            return Err(Fault::Huge);
        }
        match Document::canonical(bytes) {
            Some(document) => Ok(Some(document)),
            None => lenient::parse(bytes),
        }
    }

    /// Reads compact JSON with every key in order, no escapes and no signs, without allocating.
    #[inline]
    pub fn canonical(bytes: &'a [u8]) -> Option<Document<'a>> {
        // No early exit, so that the compiler vectorises the loop.
        let special = |found, &byte: &u8| found | (byte < b' ') | (byte == b'\\');
        if bytes.iter().fold(false, special) {
            return None;
        }
        let mut cursor = Cursor {
            json: str::from_utf8(bytes).ok()?,
            at: 0,
        };
        let mut document = Document {
            trace: decode_id(&cursor.string(br#"{"t":""#)?)?,
            origin_ms: Some(cursor.number(br#"","o":"#)?),
            origin_service: Some(cursor.string(br#","s":""#)?),
            pipeline: Some(cursor.string(br#"","p":""#)?),
            hops: SmallVec::new(),
            evicted: false,
            hops_with_nulls: Vec::new(),
        };
        cursor.skip(br#"","h":["#)?;
        while document.hops.len() < HOPS_MAX {
            document.hops.push(Hop {
                service: cursor.string(br#"{"s":""#)?,
                topic: cursor.string(br#"","t":""#)?,
                time_ms: cursor.number(br#"","m":"#)?,
            });
            if cursor.skip(b"},").is_none() {
                document.evicted = match cursor.rest() {
                    br#"}],"x":false}"# => false,
                    br#"}],"x":true}"# => true,
                    _ => return None,
                };
                return Some(document);
            }
        }
        None
    }

    /// Each hop as the Java library would write it back.
    pub fn hops_as_json(&self) -> Vec<String> {
        let mut hops: Vec<String> = self.hops.iter().map(Hop::to_json).collect();
        for (index, json) in &self.hops_with_nulls {
            hops[*index].clone_from(json);
        }
        hops
    }
}

struct Cursor<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.json.as_bytes()[self.at..]
    }

    #[inline]
    fn skip<const N: usize>(&mut self, literal: &[u8; N]) -> Option<()> {
        (self.rest().first_chunk()? == literal).then(|| self.at += N)
    }

    /// Stops at the closing quote.
    #[inline]
    fn string<const N: usize>(&mut self, before: &[u8; N]) -> Option<Cow<'a, str>> {
        self.skip(before)?;
        let length = text::find(self.rest(), b'"').filter(|&length| length <= NAME_BYTES_MAX)?;
        self.at += length;
        self.json.get(self.at - length..self.at).map(Cow::Borrowed)
    }

    #[inline]
    fn number<const N: usize>(&mut self, before: &[u8; N]) -> Option<i64> {
        self.skip(before)?;
        let (value, length) = text::leading_number(self.rest())?;
        let leading_zero = length > 1 && self.rest()[0] == b'0';
        self.at += length;
        (!leading_zero).then_some(value)
    }
}

#[inline]
fn decode_id(base64: &str) -> Option<TraceId> {
    let mut bytes = [0; 18];
    let length = BASE64_STANDARD.decode_slice(base64, &mut bytes).ok()?;
    bytes[..length].try_into().ok().map(TraceId)
}

impl Hop<'_> {
    pub(super) fn to_json(&self) -> String {
        hop_json(Some(&self.service), Some(&self.topic), self.time_ms)
    }
}

pub fn hop_json(service: Option<&str>, topic: Option<&str>, time_ms: i64) -> String {
    format!(
        r#"{{"s":{},"t":{},"m":{time_ms}}}"#,
        Quoted(service),
        Quoted(topic)
    )
}

/// A JSON string or `null`, escaped as Jackson does: upper-case hex, and surrogate pairs above U+FFFF.
pub struct Quoted<'a>(pub Option<&'a str>);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(text) = self.0 else {
            return f.write_str("null");
        };
        f.write_char('"')?;
        for character in text.chars() {
            match character {
                '"' | '\\' => write!(f, "\\{character}")?,
                '\u{8}' => f.write_str("\\b")?,
                '\t' => f.write_str("\\t")?,
                '\n' => f.write_str("\\n")?,
                '\u{c}' => f.write_str("\\f")?,
                '\r' => f.write_str("\\r")?,
                ' '..='\u{ffff}' => f.write_char(character)?,
                _ => {
                    for unit in character.encode_utf16(&mut [0; 2]) {
                        write!(f, "\\u{unit:04X}")?;
                    }
                }
            }
        }
        f.write_char('"')
    }
}
