//! The pipeline at a glance and over time, from the sums that are kept by the minute.

use std::collections::BTreeMap;
use std::io;

use hopline_cluster::GroupKind;

use super::keys::{Key, Table};
use super::marks::{Counted, Sums};
use super::{Delivery, GroupLag, Overview, Point, Series, StepSummary, TopicSummary, View, Writes};
use crate::encoding::decode;
use crate::error::Error;
use crate::judge::offsets_on;
use crate::names::Name;
use crate::route::{Step, StepKey};
use crate::time::{MINUTE_MS, minute};

impl View {
    pub fn overview(&self, from_ms: i64) -> Result<Overview, Error> {
        self.summarise(from_ms, |_| 0)
    }

    /// As [`View::overview`], but each step reaches back one more deadline, so that a slow step and a late verdict show.
    pub fn recent(&self, from_ms: i64) -> Result<Overview, Error> {
        self.summarise(from_ms, |step| self.situation.steps.longest_deadline_ms(step))
    }

    fn summarise(&self, from_ms: i64, further_ms: impl Fn(&Step) -> i64) -> Result<Overview, Error> {
        let names = &self.situation.names;
        let start = |step: &Step| (step.key(), minute(from_ms.saturating_sub(further_ms(step))));
        let starts: BTreeMap<StepKey, i64> = self.situation.steps.all().iter().map(start).collect();
        let mut sums: BTreeMap<Counted, Sums> = BTreeMap::new();
        let mut first = None;
        self.each_minute(starts.values().copied().min().unwrap_or(from_ms), |time, counted, part| {
            let counts = match counted {
                Counted::Writes { .. } => time >= minute(from_ms),
                Counted::Arrived(step) => starts.get(&step).is_some_and(|start| time >= *start),
                Counted::Begun(_) => false,
            };
            if counts {
                first = first.or(Some(time).filter(|time| *time >= minute(from_ms)));
                sums.entry(counted).or_default().merge(part);
            }
        })?;
        let mut writes: Vec<Writes> = Vec::new();
        let mut records: BTreeMap<Name, u64> = BTreeMap::new();
        for (counted, sums) in &sums {
            if let Counted::Writes { service, topic } = *counted {
                *records.entry(topic).or_default() += sums.count.unsigned_abs();
                writes.push(Writes {
                    service: names.optional(service),
                    topic: names.text(topic).to_string(),
                    records: sums.count.unsigned_abs(),
                });
            }
        }
        writes.sort_by(|a, b| (&a.topic, &a.service).cmp(&(&b.topic, &b.service)));
        let mut backlogs: BTreeMap<StepKey, u64> = BTreeMap::new();
        for backlog in self.situation.backlogs() {
            *backlogs.entry(backlog.step.key()).or_default() += backlog.offsets.unsigned_abs();
        }
        let step = |step: &Step| {
            let delivery = sums.get(&Counted::Arrived(step.key())).map(Sums::delivery).unwrap_or_default();
            self.summary(step, delivery, backlogs.get(&step.key()).copied().unwrap_or(0))
        };
        let topic = |topic: &String| {
            let name = names.add(topic);
            let partitions = self.ends.range((name, i32::MIN)..=(name, i32::MAX)).count();
            TopicSummary {
                topic: topic.clone(),
                partitions,
                records: records.get(&name).copied().unwrap_or(0),
                groups: self.lags(topic),
            }
        };
        let began = first.unwrap_or(from_ms).max(self.status.coverage.period.from.unwrap_or(i64::MIN));
        Ok(Overview {
            from_ms: began,
            seconds: (self.looked_at_ms.saturating_sub(began) as f64 / 1000.0).max(1.0),
            steps: self.steps_in_order().into_iter().map(step).collect(),
            writes,
            topics: self
                .status
                .coverage
                .topics
                .iter()
                .filter(|topic| **topic != self.marker_topic)
                .map(topic)
                .collect(),
        })
    }

    /// A series for each step, in windows of so many minutes.
    pub fn series(&self, from_ms: i64, minutes: u32) -> Result<Vec<Series>, Error> {
        let length = i64::from(minutes.max(1)) * MINUTE_MS;
        let start = |time: i64| time.saturating_sub(time.rem_euclid(length));
        let mut windows: BTreeMap<StepKey, BTreeMap<i64, Sums>> = BTreeMap::new();
        self.each_minute(start(from_ms), |minute, counted, part| {
            if let Counted::Begun(step) = counted {
                windows.entry(step).or_default().entry(start(minute)).or_default().merge(part);
            }
        })?;
        let series = |step: &Step| {
            let point = |(start, sums): (i64, Sums)| Point {
                window_start: start,
                window_end: start.saturating_add(length),
                delivery: sums.delivery(),
            };
            Series {
                step: self.step_name(step.key()),
                points: windows.remove(&step.key()).into_iter().flatten().map(point).collect(),
            }
        };
        Ok(self.steps_in_order().into_iter().map(series).collect())
    }

    fn steps_in_order(&self) -> Vec<&Step> {
        let mut steps: Vec<&Step> = self.situation.steps.all().iter().collect();
        steps.sort_by_key(|step| self.situation.steps.place(step.topic).depth.unwrap_or(u32::MAX));
        steps
    }

    fn each_minute(&self, from_ms: i64, mut visit: impl FnMut(i64, Counted, &Sums)) -> Result<(), Error> {
        let mut entries = self.snapshot.range(Table::Minutes, Key::new().number(minute(from_ms))..Key::new().end());
        let visited = entries.try_for_each(|entry| {
            let (minute, counted, sums) = decode(&entry?.1)?;
            visit(minute, counted, &sums);
            io::Result::Ok(())
        });
        visited.map_err(|source| self.failed(source))
    }

    fn summary(&self, step: &Step, delivery: Delivery, backlog_offsets: u64) -> StepSummary {
        let texts =
            |topics: &[Name]| topics.iter().map(|topic| self.situation.names.text(*topic).to_string()).collect();
        let group = self.situation.setting(step).group.known().map(|group| GroupLag {
            group: group.name.clone(),
            has_members: group.has_members,
            simple: group.simple,
            lag: self.lag(step.topic, group.offsets.iter().map(|(partition, offset)| (*partition, *offset))),
        });
        let stuck = self.stuck.iter().filter(|((key, _), _)| *key == step.key());
        StepSummary {
            step: self.step_name(step.key()),
            next_topics: texts(&step.next),
            dead_letter_topics: texts(&step.dead_letters),
            deadline_ms: self.situation.steps.longest_deadline_ms(step),
            group,
            delivery,
            stuck: stuck.map(|((_, reason), traces)| (*reason, *traces)).collect(),
            backlog_offsets,
        }
    }

    fn lags(&self, topic: &str) -> Vec<GroupLag> {
        let groups = self.situation.groups.iter().flat_map(|all| &all.groups);
        let lags = groups.filter(|group| offsets_on(group, topic).next().is_some()).map(|group| GroupLag {
            group: group.name.clone(),
            has_members: group.has_members,
            simple: group.kind == GroupKind::Simple,
            lag: self.lag(self.situation.names.add(topic), offsets_on(group, topic)),
        });
        lags.collect()
    }

    fn lag(&self, topic: Name, offsets: impl Iterator<Item = (i32, i64)>) -> u64 {
        let behind = |(partition, offset): (i32, i64)| {
            u64::try_from(self.ends.get(&(topic, partition))?.saturating_sub(offset)).ok()
        };
        offsets.filter_map(behind).sum()
    }
}

impl Sums {
    fn delivery(&self) -> Delivery {
        let [dead_lettered, aborted, dropped, pending, unproven, done] = self.fates.map(i64::unsigned_abs);
        let [p50_ms, p99_ms] = [50, 99].map(|percent| self.durations.percentile(percent).map(|ms| ms as f64));
        let (arrived, duplicates) = (self.count.unsigned_abs(), self.duplicates.unsigned_abs());
        Delivery { arrived, dead_lettered, aborted, dropped, pending, unproven, done, duplicates, p50_ms, p99_ms }
    }
}
