//! An alarm system on a cluster: its topics, its schemas, and writing to them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hopline_cluster::{Brokers, Fault, Outgoing, Settings};
use hopline_registry::{Client, frame};
use hopline_runtime::clock_ms;
use hopline_wire::{BatchBuilder, HeaderList, java_partition};
use kafka_protocol::ResponseError::UnknownTopicOrPartition;

use crate::Error;
use crate::jaws::model::AlarmOverrideKey;
use crate::jaws::{Codec, Names, Part, Topic, Who, Write, ask};

/// With the largest record on top, a batch is within Kafka's default limit.
const BATCH_BYTES: usize = 480 << 10;
/// For so long a record stays, though a newer one has its key. A processor that is down for less misses no edge.
const COMPACTION_LAG: (&str, &str) = ("min.compaction.lag.ms", "86400000");
const COMPACTED: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "16777216")];

/// Where an alarm system is.
#[derive(Clone)]
pub struct Address {
    pub kafka: Settings,
    pub registry: Client,
    pub names: Names,
}

pub struct Site {
    pub brokers: Arc<Brokers>,
    pub names: Names,
    pub codec: Codec,
    partitions: Vec<usize>,
}

/// Records for one partition, in batches that a broker takes.
#[derive(Default)]
pub struct Batches(pub VecDeque<BatchBuilder>);

impl Batches {
    pub fn push(&mut self, time_ms: i64, key: &[u8], value: Option<&[u8]>, headers: &HeaderList) {
        if self.0.back().is_none_or(|last| last.payload_bytes() + value.map_or(0, <[u8]>::len) > BATCH_BYTES) {
            self.0.push_back(BatchBuilder::new(0));
        }
        self.0.back_mut().expect("just made").push_list(time_ms, Some(key), value, headers);
    }
}

impl Address {
    /// Creates the topics and subjects that are missing, and names them. Each topic has one partition, since JAWS's
    /// readers stop early on more.
    pub async fn init(&self) -> Result<Vec<String>, Error> {
        let (brokers, names, mut made) = (Brokers::connect(&self.kafka).await?, &self.names, Vec::new());
        for part in Part::all() {
            let subject = part.subject(&names.prefix);
            let register = move |registry: &Client| match registry.latest(&subject)? {
                Some(_) => Ok(None),
                None => {
                    registry.register(&subject, &part.json().to_string()).map(|()| Some(format!("subject {subject}")))
                }
            };
            made.extend(ask(&self.registry, register).await?);
        }
        // Inputs are merged by their times, and producers' clocks differ.
        let lagging = [&COMPACTED[..], &[COMPACTION_LAG, ("message.timestamp.type", "LogAppendTime")]].concat();
        let log = [("retention.ms", "-1"), ("retention.bytes", "1073741824"), ("segment.bytes", "67108864")];
        let of_jaws =
            Topic::ALL.map(|topic| (names.of(topic), if topic.is_output() { &COMPACTED[..] } else { &lagging }));
        let own = [(names.log(), &log[..]), (names.snapshots(), &COMPACTED), (names.leader(), &COMPACTED)];
        for (name, settings) in of_jaws.into_iter().chain(own) {
            let failed = |fault| Error::Setup(format!("cannot create the topic {name}: {fault}"));
            if !has_topic(&brokers, &name).await? {
                let created = brokers.create_state_topic(&name, settings).await;
                made.extend(created.map_err(failed)?.then(|| format!("topic {name}")));
                brokers.partitions_of(&name).await?;
            }
        }
        Ok(made)
    }

    /// Whether the cluster shows its first topic.
    pub(crate) async fn exists(&self) -> bool {
        let Ok(brokers) = Brokers::connect(&self.kafka).await else { return false };
        has_topic(&brokers, &self.names.of(Topic::ALL[0])).await.unwrap_or(false)
    }

    pub async fn connect(&self) -> Result<Site, Error> {
        let brokers = Arc::new(Brokers::connect(&self.kafka).await?);
        let partitions = count_partitions(&brokers, &self.names).await?;
        Ok(Site {
            brokers,
            names: self.names.clone(),
            codec: Codec::load(&self.registry, &self.names).await?,
            partitions,
        })
    }
}

async fn count_partitions(brokers: &Brokers, names: &Names) -> Result<Vec<usize>, Error> {
    let mut counts = Vec::new();
    for topic in Topic::ALL {
        counts.push(require(brokers, &names.of(topic)).await?);
    }
    Ok(counts)
}

/// False too for one that this login may not see.
pub async fn has_topic(brokers: &Brokers, topic: &str) -> Result<bool, Error> {
    Ok(matches!(brokers.partition_counts(&[topic]).await?[..], [Ok(1..)]))
}

/// How many partitions it has.
pub async fn require(brokers: &Brokers, topic: &str) -> Result<usize, Error> {
    brokers.partitions_of(topic).await.map(|partitions| partitions.len()).map_err(|fault| match fault {
        Fault::Kafka(UnknownTopicOrPartition) => {
            Error::Setup(format!("there is no topic {topic}; run `hopline alarms init`"))
        }
        fault => Error::from(fault).about(topic),
    })
}

impl Site {
    pub fn partitions(&self, topic: Topic) -> i32 {
        self.partitions[topic as usize] as i32
    }

    /// Fails once a topic has other partitions than at the start.
    pub async fn check_partitions(&self) -> Result<(), Error> {
        let names = Topic::ALL.map(|topic| self.names.of(topic));
        let counts = self.brokers.partition_counts(&names.each_ref().map(String::as_str)).await?;
        match counts.into_iter().zip(&self.partitions).position(|(now, before)| now.is_ok_and(|now| now != *before)) {
            Some(at) => Err(Error::Outage(format!("{} has a new number of partitions", names[at]))),
            None => Ok(()),
        }
    }

    /// Writes with no transaction, on whose marker JAWS's readers would stall. Gives each one's partition and offset.
    pub async fn write(&self, writes: &[Write], who: &Who, is_own: bool) -> Result<Vec<(i32, i64)>, Error> {
        let (headers, now_ms) = (who.headers(is_own), clock_ms());
        let mut queues = BTreeMap::<(Topic, i32), (Batches, VecDeque<usize>)>::new();
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for (index, write) in writes.iter().enumerate() {
            key.clear();
            match write.key.kind {
                Some(r#type) => {
                    key.extend(frame(self.codec.id(Part::OverrideKey)));
                    Part::OverrideKey.encode(&AlarmOverrideKey { name: write.key.name.to_string(), r#type }, &mut key);
                }
                None => key.extend(write.key.name.as_bytes()),
            }
            value.clear();
            value.extend(frame(self.codec.id(Part::Value(write.topic))));
            value.extend(write.body.as_deref().unwrap_or_default());
            let partitions = self.partitions(write.topic);
            let hashed = || java_partition(&key, partitions);
            let partition = write.partition.filter(|partition| *partition < partitions).unwrap_or_else(hashed);
            let (batches, indexes) = queues.entry((write.topic, partition)).or_default();
            let theirs = write.who.as_ref().map(|who| who.headers(is_own));
            batches.push(now_ms, &key, write.body.as_ref().map(|_| &value[..]), theirs.as_ref().unwrap_or(&headers));
            indexes.push_back(index);
        }

        let (names, mut places) = (Topic::ALL.map(|topic| self.names.of(topic)), vec![(0, 0); writes.len()]);
        while !queues.is_empty() {
            let (mut round, mut about) = (Vec::new(), Vec::new());
            queues.retain(|&(topic, partition), (Batches(batches), indexes)| {
                if let Some(batch) = batches.pop_front() {
                    about.push((topic, partition, Vec::from_iter(indexes.drain(..batch.record_count() as usize))));
                    round.push(Outgoing { topic: &names[topic as usize], partition, batch });
                }
                !batches.is_empty()
            });
            for ((topic, partition, indexes), first) in about.into_iter().zip(self.brokers.write(round).await) {
                let first = first.map_err(|fault| Error::from(fault).about(&names[topic as usize]))?;
                (first..).zip(indexes).for_each(|(offset, index)| places[index] = (partition, offset));
            }
        }
        Ok(places)
    }
}
