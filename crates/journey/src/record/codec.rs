//! A fact as bytes. It is written and read once for every record, and its size decides when a report
//! spills, so times are kept as differences and what is absent takes one bit.

use std::io;

use hopline_cluster::Outcome;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::fact::{HopIds, Traceparent};
use super::{Body, Fact, Hop, HopId, Label, Marker, Position, Role, Stamp};
use crate::names::Name;

impl<'a> Fact<'a> {
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        let mut out = Out { bytes, base_ms: self.timestamp };
        let own_correlation = self.correlation.filter(|_| self.correlation != self.key);
        out.flags([
            self.key.is_some(),
            self.correlation.is_some(),
            own_correlation.is_some(),
            !self.sources.is_empty(),
            self.traceparent.is_some(),
        ]);
        out.signed(self.timestamp);
        out.role(self.role);
        out.position(self.at);
        out.outcome(self.outcome);
        for text in [self.key, own_correlation].into_iter().flatten() {
            out.number(text.len() as u64);
            out.bytes.extend_from_slice(text);
        }
        if !self.sources.is_empty() {
            out.number(self.sources.len() as u64);
            self.sources.iter().for_each(|source| out.position(*source));
        }
        if let Some(ids) = self.traceparent {
            out.bytes.extend_from_slice(ids);
        }
        match &self.body {
            Body::Bare => out.number(0),
            Body::NotSampled => out.number(1),
            Body::Stamped(stamp) => out.stamp(stamp),
            Body::Marker(marker) => out.marker(marker),
        }
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> io::Result<Fact<'a>> {
        In { bytes, base_ms: 0 }
            .fact()
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "a stored fact is damaged"))
    }
}

/// Within a larger value, a fact is a string of bytes.
impl Serialize for Fact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::with_capacity(128);
        self.encode(&mut bytes);
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fact<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Fact::decode(<&[u8]>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

struct Out<'b> {
    bytes: &'b mut Vec<u8>,
    base_ms: i64,
}

impl Out<'_> {
    #[inline(always)]
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    #[inline(always)]
    fn signed(&mut self, number: i64) {
        self.number(((number << 1) ^ (number >> 63)) as u64);
    }

    #[inline(always)]
    fn time(&mut self, time_ms: i64) {
        self.signed(time_ms.wrapping_sub(self.base_ms));
    }

    #[inline(always)]
    fn name(&mut self, name: Name) {
        self.number(name.number().into());
    }

    fn fixed(&mut self, number: Option<u64>) {
        if let Some(number) = number {
            self.bytes.extend_from_slice(&number.to_le_bytes());
        }
    }

    fn flags<const N: usize>(&mut self, flags: [bool; N]) {
        self.bytes.push(flags.iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(*flag)));
    }

    fn position(&mut self, at: Position) {
        self.name(at.topic);
        self.signed(at.partition.into());
        self.signed(at.offset);
    }

    fn role(&mut self, role: Role) {
        match role {
            Role::Member => self.number(0),
            Role::Guest => self.number(1),
            Role::Untraced => self.number(2),
            Role::Linked { trace, parent } => {
                self.number(3 + u64::from(parent.is_some()));
                self.bytes.extend_from_slice(&trace);
                self.fixed(parent.map(|id| id.0));
            }
        }
    }

    fn outcome(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Committed => self.number(0),
            Outcome::Aborted => self.number(1),
            Outcome::Open { producer_id } => {
                self.number(2);
                self.signed(producer_id);
            }
        }
    }

    fn label(&mut self, label: &Label) {
        self.flags([label.origin_ms.is_some()]);
        label.origin_ms.into_iter().for_each(|time| self.time(time));
        [label.origin_service, label.pipeline, label.service, label.topic].into_iter().for_each(|name| self.name(name));
        self.number(label.hop_count.map_or(0, |count| u64::from(count) + 1));
    }

    fn stamp(&mut self, stamp: &Stamp) {
        let (parent, value_hash) =
            (stamp.ids.and_then(|ids| ids.parent), Some(stamp.value_hash).filter(|hash| *hash != 0));
        self.number(2);
        self.flags([
            stamp.hop_count_exact,
            stamp.evicted,
            stamp.has_links,
            stamp.ids.is_some(),
            parent.is_some(),
            value_hash.is_some(),
        ]);
        self.label(&stamp.label);
        self.number(stamp.hops.len() as u64);
        for hop in &stamp.hops {
            self.time(hop.time_ms);
            self.name(hop.service);
            self.name(hop.topic);
        }
        if let Some(ids) = stamp.ids {
            self.number(ids.index as u64);
            self.fixed(Some(ids.id.0));
            self.fixed(parent.map(|id| id.0));
        }
        self.fixed(value_hash);
    }

    fn marker(&mut self, marker: &Marker) {
        self.number(3);
        self.flags([marker.fetched_only, marker.of.is_some()]);
        self.label(&marker.label);
        self.name(marker.consumer);
        marker.of.into_iter().for_each(|at| self.position(at));
    }
}

struct In<'a> {
    bytes: &'a [u8],
    base_ms: i64,
}

impl<'a> In<'a> {
    #[inline]
    fn fact(&mut self) -> Option<Fact<'a>> {
        let [has_key, has_correlation, own_correlation, has_sources, has_traceparent] = self.flags()?;
        self.base_ms = self.signed()?;
        let (role, at, outcome) = (self.role()?, self.position()?, self.outcome()?);
        let key = self.when(has_key, In::text)?;
        let correlation = self.when(own_correlation, In::text)?.or(key).filter(|_| has_correlation);
        let mut sources = Vec::new();
        for _ in 0..self.when(has_sources, In::number)?.unwrap_or(0) {
            sources.push(self.position()?);
        }
        let traceparent = self.when(has_traceparent, In::traceparent)?;
        let body = match self.number()? {
            0 => Body::Bare,
            1 => Body::NotSampled,
            2 => Body::Stamped(self.stamp()?),
            3 => Body::Marker(self.marker()?),
            _ => return None,
        };
        Some(Fact { role, at, timestamp: self.base_ms, outcome, key, correlation, sources, traceparent, body })
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = *self.bytes.split_off_first()?;
            number |= u64::from(byte & 0x7f).checked_shl(shift)?;
            if byte < 0x80 {
                return Some(number);
            }
            shift += 7;
        }
    }

    #[inline(always)]
    fn signed(&mut self) -> Option<i64> {
        self.number().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    #[inline(always)]
    fn time(&mut self) -> Option<i64> {
        Some(self.signed()?.wrapping_add(self.base_ms))
    }

    #[inline(always)]
    fn name(&mut self) -> Option<Name> {
        u32::try_from(self.number()?).ok().map(Name::numbered)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes.split_off(..N)?.try_into().ok()
    }

    fn traceparent(&mut self) -> Option<&'a Traceparent> {
        self.bytes.split_off(..size_of::<Traceparent>())?.try_into().ok()
    }

    fn hop_id(&mut self) -> Option<HopId> {
        self.array().map(u64::from_le_bytes).map(HopId)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.bytes.split_off(..length)
    }

    fn flags<const N: usize>(&mut self) -> Option<[bool; N]> {
        let bits = *self.bytes.split_off_first()?;
        Some(std::array::from_fn(|index| bits >> index & 1 == 1))
    }

    /// The outer none is damage, and the inner one is absence.
    #[inline(always)]
    fn when<T>(&mut self, present: bool, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if present { read(self).map(Some) } else { Some(None) }
    }

    #[inline]
    fn position(&mut self) -> Option<Position> {
        Some(Position { topic: self.name()?, partition: self.signed()?.try_into().ok()?, offset: self.signed()? })
    }

    fn role(&mut self) -> Option<Role> {
        Some(match self.number()? {
            0 => Role::Member,
            1 => Role::Guest,
            2 => Role::Untraced,
            kind @ (3 | 4) => Role::Linked { trace: self.array()?, parent: self.when(kind == 4, In::hop_id)? },
            _ => return None,
        })
    }

    fn outcome(&mut self) -> Option<Outcome> {
        Some(match self.number()? {
            0 => Outcome::Committed,
            1 => Outcome::Aborted,
            2 => Outcome::Open { producer_id: self.signed()? },
            _ => return None,
        })
    }

    #[inline]
    fn label(&mut self) -> Option<Label> {
        let [has_origin] = self.flags()?;
        Some(Label {
            origin_ms: self.when(has_origin, In::time)?,
            origin_service: self.name()?,
            pipeline: self.name()?,
            service: self.name()?,
            topic: self.name()?,
            hop_count: self.number()?.checked_sub(1).map(|count| count as u32),
        })
    }

    #[inline]
    fn stamp(&mut self) -> Option<Stamp> {
        let [hop_count_exact, evicted, has_links, has_ids, has_parent, has_hash] = self.flags()?;
        let label = self.label()?;
        let mut hops = smallvec::SmallVec::new();
        for _ in 0..self.number()? {
            hops.push(Hop { time_ms: self.time()?, service: self.name()?, topic: self.name()? });
        }
        let ids = self.when(has_ids, |rest| {
            Some(HopIds {
                index: rest.number()? as usize,
                id: rest.hop_id()?,
                parent: rest.when(has_parent, In::hop_id)?,
            })
        })?;
        let value_hash = self.when(has_hash, In::array)?.map_or(0, u64::from_le_bytes);
        Some(Stamp { label, hop_count_exact, hops, evicted, ids, has_links, value_hash })
    }

    fn marker(&mut self) -> Option<Marker> {
        let [fetched_only, has_position] = self.flags()?;
        Some(Marker {
            label: self.label()?,
            consumer: self.name()?,
            of: self.when(has_position, In::position)?,
            fetched_only,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_fact_comes_back_the_same_and_a_cut_one_is_refused() {
        let [a, b] = [Name::numbered(5), Name::numbered(u32::MAX)];
        let at = Position { topic: b, partition: -1, offset: i64::MAX };
        let label = Label {
            origin_ms: Some(i64::MIN),
            origin_service: a,
            pipeline: b,
            service: Name::NONE,
            topic: a,
            hop_count: Some(u32::MAX),
        };
        let hops = [Hop { time_ms: i64::MAX, service: a, topic: b }; 5].into_iter().collect();
        let ids = Some(HopIds { index: 3, id: HopId(u64::MAX), parent: Some(HopId(1)) });
        let full = Stamp { label, hop_count_exact: true, hops, evicted: false, ids, has_links: true, value_hash: 9 };
        let label = Label { origin_ms: None, hop_count: None, ..label };
        let plain = Stamp {
            label,
            hop_count_exact: false,
            hops: Default::default(),
            evicted: true,
            ids: None,
            has_links: false,
            value_hash: 0,
        };
        let marker = |of| Body::Marker(Marker { label, consumer: b, of, fetched_only: of.is_some() });
        let bodies =
            [Body::Bare, Body::NotSampled, Body::Stamped(full), Body::Stamped(plain), marker(None), marker(Some(at))];
        let linked = |parent| Role::Linked { trace: [7; 16], parent };
        let roles = [Role::Member, Role::Guest, Role::Untraced, linked(None), linked(Some(HopId(2)))];
        let outcomes = [Outcome::Committed, Outcome::Aborted, Outcome::Open { producer_id: 1 << 40 }];
        let texts: [Option<&[u8]>; 3] = [None, Some(b""), Some(b"key")];
        for (n, body) in bodies.iter().cycle().take(270).enumerate() {
            let (role, outcome, key, correlation) =
                (roles[n % 5], outcomes[n / 6 % 3], texts[n / 30 % 3], texts[n / 90]);
            let fact = Fact {
                role,
                at,
                timestamp: -1,
                outcome,
                key,
                correlation,
                sources: vec![at; n % 4],
                traceparent: (n % 7 < 3).then_some(&[9; 24]),
                body: body.clone(),
            };
            let mut bytes = Vec::new();
            fact.encode(&mut bytes);
            assert_eq!(Fact::decode(&bytes).unwrap(), fact);
            assert!((0..bytes.len()).all(|length| Fact::decode(&bytes[..length]).is_err()));
        }
    }
}
