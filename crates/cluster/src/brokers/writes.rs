//! What it takes to write whole batches: a topic, its size limit, and the write itself.

use std::ops::RangeInclusive;

use bytes::Bytes;
use hopline_wire::Codec;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{CreateTopicsRequest, DescribeConfigsRequest, ProduceRequest, ProduceResponse};

use super::connection::Call;
use super::fault::Retry;
use super::leaders::{Answers, Target, by_topic};
use super::metadata::{Partition, topic_name};
use super::{Brokers, Fault};

const TOPIC: i8 = 2;
const TIMEOUT_MS: i32 = 20_000;
/// Asks for the cluster's default.
const DEFAULT: i16 = -1;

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

impl Brokers {
    /// With the cluster's default replication. False if it was there already.
    pub async fn create_topic(&self, name: &str, partitions: i32) -> Result<bool, Fault> {
        let controller = self.refresh(Some(&[])).await?.controller_id.0;
        let topic = CreatableTopic::default().with_name(topic_name(name)).with_num_partitions(partitions);
        let topics = vec![topic.with_replication_factor(DEFAULT)];
        let request = CreateTopicsRequest::default().with_topics(topics).with_timeout_ms(TIMEOUT_MS);
        let answer = self.call(controller, &request).await?;
        match Fault::check(answer.topics.first().ok_or(Fault::Unanswered)?.error_code) {
            Err(Fault::Kafka(ResponseError::TopicAlreadyExists)) => Ok(false),
            result => result.map(|()| true),
        }
    }

    pub async fn size_limit(&self, topic: &str) -> Result<SizeLimit, Fault> {
        let mut retry = Retry::default();
        loop {
            match self.size_limit_once(topic).await {
                Err(fault) if retry.pause([&fault]).await => drop(self.refresh(Some(&[])).await?),
                result => return result,
            }
        }
    }

    async fn size_limit_once(&self, topic: &str) -> Result<SizeLimit, Fault> {
        let names = ["max.message.bytes", "segment.bytes", "compression.type"];
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(topic.to_owned().into())
            .with_configuration_keys(Some(names.map(Into::into).into()));
        let node = *self.informant_first().first().ok_or(Fault::Unanswered)?;
        let answer = self.call(node, &DescribeConfigsRequest::default().with_resources(vec![resource])).await?;
        let result = answer.results.first().ok_or(Fault::Unanswered)?;
        Fault::check(result.error_code)?;
        let [batch, segment, codec] =
            names.map(|name| result.configs.iter().find(|setting| setting.name.as_str() == name)?.value.as_deref());
        let [batch, segment] = [batch, segment].map(|bytes| bytes?.parse::<usize>().ok());
        let batch = batch.ok_or(Fault::TooOld("reading a topic's max.message.bytes", "0.11"))?;
        let codec = codec.map(|name| if name == "uncompressed" { "none" } else { name });
        Ok(SizeLimit {
            bytes: batch.min(segment.unwrap_or(batch)),
            codec: Codec::ALL.into_iter().find(|known| Some(known.name()) == codec),
        })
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
        answers.remove(&partition).unwrap_or(Err(Fault::Unanswered))
    }
}

fn outcomes(answer: ProduceResponse) -> Answers<()> {
    let topics = answer.responses.iter();
    let results = topics.flat_map(|topic| topic.partition_responses.iter().map(move |result| (topic, result)));
    results
        .map(|(topic, result)| (Partition::new(&topic.name, result.index), Fault::check(result.error_code)))
        .collect()
}
