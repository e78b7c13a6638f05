//! `x-isotope-ext`: a version, then `;key=value` fields. It holds all that the Java library has no place for.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::num::NonZeroU64;

use super::{Consume, Fault, HEADER_BYTES_MAX, Hop, LINKS_MAX, Link, Position, Stamp, TraceId, text};

pub const NOT_SAMPLED: &str = "1;s=0";
/// Ends the header of a send that a proxy stamped.
pub const RELAYED: &str = ";v=1";

/// The fields of one header. Those that are costly to decode stay as text until they are known to apply.
#[derive(Default)]
pub struct Ext<'a> {
    pub trace: Option<TraceId>,
    pub not_sampled: bool,
    checksum: Option<u32>,
    pub count: Option<u32>,
    pub id: Option<NonZeroU64>,
    pub parent: Option<NonZeroU64>,
    links: &'a [u8],
    links_omitted: u32,
    topic: Option<&'a [u8]>,
    partition: Option<i32>,
    offset: Option<i64>,
    group: Option<&'a [u8]>,
    pub fetched_only: bool,
    pub relayed: bool,
}

impl<'a> Ext<'a> {
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Ext<'a>, Fault> {
        if bytes.len() > HEADER_BYTES_MAX {
            return Err(Fault::Huge);
        }
        let (version, mut rest) = split(bytes, b';');
        if version != b"1" {
            let numeric = !version.is_empty() && version.iter().all(u8::is_ascii_digit);
            return Err(if numeric { Fault::UnknownVersion } else { Fault::Malformed });
        }
        let mut ext = Ext::default();
        // Our writer puts these first. Their widths are fixed, which saves searching for their ends.
        rest = ext.take_fixed::<b't', 32>(rest);
        rest = ext.take_fixed::<b'h', 8>(rest);
        rest = ext.take_fixed::<b'i', 16>(rest);
        rest = ext.take_fixed::<b'p', 16>(rest);
        while !rest.is_empty() {
            let field;
            (field, rest) = split(rest, b';');
            if let [key, b'=', value @ ..] = field {
                ext.set(*key, value)?;
            }
        }
        if ext.trace.is_none() && !ext.not_sampled {
            return Err(Fault::Malformed);
        }
        Ok(ext)
    }

    /// Reads the next field if it is well formed and has this key and width. Gives what is left.
    #[inline(always)]
    fn take_fixed<const KEY: u8, const WIDTH: usize>(&mut self, fields: &'a [u8]) -> &'a [u8] {
        match fields.split_at_checked(WIDTH + 3) {
            Some(([key, b'=', value @ .., b';'], rest)) if *key == KEY && self.set(KEY, value).is_ok() => rest,
            _ => fields,
        }
    }

    #[inline(always)]
    fn set(&mut self, key: u8, value: &'a [u8]) -> Result<(), Fault> {
        match key {
            b't' => self.trace = Some(TraceId::from_hex(value).ok_or(Fault::Malformed)?),
            b'h' => self.checksum = Some(text::hex_u32(value).ok_or(Fault::Malformed)?),
            b'i' => self.id = Some(hop_id(value)?),
            b'p' => self.parent = Some(hop_id(value)?),
            b'n' => self.count = Some(text::number(value)?),
            b'l' => self.links = value,
            b'm' => self.links_omitted = text::number(value)?,
            b's' => self.not_sampled = value == b"0",
            b'r' => self.topic = Some(value),
            b'q' => self.partition = Some(text::number(value)?),
            b'o' => self.offset = Some(text::number(value)?),
            b'g' => self.group = Some(value),
            b'f' => self.fetched_only = value == b"1",
            b'v' => self.relayed = value == b"1",
            _ => {}
        }
        Ok(())
    }

    /// The index of the hop that this header describes, if the stamp lists it.
    #[inline]
    pub fn locate(&self, stamp: &Stamp<'_>) -> Option<usize> {
        let wanted = self.checksum.filter(|_| self.trace == Some(stamp.trace))?;
        let hops = &stamp.hops;
        match self.count {
            Some(count) if !stamp.evicted => {
                let index = (count as usize).checked_sub(1)?;
                (checksum(hops.get(index)?) == wanted).then_some(index)
            }
            // Eviction only moves a hop towards the front.
            count => {
                let candidates = count.map_or(hops.len(), |count| count as usize);
                hops.iter().take(candidates).rposition(|hop| checksum(hop) == wanted)
            }
        }
    }

    /// The links, and how many more there were.
    #[inline]
    pub fn links(&self) -> Result<(Vec<Link>, u32), Fault> {
        let mut links = Vec::new();
        let mut rest = self.links;
        while !rest.is_empty() {
            if links.len() == LINKS_MAX {
                return Err(Fault::Huge);
            }
            let link;
            (link, rest) = split(rest, b',');
            let (trace, parent) = split(link, b'.');
            links.push(Link {
                trace: TraceId::from_hex(trace).ok_or(Fault::Malformed)?,
                parent: (!parent.is_empty()).then(|| hop_id(parent)).transpose()?,
            });
        }
        Ok((links, self.links_omitted))
    }

    pub fn position(&self) -> Result<Option<Position<'a>>, Fault> {
        match (self.topic, self.partition, self.offset) {
            (None, None, None) => Ok(None),
            (Some(topic), Some(partition @ 0..), Some(offset @ 0..)) => {
                Ok(Some(Position { topic: unescape(topic)?, partition, offset }))
            }
            _ => Err(Fault::Malformed),
        }
    }

    pub fn group(&self) -> Result<Option<Cow<'a, str>>, Fault> {
        self.group.map(unescape).transpose()
    }
}

#[inline(always)]
fn split(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match text::find(bytes, separator) {
        Some(at) => (&bytes[..at], &bytes[at + 1..]),
        None => (bytes, &[]),
    }
}

#[inline(always)]
fn hop_id(digits: &[u8]) -> Result<NonZeroU64, Fault> {
    text::hex_u64(digits).and_then(NonZeroU64::new).ok_or(Fault::Malformed)
}

/// CRC-32C of the service, a zero byte, the topic, a zero byte and the big-endian time.
pub fn checksum(hop: &Hop<'_>) -> u32 {
    let parts = [hop.service.as_bytes(), &[0], hop.topic.as_bytes(), &[0], &hop.time_ms.to_be_bytes()];
    parts.into_iter().fold(0, crc32c::crc32c_append)
}

/// The header of a send.
pub struct HopExt<'a> {
    pub trace: TraceId,
    pub hop: &'a Hop<'a>,
    pub id: NonZeroU64,
    pub parent: Option<NonZeroU64>,
    pub count: Option<u32>,
    pub links: &'a BTreeSet<Link>,
    pub links_omitted: u32,
}

impl HopExt<'_> {
    pub fn encode(&self) -> String {
        let mut ext = format!("1;t={};h={:08x};i={:016x}", self.trace, checksum(self.hop), self.id);
        ext.extend(self.parent.map(|parent| format!(";p={parent:016x}")));
        ext.extend(self.count.map(|count| format!(";n={count}")));
        for (index, link) in self.links.iter().enumerate() {
            ext += if index == 0 { ";l=" } else { "," };
            ext += &link.trace.to_string();
            ext.extend(link.parent.map(|parent| format!(".{parent:016x}")));
        }
        ext.extend((self.links_omitted > 0).then(|| format!(";m={}", self.links_omitted)));
        ext
    }
}

/// The header of a marker.
pub fn encode_consume(trace: TraceId, consume: &Consume<'_>) -> String {
    let Position { topic, partition, offset } = &consume.position;
    let mut ext = format!("1;t={trace};r={};q={partition};o={offset}", escape(topic));
    ext.extend(consume.group.map(|group| format!(";g={}", escape(group))));
    ext.extend(consume.fetched_only.then_some(";f=1"));
    ext
}

const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

pub fn escape(name: &str) -> percent_encoding::PercentEncode<'_> {
    percent_encoding::utf8_percent_encode(name, ESCAPED)
}

fn unescape(bytes: &[u8]) -> Result<Cow<'_, str>, Fault> {
    match percent_encoding::percent_decode(bytes).into() {
        Cow::Borrowed(bytes) => text::name(bytes).map(Cow::Borrowed),
        Cow::Owned(bytes) => text::name(&bytes).map(|name| name.to_owned().into()),
    }
}
