//! Between Kafka's Fetch messages and the terms of the merge.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, NodeEndpoint};
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse};
use kafka_protocol::protocol::StrBytes;

use super::terms::{Ask, Flight, Partition, Reply, Terms, Want};
use crate::routes::{Leader, TopicKey};
use crate::view::View;

/// The tagged fields that we do not know, of the brokers' answers (`None`) and of their topics.
pub type Tags = HashMap<Option<TopicKey>, BTreeMap<i32, Bytes>>;

/// A client's request, with each partition once. As on a broker, one that is repeated keeps its first place and its
/// last values.
pub struct Listing<'a> {
    request: &'a FetchRequest,
    version: i16,
    order: Vec<Partition>,
    entries: HashMap<Partition, (&'a FetchTopic, &'a FetchPartition)>,
}

impl<'a> Listing<'a> {
    pub fn new(request: &'a FetchRequest, version: i16) -> Self {
        let (mut order, mut entries) = (Vec::new(), HashMap::new());
        for topic in &request.topics {
            let key = TopicKey::new(&topic.topic, topic.topic_id).owned();
            for entry in &topic.partitions {
                if entries.insert((key.clone(), entry.partition), (topic, entry)).is_none() {
                    order.push((key.clone(), entry.partition));
                }
            }
        }
        Self { request, version, order, entries }
    }

    /// The partitions, each with the leader epoch that the client knows.
    pub fn wanted(&self) -> Vec<(TopicKey, i32, i32)> {
        self.order.iter().map(|each| (each.0.clone(), each.1, self.entries[each].1.current_leader_epoch)).collect()
    }

    /// `leaders` are those of [`Listing::wanted`].
    pub fn want(&self, leaders: Vec<Result<Leader, i16>>) -> Want {
        let size = |bytes: i32| bytes.max(0) as usize;
        let is_committed_only = self.request.isolation_level != 0;
        let terms = Terms { version: self.version, is_committed_only, max_bytes: size(self.request.max_bytes) };
        let partitions = self.order.iter().zip(leaders).map(|(partition, leader)| {
            let (_, entry) = self.entries[partition];
            let ask = leader.map(|leader| Ask {
                broker: leader.broker,
                topic_id: leader.topic.id,
                offset: entry.fetch_offset,
                leader_epoch: entry.current_leader_epoch,
                last_fetched_epoch: entry.last_fetched_epoch,
                max_bytes: entry.partition_max_bytes,
                terms,
            });
            (partition.clone(), ask)
        });
        let (max_wait, min_bytes) = (duration(self.request.max_wait_ms), size(self.request.min_bytes));
        Want { max_wait, min_bytes, terms, partitions: partitions.collect() }
    }

    /// It has no session and no rack. A leader that is told a rack may name a follower, and give no records.
    pub fn request_for(&self, flight: &Flight) -> FetchRequest {
        let topics = flight.partitions.chunk_by(|(a, _), (b, _)| a.0 == b.0).map(|run| {
            let (topic, _) = self.entries[&run[0].0];
            FetchTopic::default()
                .with_topic(topic.topic.clone())
                .with_topic_id(topic.topic_id)
                .with_partitions(run.iter().map(|(partition, _)| self.entries[partition].1.clone()).collect())
                .with_unknown_tagged_fields(topic.unknown_tagged_fields.clone())
        });
        FetchRequest::default()
            .with_max_wait_ms(milliseconds(flight.max_wait))
            .with_min_bytes(flight.min_bytes as i32)
            .with_max_bytes(flight.max_bytes as i32)
            .with_isolation_level(self.request.isolation_level)
            .with_topics(topics.collect())
            .with_unknown_tagged_fields(self.request.unknown_tagged_fields.clone())
    }
}

/// A broker's answer. Its unknown tags go to `tags`.
pub fn reply(response: FetchResponse, tags: &mut Tags) -> Reply {
    let mut keep = |topic: Option<&TopicKey>, fields: BTreeMap<i32, Bytes>| {
        for (tag, value) in fields {
            tags.entry(topic.map(TopicKey::owned)).or_default().insert(tag, Bytes::copy_from_slice(&value));
        }
    };
    keep(None, response.unknown_tagged_fields);
    let mut partitions = Vec::new();
    for topic in response.responses {
        let key = TopicKey::new(&topic.topic, topic.topic_id);
        keep(Some(&key), topic.unknown_tagged_fields);
        partitions.extend(topic.partitions.into_iter().map(|data| (key.clone(), data)));
    }
    Reply { error_code: response.error_code, throttle: duration(response.throttle_time_ms), partitions }
}

/// The answer to a client. Only the mirror view tells it of new leaders, and then at the gateway's address.
pub fn response(reply: Reply, tags: &Tags, view: &View) -> FetchResponse {
    let tags_of = |topic: Option<TopicKey>| tags.get(&topic).cloned().unwrap_or_default();
    let (mut topics, mut leaders) = (Vec::<(TopicKey, Vec<_>)>::new(), BTreeSet::new());
    for (key, mut data) in reply.partitions {
        if !view.is_mirror() {
            data.current_leader = Default::default();
        }
        leaders.extend(Some(data.current_leader.leader_id.0).filter(|leader| *leader >= 0));
        data.preferred_read_replica = BrokerId(-1);
        match topics.last_mut().filter(|(last, _)| *last == key) {
            Some((_, partitions)) => partitions.push(data),
            None => topics.push((key, vec![data])),
        }
    }
    let topics = topics.into_iter().map(|(key, partitions)| {
        let topic = match &key {
            TopicKey::Name(name) => FetchableTopicResponse::default().with_topic(name.clone()),
            TopicKey::Id(id) => FetchableTopicResponse::default().with_topic_id(*id),
        };
        topic.with_partitions(partitions).with_unknown_tagged_fields(tags_of(Some(key)))
    });
    let endpoints = leaders.into_iter().map(|id| {
        let host = StrBytes::from_string(view.host(id));
        NodeEndpoint::default().with_node_id(BrokerId(id)).with_host(host).with_port(view.port())
    });
    FetchResponse::default()
        .with_error_code(reply.error_code)
        .with_throttle_time_ms(milliseconds(reply.throttle))
        .with_responses(topics.collect())
        .with_node_endpoints(endpoints.collect())
        .with_unknown_tagged_fields(tags_of(None))
}

fn duration(milliseconds: i32) -> Duration {
    Duration::from_millis(milliseconds.max(0) as u64)
}

fn milliseconds(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}
