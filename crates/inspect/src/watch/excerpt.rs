//! Short reads of one partition: the stretch around an offset, and the search for one marker.

use std::collections::BTreeMap;

use hopline_cluster::{Brokers, Extent, Fault};
use hopline_wire::{Batch, BatchError, Marker, batches};

use super::history::Search;
use super::{Decision, Excerpt, Run, RunVerdict};

const OFFSETS_BEFORE: i64 = 50;
const OFFSETS_AFTER: i64 = 200;
/// Reading goes on for the marker of the chosen transaction, up to these.
const FETCHES_MAX: usize = 4;
const RUNS_MAX: usize = 2000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ExcerptError {
    #[error("the topic {0} is not followed; check its spelling, or add it with --topics")]
    NotFollowed(String),
    #[error("the topic has no readable partition {0}; check the number")]
    NoPartition(i32),
    #[error("the partition is empty, so it has no offset {0}")]
    Empty(i64),
    #[error("the partition has no offset {offset}; it now holds {first} to {last}")]
    NoOffset { offset: i64, first: i64, last: i64 },
    #[error("the log cannot be read just now: {0}")]
    Unavailable(String),
}

impl From<Fault> for ExcerptError {
    fn from(fault: Fault) -> Self {
        ExcerptError::Unavailable(fault.to_string())
    }
}

pub async fn excerpt(brokers: &Brokers, topic: &str, partition: i32, offset: i64) -> Result<Excerpt, ExcerptError> {
    let extent = brokers.extent(topic, partition).await?;
    let (first, end) = (extent.log_start, extent.high_watermark);
    if first >= end {
        return Err(ExcerptError::Empty(offset));
    } else if !(first..end).contains(&offset) {
        return Err(ExcerptError::NoOffset { offset, first, last: end - 1 });
    }
    let mut reading = Reading::new(&extent, offset, first.max(offset - OFFSETS_BEFORE));
    for fetch in 0..FETCHES_MAX {
        // Large records before the offset must not use up the fetches.
        if fetch == 1 && reading.next < offset && reading.problem.is_none() {
            reading = Reading::new(&extent, offset, offset);
        }
        if !reading.is_done() {
            reading.feed(&brokers.batches_from(topic, partition, reading.next).await?);
        }
    }
    Ok(reading.finish(topic, partition))
}

pub(super) struct Reading<'e> {
    extent: &'e Extent,
    offset: i64,
    from: i64,
    next: i64,
    runs: Vec<Run>,
    /// The indexes of the runs that no marker has ended, by producer.
    undecided: BTreeMap<i64, Vec<usize>>,
    /// The producer of the chosen offset, until its marker comes.
    awaited: Option<i64>,
    problem: Option<String>,
}

impl<'e> Reading<'e> {
    pub fn new(extent: &'e Extent, offset: i64, from: i64) -> Self {
        let (runs, undecided) = (Vec::new(), BTreeMap::new());
        Reading { extent, offset, from, next: from, runs, undecided, awaited: None, problem: None }
    }

    fn is_done(&self) -> bool {
        let has_enough = self.next > self.offset.saturating_add(OFFSETS_AFTER)
            && self.awaited.is_none_or(|producer_id| self.is_open(producer_id, self.offset));
        has_enough || self.next >= self.extent.high_watermark || self.runs.len() >= RUNS_MAX || self.problem.is_some()
    }

    fn is_open(&self, producer_id: i64, offset: i64) -> bool {
        self.extent.open.iter().any(|&(open, first_offset)| open == producer_id && first_offset <= offset)
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let began_at = self.next;
        for batch in batches(bytes) {
            if self.is_done() {
                return;
            }
            match batch.and_then(|batch| self.take(&batch)) {
                Ok(()) => {}
                // A fetch may end in part of a batch. Damage comes first in the next one.
                Err(_) if self.next > began_at => return,
                Err(error) => self.problem = Some(format!("the log cannot be read from offset {}: {error}", self.next)),
            }
        }
    }

    fn take(&mut self, batch: &Batch<'_>) -> Result<(), BatchError> {
        batch.verify()?;
        let marker = batch.marker()?;
        let (first_offset, last_offset) = (batch.base_offset(), batch.last_offset());
        if first_offset > self.next {
            self.push(missing(self.next, first_offset.min(self.extent.high_watermark) - 1));
        }
        if last_offset < self.next || first_offset >= self.extent.high_watermark {
            return Ok(());
        }
        let verdict = match marker {
            Some(Marker::Commit) => RunVerdict::CommitMarker,
            Some(Marker::Abort) => RunVerdict::AbortMarker,
            None if batch.is_control() => RunVerdict::EmptyMarker,
            None if batch.record_count() == 0 => RunVerdict::Missing,
            None if batch.is_transactional() => RunVerdict::Undecided,
            None => RunVerdict::Committed,
        };
        let is_transactional = verdict.is_marker() || verdict == RunVerdict::Undecided;
        self.push(Run {
            verdict,
            records: if batch.is_control() { 0 } else { batch.record_count().into() },
            producer_id: is_transactional.then(|| batch.producer_id()),
            producer_epoch: is_transactional.then(|| batch.producer_epoch()),
            timestamp_ms: Some(batch.max_timestamp()).filter(|time| *time >= 0),
            ..missing(first_offset, last_offset)
        });
        Ok(())
    }

    fn push(&mut self, mut run: Run) {
        (self.from, self.next) = (self.from.min(run.first_offset), run.last_offset.saturating_add(1));
        run.selected = (run.first_offset..=run.last_offset).contains(&self.offset);
        if run.selected {
            self.awaited = run.producer_id;
        }
        let is_awaited = run.producer_id.is_some() && run.producer_id == self.awaited;
        run.selected |= is_awaited;
        if let Some(producer_id) = run.producer_id {
            let own = self.undecided.entry(producer_id).or_default();
            for &index in own.iter().filter(|_| is_awaited || run.verdict.is_marker()) {
                let earlier = &mut self.runs[index];
                earlier.selected |= is_awaited;
                earlier.verdict = match run.verdict {
                    RunVerdict::CommitMarker => RunVerdict::Committed,
                    RunVerdict::AbortMarker => RunVerdict::Aborted,
                    _ => earlier.verdict,
                };
            }
            if run.verdict.is_marker() {
                own.clear();
                self.awaited = self.awaited.filter(|_| !is_awaited);
                return self.runs.push(run);
            }
        }
        let kind = |run: &Run| (run.verdict, run.producer_id, run.producer_epoch, run.selected);
        match self.runs.last_mut() {
            Some(last) if kind(last) == kind(&run) && run.first_offset != self.extent.stable => {
                (last.last_offset, last.records) = (run.last_offset, last.records + run.records);
            }
            _ => {
                if let Some(producer_id) = run.producer_id {
                    self.undecided.entry(producer_id).or_default().push(self.runs.len());
                }
                self.runs.push(run);
            }
        }
    }

    pub fn finish(mut self, topic: &str, partition: i32) -> Excerpt {
        let Extent { stable, high_watermark, .. } = *self.extent;
        for (producer_id, indexes) in std::mem::take(&mut self.undecided) {
            for index in indexes {
                if self.next >= high_watermark || self.is_open(producer_id, self.runs[index].first_offset) {
                    self.runs[index].verdict = RunVerdict::Open;
                }
            }
        }
        for run in self.runs.iter_mut().filter(|run| run.verdict == RunVerdict::Committed && run.first_offset >= stable)
        {
            run.verdict = RunVerdict::Held;
        }
        Excerpt {
            topic: topic.to_owned(),
            partition,
            offset: self.offset,
            from: self.from,
            to: self.next,
            last_stable_offset: stable.min(high_watermark),
            high_watermark,
            runs: self.runs,
            problems: self.problem.into_iter().collect(),
        }
    }
}

fn missing(first_offset: i64, last_offset: i64) -> Run {
    Run {
        first_offset,
        last_offset,
        verdict: RunVerdict::Missing,
        records: 0,
        producer_id: None,
        producer_epoch: None,
        timestamp_ms: None,
        selected: false,
    }
}

/// The first marker of `producer_id` in `bytes`, which were fetched from the offset `from`.
pub(super) fn search(bytes: &[u8], producer_id: i64, from: i64) -> Search {
    let mut next = from;
    for batch in batches(bytes).map_while(Result::ok) {
        let (true, Ok(()), Ok(marker)) = (batch.base_offset() <= next, batch.verify(), batch.marker()) else {
            return Search::Broken;
        };
        if batch.is_control() && batch.producer_id() == producer_id && batch.base_offset() >= from {
            let outcome = marker.map(|marker| match marker {
                Marker::Commit => Decision::Committed,
                Marker::Abort => Decision::Aborted,
            });
            let time_ms = Some(batch.max_timestamp()).filter(|time| *time >= 0);
            return Search::Marker { offset: batch.base_offset(), time_ms, outcome };
        }
        next = next.max(batch.last_offset().saturating_add(1));
    }
    Search::NoneBefore(next)
}
