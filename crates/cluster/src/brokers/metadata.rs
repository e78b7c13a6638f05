//! Metadata (key 3): which brokers there are, and which of them leads each partition.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hopline_segment::internal;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};

use super::connection::Call;
use super::fault::Retry;
use super::link::Link;
use super::{Brokers, Fault};
use crate::{Address, Error, Topic};

impl Call for MetadataRequest {
    /// Before version 4, asking about a topic may create it.
    const SPOKEN: RangeInclusive<i16> = 4..=12;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: TopicName,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: &TopicName, index: i32) -> Self {
        let topic = topic.clone();
        Self { topic, index }
    }
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    pub node: i32,
    /// Sent with each request, so that a deposed leader refuses it and gives no stale offsets.
    pub epoch: i32,
}

/// Each partition's leader, if it has one.
pub type Leaders = BTreeMap<i32, Option<Leader>>;

/// The cluster as last described.
#[derive(Default)]
pub struct View {
    links: BTreeMap<i32, Arc<Link>>,
    topics: BTreeMap<TopicName, Result<Leaders, Fault>>,
}

impl View {
    pub fn update(&mut self, answer: &MetadataResponse) {
        let mut known = std::mem::take(&mut self.links);
        for broker in &answer.brokers {
            let node = broker.node_id.0;
            let address = Address { host: broker.host.to_string(), port: u16::try_from(broker.port).unwrap_or(0) };
            let link = known.remove(&node).filter(|link| link.address == address);
            let link = link.unwrap_or_else(|| Arc::new(Link::new(node, address)));
            self.links.insert(node, link);
        }
        for topic in &answer.topics {
            if let Some(name) = &topic.name {
                // A copy, so that the view does not keep the whole answer in memory.
                self.topics.insert(topic_name(name), leaders(topic));
            }
        }
    }

    pub fn link(&self, node: i32) -> Option<Arc<Link>> {
        self.links.get(&node).cloned()
    }

    pub fn links(&self) -> BTreeMap<i32, Arc<Link>> {
        self.links.clone()
    }

    pub fn nodes(&self) -> Vec<i32> {
        self.links.keys().copied().collect()
    }

    pub fn leaders(&self, topic: &TopicName) -> Result<&Leaders, Fault> {
        let unknown = Fault::Kafka(ResponseError::UnknownTopicOrPartition);
        let known = self.topics.get(topic).ok_or(unknown)?;
        known.as_ref().map_err(Fault::clone)
    }

    pub fn leader(&self, partition: &Partition) -> Result<Leader, Fault> {
        self.leaders(&partition.topic)?
            .get(&partition.index)
            .ok_or(Fault::Kafka(ResponseError::UnknownTopicOrPartition))?
            .ok_or(Fault::Kafka(ResponseError::LeaderNotAvailable))
    }
}

/// A partition's own error may only mean that a follower is down, so the leader's id decides.
fn leaders(topic: &MetadataResponseTopic) -> Result<Leaders, Fault> {
    Fault::check(topic.error_code)?;
    let leaders = topic.partitions.iter().map(|partition| {
        let (node, epoch) = (partition.leader_id.0, partition.leader_epoch);
        let leader = (node >= 0).then_some(Leader { node, epoch });
        (partition.partition_index, leader)
    });
    Ok(leaders.collect())
}

/// `None` asks about every topic.
pub fn request(topics: Option<&[TopicName]>) -> MetadataRequest {
    let named = |name: &TopicName| MetadataRequestTopic::default().with_name(Some(name.clone()));
    MetadataRequest::default()
        .with_allow_auto_topic_creation(false)
        .with_topics(topics.map(|topics| topics.iter().map(named).collect()))
}

impl Brokers {
    pub async fn topics(&self) -> Result<Vec<Topic>, Error> {
        let answer = self.refresh(None).await.map_err(Error::Metadata)?;
        let topics = answer.topics.iter().filter_map(|topic| {
            Some(Topic {
                name: topic.name.as_ref()?.to_string(),
                id: Some(topic.topic_id.as_u128()).filter(|id| *id != 0),
                internal: topic.is_internal,
                partitions: topic.partitions.len(),
            })
        });
        let mut topics: Vec<_> = topics.collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// Brings the view of the brokers and of `topics` up to date, trying again if need be.
    pub(super) async fn refresh(&self, topics: Option<&[TopicName]>) -> Result<MetadataResponse, Fault> {
        let mut retry = Retry::default();
        loop {
            match self.refresh_once(topics).await {
                Err(fault) if retry.pause([&fault]).await => {}
                result => return result,
            }
        }
    }

    /// For a caller that is trying again anyway: if no broker answers, its next attempt says so.
    pub(super) async fn find_leaders(&self, partitions: &[Partition]) {
        let mut topics: Vec<_> = partitions.iter().map(|p| p.topic.clone()).collect();
        topics.sort();
        topics.dedup();
        // Old brokers create an internal topic that is asked about by name.
        let may_create = |t: &TopicName| internal::TOPICS.contains(&t.as_str()) && self.view().leaders(t).is_err();
        let named = (!topics.iter().any(may_create)).then_some(&topics[..]);
        self.refresh_once(named).await.ok();
    }

    pub(super) fn informant_first(&self) -> Vec<i32> {
        let informant = self.informant.load(Ordering::Relaxed);
        let mut nodes = self.view().nodes();
        nodes.sort_by_key(|&node| node != informant);
        nodes
    }

    async fn refresh_once(&self, topics: Option<&[TopicName]>) -> Result<MetadataResponse, Fault> {
        let request = request(topics);
        let mut last = Fault::Unanswered;
        for node in self.informant_first() {
            match self.call(node, &request).await {
                // A broker that is starting knows of none, and that must not empty the view.
                Ok(answer) if answer.brokers.is_empty() => {}
                Ok(answer) if answer.cluster_id.as_deref() != self.cluster_id() => last = Fault::OtherCluster,
                Ok(answer) => {
                    self.informant.store(node, Ordering::Relaxed);
                    self.view().update(&answer);
                    return Ok(answer);
                }
                Err(fault) => last = fault,
            }
        }
        Err(last)
    }
}
