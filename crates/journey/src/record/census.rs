//! What is known of the records as a whole, gathered in any order and merged.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use hopline_cluster::Outcome;
use hopline_isotope::format::Faults;
use serde::{Deserialize, Serialize};

use super::{Body, Break, Fact};
use crate::names::{NAMES_MAX, Name};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    pub counts: Counts,
    /// Topics with a committed record that is bare or starts a trace.
    pub fresh_topics: HashSet<Name>,
    /// Which signs of a break each topic has.
    pub breaks: HashSet<(Name, Break)>,
    /// The pipelines of the records with headers.
    pub pipelines: HashSet<Name>,

    /// Some record names another by its offset.
    pub has_sources: bool,
    /// Services that have written a marker.
    pub marking: HashSet<Name>,
    /// Services that had more inputs for one output than a header can link.
    pub omits_links: HashSet<Name>,
    /// The latest time that a service's markers on a topic named a group.
    pub marker_groups: HashMap<(Name, Name, Name), i64>,
}

/// Records by kind. All but the first three fields count only those in the reported period.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub read: u64,
    pub newest_ms: Option<i64>,
    /// Records with a bad header, by the kind of fault.
    pub bad_headers: BTreeMap<Cow<'static, str>, u64>,
    pub by_header: u64,
    pub unstamped_copies: u64,
    pub correlated: u64,
    pub untraced: u64,
    pub not_sampled: u64,
    pub markers: u64,
    pub aborted: u64,
    pub open: u64,
    pub binary_keys: u64,
}

impl Counts {
    pub fn traced(&self) -> u64 {
        self.by_header + self.correlated
    }

    fn merge(&mut self, other: &Counts) {
        self.read += other.read;
        self.newest_ms = self.newest_ms.max(other.newest_ms);
        for (kind, count) in &other.bad_headers {
            *self.bad_headers.entry(kind.clone()).or_default() += count;
        }
        self.by_header += other.by_header;
        self.unstamped_copies += other.unstamped_copies;
        self.correlated += other.correlated;
        self.untraced += other.untraced;
        self.not_sampled += other.not_sampled;
        self.markers += other.markers;
        self.aborted += other.aborted;
        self.open += other.open;
        self.binary_keys += other.binary_keys;
    }
}

impl Census {
    pub fn has_stamps(&self) -> bool {
        !self.pipelines.is_empty()
    }

    pub(super) fn count(&mut self, fact: &Fact<'_>, faults: Faults, reported: bool) {
        let counts = &mut self.counts;
        counts.read += 1;
        counts.newest_ms = counts.newest_ms.max(Some(fact.timestamp));
        if !faults.is_empty() {
            faults.iter().for_each(|fault| *counts.bad_headers.entry(fault.name().into()).or_default() += 1);
        }
        counts.binary_keys +=
            u64::from(reported && fact.key.is_some_and(|key| hopline_runtime::text::as_text(key).is_none()));
        self.has_sources |= !fact.sources.is_empty();
        self.breaks.extend(fact.sign_of_break().map(|sign| (fact.at.topic, sign)));
        self.pipelines.extend(fact.stamp().map(|stamp| stamp.label.pipeline));
        self.count_outcome(fact, reported);
    }

    /// `fact` was counted as open, and its transaction has ended since.
    pub fn count_ended(&mut self, fact: &Fact<'_>, reported: bool) {
        self.counts.open = self.counts.open.saturating_sub(u64::from(reported));
        self.count_outcome(fact, reported);
    }

    fn count_outcome(&mut self, fact: &Fact<'_>, reported: bool) {
        match &fact.body {
            _ if !fact.is_committed() => {}
            Body::Marker(marker) => _ = self.marking.insert(marker.consumer),
            _ if fact.is_fresh() => _ = self.fresh_topics.insert(fact.at.topic),
            _ => {}
        }
        let counts = &mut self.counts;
        counts.unstamped_copies += u64::from(reported && fact.is_committed() && fact.is_copy());
        *match (fact.outcome, &fact.body) {
            (Outcome::Aborted, _) => &mut counts.aborted,
            (Outcome::Open { .. }, _) => &mut counts.open,
            (_, Body::Marker(_)) => &mut counts.markers,
            (_, Body::Stamped(_)) => &mut counts.by_header,
            _ if fact.correlation.is_some() => &mut counts.correlated,
            (_, Body::NotSampled) => &mut counts.not_sampled,
            (_, Body::Bare) => &mut counts.untraced,
        } += u64::from(reported);
    }

    /// Forgets what the records of a topic showed, but not that they were read.
    pub fn forget(&mut self, topic: Name, held_markers: bool) {
        self.fresh_topics.remove(&topic);
        self.breaks.retain(|(other, _)| *other != topic);
        if held_markers {
            self.marking.clear();
            self.marker_groups.clear();
        }
    }

    pub(super) fn note_group(&mut self, service: Name, topic: Name, group: Name, time_ms: i64) {
        let key = (service, topic, group);
        if let Some(latest) = self.marker_groups.get_mut(&key) {
            *latest = time_ms.max(*latest);
        } else if self.marker_groups.len() < NAMES_MAX {
            self.marker_groups.insert(key, time_ms);
        }
    }

    pub fn merge(&mut self, other: &Census) {
        self.counts.merge(&other.counts);
        self.fresh_topics.extend(&other.fresh_topics);
        self.breaks.extend(&other.breaks);
        self.pipelines.extend(&other.pipelines);
        self.has_sources |= other.has_sources;
        self.marking.extend(&other.marking);
        self.omits_links.extend(&other.omits_links);
        for ((service, topic, group), time_ms) in &other.marker_groups {
            self.note_group(*service, *topic, *group, *time_ms);
        }
    }
}
