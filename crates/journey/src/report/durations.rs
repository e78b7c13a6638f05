//! Durations in milliseconds, summed up in a way that does not depend on their order.

use foldhash::HashMap;

#[derive(Clone, Debug, Default)]
pub struct Durations {
    count: u64,
    sum: i128,
    range: Option<(i64, i64)>,
    /// Counts by value, rounded to three significant digits: within 0.5%, and exact below a second.
    rounded: HashMap<i64, u64>,
}

impl Durations {
    pub fn add(&mut self, ms: i64) {
        self.count += 1;
        self.sum += i128::from(ms);
        self.widen((ms, ms));
        *self.rounded.entry(round(ms)).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Durations) {
        self.count += other.count;
        self.sum += other.sum;
        if let Some(range) = other.range {
            self.widen(range);
        }
        for (value, count) in &other.rounded {
            *self.rounded.entry(*value).or_default() += count;
        }
    }

    fn widen(&mut self, (min, max): (i64, i64)) {
        self.range = Some(self.range.map_or((min, max), |range| (range.0.min(min), range.1.max(max))));
    }

    /// How many values it holds apart, which is what its memory grows with.
    pub fn distinct(&self) -> usize {
        self.rounded.len()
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

    /// The value at rank ceil(percent / 100 · n).
    pub fn percentile(&self, percent: u64) -> Option<f64> {
        let (min, max) = self.range?;
        let rank = (self.count * percent).div_ceil(100);
        let mut values: Vec<(i64, u64)> = self.rounded.iter().map(|(value, count)| (*value, *count)).collect();
        values.sort_unstable();
        let mut seen = 0;
        let (value, _) = values.into_iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        let value = match rank {
            1 => min,
            _ if rank == self.count => max,
            _ => value.clamp(min, max),
        };
        Some(value as f64)
    }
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
