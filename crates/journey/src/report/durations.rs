//! Durations in milliseconds, summed up in a way that does not depend on their order.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Counts by value, rounded to three significant digits: within 0.5%, and exact below a second.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram(HashMap<i64, i64>);

impl Histogram {
    /// A negative `count` takes the value out again.
    pub fn add(&mut self, ms: i64, count: i64) {
        *self.0.entry(round(ms)).or_default() += count;
    }

    pub fn merge(&mut self, other: &Histogram) {
        other.0.iter().for_each(|(value, count)| *self.0.entry(*value).or_default() += count);
        self.0.retain(|_, count| *count != 0);
    }

    /// The value at rank ceil(percent / 100 · n).
    pub fn percentile(&self, percent: u64) -> Option<i64> {
        let mut values: Vec<(i64, u64)> = self.0.iter().map(|(value, count)| (*value, count.unsigned_abs())).collect();
        values.sort_unstable();
        let rank = rank(values.iter().map(|(_, count)| count).sum(), percent);
        let mut seen = 0;
        let reached = values.into_iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        reached.map(|(value, _)| value)
    }
}

/// A [`Histogram`] with the exact mean and extremes.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    count: u64,
    sum: i128,
    range: Option<(i64, i64)>,
    histogram: Histogram,
}

impl Durations {
    pub fn add(&mut self, ms: i64) {
        self.count += 1;
        self.sum += i128::from(ms);
        self.widen((ms, ms));
        self.histogram.add(ms, 1);
    }

    pub fn merge(&mut self, other: &Durations) {
        self.count += other.count;
        self.sum += other.sum;
        other.range.into_iter().for_each(|range| self.widen(range));
        self.histogram.merge(&other.histogram);
    }

    fn widen(&mut self, (min, max): (i64, i64)) {
        self.range = Some(self.range.map_or((min, max), |range| (range.0.min(min), range.1.max(max))));
    }

    /// How many values it holds apart, which is what its memory grows with.
    pub fn distinct(&self) -> usize {
        self.histogram.0.len()
    }

    pub fn min(&self) -> Option<i64> {
        self.range.map(|(min, _)| min)
    }

    pub fn max(&self) -> Option<i64> {
        self.range.map(|(_, max)| max)
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    pub fn percentile(&self, percent: u64) -> Option<f64> {
        let (min, max) = self.range?;
        let value = match rank(self.count, percent) {
            1 => min,
            rank if rank == self.count => max,
            _ => self.histogram.percentile(percent)?.clamp(min, max),
        };
        Some(value as f64)
    }
}

fn rank(count: u64, percent: u64) -> u64 {
    (count * percent).div_ceil(100)
}

fn round(ms: i64) -> i64 {
    let unit = 10_i64.pow(ms.unsigned_abs().checked_ilog10().unwrap_or(0).saturating_sub(2));
    if unit == 1 { ms } else { ms.saturating_add(ms.signum() * (unit / 2)) / unit * unit }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn percentiles_are_within_one_percent(mut values in prop::collection::vec((any::<i64>(), 0..63_u32).prop_map(|(v, s)| v >> s), 1..300)) {
            let mut durations = Durations::default();
            values.iter().for_each(|value| durations.add(*value));
            values.sort_unstable();
            for percent in [50, 95, 99] {
                let exact = values[(values.len() * percent).div_ceil(100) - 1] as f64;
                prop_assert!((durations.percentile(percent as u64).unwrap() - exact).abs() <= exact.abs() / 100.0);
            }
        }
    }
}
