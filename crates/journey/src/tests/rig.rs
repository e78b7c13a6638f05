//! A [`Tracker`] that follows a [`Sim`].

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hopline_cluster::{Groups, Outcome, Plan, Scan, Span, Visitor};
use serde_json::{Map, Value};
use tempfile::TempDir;

use super::sim::{OPEN, Sim, rows_of};
use crate::live::{DataDir, Keeping, Look, Tracker};
use crate::{Period, Reason, Report, Window};

pub const KEEP_ALL: Keeping = Keeping { from_ms: None, age: Duration::from_secs(1 << 30), bytes: 1 << 40 };

pub struct Rig {
    pub tracker: Option<Tracker>,
    pub keeping: Keeping,
    /// Stands in for every topic's id.
    pub topic_ids: BTreeMap<String, u128>,
    /// Records that were shown as open, by partition: each a producer id and whether it commits.
    unmarked: BTreeMap<(String, i32), Vec<(i64, bool)>>,
    /// Every reason that showed between two rounds.
    pub ever_stuck: BTreeSet<Reason>,
    pub dir: TempDir,
}

impl Rig {
    pub fn new(sim: &Sim, keeping: Keeping) -> Rig {
        let dir = tempfile::tempdir().unwrap();
        let mut rig = Rig {
            tracker: None,
            keeping,
            topic_ids: BTreeMap::new(),
            unmarked: BTreeMap::new(),
            ever_stuck: BTreeSet::new(),
            dir,
        };
        rig.restart(sim);
        rig
    }

    pub fn restart(&mut self, sim: &Sim) {
        self.tracker = None;
        let dir = DataDir::lock(self.dir.path()).unwrap();
        self.tracker = Some(Tracker::open(dir, Some("sim".into()), sim.options.clone(), self.keeping).unwrap());
    }

    pub fn tracker(&mut self) -> &mut Tracker {
        self.tracker.as_mut().unwrap()
    }

    /// Reads all of `sim` at `time_ms`, and tends the store until it is at rest.
    pub fn follow(&mut self, sim: &Sim, time_ms: i64) {
        self.look(sim, time_ms, sim.groups.clone(), |span| span.end, |_| false);
        while self.tracker().view().status().busy {
            self.tracker().tend(time_ms).unwrap();
            self.tracker().audit().unwrap();
        }
        while self.tracker().tend(time_ms).unwrap() {}
    }

    /// Reads each partition up to `end`. A record for which `is_late` holds is shown as open, and its marker comes with the next read.
    pub fn look(
        &mut self,
        sim: &Sim,
        time_ms: i64,
        groups: Groups,
        mut end: impl FnMut(&Span) -> i64,
        mut is_late: impl FnMut(usize) -> bool,
    ) {
        let mut topics = sim.topics();
        topics.iter_mut().for_each(|topic| topic.id = Some(self.topic_ids.get(&topic.name).copied().unwrap_or(1)));
        let mut shown = sim.clone();
        let mut spans = sim.spans();
        spans.retain(|span| sim.problems.iter().all(|problem| problem.topic.as_ref() != Some(&span.topic)));
        for span in &mut spans {
            span.end = end(span);
            let open = sim.open(std::slice::from_ref(span)).first().map(|open| open.first_offset);
            // Until its markers are read, a partition has offsets that are not stable.
            let unmarked = self.unmarked.contains_key(&(span.topic.clone(), span.partition))
                || (0..sim.records.len()).any(&mut is_late);
            span.stable = if unmarked { 0 } else { open.unwrap_or(span.end) };
        }
        let tracker = self.tracker.as_mut().unwrap();
        let groups = sim.listed(groups);
        let sight = sim.sight(tracker.questions(&groups));
        let ask = |tracker: &mut Tracker| tracker.learn(sim.sight(tracker.unasked()));
        tracker
            .begin(Look {
                time_ms,
                topics,
                groups,
                groups_at_ms: time_ms,
                sight,
                plan: Plan { spans, problems: sim.problems.clone(), ..Plan::default() },
            })
            .unwrap();
        ask(tracker);
        while let Some(round) = tracker.next_round() {
            let (mut intake, spans) = (tracker.intake(&round), round.plan.spans.clone());
            for (index, span) in spans.iter().enumerate() {
                let at = (span.topic.clone(), span.partition);
                let ended = self.unmarked.remove(&at).unwrap_or_default();
                for (number, record) in shown.records.iter_mut().enumerate() {
                    let is_read = (&record.topic, record.partition) == (&at.0, at.1)
                        && (span.start..span.end).contains(&record.offset);
                    if is_read && record.outcome != OPEN && !record.gone && is_late(number) {
                        let producer_id = 1000 + number as i64;
                        self.unmarked
                            .entry(at.clone())
                            .or_default()
                            .push((producer_id, record.outcome == Outcome::Committed));
                        record.outcome = Outcome::Open { producer_id };
                    }
                }
                shown.show(&mut intake, &spans, index, span.start..span.end);
                ended
                    .into_iter()
                    .for_each(|(producer_id, committed)| intake.marker(span.start, producer_id, Some(committed)));
            }
            let scan =
                Scan { visitors: vec![intake], open: sim.open(&spans), unread: Vec::new(), problems: Vec::new() };
            tracker.finish_round(round, scan, time_ms).unwrap();
            ask(tracker);
            tracker.tend(time_ms).unwrap();
            self.ever_stuck.extend(tracker.view().stuck_groups().unwrap().iter().map(|group| group.reason));
        }
        tracker.reach().unwrap();
        ask(tracker);
    }

    pub fn rows(&mut self, report: Report, window: Window) -> Vec<Map<String, Value>> {
        rows_of(&self.tracker().view().report(report, window, Period::default()).unwrap(), report)
    }

    /// From the stored marks, and not judged afresh: each service, reason and count.
    pub fn stuck(&mut self) -> Vec<String> {
        let groups = self.tracker().view().stuck_groups().unwrap();
        let mut lines: Vec<String> = groups
            .iter()
            .map(|g| format!("{} {} {}", g.step.service, g.reason, g.traces + g.backlog_offsets))
            .collect();
        lines.sort();
        lines
    }
}
