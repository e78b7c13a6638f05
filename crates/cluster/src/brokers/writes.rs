//! What it takes to write whole batches: a topic, its size limit, and the write itself.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use hopline_wire::{BatchBuilder, Codec};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    CreateTopicsRequest, DescribeConfigsRequest, ProduceRequest, ProduceResponse, TransactionalId,
};

use super::connection::Call;
use super::fault::Retry;
use super::leaders::{Answers, Target, by_topic};
use super::metadata::{Partition, topic_name};
use super::{Brokers, Fault};

const TOPIC: i8 = 2;
const TIMEOUT_MS: i32 = 20_000;
/// Asks for the cluster's default.
const DEFAULT: i16 = -1;
const ALL_REPLICAS: i16 = -1;

impl Call for ProduceRequest {
    /// Later ones name topics by id.
    const SPOKEN: RangeInclusive<i16> = 3..=11;
}

impl Call for CreateTopicsRequest {
    /// Earlier ones know no defaults.
    const SPOKEN: RangeInclusive<i16> = 4..=7;
}

/// The largest batch that a topic takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeLimit {
    pub bytes: usize,
    /// What the broker converts batches to before it measures them again, unless it keeps the producer's.
    pub codec: Option<Codec>,
}

/// Records for one partition.
pub struct Outgoing<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub batch: BatchBuilder,
}

/// What a topic asks of the records that are written to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicRules {
    pub size: SizeLimit,
    /// It is compacted, and so refuses a record with no key.
    pub needs_keys: bool,
}

impl Brokers {
    /// With the cluster's default replication. False if it was there already.
    pub async fn create_topic(&self, name: &str, partitions: i32) -> Result<bool, Fault> {
        self.create(CreatableTopic::default().with_num_partitions(partitions).with_replication_factor(DEFAULT), name)
            .await
    }

    /// One partition for state that must outlive a broker: it has three replicas where there are that many brokers,
    /// since many clusters leave the default at one. Only the first setting is needed: hosted clusters forbid many.
    pub async fn create_state_topic(
        &self,
        name: &str,
        settings: &[(&'static str, &'static str)],
    ) -> Result<bool, Fault> {
        let setting = |&(name, value): &(&'static str, &'static str)| {
            CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
        };
        let replicas = if self.view().nodes().len() >= 3 { 3 } else { DEFAULT };
        let topic = CreatableTopic::default().with_num_partitions(1).with_replication_factor(replicas);
        let with = |count: usize| topic.clone().with_configs(settings.iter().take(count).map(setting).collect());
        match self.create(with(settings.len()), name).await {
            Err(Fault::Kafka(ResponseError::InvalidConfig | ResponseError::PolicyViolation)) => {
                self.create(with(1), name).await
            }
            result => result,
        }
    }

    async fn create(&self, topic: CreatableTopic, name: &str) -> Result<bool, Fault> {
        let controller = self.refresh(Some(&[])).await?.controller_id.0;
        let topics = vec![topic.with_name(topic_name(name))];
        let request = CreateTopicsRequest::default().with_topics(topics).with_timeout_ms(TIMEOUT_MS);
        let answer = self.call(controller, &request).await?;
        match Fault::check(answer.topics.first().ok_or(Fault::Unanswered)?.error_code) {
            Err(Fault::Kafka(ResponseError::TopicAlreadyExists)) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// How many partitions each topic has, or why that is not told. It does not wait for a new topic to appear.
    pub async fn partition_counts(&self, topics: &[&str]) -> Result<Vec<Result<usize, Fault>>, Fault> {
        let names = Vec::from_iter(topics.iter().copied().map(topic_name));
        self.refresh(Some(&names)).await?;
        Ok(names.iter().map(|name| self.view().leaders(name).map(|leaders| leaders.len())).collect())
    }

    pub async fn size_limit(&self, topic: &str) -> Result<SizeLimit, Fault> {
        Ok(self.topic_rules(topic).await?.size)
    }

    pub async fn topic_rules(&self, topic: &str) -> Result<TopicRules, Fault> {
        let mut retry = Retry::default();
        loop {
            match self.topic_rules_once(topic).await {
                Err(fault) if retry.pause([&fault]).await => drop(self.refresh(Some(&[])).await?),
                result => return result,
            }
        }
    }

    async fn topic_rules_once(&self, topic: &str) -> Result<TopicRules, Fault> {
        let names = ["max.message.bytes", "segment.bytes", "compression.type", "cleanup.policy"];
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(topic.to_owned().into())
            .with_configuration_keys(Some(names.map(Into::into).into()));
        let node = *self.informant_first().first().ok_or(Fault::Unanswered)?;
        let answer = self.call(node, &DescribeConfigsRequest::default().with_resources(vec![resource])).await?;
        let result = answer.results.first().ok_or(Fault::Unanswered)?;
        Fault::check(result.error_code)?;
        let [batch, segment, codec, cleanup] =
            names.map(|name| result.configs.iter().find(|setting| setting.name.as_str() == name)?.value.as_deref());
        let [batch, segment] = [batch, segment].map(|bytes| bytes?.parse::<usize>().ok());
        let batch = batch.ok_or(Fault::TooOld("reading a topic's max.message.bytes", "0.11"))?;
        let codec = codec.map(|name| if name == "uncompressed" { "none" } else { name });
        let size = SizeLimit {
            bytes: batch.min(segment.unwrap_or(batch)),
            codec: Codec::ALL.into_iter().find(|known| Some(known.name()) == codec),
        };
        Ok(TopicRules { size, needs_keys: cleanup.is_some_and(|policy| policy.contains("compact")) })
    }

    /// Writes at most one batch to each partition, and waits for all replicas in sync. Gives the first offset of each,
    /// in order. When a broker fails meanwhile, a batch may be written twice.
    pub async fn write(&self, batches: Vec<Outgoing<'_>>) -> Vec<Result<i64, Fault>> {
        self.produce(batches, None).await
    }

    pub(super) async fn produce(
        &self,
        batches: Vec<Outgoing<'_>>,
        transaction: Option<&TransactionalId>,
    ) -> Vec<Result<i64, Fault>> {
        let (mut partitions, mut bytes) = (Vec::new(), BTreeMap::new());
        for Outgoing { topic, partition, batch } in batches {
            let partition = Partition::new(&topic_name(topic), partition);
            bytes.insert(partition.clone(), Bytes::from(batch.build()));
            partitions.push(partition);
        }
        let request = |targets: &[Target]| {
            let data = |(partition, _): &Target| {
                PartitionProduceData::default().with_index(partition.index).with_records(bytes.get(partition).cloned())
            };
            let topic = |name, data| TopicProduceData::default().with_name(name).with_partition_data(data);
            ProduceRequest::default()
                .with_transactional_id(transaction.cloned())
                .with_acks(ALL_REPLICAS)
                .with_timeout_ms(TIMEOUT_MS / 2)
                .with_topic_data(by_topic(targets, data, topic))
        };
        let mut answers = self.ask_leaders(&Vec::from_iter(bytes.keys().cloned()), request, outcomes).await;
        partitions.iter().map(|partition| answers.remove(partition).unwrap_or(Err(Fault::Unanswered))).collect()
    }

    /// Writes to the `turn`th of the partitions that have a leader, and waits for that leader alone. When a broker
    /// fails meanwhile, the batch may be written twice.
    pub async fn append(&self, topic: &str, turn: usize, batch: &Bytes) -> Result<(), Fault> {
        let topic = topic_name(topic);
        let led = || -> Result<Vec<i32>, Fault> {
            let view = self.view();
            let led: Vec<_> =
                view.leaders(&topic)?.iter().filter_map(|(index, leader)| leader.map(|_| *index)).collect();
            if led.is_empty() { Err(Fault::Kafka(ResponseError::LeaderNotAvailable)) } else { Ok(led) }
        };
        if led().is_err() {
            self.refresh(Some(std::slice::from_ref(&topic))).await?;
        }
        let led = led()?;
        let partition = Partition::new(&topic, led[turn % led.len()]);
        let request = |targets: &[Target]| {
            let data = |target: &Target| {
                PartitionProduceData::default().with_index(target.0.index).with_records(Some(batch.clone()))
            };
            let topic = |name, data| TopicProduceData::default().with_name(name).with_partition_data(data);
            let request = ProduceRequest::default().with_acks(1).with_timeout_ms(TIMEOUT_MS);
            request.with_topic_data(by_topic(targets, data, topic))
        };
        let mut answers = self.ask_leaders(std::slice::from_ref(&partition), request, outcomes).await;
        answers.remove(&partition).unwrap_or(Err(Fault::Unanswered)).map(drop)
    }
}

fn outcomes(answer: ProduceResponse) -> Answers<i64> {
    let topics = answer.responses.iter();
    let results = topics.flat_map(|topic| topic.partition_responses.iter().map(move |result| (topic, result)));
    results
        .map(|(topic, result)| {
            (Partition::new(&topic.name, result.index), Fault::check(result.error_code).map(|()| result.base_offset))
        })
        .collect()
}
