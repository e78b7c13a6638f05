//! What is known of the topics that rows name.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hopline_cluster::{Brokers, Fault, TopicRules};
use kafka_protocol::ResponseError::TopicAuthorizationFailed;
use tracing::warn;

use super::failure;
use crate::error::Result;

const FRESH_TIME: Duration = Duration::from_secs(30);
/// How old the facts may be on which a row is found at fault.
const JUDGING_TIME: Duration = Duration::from_millis(500);
/// Beyond this many, those that no row has named lately are forgotten.
const TOPICS_MAX: usize = 10_000;
/// Below Kafka's default limit.
const BATCH_BYTES_MAX: usize = 1 << 20;

#[derive(Debug)]
pub struct Topic {
    /// Or why nothing can be written.
    pub partitions: Result<usize, String>,
    /// Unknown without the right to describe its settings.
    pub rules: Option<TopicRules>,
    /// How full to make a batch of several records.
    pub batch_bytes: usize,
    learned: Instant,
    /// Since when it has been missing or forbidden.
    pub closed_since: Option<Instant>,
    /// A write was denied, which only another write can show to have changed.
    denied: Option<Instant>,
}

#[derive(Default)]
pub struct Topics(HashMap<Arc<str>, Topic>);

impl Topics {
    /// It must have been learned.
    pub fn get(&self, name: &str) -> &Topic {
        &self.0[name]
    }

    /// Asks about those of `names` that are not fresh, and tells whether there were any.
    pub async fn learn(&mut self, brokers: &Brokers, names: &[&Arc<str>], is_judging: bool) -> Result<bool> {
        if self.0.len() > TOPICS_MAX && !is_judging {
            self.0.retain(|_, topic| topic.learned.elapsed() < FRESH_TIME);
        }
        let age_max = if is_judging { JUDGING_TIME } else { FRESH_TIME };
        let is_stale = |name: &&Arc<str>| self.0.get(*name).is_none_or(|topic| topic.learned.elapsed() > age_max);
        let stale = Vec::from_iter(names.iter().copied().filter(is_stale));
        if stale.is_empty() {
            return Ok(false);
        }
        let counts = brokers.partition_counts(&Vec::from_iter(stale.iter().map(|name| &***name))).await;
        for (name, count) in stale.into_iter().zip(counts.map_err(failure)?) {
            let before = self.0.remove(name);
            let (closed_since, denied) =
                before.as_ref().map_or((None, None), |topic| (topic.closed_since, topic.denied));
            let partitions = match count {
                Ok(_) if denied.is_some_and(|at| at.elapsed() < 4 * JUDGING_TIME) => Err(forbidden(name)),
                Ok(count @ 1..) => Ok(count),
                Err(Fault::Kafka(TopicAuthorizationFailed)) => Err(forbidden(name)),
                Err(fault) if !fault.concerns_topic() => return Err(failure(fault)),
                _ => Err(format!(
                    "topic {name} does not exist; create it, as with `kafka-topics.sh --create --topic {name}`"
                )),
            };
            let rules = match &partitions {
                Ok(_) => brokers.topic_rules(name).await.ok(),
                Err(_) => None,
            };
            if let (Some(Ok(old)), Ok(new)) = (before.as_ref().map(|topic| &topic.partitions), &partitions)
                && old != new
            {
                warn!("{name} now has {new} partitions in place of {old}: keys move, so their order breaks once");
            }
            let known_bytes = rules.map(|rules| rules.size.bytes).or(before.map(|topic| topic.batch_bytes));
            let is_closed = partitions.is_err() || denied.is_some();
            let topic = Topic {
                partitions,
                rules,
                batch_bytes: known_bytes.map_or(BATCH_BYTES_MAX, |bytes| bytes.min(BATCH_BYTES_MAX)),
                learned: Instant::now(),
                closed_since: is_closed.then(|| closed_since.unwrap_or_else(Instant::now)),
                denied,
            };
            self.0.insert(name.clone(), topic);
        }
        Ok(true)
    }

    /// A broker has turned the topic itself down.
    pub fn refused(&mut self, name: &str, fault: &Fault) {
        match (self.0.get_mut(name), fault) {
            (Some(topic), Fault::Kafka(TopicAuthorizationFailed)) => {
                (topic.partitions, topic.denied) = (Err(forbidden(name)), Some(Instant::now()));
                topic.closed_since.get_or_insert_with(Instant::now);
            }
            _ => drop(self.0.remove(name)),
        }
    }

    pub fn written(&mut self, name: &str) {
        if let Some(topic) = self.0.get_mut(name) {
            (topic.denied, topic.closed_since) = (None, None);
        }
    }

    pub fn shrink_batches(&mut self, name: &str, too_many_bytes: usize) {
        if let Some(topic) = self.0.get_mut(name) {
            topic.batch_bytes = topic.batch_bytes.min(too_many_bytes / 2);
        }
    }
}

fn forbidden(name: &str) -> String {
    format!(
        "topic {name} may not be written; grant that, as with \
         `kafka-acls.sh --add --allow-principal User:NAME --operation Write --topic {name}`"
    )
}
