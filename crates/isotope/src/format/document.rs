//! The JSON in `x-isotope`: reading the exact layout that both libraries write, and writing it.
//!
//! Invariant: whatever [`canonical`] accepts, [`lenient::parse`] reads the same way.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Fault, HEADER_BYTES_MAX, HOPS_MAX, Hop, NAME_BYTES_MAX, Stamp, TraceId, lenient, text};

/// By index, the JSON of each hop that has nulls, which a [`Hop`] cannot hold.
pub type HopsWithNulls = Vec<(usize, String)>;

/// Fills a blank stamp with the JSON's six fields, in place because a stamp is too large to move cheaply.
///
/// Gives `None` for the literal `null`. Then, and on a fault, the stamp stays blank.
#[inline]
pub fn parse<'a>(bytes: &'a [u8], stamp: &mut Stamp<'a>) -> Result<Option<HopsWithNulls>, Fault> {
    if bytes.len() > HEADER_BYTES_MAX {
        return Err(Fault::Huge);
    }
    if canonical(bytes, stamp).is_some() {
        return Ok(Some(Vec::new()));
    }
    *stamp = Stamp::blank();
    Ok(lenient::parse(bytes)?.map(|(parsed, hops_with_nulls)| {
        *stamp = parsed;
        hops_with_nulls
    }))
}

/// Reads compact JSON with every key in order, no escapes and no signs, without allocating.
#[inline]
pub fn canonical<'a>(bytes: &'a [u8], stamp: &mut Stamp<'a>) -> Option<()> {
    let mut cursor = Cursor { json: str::from_utf8(bytes).ok()?, at: 0 };
    stamp.trace = decode_id(&cursor.string(br#"{"t":""#)?)?;
    stamp.origin_ms = Some(cursor.number(br#"","o":"#)?);
    stamp.origin_service = Some(cursor.string(br#","s":""#)?);
    stamp.pipeline = Some(cursor.string(br#"","p":""#)?);
    cursor.skip(br#"","h":["#)?;
    while stamp.hops.len() < HOPS_MAX {
        stamp.hops.push(Hop {
            service: cursor.string(br#"{"s":""#)?,
            topic: cursor.string(br#"","t":""#)?,
            time_ms: cursor.number(br#"","m":"#)?,
        });
        if cursor.skip(b"},").is_none() {
            stamp.evicted = cursor.rest() == br#"}],"x":true}"#;
            return (stamp.evicted || cursor.rest() == br#"}],"x":false}"#).then_some(());
        }
    }
    None
}

struct Cursor<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.json.as_bytes()[self.at..]
    }

    #[inline(always)]
    fn skip<const N: usize>(&mut self, literal: &[u8; N]) -> Option<()> {
        (self.rest().first_chunk()? == literal).then(|| self.at += N)
    }

    /// Stops at the first byte that cannot stand bare in a string. The next literal checks that it is a quote.
    #[inline(always)]
    fn string<const N: usize>(&mut self, before: &[u8; N]) -> Option<Cow<'a, str>> {
        self.skip(before)?;
        let length = text::find_json_special(self.rest()).filter(|&length| length <= NAME_BYTES_MAX)?;
        self.at += length;
        self.json.get(self.at - length..self.at).map(Cow::Borrowed)
    }

    #[inline(always)]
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
    format!(r#"{{"s":{},"t":{},"m":{time_ms}}}"#, Quoted(service), Quoted(topic))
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
