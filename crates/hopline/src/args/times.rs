//! The rules for --from, --to and --now.

use anyhow::bail;
use hopline_runtime::text;
use hopline_runtime::values::Time;

/// Where `serve` and the Flink job begin without --from.
pub const FOLLOW_FROM: Time = Time::FromNowMs(-60 * 60 * 1000);

/// The time of any flag but --from.
pub fn bound(time: Option<Time>, flag: &str, clock_ms: i64) -> anyhow::Result<Option<i64>> {
    match time {
        Some(Time::Start) => bail!("`start` is a value for --from, not for {flag}; give a time such as -15m"),
        time => Ok(time.and_then(|time| time.resolve(clock_ms))),
    }
}

pub fn check_order(from: Option<i64>, to: Option<i64>) -> anyhow::Result<()> {
    if let Some((from, to)) = from.zip(to).filter(|(from, to)| from >= to) {
        bail!("--to ({}) is not after --from ({}); give an earlier --from", text::time(to), text::time(from));
    }
    Ok(())
}
