//! Writes consume markers.

use super::headers::Name;
use super::{Faults, Header, NAME_BYTES_MAX, Position, Reading, TraceHeaders, TraceId, ext};

const COPIED: [Name; 7] = [
    Name::TraceId,
    Name::OriginTs,
    Name::OriginService,
    Name::Pipeline,
    Name::ThisService,
    Name::ThisTopic,
    Name::HopCount,
];

/// Who consumed a record, and from where.
#[derive(Clone, Debug)]
pub struct Consume<'a> {
    /// The consuming service.
    pub service: &'a str,
    /// Where the record lies.
    pub position: Position<'a>,
    /// The consumer's group, if known.
    pub group: Option<&'a str>,
    /// The record was seen in a fetch, and the application may never get it.
    pub fetched_only: bool,
}

impl TraceHeaders<'_> {
    /// The headers of the marker for consuming this record. Send them with a null key and a null value.
    ///
    /// Gives `None` unless the record is traced and `x-isotope-trace-id` names its trace.
    pub fn marker(&self, consume: &Consume<'_>) -> Option<Vec<Header>> {
        let trace = self.marked_trace()?;
        let own = [Name::Consumer.with(consume.service), Name::Ext.with(ext::encode_consume(trace, consume))];
        Some(self.copied().map(|(name, value)| name.with(value)).chain(own).collect())
    }

    #[inline]
    pub(super) fn marked_trace(&self) -> Option<TraceId> {
        let trace = self.scalar_trace(&mut Faults::default())?;
        matches!(self.read().0, Reading::Stamp(stamp) if stamp.trace == trace).then_some(trace)
    }

    /// The record's headers that its marker repeats.
    #[inline]
    pub(super) fn copied(&self) -> impl Iterator<Item = (Name, &[u8])> {
        COPIED
            .into_iter()
            .filter_map(|name| Some((name, self.get(name).filter(|value| value.len() <= NAME_BYTES_MAX)?)))
    }
}
