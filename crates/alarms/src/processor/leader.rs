//! Who leads. The leader commits a heartbeat each second, and a standby takes over once they stop. That only keeps
//! standbys quiet: it is Kafka's fence that keeps a stale leader out of the log.

use std::time::Duration;

use hopline_cluster::{Brokers, Fault};
use hopline_runtime::clock_ms;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::site::has_topic;

pub const KEY: &[u8] = b"leader";
pub const BEAT_EVERY: Duration = Duration::from_secs(1);
pub const SILENCE_MAX: Duration = Duration::from_secs(7);
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// With room for a takeover, and for clocks that differ.
const STALE_MS: i64 = 30_000;

/// It is a stored format, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Beat {
    pub format: u8,
    /// Differs for each run of a processor.
    pub name: String,
    pub time_ms: i64,
    pub has_resigned: bool,
    /// Why its outputs are not up to date.
    pub trouble: Option<String>,
}

/// `None` if nobody has led. The error is a transaction that is open.
async fn latest(brokers: &Brokers, topic: &str) -> Result<Result<Option<Beat>, ()>, Error> {
    match brokers.latest(topic, 0, KEY).await {
        Err(Fault::Undecided(_)) => Ok(Err(())),
        value => Ok(Ok(value?.and_then(|value| serde_json::from_slice(&value).ok()))),
    }
}

/// Returns when there is no leader but `own`, or none that has been heard for a while.
pub async fn await_vacancy(
    brokers: &Brokers,
    topic: &str,
    own: Option<&str>,
    standing_by: impl FnOnce(),
) -> Result<(), Error> {
    let (mut standing_by, mut end, mut heard) = (Some(standing_by), -1, Instant::now());
    loop {
        let now = brokers.extent(topic, 0).await?.high_watermark;
        if std::mem::replace(&mut end, now) != now {
            heard = Instant::now();
            let is_free = |beat: Beat| beat.has_resigned || Some(&*beat.name) == own;
            if latest(brokers, topic).await?.is_ok_and(|beat| beat.map_or(own.is_some(), is_free)) {
                return Ok(());
            }
        } else if heard.elapsed() > SILENCE_MAX {
            return Ok(());
        }
        standing_by.take().into_iter().for_each(|tell| tell());
        sleep(LOOK_EVERY).await;
    }
}

/// Why the effective topics may be out of date, if they may.
pub async fn trouble(brokers: &Brokers, topic: &str) -> Result<Option<String>, Error> {
    const NONE: &str = "no alarm processor is running, so these states may be out of date; start `hopline alarms run`";
    if !has_topic(brokers, topic).await? {
        // Another processor may be doing the work.
        return Ok(None);
    }
    Ok(match latest(brokers, topic).await? {
        Err(()) => None,
        Ok(Some(beat)) if !beat.has_resigned && clock_ms().saturating_sub(beat.time_ms) < STALE_MS => {
            beat.trouble.map(|why| format!("the alarm processor is waiting, so these states may be out of date: {why}"))
        }
        Ok(_) => Some(NONE.to_owned()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_of_the_heartbeat_is_read_and_written_as_released() {
        let name = "host, process 7, run 000000ff".to_owned();
        let waiting = Beat { format: 1, name, time_ms: 1500, has_resigned: false, trouble: Some("down".to_owned()) };
        let resigned = Beat { time_ms: 2500, has_resigned: true, trouble: None, ..waiting.clone() };
        let (stored, expected) =
            (Vec::from_iter(include_str!("../../formats/1/heartbeats.jsonl").lines()), [waiting, resigned]);
        assert_eq!(stored, expected.each_ref().map(|beat| serde_json::to_string(beat).unwrap()));
        assert_eq!(Vec::from_iter(stored.iter().map(|line| serde_json::from_str::<Beat>(line).unwrap())), expected);
    }
}
