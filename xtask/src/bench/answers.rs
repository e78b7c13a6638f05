//! Checks a report against what the load's shape implies.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;
use testbed::{Load, Rows};

/// The right answers, for each of the load's three topics.
pub struct Answers {
    topics: [String; 3],
    records: [u64; 3],
    traces: [u64; 3],
    duplicates: [u64; 3],
    latency_sum_ms: [i64; 3],
    lost_keys: Vec<String>,
    /// Without consumer groups, a loss has no known reason, and nothing shows the last reader.
    has_groups: bool,
}

impl Answers {
    pub fn of(load: Load) -> Answers {
        let mut answers = Answers {
            topics: load.topics(),
            records: [0; 3],
            traces: [0; 3],
            duplicates: [0; 3],
            latency_sum_ms: [0; 3],
            lost_keys: Vec::new(),
            has_groups: true,
        };
        for order in 0..load.traces {
            for (stage, copies) in load.copies(order).into_iter().enumerate() {
                answers.records[stage] += copies;
                answers.traces[stage] += u64::from(copies > 0);
                answers.duplicates[stage] += u64::from(copies > 1);
                answers.latency_sum_ms[stage] += copies as i64 * load.latencies_ms(order)[stage];
                if copies == 0 {
                    answers.lost_keys.push(format!("order-{order}"));
                }
            }
        }
        answers
    }

    pub fn without_groups(self) -> Answers {
        Answers { has_groups: false, ..self }
    }

    pub fn records(&self) -> u64 {
        self.records.iter().sum()
    }

    /// The rows whose `topic_column` names a topic of this load.
    pub fn own(&self, rows: &Rows, topic_column: &str) -> Rows {
        Rows(self.topics.iter().flat_map(|topic| rows.only(topic_column, topic).0).collect())
    }

    /// A trace lies in one window of each topic, so the windows' counts add up.
    pub fn check(&self, report: &str, rows: &Rows) -> Result<()> {
        let counts = |rows: &Rows, topic| {
            self.adds_up(rows, topic, "records", self.records)?;
            self.adds_up(rows, topic, "distinct_traces", self.traces)
        };
        match report {
            "latency" => self.check_latency(rows),
            "latency_percentiles" => self.adds_up(rows, "this_topic", "sample_count", self.records),
            "topology" => counts(rows, "topic"),
            "bipartite_topology" => {
                counts(&rows.only("edge_type", "produce"), "topic")?;
                let read = if self.has_groups { self.traces } else { [self.traces[0], self.traces[2], 0] };
                self.adds_up(&rows.only("edge_type", "consume"), "topic", "distinct_traces", read)
            }
            "delivery" => self.check_delivery(rows),
            "stuck_trace" => self.check_stuck(rows),
            _ => counts(rows, "this_topic"),
        }
    }

    fn check_latency(&self, rows: &Rows) -> Result<()> {
        self.adds_up(rows, "this_topic", "sample_count", self.records)?;
        self.adds_up(rows, "this_topic", "distinct_traces", self.traces)?;
        for (stage, topic) in self.topics.iter().enumerate() {
            let window_sum = |row: &Value| Some(row["avg_latency_ms"].as_f64()? * row["sample_count"].as_f64()?);
            let sum: f64 = rows.only("this_topic", topic).0.iter().filter_map(window_sum).sum();
            let (average, expected) =
                (sum / self.records[stage] as f64, self.latency_sum_ms[stage] as f64 / self.records[stage] as f64);
            ensure!(
                (average - expected).abs() < 0.001,
                "the average on {topic} is {average} ms, and should be {expected}"
            );
        }
        Ok(())
    }

    fn check_delivery(&self, rows: &Rows) -> Result<()> {
        let [placed, enriched, shipped] = self.traces;
        self.adds_up(rows, "topic", "arrived", self.traces)?;
        let (last, lost) = if self.has_groups { (shipped, "dropped") } else { (0, "pending") };
        self.adds_up(rows, "topic", "done", [placed, shipped, last])?;
        self.adds_up(rows, "topic", lost, [0, enriched - shipped, 0])?;
        self.adds_up(rows, "topic", "duplicates", self.duplicates)
    }

    fn check_stuck(&self, rows: &Rows) -> Result<()> {
        let reason = if self.has_groups { "dropped" } else { "unknown" };
        let mut expected: Vec<_> = self.lost_keys.iter().map(|key| format!("{key} {reason}")).collect();
        expected.sort();
        let stuck = rows.lines("key reason");
        ensure!(stuck == expected, "the {} stuck traces are not the {} that were dropped", stuck.len(), expected.len());
        Ok(())
    }

    fn adds_up(&self, rows: &Rows, topic_column: &str, column: &str, expected: [u64; 3]) -> Result<()> {
        let mut sums = BTreeMap::new();
        for row in &rows.0 {
            *sums.entry(row[topic_column].as_str()).or_default() += row[column].as_u64().unwrap_or(0);
        }
        let mut expected: BTreeMap<_, _> = self.topics.iter().map(|topic| Some(topic.as_str())).zip(expected).collect();
        [&mut sums, &mut expected].into_iter().for_each(|sums| sums.retain(|_, sum| *sum > 0));
        ensure!(sums == expected, "`{column}` adds up to {sums:?}, and should be {expected:?}");
        Ok(())
    }
}
