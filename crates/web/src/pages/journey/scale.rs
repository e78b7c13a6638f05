//! A time axis on which milliseconds stay readable beside an hour.
//!
//! It is linear, except that a stretch in which nothing happens, and which dwarfs all shorter ones, is cut short.

/// A stretch is cut when it is at least this long, and this many times all the shorter ones together.
const CUT_MS_MIN: f64 = 1000.0;
const CUT_RATIO: f64 = 8.0;
/// The part of the axis that the cut stretches share.
const CUT_SHARE: f64 = 0.35;

pub struct Scale {
    /// Each time at which something happens, in order, with its place in percent.
    stops: Vec<(i64, f64)>,
    /// The stretches that are not to scale.
    pub cuts: Vec<(i64, i64)>,
}

impl Scale {
    pub fn new(mut times: Vec<i64>) -> Scale {
        times.sort_unstable();
        times.dedup();
        let length = |pair: &[i64]| pair[1].abs_diff(pair[0]) as f64;
        let mut lengths: Vec<f64> = times.windows(2).map(length).collect();
        lengths.sort_by(f64::total_cmp);
        let (mut linear_ms, mut kept) = (0.0, 0);
        while let Some(ms) = lengths.get(kept).filter(|ms| kept == 0 || **ms < CUT_MS_MIN.max(CUT_RATIO * linear_ms)) {
            (linear_ms, kept) = (linear_ms + ms, kept + 1);
        }
        let cut = &lengths[kept..];
        let linear_share = if cut.is_empty() { 1.0 } else { 1.0 - CUT_SHARE };
        let mut scale = Scale { stops: times.first().map(|time| (*time, 0.0)).into_iter().collect(), cuts: Vec::new() };
        let mut place = 0.0;
        for pair in times.windows(2) {
            if cut.first().is_some_and(|shortest| length(pair) >= *shortest) {
                scale.cuts.push((pair[0], pair[1]));
                place += CUT_SHARE / cut.len() as f64;
            } else {
                place += linear_share * length(pair) / linear_ms;
            }
            scale.stops.push((pair[1], 100.0 * place));
        }
        scale
    }

    /// The place of one of the times that it was made from.
    pub fn at(&self, time: i64) -> f64 {
        self.stops.get(self.stops.partition_point(|(stop, _)| *stop < time)).map_or(100.0, |(_, place)| *place)
    }

    /// The first and last times, and those between that are `apart` percent from their neighbours.
    pub fn ticks(&self, apart: f64) -> Vec<(i64, f64)> {
        let mut ticks: Vec<(i64, f64)> = Vec::new();
        for (index, (time, place)) in self.stops.iter().enumerate() {
            let is_clear = ticks.last().is_none_or(|(_, last)| place - last >= apart && 100.0 - place >= apart);
            if is_clear || index + 1 == self.stops.len() {
                ticks.push((*time, *place));
            }
        }
        ticks
    }
}
