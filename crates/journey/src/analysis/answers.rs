//! The questions that an [`Analysis`] answers.

use super::{Analysis, Depth};
use crate::error::Error;
use crate::journey::{Found, Search, Wanted};
use crate::judge::{Judged, Verdict};
use crate::report::{Report, StuckRow, Table, Tally};
use crate::spill::Writer;
use crate::time::{Period, Window};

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
        if report == Report::StuckTrace {
            let rows = self.stuck_rows()?;
            return Ok(Table::stuck(&self.situation, &self.space, rows)?);
        }
        let tally = self.tally(report, window)?;
        Ok(Table::windowed(&self.situation, tally))
    }

    fn tally(&mut self, report: Report, window: Window) -> Result<Tally, Error> {
        let bytes_max = self.budget.tally_bytes_max();
        let parts = self.per_thread(|| Tally::new(report, window, self.period));
        let parts = if report == Report::Delivery {
            self.judge(parts, |tally, judged, situation| {
                tally.add_delivery(judged, situation);
                tally.check(bytes_max)
            })?
        } else {
            self.fold(&self.facts, parts, |tally, trace, _| {
                tally.add_flow(trace, &self.situation);
                tally.check(bytes_max)
            })?
        };
        let mut tally = Tally::new(report, window, self.period);
        parts.into_iter().for_each(|part| tally.merge(part));
        Ok(tally)
    }

    fn stuck_rows(&mut self) -> Result<Vec<Writer>, Error> {
        let (period, keys) = (self.period, self.options.keys);
        let states = self.per_thread(|| (Writer::new(&self.space), Check::default()));
        let parts = self.judge(states, |(writer, check), judged, situation| {
            check.add(judged, period);
            Ok(StuckRow::of_trace(judged, situation, period, keys).iter().try_for_each(|row| row.write_to(writer))?)
        })?;
        let (writers, checks): (Vec<Writer>, Vec<Check>) = parts.into_iter().unzip();
        self.keep_check(&checks);
        Ok(writers)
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
            found.add(&search, judged, situation, period, keys);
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
