//! What a trace adds to the six reports that count records.

use super::Report;
use super::tally::{Key, Tally};
use crate::judge::Situation;
use crate::names::Name;
use crate::record::{Fact, Hop, Label};
use crate::time::minute;
use crate::trace::{Lineage, Trace};

impl Tally {
    pub fn add_flow(&mut self, trace: &Trace<'_>, situation: &Situation) {
        if trace.is_untraced() {
            return;
        }
        let label_of = trace.labeller(&situation.steps);
        let period = self.period;
        for record in trace.committed().filter(|record| period.contains(record.timestamp)) {
            let label = label_of(record);
            let key = self.key(record.timestamp, &label);
            let (key, latency) = match self.report {
                Report::Latency | Report::LatencyPercentiles => (key, latency(record, &label)),
                Report::Topology | Report::BipartiteTopology => (Key { producer: label.service, ..key }, None),
                Report::HopDistribution => (Key { origin: Name::NONE, hop_count: label.hop_count, ..key }, None),
                Report::Coverage | Report::StuckTrace | Report::Delivery => (key, None),
            };
            self.count(key, trace.id, latency);
        }
        if self.report == Report::BipartiteTopology {
            consumes(trace, situation, &mut |time, label, consumer| {
                if period.contains(time) {
                    self.count(Key { consumer, ..self.key(time, &label) }, trace.id, None);
                }
            });
        }
    }

    fn key(&self, time: i64, label: &Label) -> Key {
        let (pipeline, topic, origin) = (label.pipeline, label.topic, label.origin_service);
        Key { window: self.window.start(time), pipeline, topic, origin, ..Key::default() }
    }
}

/// All that the trace adds to those reports, each part with its minute, sorted. Where two of these are equal, so are
/// the rows.
pub fn footprint(trace: &Trace<'_>, situation: &Situation) -> Vec<(i64, impl Ord + use<>)> {
    let mut parts = Vec::new();
    let mut add = |time: i64, label: Label, consumer: Name, latency: Option<i64>| {
        let names = [label.pipeline, label.topic, label.origin_service, label.service, consumer];
        parts.push((minute(time), (names, label.hop_count, latency)));
    };
    if !trace.is_untraced() {
        let label_of = trace.labeller(&situation.steps);
        for (record, label) in trace.committed().map(|record| (record, label_of(record))) {
            add(record.timestamp, label, Name::NONE, latency(record, &label));
        }
        consumes(trace, situation, &mut |time, label, consumer| add(time, label, consumer, None));
    }
    parts.sort_unstable();
    parts
}

/// From the origin to the record's timestamp. Past the first hop, a timestamp from before the
/// record's own hop was copied from its input, and the hop's time stands in.
fn latency(record: &Fact<'_>, label: &Label) -> Option<i64> {
    let time = if label.hop_count > Some(1) { record.timestamp.max(record.arrival()) } else { record.timestamp };
    Some(time.saturating_sub(label.origin_ms?))
}

/// Each read of one of the trace's records: its time, what was read, and by whom. A service's reads
/// come from its markers, else from its group's offsets, else from the hops that it added.
fn consumes(trace: &Trace<'_>, situation: &Situation, emit: &mut impl FnMut(i64, Label, Name)) {
    let steps = &situation.steps;
    let copies = trace.copies();
    // Headers name the topic of the last stamp, which is not the one read when a copy lies between.
    let real_topic = |service: Name, named: Name| {
        let copy = copies.iter().find(|(stamped, real)| *stamped == named && steps.reads(service, *real));
        copy.filter(|_| !steps.reads(service, named)).map_or(named, |(_, real)| *real)
    };
    for (fact, marker) in trace.marked() {
        let topic = marker.of.map_or_else(|| real_topic(marker.consumer, marker.label.topic), |at| at.topic);
        emit(fact.timestamp, Label { topic, ..marker.label }, marker.consumer);
    }
    let unmarked = |service: Name| !situation.log.census.marking.contains(&service);
    let group_of = |service: Name, topic: Name| {
        let step = steps.on(topic).find(|step| step.service == service)?;
        situation.setting(step).group.known().filter(|group| !group.offsets.is_empty())
    };
    let label_of = trace.labeller(steps);
    for record in trace.committed() {
        let mut previous = None;
        for service in steps.on(record.at.topic).map(|step| step.service).filter(|service| unmarked(*service)) {
            let read = group_of(service, record.at.topic)
                .is_some_and(|group| group.is_past(record.at.partition, record.at.offset));
            if previous.replace(service) != Some(service) && read {
                emit(record.timestamp, label_of(record), service);
            }
        }
    }
    let by_hops_alone = |service: Name, topic: Name| unmarked(service) && group_of(service, topic).is_none();
    if trace.is_inferred() {
        let claims = trace.claims(&Lineage::new(trace), steps, situation.skew_ms).unwrap_or_default();
        let mut answered: Vec<(usize, Name)> = claims
            .iter()
            .filter(|claim| claim.evidence.output.is_some())
            .map(|claim| (claim.record, claim.step.service))
            .collect();
        answered.dedup();
        for (record, service) in answered.into_iter().map(|(index, service)| (&trace.records[index], service)) {
            if by_hops_alone(service, record.at.topic) {
                emit(record.timestamp, label_of(record), service);
            }
        }
        return;
    }
    let mut fed: Vec<((Hop, Name), i64, Label)> = Vec::new();
    for record in trace.committed().filter(|record| !record.is_copy()) {
        let Some(stamp) = record.stamp().filter(|stamp| stamp.label.service != Name::NONE) else { continue };
        let service = stamp.label.service;
        let Some(feeder) = trace.feeder(stamp, |topic| steps.reads(service, topic)) else { continue };
        let topic = real_topic(service, feeder.topic);
        if by_hops_alone(service, topic) {
            fed.push(((feeder, service), record.timestamp, Label { topic, ..stamp.label }));
        }
    }
    // Several outputs of one input show one read.
    fed.sort_by_key(|(input, ..)| *input);
    fed.dedup_by_key(|(input, ..)| *input);
    fed.into_iter().for_each(|((_, service), time, label)| emit(time, label, service));
}
