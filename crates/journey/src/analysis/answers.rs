//! The questions that an [`Analysis`] answers.

use std::io;

use super::{Analysis, Depth};
use crate::error::Error;
use crate::journey::{Journey, Search, UntracedRecord, Wanted};
use crate::judge::{Judged, Verdict};
use crate::report::{Report, Row, StuckRow, StuckRows, Tally};
use crate::spill::Writer;
use crate::time::{Period, Window};

/// A search shows this many journeys and as many untraced records, the newest ones.
const FOUND_MAX: usize = 1000;

/// A report's rows.
pub struct Table<'a> {
    analysis: &'a Analysis,
    rows: Rows,
}

enum Rows {
    Windowed(Tally),
    Stuck(StuckRows),
}

impl Table<'_> {
    pub fn each<E: From<io::Error>>(&self, visit: impl FnMut(Row) -> Result<(), E>) -> Result<(), E> {
        let situation = &self.analysis.situation;
        match &self.rows {
            Rows::Windowed(tally) => {
                tally.rows(&situation.names, |topic| situation.steps.place(topic).depth).try_for_each(visit)
            }
            Rows::Stuck(rows) => rows.each(visit),
        }
    }
}

/// What a search found, oldest first.
#[derive(Debug, Default)]
pub struct Found {
    pub journeys: Vec<Journey>,
    pub untraced: Vec<UntracedRecord>,
    /// Older matches that are not shown.
    pub omitted: usize,
}

impl Found {
    fn keep_newest(&mut self) {
        self.journeys.sort_by(|a, b| (a.origin_ts_ms, &a.trace_id).cmp(&(b.origin_ts_ms, &b.trace_id)));
        self.untraced.sort_by(|a, b| {
            (a.timestamp_ms, &a.topic, a.partition, a.offset).cmp(&(b.timestamp_ms, &b.topic, b.partition, b.offset))
        });
        self.omitted += self.journeys.drain(..self.journeys.len().saturating_sub(FOUND_MAX)).count();
        self.omitted += self.untraced.drain(..self.untraced.len().saturating_sub(FOUND_MAX)).count();
    }
}

/// Whether all is well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Check {
    /// Traces that owe a step in the period.
    pub traces: u64,
    /// One of them is stuck, or there is a backlog.
    pub stuck: bool,
    /// Stuck traces among the evidence from before the period, which no row shows.
    pub stuck_earlier: u64,
}

impl Check {
    fn add(&mut self, judged: &Judged<'_, '_>, period: Period) {
        let stuck = || {
            judged
                .each()
                .filter(|(.., verdict)| matches!(verdict, Verdict::Stuck(_)))
                .map(|(_, record, _)| record.timestamp)
        };
        self.traces += u64::from(judged.each().any(|(_, record, _)| period.contains(record.timestamp)));
        self.stuck |= stuck().any(|time| period.contains(time));
        self.stuck_earlier += u64::from(stuck().any(|time| period.from.is_some_and(|from| time < from)));
    }
}

impl Report {
    pub fn depth(self) -> Depth {
        match self {
            Report::StuckTrace | Report::Delivery => Depth::Verdicts,
            Report::BipartiteTopology => Depth::Readers,
            _ => Depth::Records,
        }
    }
}

impl Analysis {
    pub fn report(&mut self, report: Report, window: Window) -> Result<Table<'_>, Error> {
        debug_assert!(self.depth >= report.depth());
        let rows = match report {
            Report::StuckTrace => Rows::Stuck(self.stuck_rows()?),
            _ => Rows::Windowed(self.tally(report, window)?),
        };
        Ok(Table { analysis: self, rows })
    }

    fn tally(&mut self, report: Report, window: Window) -> Result<Tally, Error> {
        let bytes_max = self.budget.tally_bytes_max();
        let check = |tally: &Tally| {
            if tally.bytes_held() > bytes_max { Err(Error::TooManyRows(tally.rows_held())) } else { Ok(()) }
        };
        let parts = self.per_thread(|| Tally::new(report, window, self.period));
        let parts = if report == Report::Delivery {
            self.judge(parts, |tally, judged, situation| {
                tally.add_delivery(judged, situation);
                check(tally)
            })?
        } else {
            self.fold(&self.facts, parts, |tally, trace, _| {
                if !trace.is_untraced() {
                    tally.add_flow(trace, &self.situation);
                }
                check(tally)
            })?
        };
        let mut tally = Tally::new(report, window, self.period);
        parts.into_iter().for_each(|part| tally.merge(part));
        Ok(tally)
    }

    fn stuck_rows(&mut self) -> Result<StuckRows, Error> {
        let (period, keys) = (self.period, self.options.keys);
        let states = self.per_thread(|| (Writer::new(&self.space), Check::default()));
        let parts = self.judge(states, |(writer, check), judged, situation| {
            check.add(judged, period);
            Ok(StuckRow::of_trace(judged, situation, period, keys).iter().try_for_each(|row| row.write_to(writer))?)
        })?;
        let (mut writers, checks): (Vec<Writer>, Vec<Check>) = parts.into_iter().unzip();
        self.keep_check(&checks);
        let mut backlogs = Writer::new(&self.space);
        for backlog in self.situation.backlogs() {
            StuckRow::of_backlog(backlog, &self.situation).write_to(&mut backlogs)?;
        }
        writers.push(backlogs);
        Ok(StuckRows::new(&self.space, writers)?)
    }

    pub fn check(&mut self) -> Result<Check, Error> {
        if let Some(check) = self.check {
            return Ok(check);
        }
        let period = self.period;
        let parts = self.judge(self.per_thread(Check::default), |check, judged, _| {
            check.add(judged, period);
            Ok(())
        })?;
        Ok(self.keep_check(&parts))
    }

    fn keep_check(&mut self, parts: &[Check]) -> Check {
        let check = Check {
            traces: parts.iter().map(|part| part.traces).sum(),
            stuck: parts.iter().any(|part| part.stuck) || !self.situation.backlogs().is_empty(),
            stuck_earlier: parts.iter().map(|part| part.stuck_earlier).sum(),
        };
        *self.check.insert(check)
    }

    pub fn find(&mut self, wanted: &Wanted) -> Result<Found, Error> {
        let (period, keys) = (self.period, self.options.keys);
        let search = Search::new(wanted, keys);
        let parts = self.judge(self.per_thread(Found::default), |found, judged, situation| {
            let trace = judged.trace;
            if !search.finds(trace) || !trace.records.iter().any(|record| period.contains(record.timestamp)) {
                return Ok(());
            }
            if trace.is_untraced() {
                found.untraced.extend(trace.records.iter().map(|record| UntracedRecord::new(record, situation)));
            } else {
                found.journeys.push(Journey::new(judged, situation, keys));
            }
            if found.journeys.len().max(found.untraced.len()) > 2 * FOUND_MAX {
                found.keep_newest();
            }
            Ok(())
        })?;
        let mut found = Found::default();
        for part in parts {
            found.journeys.extend(part.journeys);
            found.untraced.extend(part.untraced);
            found.omitted += part.omitted;
        }
        found.keep_newest();
        Ok(found)
    }
}
