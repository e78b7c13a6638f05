//! Passes over the grouped facts, on every core.
//!
//! Most traces are settled by their own records in the first pass. The rest wait until that pass has
//! shown how far each service got, and only they cause an index to be built for look-ups.

use std::io::{self, Write};
use std::sync::PoisonError;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use smallvec::SmallVec;

use super::Analysis;
use crate::encoding::{decode, encode};
use crate::error::Error;
use crate::judge::{Index, Judged, Lookups, Progress, Situation, Verdict};
use crate::names::Name;
use crate::record::{Break, Id, Position};
use crate::route::Route;
use crate::route::suggest::Observed;
use crate::spill::{Group, Sorted, Writer};
use crate::trace::{Claim, Lineage, Sighting, TooTangled, Trace};

/// Threads take the ids in this many ranges.
const RANGES: u32 = 1 << RANGE_BITS;
const RANGE_BITS: u32 = 6;

impl Analysis {
    /// Calls `visit` on every trace in `facts`, with the state of the thread that it runs on.
    pub(super) fn fold<S: Send>(
        &self,
        facts: &Sorted,
        mut states: Vec<S>,
        visit: impl Fn(&mut S, &Trace<'_>, &Group) -> Result<(), Error> + Sync,
    ) -> Result<Vec<S>, Error> {
        let next_range = AtomicU32::new(0);
        let work = |state: &mut S| {
            while let range @ ..RANGES = next_range.fetch_add(1, Ordering::Relaxed) {
                let start = u128::from(range) << (128 - RANGE_BITS);
                facts.each_group(start..=start | u128::MAX >> RANGE_BITS, self.budget.trace_facts_max(), |group| {
                    if group.overflowed {
                        self.skip(Id(group.key));
                        return Ok(());
                    }
                    visit(state, &Trace::decode(Id(group.key), group.entries())?, group)
                })?;
            }
            Ok::<(), Error>(())
        };
        thread::scope(|scope| {
            let workers: Vec<_> = states.iter_mut().map(|state| scope.spawn(|| work(state))).collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        Ok(states)
    }

    pub(super) fn per_thread<S>(&self, new: impl FnMut() -> S) -> Vec<S> {
        std::iter::repeat_with(new).take(self.budget.threads).collect()
    }

    fn skip(&self, trace: Id) {
        self.skipped.lock().unwrap_or_else(PoisonError::into_inner).insert(trace);
    }

    /// The routes that the records suggest, whatever routes were given.
    pub fn suggest_routes(&self) -> Result<Vec<Route>, Error> {
        if self.options.routes.is_empty() && !self.routes.is_empty() {
            return Ok(self.routes.clone());
        }
        let names = &self.situation.names;
        let parts = self.fold(&self.facts, self.per_thread(Observed::default), |observed, trace, _| {
            observed.add(trace, names, 1);
            Ok(())
        })?;
        let mut observed = Observed::default();
        parts.into_iter().for_each(|part| observed.merge(part));
        Ok(observed.routes(&self.situation.log.selection.read, names))
    }

    pub(super) fn with_suggested_routes(mut self) -> Result<Analysis, Error> {
        self.routes = self.suggest_routes()?;
        let Situation { names, log, groups, now_ms, .. } = self.situation;
        self.situation = Situation::new(&self.options, &self.routes, names, log, groups, now_ms);
        Ok(self)
    }

    /// Calls `visit` once on every trace, with its verdicts, and on every untraced record, with none.
    pub(super) fn judge<S: Send>(
        &mut self,
        states: Vec<S>,
        visit: impl Fn(&mut S, &Judged<'_, '_>, &Situation) -> Result<(), Error> + Sync,
    ) -> Result<Vec<S>, Error> {
        let (states, waiting) = self.judge_settled(states, &visit)?;
        if waiting.is_empty() {
            return Ok(states);
        }
        let index = self.index()?;
        let sightings_max = self.budget.trace_facts_max();
        if self.options.correlates() && self.situation.log.census.has_stamps() {
            let states = self.per_thread(|| (Progress::default(), Lookups::new(&index, sightings_max)));
            let parts = self.fold(&waiting, states, |(progress, lookups), trace, _| {
                for mut claim in self.claims(trace, &Lineage::new(trace)).unwrap_or_default() {
                    let record = &trace.records[claim.record];
                    lookups.correlate(&mut claim, record, &self.situation)?;
                    progress.note(&claim, record.at);
                }
                Ok(())
            })?;
            parts.iter().for_each(|(progress, _)| self.situation.progress.merge(progress));
        }
        let states = states.into_iter().map(|state| (state, Lookups::new(&index, sightings_max))).collect();
        let states = self.fold(&waiting, states, |(state, lookups), trace, _| {
            let lineage = &Lineage::new(trace);
            let Some(mut claims) = self.claims(trace, lineage) else { return Ok(()) };
            let verdicts = self.situation.verdicts(trace, &mut claims, lookups)?;
            visit(state, &Judged { trace, lineage, claims: &claims, verdicts: &verdicts }, &self.situation)
        })?;
        Ok(states.into_iter().map(|(state, _)| state).collect())
    }

    /// The first pass. Returns the states, and the facts of the traces that must wait.
    fn judge_settled<S: Send>(
        &mut self,
        states: Vec<S>,
        visit: &(impl Fn(&mut S, &Judged<'_, '_>, &Situation) -> Result<(), Error> + Sync),
    ) -> Result<(Vec<S>, Sorted), Error> {
        let states = states.into_iter().map(|state| (state, Progress::default(), Writer::new(&self.space))).collect();
        let parts = self.fold(&self.facts, states, |(state, progress, waiting), trace, group| {
            let lineage = &Lineage::new(trace);
            let Some(claims) = self.claims(trace, lineage) else { return Ok(()) };
            claims.iter().for_each(|claim| progress.note(claim, trace.records[claim.record].at));
            let settled = |claim: &Claim<'_>| self.situation.settled(claim, &trace.records[claim.record]);
            match claims.iter().map(settled).collect::<Option<SmallVec<[Verdict; 4]>>>() {
                Some(verdicts) => {
                    visit(state, &Judged { trace, lineage, claims: &claims, verdicts: &verdicts }, &self.situation)
                }
                None => {
                    Ok(group.entries().try_for_each(|fact| waiting.push(group.key, |bytes| bytes.write_all(fact)))?)
                }
            }
        })?;
        let (mut states, mut writers) = (Vec::new(), Vec::new());
        for (state, progress, waiting) in parts {
            self.situation.progress.merge(&progress);
            states.push(state);
            writers.push(waiting);
        }
        Ok((states, Sorted::new(&self.space, writers)?))
    }

    fn claims(&self, trace: &Trace<'_>, lineage: &Lineage<'_, '_>) -> Option<Vec<Claim<'_>>> {
        let claims = trace.claims(lineage, &self.situation.steps, self.situation.skew_ms);
        claims.map_err(|TooTangled| self.skip(trace.id)).ok()
    }

    /// Indexes the records that a look-up could find, if there are any.
    fn index(&self) -> Result<Sorted, Error> {
        let situation = &self.situation;
        let census = &situation.log.census;
        let searched: foldhash::HashSet<_> = situation
            .steps
            .all()
            .iter()
            .flat_map(|step| step.targets().chain(situation.setting(step).detours.iter().copied()))
            .collect();
        let is_searched = |topic: Name, sign: Break| sign == Break::NotSampled || searched.contains(&topic);
        let by_correlation = census.has_stamps() && self.options.correlates();
        let by_key = census.has_stamps() && census.breaks.iter().any(|(topic, sign)| is_searched(*topic, *sign));
        let mut writers = self.per_thread(|| Writer::new(&self.space));
        if by_key || by_correlation || census.has_sources {
            writers = self.fold(&self.facts, writers, |writer, trace, _| {
                for fact in &trace.records {
                    let sign = fact.sign_of_break().filter(|sign| by_key && is_searched(fact.at.topic, *sign));
                    let key = sign.map(|sign| Id::of_break(sign, fact.at.topic, fact.key));
                    let correlation = fact.correlation.filter(|_| by_correlation).map(Id::of_correlation);
                    let sources = fact.sources.iter().map(|source| Id::of_position(*source));
                    for id in key.into_iter().chain(correlation).chain(sources) {
                        writer.push(id.0, |bytes| encode(&Sighting::of(fact), bytes))?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(Sorted::new(&self.space, writers)?.merged_down_to(1)?)
    }
}

impl Index for Sorted {
    fn has_break(&self, sign: Break, topic: Name, key: Option<&[u8]>) -> io::Result<bool> {
        Ok(!self.correlated(Id::of_break(sign, topic, key), 1)?.is_empty())
    }

    fn naming(&self, original: Position, limit: usize) -> io::Result<Vec<Sighting>> {
        self.correlated(Id::of_position(original), limit)
    }

    /// Ids of every kind share the one sort.
    fn correlated(&self, id: Id, limit: usize) -> io::Result<Vec<Sighting>> {
        let mut found = Vec::new();
        self.each(id.0..=id.0, |_, bytes| {
            found.push(decode(bytes)?);
            io::Result::Ok(found.len() < limit)
        })?;
        Ok(found)
    }
}
