//! The subcommands of kafka-transactions. They keep its rules, blind spots included; `why` is the careful judge.

use std::collections::HashMap;
use std::fmt::Display;

use hopline_cluster::{Brokers, Fault, ListedTransaction, Producer, TopicPartition, TransactionFilter};

use super::java::{sort_as_hash_set, table};

const MINUTE_MS: i64 = 60_000;

#[derive(Debug)]
pub enum Action {
    List { longer_than_ms: Option<i64>, id_pattern: Option<String> },
    Describe(String),
    DescribeProducers { topic: String, partition: i32, broker: Option<i32> },
    FindHanging(Search),
    Abort(Abort),
    ForceTerminate(String),
}

#[derive(Debug)]
pub struct Search {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub broker: Option<i32>,
    pub idle_minutes: i32,
}

#[derive(Debug)]
pub struct Abort {
    pub topic: String,
    pub partition: i32,
    pub start_offset: Option<i64>,
    pub producer_id: Option<i64>,
    pub producer_epoch: Option<i16>,
    pub coordinator_epoch: Option<i32>,
}

/// Kafka's form for a failed request, less its advice on Java's logging.
pub fn failed(what: impl Display, reason: impl Display) -> String {
    format!("{what}: {reason}.")
}

impl Action {
    /// The text for stdout, or the message for stderr.
    pub async fn run(self, brokers: &Brokers) -> Result<String, String> {
        match self {
            Self::List { longer_than_ms, id_pattern } => {
                let filter = TransactionFilter {
                    duration_ms: longer_than_ms.filter(|&ms| ms >= 0),
                    id_pattern: id_pattern.filter(|pattern| !pattern.is_empty()),
                    ..TransactionFilter::default()
                };
                let listed = list(brokers, &filter).await.map_err(|why| failed("Failed to list transactions", why))?;
                let rows = (listed.into_iter())
                    .map(|t| [t.transactional_id, t.coordinator.to_string(), t.producer_id.to_string(), t.state]);
                Ok(table(["TransactionalId", "Coordinator", "ProducerId", "TransactionState"], rows))
            }
            Self::Describe(id) => describe(brokers, id).await,
            Self::DescribeProducers { topic, partition, broker } => {
                describe_producers(brokers, (topic, partition), broker).await
            }
            Self::FindHanging(search) => search.run(brokers).await,
            Self::Abort(abort) => abort.run(brokers).await.map(|()| String::new()),
            Self::ForceTerminate(id) => match brokers.fence_producer(&id).await {
                Ok(()) => Ok(String::new()),
                Err(fault) => Err(failed(format!("Failed to force terminate transactionalId `{id}`"), fault)),
            },
        }
    }
}

/// A list with a broker's share missing is no answer.
async fn list(brokers: &Brokers, filter: &TransactionFilter) -> Result<Vec<ListedTransaction>, String> {
    let list = brokers.list_transactions(filter).await;
    match list.faults.first() {
        Some((node, fault)) => Err(format!("broker {node}: {fault}")),
        None => Ok(list.transactions),
    }
}

async fn describe(brokers: &Brokers, id: String) -> Result<String, String> {
    let what = format!("Failed to describe transaction state of transactional-id `{id}`");
    let answer = brokers.describe_transactions(std::slice::from_ref(&id)).await.remove(&id);
    let Some(t) = answer.unwrap_or(Err(Fault::Unanswered)).map_err(|fault| failed(&what, fault))? else {
        // Word for word, since this is how a script tells an unknown id from a failure.
        return Err(format!(
            "{what}: DescribeTransactions request for transactionalId `{id}` failed because the ID could not be \
             found. Enable debug logging for additional detail."
        ));
    };
    let mut partitions = Vec::from_iter(t.partitions);
    sort_as_hash_set(&mut partitions);
    let header = [
        "CoordinatorId",
        "TransactionalId",
        "ProducerId",
        "ProducerEpoch",
        "TransactionState",
        "TransactionTimeoutMs",
        "CurrentTransactionStartTimeMs",
        "TransactionDurationMs",
        "TopicPartitions",
    ];
    let row = [
        t.coordinator.to_string(),
        id,
        t.producer_id.to_string(),
        t.producer_epoch.to_string(),
        t.state,
        t.timeout_ms.to_string(),
        or_none(t.start_ms),
        or_none(t.start_ms.map(age_ms)),
        Vec::from_iter(partitions.iter().map(name)).join(","),
    ];
    Ok(table(header, [row]))
}

async fn describe_producers(brokers: &Brokers, at: TopicPartition, broker: Option<i32>) -> Result<String, String> {
    let producers = producers(brokers, &at, broker).await.map_err(|fault| {
        let asked = broker.map_or("leader".to_owned(), |node| format!("broker {node}"));
        failed(format!("Failed to describe producers for partition {} on {asked}", name(&at)), fault)
    })?;
    let header = [
        "ProducerId",
        "ProducerEpoch",
        "LatestCoordinatorEpoch",
        "LastSequence",
        "LastTimestamp",
        "CurrentTransactionStartOffset",
    ];
    let row = |p: Producer| {
        [
            p.id.to_string(),
            p.epoch.to_string(),
            p.coordinator_epoch.to_string(),
            p.last_sequence.to_string(),
            p.last_timestamp.to_string(),
            or_none(p.open_since),
        ]
    };
    Ok(table(header, producers.into_iter().map(row)))
}

async fn producers(brokers: &Brokers, at: &TopicPartition, broker: Option<i32>) -> Result<Vec<Producer>, Fault> {
    brokers.producers(std::slice::from_ref(at), broker).await.remove(at).unwrap_or(Err(Fault::Unanswered))
}

impl Search {
    async fn run(self, brokers: &Brokers) -> Result<String, String> {
        let partitions = self.partitions(brokers).await?;
        let mut open = Vec::new();
        for (at, producers) in brokers.producers(&partitions, self.broker).await {
            let producers = producers.map_err(|fault| {
                let broker = self.broker.map_or(".empty".to_owned(), |node| format!("[{node}]"));
                let count = partitions.len();
                let what = format!("Failed to describe producers for {count} partitions on broker Optional{broker}");
                failed(what, format!("{}: {fault}", name(&at)))
            })?;
            let is_idle = |p: &Producer| age_ms(p.last_timestamp) > i64::from(self.idle_minutes) * MINUTE_MS;
            open.extend(
                producers.into_iter().filter(|p| p.open_since.is_some() && is_idle(p)).map(|p| (at.clone(), p)),
            );
        }
        let claims = claims(brokers, open.iter().map(|(_, p)| p.id).collect()).await?;
        open.retain(|(at, p)| !claims.get(&p.id).is_some_and(|claimed| claimed.contains(at)));
        let header = [
            "Topic",
            "Partition",
            "ProducerId",
            "ProducerEpoch",
            "CoordinatorEpoch",
            "StartOffset",
            "LastTimestamp",
            "Duration(min)",
        ];
        let row = |((topic, partition), p): (TopicPartition, Producer)| {
            [
                topic,
                partition.to_string(),
                p.id.to_string(),
                p.epoch.to_string(),
                p.coordinator_epoch.to_string(),
                or_none(p.open_since),
                p.last_timestamp.to_string(),
                (age_ms(p.last_timestamp) / MINUTE_MS).to_string(),
            ]
        };
        Ok(table(header, open.into_iter().map(row)))
    }

    async fn partitions(&self, brokers: &Brokers) -> Result<Vec<TopicPartition>, String> {
        let what = match (&self.topic, self.partition) {
            (None, _) if self.broker.is_none() => Err(
                "The `find-hanging` command requires either --topic or --broker-id to limit the scope of the search",
            )?,
            (None, Some(_)) => Err("The --partition argument requires --topic to be provided")?,
            (Some(topic), Some(partition)) => return Ok(vec![(topic.clone(), partition)]),
            (Some(_), None) => "Failed to describe 1 topics",
            (None, None) => "Failed to list topics",
        };
        let all = brokers.placements(self.topic.as_deref()).await.map_err(|fault| failed(what, fault))?;
        let held = all.into_iter().filter(|p| self.broker.is_none_or(|node| p.replicas.contains(&node)));
        Ok(held.map(|p| (p.topic, p.partition)).collect())
    }
}

/// The partitions that the coordinators list for each of these producers.
async fn claims(brokers: &Brokers, mut producer_ids: Vec<i64>) -> Result<HashMap<i64, Vec<TopicPartition>>, String> {
    let mut claims = HashMap::new();
    if producer_ids.is_empty() {
        return Ok(claims);
    }
    producer_ids.sort_unstable();
    producer_ids.dedup();
    let what = format!("Failed to list transactions for {} producers", producer_ids.len());
    let filter = TransactionFilter { producer_ids, ..TransactionFilter::default() };
    let listed = list(brokers, &filter).await.map_err(|why| failed(what, why))?;
    let ids: Vec<_> = listed.iter().map(|t| t.transactional_id.clone()).collect();
    let described = brokers.describe_transactions(&ids).await;
    for t in &listed {
        match described.get(&t.transactional_id).unwrap_or(&Err(Fault::Unanswered)) {
            Ok(found) => claims.insert(t.producer_id, found.iter().flat_map(|t| t.partitions.clone()).collect()),
            Err(fault) => return Err(failed(format!("Failed to describe {} transactions", ids.len()), fault)),
        };
    }
    Ok(claims)
}

impl Abort {
    async fn run(self, brokers: &Brokers) -> Result<(), String> {
        let at = (self.topic, self.partition);
        let name = name(&at);
        let (id, epoch, coordinator_epoch) = match (self.start_offset, self.producer_id) {
            (Some(offset), _) => {
                let what = format!("Failed to validate producer state for partition {name}");
                let producers = producers(brokers, &at, None).await.map_err(|fault| failed(what, fault))?;
                let p = producers.iter().find(|p| p.open_since == Some(offset)).ok_or_else(|| {
                    format!("Could not find any open transactions starting at offset {offset} on partition {name}")
                })?;
                (p.id, p.epoch as i16, p.coordinator_epoch)
            }
            (None, Some(id)) => (
                id,
                self.producer_epoch.ok_or("Missing required argument --producer-epoch")?,
                self.coordinator_epoch.ok_or("Missing required argument --coordinator-epoch")?,
            ),
            (None, None) => Err(
                "The transaction to abort must be identified either with --start-offset (for brokers on 3.0 or above) \
                 or with --producer-id, --producer-epoch, and --coordinator-epoch (for older brokers)",
            )?,
        };
        let coordinator_epoch = coordinator_epoch.max(0);
        brokers.write_abort_marker(&at, id, epoch, coordinator_epoch).await.map_err(|fault| {
            let spec = format!(
                "topicPartition={name}, producerId={id}, producerEpoch={epoch}, coordinatorEpoch={coordinator_epoch}"
            );
            failed(format!("Failed to abort transaction AbortTransactionSpec({spec})"), fault)
        })
    }
}

fn name((topic, partition): &TopicPartition) -> String {
    format!("{topic}-{partition}")
}

fn or_none(value: Option<i64>) -> String {
    value.map_or("None".to_owned(), |value| value.to_string())
}

fn age_ms(since_ms: i64) -> i64 {
    hopline_runtime::clock_ms().saturating_sub(since_ms)
}
