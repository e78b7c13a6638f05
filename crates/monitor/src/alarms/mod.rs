//! Raises the pipeline's alarms, from what the follower and the watch on transactions have made known.

mod classes;
mod conditions;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::time::Duration;

use hopline_runtime::{clock_ms, text};
use tokio::task::block_in_place;
use tokio::time::sleep;
use tracing::warn;

use self::classes::Class;
use self::conditions::Conditions;
use crate::Monitor;

const EVERY: Duration = Duration::from_secs(1);
/// Drops are counted over this and a step's deadline.
const RECENT_MS: i64 = 5 * 60_000;
/// Verdicts older than this raise the tracer's own alarm.
const BEHIND_MS: i64 = 60_000;

pub(crate) async fn raise(monitor: Monitor, drop_rate: f64) -> Infallible {
    let (mut conditions, started_ms, mut told) = (Conditions::new(drop_rate, monitor.alarms()), clock_ms(), None);
    loop {
        let trouble = block_in_place(|| look(&monitor, &mut conditions, started_ms)).err();
        if trouble != told {
            trouble.iter().for_each(|why| warn!("cannot keep the pipeline's alarms: {why}"));
            told = trouble;
        }
        sleep(EVERY).await;
    }
}

/// While verdicts are missing or old, as during a rebuild, every other alarm stays as it is, and so does its
/// acknowledgement.
fn look(monitor: &Monitor, conditions: &mut Conditions, started_ms: i64) -> Result<(), String> {
    let (view, transactions, now_ms) = (monitor.view(), monitor.transactions(), clock_ms());
    let (status, outage) = (view.status(), monitor.outage());
    let judged_ms = status.judged_at_ms.filter(|ms| *ms >= started_ms);
    let age_ms = now_ms.saturating_sub(judged_ms.unwrap_or(started_ms));
    let note = (age_ms > BEHIND_MS).then(|| {
        let cause = outage.clone().unwrap_or_else(|| format!("{} offsets are still to read", status.offsets_behind));
        format!("no verdict for {}: {cause}", text::duration(age_ms))
    });
    let is_current = note.is_none() && outage.is_none() && judged_ms.is_some() && transactions.looked_at_ms.is_some();
    let mut all = vec![Class::Tracer.condition("", Vec::new(), note)];
    if is_current {
        let steps = view.recent(now_ms.saturating_sub(RECENT_MS)).map_err(|error| error.to_string())?.steps;
        all.extend(conditions.judge(&steps, &transactions.open, now_ms));
    }
    monitor.alarms().update(&all, is_current, now_ms).map_err(|error| error.to_string())
}
