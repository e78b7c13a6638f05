//! The one record that another most directly comes from, which makes a tree of a trace.

use std::ops::Range;

use super::{Lineage, Trace};
use crate::record::Fact;
use crate::route::Steps;

impl Lineage<'_, '_> {
    /// Its index in the trace's records, of which only those `among` count.
    pub fn parent(
        &self,
        trace: &Trace<'_>,
        record: &Fact<'_>,
        among: Range<usize>,
        steps: &Steps,
        skew_ms: i64,
    ) -> Option<usize> {
        let feeds = |input: &Fact<'_>| {
            steps.on(input.at.topic).any(|step| step.targets().any(|topic| topic == record.at.topic))
        };
        if trace.is_inferred() {
            let answers = |input: &Fact<'_>| input.arrival() <= record.arrival().saturating_add(skew_ms);
            let inputs = among
                .map(|index| (index, &trace.records[index]))
                .filter(|(_, input)| input.is_committed() && feeds(input) && answers(input));
            let nearest = inputs.filter(|(_, input)| input.at != record.at).min_by_key(|(_, input)| {
                (input.arrival() > record.arrival(), input.arrival().abs_diff(record.arrival()))
            });
            return nearest.map(|(index, _)| index);
        }
        let mut best = None;
        let walked = self.ancestors(record, |ancestor| {
            let input = &trace.records[ancestor.record];
            let hop_count = input.stamp().and_then(|stamp| stamp.label.hop_count);
            // Of a record and its copies, the one that a route leads from; else the record itself.
            let rank =
                (feeds(input) && !input.is_copy(), hop_count, feeds(input), input.is_committed(), !input.is_copy());
            if among.contains(&ancestor.record) && best.is_none_or(|(best, _)| rank > best) {
                best = Some((rank, ancestor.record));
            }
        });
        walked.ok().and(best).map(|(_, index)| index)
    }
}
