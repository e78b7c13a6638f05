//! Which rows go to Kafka, which are set aside, and which everything waits for.
//!
//! Invariant: a row that is set aside is saved before any checkpoint passes it, and no leader sends it after that.

use std::collections::{HashMap, HashSet};

use super::{Checkpoint, Flaw, Outcome, Place, Row, Sink, Store};
use crate::OnPoison;
use crate::error::Result;

/// How many waits pass before a row that a broker refused is offered again.
const WAITS_PER_OFFER: u32 = 30;

pub struct Gate {
    policy: OnPoison,
    aside: HashSet<Place>,
    /// What only a broker could tell of a row.
    refused: HashMap<Place, String>,
    /// While a refused row is being searched for, how many rows to try.
    ceiling: usize,
    /// Operators may have been shown a row, and may have discarded it.
    may_be_blocked: bool,
    waits: u32,
}

impl Gate {
    pub fn new(policy: OnPoison) -> Gate {
        let (aside, refused) = Default::default();
        Gate { policy, aside, refused, ceiling: usize::MAX, may_be_blocked: true, waits: 0 }
    }

    /// How many of `rows`, from the first, may be committed now. If that is none of them, it has waited a moment.
    pub async fn admit<R: Row>(
        &mut self,
        store: &mut impl Store<R>,
        sink: &mut impl Sink<R>,
        rows: &[R],
    ) -> Result<usize> {
        let rows = &rows[..rows.len().min(self.ceiling)];
        if self.may_be_blocked {
            self.aside = store.set_aside().await?;
        }
        let flaws = self.flaws(sink, rows).await?;
        let stop = flaws.iter().position(|flaw| self.policy == OnPoison::Halt || !flaw.is_final);
        let (dead, waiting) = flaws.split_at(stop.unwrap_or(flaws.len()));
        if let Some(Flaw { index: 0, cause, .. }) = waiting.first() {
            (self.may_be_blocked, self.waits) = (true, self.waits + 1);
            if !store.block(&rows[0], cause).await? || self.waits.is_multiple_of(WAITS_PER_OFFER) {
                self.refused.clear();
            }
            return Ok(0);
        }
        if self.may_be_blocked {
            store.unblock().await?;
            (self.aside, self.may_be_blocked) = (store.set_aside().await?, false);
        }
        if !dead.is_empty() {
            store.dead_letter(&Vec::from_iter(dead.iter().map(|flaw| (&rows[flaw.index], &*flaw.cause)))).await?;
            self.aside.extend(dead.iter().map(|flaw| rows[flaw.index].place()));
        }
        Ok(waiting.first().map_or(rows.len(), |flaw| flaw.index))
    }

    /// Commits rows that were just admitted. False if nothing was committed.
    pub async fn commit<R: Row>(
        &mut self,
        store: &mut impl Store<R>,
        sink: &mut impl Sink<R>,
        rows: &[R],
        checkpoint: &Checkpoint,
    ) -> Result<bool> {
        let (indexes, going) = self.going(rows);
        match sink.commit(&going, checkpoint).await? {
            Outcome::Committed => {
                if going.len() < rows.len() {
                    let passed = Vec::from_iter(rows.iter().map(Row::place).filter(|place| self.aside.remove(place)));
                    self.refused.retain(|place, _| !passed.contains(place));
                    store.mark_passed(&passed).await?;
                }
                self.ceiling = usize::MAX;
                return Ok(true);
            }
            Outcome::Aborted(Some((among, cause))) if among.start() == among.end() => {
                self.refused.insert(going[*among.start()].place(), cause);
            }
            Outcome::Aborted(Some((among, _))) => self.ceiling = indexes[among.start().midpoint(*among.end())] + 1,
            Outcome::Aborted(None) => {}
        }
        Ok(false)
    }

    async fn flaws<R: Row>(&self, sink: &mut impl Sink<R>, rows: &[R]) -> Result<Vec<Flaw>> {
        let (indexes, going) = self.going(rows);
        let mut flaws = sink.check(&going).await?;
        if !self.refused.is_empty() {
            flaws.extend(going.iter().enumerate().filter_map(|(index, row)| {
                Some(Flaw { index, cause: self.refused.get(&row.place())?.clone(), is_final: true })
            }));
            flaws.sort_by_key(|flaw| flaw.index);
            flaws.dedup_by_key(|flaw| flaw.index);
        }
        Ok(flaws.into_iter().map(|flaw| Flaw { index: indexes[flaw.index], ..flaw }).collect())
    }

    /// The rows that are not set aside, and where each stands among all.
    fn going<'r, R: Row>(&self, rows: &'r [R]) -> (Vec<usize>, Vec<&'r R>) {
        rows.iter().enumerate().filter(|(_, row)| self.aside.is_empty() || !self.aside.contains(&row.place())).unzip()
    }
}
