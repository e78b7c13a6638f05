//! Evidence from outside a trace: records found by key, correlation id or original offset.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use hopline_cluster::Outcome;

use super::Situation;
use crate::names::Name;
use crate::record::{Break, Fact, Id, Position};
use crate::trace::{Claim, Sighting, Sightings};

/// More dead letters and retries than this for one record add nothing.
const NAMING_RECORDS_MAX: usize = 1000;
/// An id with this many records is worth remembering, since many traces will ask for it.
const CACHED_FROM: usize = 32;

/// Finds records of any trace.
pub trait Index: Sync {
    /// Whether `topic` has a record with `key` that is this sign of a break.
    fn has_break(&self, sign: Break, topic: Name, key: Option<&[u8]>) -> io::Result<bool>;
    /// At most `limit` of the records with a correlation id.
    fn correlated(&self, id: Id, limit: usize) -> io::Result<Vec<Sighting>>;
    /// At most `limit` of the records that name `original` as their source.
    fn naming(&self, original: Position, limit: usize) -> io::Result<Vec<Sighting>>;
}

/// One thread's way into an [`Index`].
pub struct Lookups<'i> {
    index: &'i dyn Index,
    cache: HashMap<Id, Arc<Sightings>>,
    cached: usize,
    /// The most sightings held for one id, and for all cached ids together.
    sightings_max: usize,
}

impl<'i> Lookups<'i> {
    pub fn new(index: &'i dyn Index, sightings_max: usize) -> Self {
        Lookups { index, cache: HashMap::default(), cached: 0, sightings_max }
    }

    /// Whether `topic` has a record with the key of `record` and without its trace.
    pub fn has_break(&self, topic: Name, record: &Fact<'_>, situation: &Situation) -> io::Result<bool> {
        let has = |sign: Break, topic: Name| -> io::Result<bool> {
            Ok(situation.log.census.breaks.contains(&(topic, sign)) && self.index.has_break(sign, topic, record.key)?)
        };
        // An unsampled output is no sign of anything when there was an unsampled input to cause it.
        Ok(has(Break::Fresh, topic)? || (has(Break::NotSampled, topic)? && !has(Break::NotSampled, record.at.topic)?))
    }

    /// Matches by correlation a step whose trace broke, though the record has headers.
    pub fn correlate(&mut self, claim: &mut Claim<'_>, record: &Fact<'_>, situation: &Situation) -> io::Result<()> {
        let unanswered = claim.evidence.output.is_none() && record.stamp().is_some();
        let Some(id) = record.correlation.filter(|_| unanswered && claim.step.targets().next().is_some()) else {
            return Ok(());
        };
        let sightings = self.correlated(Id::of_correlation(id), situation)?;
        let found = sightings.answer(record, claim.step, &situation.steps, situation.skew_ms);
        let own = &mut claim.evidence;
        own.elsewhere = own.elsewhere.or(found.elsewhere.filter(|topic| sightings.has_fresh(*topic)));
        if claim.step.targets().any(|topic| sightings.has_fresh(topic)) {
            own.output = found.output;
            own.dead_letter = own.dead_letter.or(found.dead_letter);
            own.open = own.open.or(found.open);
            own.aborted = own.aborted.or(found.aborted);
        }
        Ok(())
    }

    /// Adds the dead letters and retries that name `record` by its offset, or carry its key.
    pub fn trace_detours(&self, claim: &mut Claim<'_>, record: &Fact<'_>, situation: &Situation) -> io::Result<()> {
        if claim.evidence.output.is_some() {
            return Ok(());
        }
        let (step, steps) = (claim.step, &situation.steps);
        if situation.log.census.has_sources {
            let mut naming = self.index.naming(record.at, NAMING_RECORDS_MAX)?;
            naming.sort_unstable_by_key(|seen| (seen.arrival, seen.at));
            for seen in naming {
                if step.dead_letters.contains(&seen.at.topic) {
                    claim.evidence.add_attempt(seen.at, seen.outcome);
                } else if seen.outcome != Outcome::Aborted && !steps.is_rivals(step, seen.at.topic) {
                    claim.evidence.elsewhere.get_or_insert(seen.at.topic);
                }
            }
        }
        // An inferred trace holds these records itself, and matches them by time.
        let by_key = record.stamp().is_some() && record.key.is_some() && !step.is_last();
        for topic in step.dead_letters.iter().chain(&situation.setting(step).detours).filter(|_| by_key) {
            if claim.evidence.elsewhere.is_none() && self.has_break(*topic, record, situation)? {
                claim.evidence.elsewhere = Some(*topic);
            }
        }
        Ok(())
    }

    fn correlated(&mut self, id: Id, situation: &Situation) -> io::Result<Arc<Sightings>> {
        if let Some(sightings) = self.cache.get(&id) {
            return Ok(sightings.clone());
        }
        let sightings =
            Arc::new(Sightings::new(self.index.correlated(id, self.sightings_max)?.into_iter(), &situation.steps));
        if sightings.len() >= CACHED_FROM {
            if self.cached + sightings.len() > self.sightings_max {
                self.cache.clear();
                self.cached = 0;
            }
            self.cached += sightings.len();
            self.cache.insert(id, sightings.clone());
        }
        Ok(sightings)
    }
}
