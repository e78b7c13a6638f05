//! Collects a record's trace headers, and reconciles the JSON, the scalars and the extension.

use std::borrow::Cow;

use super::document::{self, HopsWithNulls};
use super::ext::Ext;
use super::{Fault, Faults, HOPS_KEPT, HopIds, Marker, Reading, Stamp, TraceId, UNKNOWN, text};

/// A header to write: its name and value.
pub type Header = (&'static str, Vec<u8>);

/// The names that a stamp owns, in the order written. Remove every header so named before adding a stamp.
pub const STAMP_HEADERS: [&str; 9] = [
    "x-isotope",
    "x-isotope-trace-id",
    "x-isotope-origin-ts",
    "x-isotope-origin-service",
    "x-isotope-pipeline",
    "x-isotope-this-service",
    "x-isotope-this-topic",
    "x-isotope-hop-count",
    "x-isotope-ext",
];

/// In the order of [`STAMP_HEADERS`].
#[derive(Clone, Copy)]
pub(super) enum Name {
    Json,
    TraceId,
    OriginTs,
    OriginService,
    Pipeline,
    ThisService,
    ThisTopic,
    HopCount,
    Ext,
    Consumer,
}

impl Name {
    pub(super) fn with(self, value: impl Into<Vec<u8>>) -> Header {
        (self.text(), value.into())
    }

    #[inline]
    pub(super) fn text(self) -> &'static str {
        match self {
            Name::Consumer => "x-isotope-consumer-service",
            _ => STAMP_HEADERS[self as usize],
        }
    }
}

/// The trace headers of one record. Offer it each header in order, or `collect` it from pairs.
#[derive(Clone, Debug, Default)]
pub struct TraceHeaders<'a> {
    values: [Option<&'a [u8]>; 10],
    /// One bit for each [`Name`] offered.
    seen: u16,
    faults: Faults,
}

impl<'a> TraceHeaders<'a> {
    /// Takes one header, and says whether its name begins with `x-isotope`. The last of a name wins.
    #[inline]
    pub fn offer(&mut self, name: &[u8], value: Option<&'a [u8]>) -> bool {
        let Some(suffix) = name.strip_prefix(b"x-isotope") else {
            return false;
        };
        let name = match suffix.len() {
            0 => Name::Json,
            _ if suffix == b"-trace-id" => Name::TraceId,
            _ if suffix == b"-origin-ts" => Name::OriginTs,
            _ if suffix == b"-origin-service" => Name::OriginService,
            _ if suffix == b"-pipeline" => Name::Pipeline,
            _ if suffix == b"-this-service" => Name::ThisService,
            _ if suffix == b"-this-topic" => Name::ThisTopic,
            _ if suffix == b"-hop-count" => Name::HopCount,
            _ if suffix == b"-ext" => Name::Ext,
            _ if suffix == b"-consumer-service" => Name::Consumer,
            _ => return true,
        };
        if self.seen & (1 << name as u16) != 0 {
            self.faults.insert(Fault::Repeated);
        }
        if value.is_none() {
            self.faults.insert(Fault::Null);
        }
        self.seen |= 1 << name as u16;
        self.values[name as usize] = value;
        true
    }

    /// What the headers say, and what was wrong with them. A bad header costs only what it alone could tell.
    pub fn read(&self) -> (Reading<'a>, Faults) {
        let mut faults = self.faults;
        if self.seen == 0 {
            return (Reading::Bare, faults);
        }
        let ext = self.ext(&mut faults);
        let scalar_trace = self.scalar_trace(&mut faults);
        let mut stamp = Stamp::blank();
        if self.read_json(&mut stamp, ext.as_ref(), &mut faults).is_none() {
            match scalar_trace {
                Some(trace) => stamp.trace = trace,
                None if ext.is_some_and(|ext| ext.not_sampled) => {
                    return (Reading::NotSampled, faults);
                }
                None => return (Reading::Bare, faults),
            }
        }
        match scalar_trace {
            Some(trace) if trace != stamp.trace => faults.insert(Fault::Mismatch),
            _ => self.merge_scalars(&mut stamp, scalar_trace.is_some(), &mut faults),
        }
        match self.get(Name::Consumer) {
            Some(consumer) => (Reading::Marker(self.as_marker(stamp, consumer, ext, &mut faults)), faults),
            None => (Reading::Stamp(stamp), faults),
        }
    }

    #[inline]
    pub(super) fn get(&self, name: Name) -> Option<&'a [u8]> {
        self.values[name as usize]
    }

    /// Fills a blank stamp with what the JSON and the extension say. `None` if there is no usable JSON.
    #[inline]
    pub(super) fn read_json(
        &self,
        stamp: &mut Stamp<'a>,
        ext: Option<&Ext<'_>>,
        faults: &mut Faults,
    ) -> Option<HopsWithNulls> {
        let hops_with_nulls = faults.note(document::parse(self.get(Name::Json)?, stamp))??;
        if let Some(last) = stamp.hops.last() {
            stamp.service = Some(last.service.clone());
            stamp.topic = Some(last.topic.clone());
        }
        stamp.hop_count = Some(stamp.hops.len() as u32);
        stamp.hop_count_exact = !stamp.evicted;
        if let Some(ext) = ext {
            stamp.extend(ext, faults);
        }
        Some(hops_with_nulls)
    }

    #[inline(always)]
    pub(super) fn ext(&self, faults: &mut Faults) -> Option<Ext<'a>> {
        faults.note(Ext::parse(self.get(Name::Ext)?))
    }

    #[inline]
    pub(super) fn scalar_trace(&self, faults: &mut Faults) -> Option<TraceId> {
        let digits = self.get(Name::TraceId)?;
        faults.note(TraceId::from_hex(digits).ok_or_else(|| text::name(digits).err().unwrap_or(Fault::Malformed)))
    }

    #[inline]
    fn number<T: TryFrom<i64>>(&self, name: Name, faults: &mut Faults) -> Option<T> {
        faults.note(text::number(self.get(name)?))
    }

    /// Fills in what the JSON left open, and notes where the scalars contradict it.
    #[inline]
    fn merge_scalars(&self, stamp: &mut Stamp<'a>, ids_agree: bool, faults: &mut Faults) {
        if let Some(origin_ms) = self.number(Name::OriginTs, faults)
            && *stamp.origin_ms.get_or_insert(origin_ms) != origin_ms
        {
            faults.insert(Fault::Mismatch);
        }
        self.merge_name(Name::OriginService, &mut stamp.origin_service, false, faults);
        self.merge_name(Name::Pipeline, &mut stamp.pipeline, false, faults);
        self.merge_name(Name::ThisService, &mut stamp.service, ids_agree, faults);
        self.merge_name(Name::ThisTopic, &mut stamp.topic, ids_agree, faults);
        match self.number::<u32>(Name::HopCount, faults) {
            Some(count) if stamp.hops.is_empty() => {
                stamp.hop_count = Some(count);
                stamp.hop_count_exact = !stamp.evicted && (count as usize) < HOPS_KEPT;
            }
            Some(count) if count as usize != stamp.hops.len() => faults.insert(Fault::Mismatch),
            _ => {}
        }
    }

    #[inline]
    fn merge_name(&self, name: Name, known: &mut Option<Cow<'a, str>>, scalar_wins: bool, faults: &mut Faults) {
        let differs = |scalar: &&[u8]| known.as_ref().is_none_or(|known| known.as_bytes() != *scalar);
        let Some(scalar) = self.get(name).filter(differs).and_then(|scalar| faults.note(text::name(scalar))) else {
            return;
        };
        if known.is_some() {
            faults.insert(Fault::Mismatch);
        }
        if known.is_none() || scalar_wins {
            *known = Some(scalar.into());
        }
    }

    fn as_marker(&self, stamp: Stamp<'a>, consumer: &'a [u8], ext: Option<Ext<'a>>, faults: &mut Faults) -> Marker<'a> {
        let ext = ext.filter(|ext| ext.trace == Some(stamp.trace)).unwrap_or_default();
        Marker {
            trace: stamp.trace,
            origin_ms: stamp.origin_ms,
            origin_service: stamp.origin_service,
            pipeline: stamp.pipeline,
            service: stamp.service,
            topic: stamp.topic,
            hop_count: self.number(Name::HopCount, faults),
            consumer: faults.note(text::name(consumer)).unwrap_or(UNKNOWN).into(),
            position: faults.note(ext.position()).flatten(),
            group: faults.note(ext.group()).flatten(),
            fetched_only: ext.fetched_only,
        }
    }
}

impl<'a, N: AsRef<[u8]>> FromIterator<(N, Option<&'a [u8]>)> for TraceHeaders<'a> {
    fn from_iter<I: IntoIterator<Item = (N, Option<&'a [u8]>)>>(pairs: I) -> Self {
        let mut headers = TraceHeaders::default();
        for (name, value) in pairs {
            headers.offer(name.as_ref(), value);
        }
        headers
    }
}

impl<'a> Stamp<'a> {
    #[inline]
    pub(super) fn blank() -> Stamp<'a> {
        Stamp {
            trace: TraceId([0; 16]),
            origin_ms: None,
            origin_service: None,
            pipeline: None,
            service: None,
            topic: None,
            hop_count: None,
            hop_count_exact: false,
            hops: Default::default(),
            evicted: false,
            ids: None,
            links: Vec::new(),
            links_omitted: 0,
        }
    }

    /// Takes from the extension what still holds, if it describes one of these hops.
    #[inline]
    fn extend(&mut self, ext: &Ext<'_>, faults: &mut Faults) {
        let Some(index) = ext.locate(self) else {
            return;
        };
        let later_hops = (self.hops.len() - 1 - index) as u32;
        self.ids = ext.id.map(|id| HopIds { index, id, parent: ext.parent });
        if let Some(count) = ext.count {
            self.hop_count = Some(count.saturating_add(later_hops));
            self.hop_count_exact = true;
        }
        if later_hops == 0 {
            (self.links, self.links_omitted) = faults.note(ext.links()).unwrap_or_default();
        }
    }
}
