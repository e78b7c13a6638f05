//! The steps that a trace's records owe, and what the trace itself shows of each.

use std::ops::Range;

use hopline_cluster::Outcome;

use super::lineage::Ancestor;
use super::{Lineage, Sighting, Sightings, TooTangled, Trace, markers};
use crate::names::Name;
use crate::record::{Fact, Hop, Position, Role};
use crate::route::{Step, Steps, Terms};

/// One record's debt to one step.
#[derive(Clone, Debug)]
pub struct Claim<'s> {
    /// An index into the trace's records.
    pub record: usize,
    pub step: &'s Step,
    pub terms: Terms,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    pub output: Option<Output>,
    pub dead_letter: Option<Position>,
    /// An output or dead letter in an open transaction, with its producer id.
    pub open: Option<(Position, i64)>,
    pub aborted: Option<Position>,
    /// A topic off the route to which the service, or an unknown writer, took the record.
    pub elsewhere: Option<Name>,
    /// The same, stamped by a service that no route names, and so perhaps this one by another name.
    pub elsewhere_by_stranger: Option<Name>,
    /// A consumer marked a record of this trace on the next topic, and that record is not there.
    pub output_marked: bool,
    /// The time of the first library marker.
    pub marker: Option<i64>,
    /// The time of the first fetch marker from a gateway.
    pub fetched: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// None for an unstamped copy.
    pub arrival: Option<i64>,
    /// Its stamp bears the name that the route gives the service.
    pub signed: bool,
    pub inferred: bool,
    /// It was found by correlation, and its id has too few outputs to go round.
    pub shared: bool,
}

impl Evidence {
    fn add_output(&mut self, arrival: Option<i64>, signed: bool) {
        let output = self.output.get_or_insert_default();
        output.arrival = output.arrival.into_iter().chain(arrival).min();
        output.signed |= signed;
    }

    /// Notes an answer that is not a committed output: a dead letter, or an unfinished write.
    pub fn add_attempt(&mut self, at: Position, outcome: Outcome) {
        match outcome {
            Outcome::Committed => self.dead_letter = self.dead_letter.or(Some(at)),
            Outcome::Open { producer_id } => self.open = self.open.or(Some((at, producer_id))),
            Outcome::Aborted => self.aborted = self.aborted.or(Some(at)),
        }
    }
}

impl Trace<'_> {
    /// Every step owed, sorted by record.
    pub fn claims<'s>(
        &self,
        lineage: &Lineage<'_, '_>,
        steps: &'s Steps,
        skew_ms: i64,
    ) -> Result<Vec<Claim<'s>>, TooTangled> {
        let mut claims = Vec::with_capacity(self.records.len());
        for (record, fact) in self.records.iter().enumerate() {
            if !fact.is_committed() || fact.role == Role::Untraced || lineage.is_duplicate(record) {
                continue;
            }
            let pipeline = fact.stamp().map(|stamp| stamp.label.pipeline);
            for step in steps.on(fact.at.topic) {
                if let Some(terms) = steps.terms(step, pipeline) {
                    claims.push(Claim { record, step, terms, evidence: Evidence::default() });
                }
            }
        }
        if claims.is_empty() {
            return Ok(claims);
        }
        if self.is_inferred() {
            let sightings = Sightings::new(self.records.iter().chain(&self.related).map(Sighting::of), steps);
            for claim in &mut claims {
                claim.evidence = sightings.answer(&self.records[claim.record], claim.step, steps, skew_ms);
            }
            return Ok(claims);
        }
        for fact in self.records.iter().chain(&self.related) {
            // What follows a duplicate is owed to the record that it repeats.
            lineage.ancestors(fact, |ancestor| {
                let owed = claims_of(&claims, lineage.original(ancestor.record));
                claims[owed].iter_mut().for_each(|claim| claim.observe(fact, ancestor, steps));
            })?;
        }
        markers::attach(self, lineage, &mut claims);
        Ok(claims)
    }
}

pub(super) fn claims_of(claims: &[Claim<'_>], record: usize) -> Range<usize> {
    claims.partition_point(|claim| claim.record < record)..claims.partition_point(|claim| claim.record <= record)
}

impl Claim<'_> {
    fn observe(&mut self, descendant: &Fact<'_>, ancestor: Ancestor, steps: &Steps) {
        let Some(stamp) = descendant.stamp() else { return };
        let step = self.step;
        let is_copy = descendant.is_copy();
        if let Some((input, later)) = ancestor.hop.and_then(|index| stamp.hops[index..].split_first()) {
            if is_sibling(input, later, step) {
                return;
            }
            if let Some(hop) = named_output(later, is_copy, step, steps).filter(|_| descendant.is_committed()) {
                self.evidence.add_output(Some(hop.time_ms), hop.service == step.service);
            }
        }
        if !ancestor.copied && steps.is_other_service(step, stamp.label.service) {
            return;
        }
        let signed = !is_copy && stamp.label.service == step.service;
        let topic = descendant.at.topic;
        if step.next.contains(&topic) && descendant.is_committed() {
            self.evidence.add_output((!is_copy).then(|| descendant.arrival()), signed);
        } else if step.targets().any(|target| target == topic) {
            self.evidence.add_attempt(descendant.at, descendant.outcome);
        } else if descendant.outcome == Outcome::Aborted {
        } else if signed || (is_copy && !steps.is_rivals(step, topic)) {
            self.evidence.elsewhere.get_or_insert(topic);
        } else if !is_copy {
            self.evidence.elsewhere_by_stranger.get_or_insert(topic);
        }
    }
}

/// The Java library adds each send to the one hop list. So when the input's sender went on to send
/// to the same topic again, what follows comes from that second record, not from the input.
fn is_sibling(input: &Hop, later: &[Hop], step: &Step) -> bool {
    let mut same_sender = later.iter().take_while(|hop| hop.service == input.service);
    input.service != step.service && same_sender.any(|hop| hop.topic == input.topic)
}

/// The hop among `later` that shows an output of `step` to have been read by someone.
fn named_output<'h>(later: &'h [Hop], is_copy: bool, step: &Step, steps: &Steps) -> Option<&'h Hop> {
    // A further send by the same service shows no read: the first may have failed.
    let was_read = |index: usize| match later.get(index + 1) {
        Some(after) => after.service != later[index].service || steps.reads(after.service, later[index].topic),
        None => is_copy,
    };
    let is_output = |hop: &Hop| step.next.contains(&hop.topic) && !steps.is_other_service(step, hop.service);
    later.iter().enumerate().find(|(index, hop)| is_output(hop) && was_read(*index)).map(|(_, hop)| hop)
}
