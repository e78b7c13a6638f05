//! What each record of a JAWS topic says, and telling of those that say nothing.

use std::time::Duration;

use tokio::time::Instant;
use tracing::warn;

use super::log::{self, Deed, Entry, Source};
use super::metrics::Metrics;
use super::mirror;
use super::sequencer::Read;
use crate::Error;
use crate::engine::Event;
use crate::jaws::model::AlarmActivationUnion;
use crate::jaws::{Codec, INPUT_BYTES_MAX, Incoming, Names, Topic};
use crate::reading::Lane;

/// So many bad records are warned of in each period. All are counted, and are in the log.
const WARNINGS_MAX: u32 = 20;
const WARNINGS_PERIOD: Duration = Duration::from_secs(60);

/// Fails only if the registry cannot be asked.
pub async fn decode(codec: &mut Codec, lane: log::Lane, record: &Incoming) -> Result<Read, Error> {
    let (topic, key) = (lane.0, record.key(lane.0, codec).await?);
    let bytes = record.value.as_ref().map_or(0, Vec::len);
    let event = match (topic, &key) {
        _ if topic.is_output() => None,
        (_, Err(why)) => Some(Err(why.clone())),
        _ if bytes > INPUT_BYTES_MAX => Some(Err(format!("it has {bytes} bytes, and the limit is {INPUT_BYTES_MAX}"))),
        (Topic::Actions, _) => Some(record.value(topic, codec).await?.map(Event::Classify)),
        (Topic::Alarms, _) => Some(record.value(topic, codec).await?.map(Event::Register)),
        (_, Ok(key)) if let Some(kind) = key.kind => {
            Some(record.as_override(key, codec).await?.map(|value| Event::Override(kind, value)))
        }
        _ => {
            let value: Result<Option<AlarmActivationUnion>, _> = record.value(topic, codec).await?;
            Some(value.map(|value| Event::Activate(value.map(|value| value.union))))
        }
    };
    let source = Source { lane, offset: record.offset, time_ms: record.time_ms, who: record.who.clone() };
    Ok(Read { source, is_own: record.is_own, key, hash: mirror::hash(record.value.as_deref()), event })
}

/// Counts the inputs that are skipped.
pub struct Skips<'a> {
    metrics: &'a Metrics,
    names: &'a Names,
    /// When the period began, and how many bad records it has had.
    warnings: (Instant, u32),
}

impl<'a> Skips<'a> {
    pub fn new(metrics: &'a Metrics, names: &'a Names) -> Skips<'a> {
        Skips { metrics, names, warnings: (Instant::now(), 0) }
    }

    /// Takes every entry that the log has committed.
    pub fn report(&mut self, entry: &Entry) {
        let (Deed::Skipped(why), Some(Source { lane: (topic, partition), offset, .. })) = (&entry.deed, &entry.source)
        else {
            return;
        };
        self.count(*topic, 1);
        if self.warnings.0.elapsed() >= WARNINGS_PERIOD {
            self.warnings = (Instant::now(), 0);
        }
        self.warnings.1 = self.warnings.1.saturating_add(1);
        if self.warnings.1 <= WARNINGS_MAX {
            let name = if entry.name.is_empty() { String::new() } else { format!(", for {}", entry.name) };
            warn!("skipped offset {offset} of {}-{partition}{name}: {why}", self.names.of(*topic));
        }
    }

    /// A damaged batch counts as one record, since nothing tells how many it had.
    pub fn count_damage(&self, lane: &mut Lane) {
        let batches = std::mem::take(&mut lane.damaged);
        if batches > 0 && !lane.id.0.is_output() {
            self.count(lane.id.0, batches as u64);
        }
    }

    fn count(&self, topic: Topic, records: u64) {
        self.metrics.skipped.get_or_create(&[("topic", topic.name())]).inc_by(records);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use hopline_cluster::Tailed;

    use super::*;

    #[test]
    fn each_damaged_batch_of_an_input_is_counted_once() {
        let (metrics, names) = (Metrics::default(), Names::default());
        let skips = Skips::new(&metrics, &names);
        let counted = [Topic::Activations, Topic::EffectiveAlarms].map(|topic| {
            let mut lane = Lane::new((topic, 0), &names);
            [3, 9].into_iter().for_each(|offset| lane.take(Tailed::Damaged(offset), &mut Arc::default()));
            skips.count_damage(&mut lane);
            skips.count_damage(&mut lane);
            metrics.skipped.get_or_create(&[("topic", topic.name())]).get()
        });
        assert_eq!(counted, [2, 0]);
    }
}
