//! A [`Rig`] whose rows go to topics in memory, and whose spans go to a list.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Map, Value};

use super::rig::{KEEP_ALL, Rig};
use super::sim::Sim;
use crate::live::{Change, Heard, RowFeed, SpanFeed, View};
use crate::span::Span;
use crate::{Report, Window};

pub const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
/// Longer than any pause of a feed.
const LATER_MS: i64 = 4000;

pub struct Fed {
    feeds: Option<(RowFeed, SpanFeed)>,
    pub rig: Rig,
    /// All the report topics as one log.
    pub log: Vec<Change>,
    pub spans: Vec<Span>,
    pub dropped_windows: u64,
    pub expired_spans: u64,
    /// As of the last turn.
    pub awaited_topic: Option<String>,
    /// The feeds' own, which never goes back.
    clock_ms: i64,
}

impl Fed {
    pub fn on(rig: Rig, sim: &Sim) -> Fed {
        let (log, spans, awaited_topic) = Default::default();
        let mut fed = Fed {
            feeds: None,
            rig,
            log,
            spans,
            dropped_windows: 0,
            expired_spans: 0,
            awaited_topic,
            clock_ms: i64::MIN,
        };
        fed.restart(sim);
        fed
    }

    pub fn restart(&mut self, sim: &Sim) {
        self.restart_unfed(sim);
        let tracker = self.rig.tracker();
        self.feeds = Some((tracker.row_feed().unwrap(), tracker.span_feed().unwrap()));
    }

    pub fn restart_unfed(&mut self, sim: &Sim) {
        self.feeds = None;
        self.rig.restart(sim);
    }

    /// A new store, and the same topics.
    pub fn rebuild(&mut self, sim: &Sim) {
        self.feeds = None;
        self.rig = Rig::new(sim, self.rig.keeping);
        self.restart(sim);
    }

    /// One turn. Unless it `succeeds`, only half of its records are written.
    pub fn write_rows(&mut self, now_ms: i64, succeeds: bool) -> bool {
        let view = self.rig.tracker().view();
        self.write_rows_of(&view, now_ms, succeeds)
    }

    pub fn write_rows_of(&mut self, view: &View, now_ms: i64, succeeds: bool) -> bool {
        let Some((feed, _)) = &mut self.feeds else { return false };
        self.clock_ms = self.clock_ms.max(now_ms);
        let mut resume = |are_new| feed.resume("topics", "json", are_new).unwrap().first().map_or(0, |at| *at as usize);
        let from = Some(resume(false)).filter(|from| *from <= self.log.len()).unwrap_or_else(|| resume(true));
        let heard = self.log[from..].iter().map(|Change { report, key, row }| Heard {
            report: *report,
            key: key.clone(),
            is_tombstone: row.is_none(),
            tag: row.as_ref().map(|(_, tag)| tag.clone()),
        });
        feed.hear(heard.collect(), vec![self.log.len() as i64]).unwrap();
        self.dropped_windows += feed.follow(view, self.clock_ms).unwrap();
        let rows = feed.next(view, self.clock_ms).unwrap();
        self.awaited_topic.clone_from(&rows.awaited_topic);
        let has_more = rows.has_more;
        self.log.extend_from_slice(&rows.changes[..rows.changes.len() / if succeeds { 1 } else { 2 }]);
        if succeeds {
            feed.done(rows, self.clock_ms).unwrap();
        }
        has_more
    }

    pub fn send_spans(&mut self, most: usize, now_ms: i64, succeeds: bool) -> bool {
        let Some((_, feed)) = &mut self.feeds else { return false };
        let batch = feed.next(&self.rig.tracker().view(), most, now_ms).unwrap();
        assert!(batch.spans.len() <= most);
        let has_more = batch.has_more;
        if succeeds {
            self.spans.extend_from_slice(&batch.spans);
            self.expired_spans += batch.expired;
            feed.done(batch).unwrap();
        }
        has_more
    }

    pub fn queued_rows(&self) -> u64 {
        self.feeds.as_ref().unwrap().0.queued()
    }

    pub fn queued_spans(&mut self) -> u64 {
        self.feeds.as_ref().unwrap().1.queued(&self.rig.tracker().view())
    }

    /// Exports all that is ready.
    pub fn drain(&mut self, now_ms: i64) {
        self.drain_rows(now_ms);
        while self.send_spans(7, now_ms, true) {}
    }

    /// With time for a whole round of the stuck rows.
    pub fn drain_rows(&mut self, now_ms: i64) {
        for _ in 0..5 {
            while self.write_rows(now_ms.max(self.clock_ms.saturating_add(LATER_MS)), true) {}
        }
    }

    /// What compaction would leave of a report's topic.
    pub fn published(&self, report: Report) -> Vec<Value> {
        let changes = self.log.iter().filter(|change| change.report == report);
        let latest = BTreeMap::from_iter(changes.map(|change| (&change.key, change.row.clone())));
        let columns = || report.columns().into_iter().map(str::to_owned);
        ageless(latest.into_values().flatten().map(|(row, _)| columns().zip(row).collect()))
    }

    pub fn reported(&mut self, report: Report) -> Vec<Value> {
        ageless(self.rig.rows(report, Window::MINUTE).into_iter())
    }
}

fn ageless(rows: impl Iterator<Item = Map<String, Value>>) -> Vec<Value> {
    let without_age =
        |row: Map<String, Value>| row.into_iter().filter(|(column, _)| column != "stuck_for_ms").collect();
    let mut rows: Vec<Value> = rows.map(without_age).collect();
    rows.sort_by_cached_key(Value::to_string);
    rows
}

/// Reads `sim` in random steps, with groups that jump about, exports that fail, and restarts. It ends at rest.
pub fn follow_roughly(sim: &Sim, rng: &mut StdRng, now_ms: i64) -> Fed {
    let mut fed = Fed::on(Rig::new(sim, KEEP_ALL), sim);
    let mut ends: BTreeMap<(String, i32), i64> = BTreeMap::new();
    for time in (0..rng.random_range(2..8)).map(|look| now_ms - 110_000 + look * 5000) {
        let mut groups = sim.groups.clone();
        let offsets = groups.groups.iter_mut().flat_map(|group| group.offsets.values_mut());
        offsets.for_each(|offset| *offset = rng.random_range(0..=*offset + 2));
        let late: Vec<bool> = sim.records.iter().map(|_| rng.random_bool(0.2)).collect();
        let end = |span: &hopline_cluster::Span| {
            let end = ends.entry((span.topic.clone(), span.partition)).or_default();
            *end = rng.random_range(*end..=span.end);
            *end
        };
        fed.rig.look(sim, time, groups, end, |record| late[record]);
        for _ in 0..rng.random_range(0..4) {
            fed.rig.tracker().tend(time).unwrap();
            fed.write_rows(time, rng.random_bool(0.8));
            fed.send_spans(rng.random_range(0..40), time, rng.random_bool(0.8));
        }
        match rng.random_range(0..10) {
            0 => fed.restart_unfed(sim),
            1..3 => fed.restart(sim),
            _ => {}
        }
    }
    if fed.feeds.is_none() {
        fed.restart(sim);
    }
    for time in [62_000, 61_000, 60_000, 1, 0].map(|before| now_ms - before) {
        fed.rig.follow(sim, time);
        fed.drain(time);
    }
    fed
}
