//! Which record each consume marker stands for.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::evidence::claims_of;
use super::{Claim, Lineage, Trace};
use crate::names::Name;
use crate::record::{Label, Position};

/// A consumer and the send that it read: all that a marker of the Java library says.
type Reading = (Name, Name, Name, Option<u32>);

pub(super) fn attach(trace: &Trace<'_>, lineage: &Lineage<'_, '_>, claims: &mut [Claim<'_>]) {
    if trace.markers.is_empty() {
        return;
    }
    let mut positions: SmallVec<[(Position, usize); 4]> =
        trace.records.iter().enumerate().map(|(index, record)| (record.at, index)).collect();
    positions.sort_unstable();
    let mut vague: SmallVec<[(Reading, i64); 4]> = SmallVec::new();
    for (fact, marker) in trace.marked() {
        let Some(at) = marker.of else {
            if !marker.fetched_only {
                vague.push((reading(marker.consumer, marker.label, marker.label.hop_count), fact.timestamp));
            }
            continue;
        };
        let Ok(found) = positions.binary_search_by_key(&at, |(at, _)| *at) else { continue };
        let owed = claims_of(claims, lineage.original(positions[found].1));
        for claim in claims[owed].iter_mut().filter(|claim| claim.step.service == marker.consumer) {
            let time = if marker.fetched_only { &mut claim.evidence.fetched } else { &mut claim.evidence.marker };
            time.get_or_insert(fact.timestamp);
        }
    }
    if claims.iter().any(|claim| claim.evidence.output.is_none() && !claim.step.is_last()) {
        find_vanished_outputs(trace, claims);
    }
    if !vague.is_empty() {
        vague.sort_unstable();
        share_out(&vague, trace, claims);
    }
}

/// Markers with no offset fit every sibling of the record that was read. They count only when
/// there are enough for all, and then go to the siblings in order.
fn share_out(markers: &[(Reading, i64)], trace: &Trace<'_>, claims: &mut [Claim<'_>]) {
    let mut waiting: SmallVec<[(Reading, usize, usize); 4]> = SmallVec::new();
    for (index, claim) in claims.iter().enumerate() {
        if let Some(stamp) = trace.records[claim.record].stamp() {
            waiting.push((reading(claim.step.service, stamp.label, stamp.marked_hop_count()), claim.record, index));
        }
    }
    waiting.sort_unstable();
    for siblings in waiting.chunk_by(|a, b| a.0 == b.0) {
        let key = siblings[0].0;
        let fitting = &markers[markers.partition_point(|m| m.0 < key)..markers.partition_point(|m| m.0 <= key)];
        let records = || siblings.chunk_by(|a, b| a.1 == b.1);
        if fitting.len() < records().count() {
            continue;
        }
        for (owed, (_, time)) in records().zip(fitting) {
            for (_, _, claim) in owed {
                let marker = &mut claims[*claim].evidence.marker;
                *marker = Some(marker.map_or(*time, |exact| exact.min(*time)));
            }
        }
    }
}

/// A marker outlives the record that it stands for when that record's topic is deleted and made again.
fn find_vanished_outputs(trace: &Trace<'_>, claims: &mut [Claim<'_>]) {
    let send = |label: Label| (label.service, label.topic);
    let present: BTreeSet<_> = trace.records.iter().filter_map(|record| Some(send(record.stamp()?.label))).collect();
    let vanished: BTreeSet<_> =
        trace.marked().map(|(_, marker)| send(marker.label)).filter(|send| !present.contains(send)).collect();
    for claim in claims {
        claim.evidence.output_marked =
            claim.step.next.iter().any(|topic| vanished.contains(&(claim.step.service, *topic)));
    }
}

fn reading(consumer: Name, label: Label, hop_count: Option<u32>) -> Reading {
    (consumer, label.service, label.topic, hop_count)
}
