//! Finds leaders and coordinators: in the routes, or else by asking a broker under the client's own login, so that a
//! client learns nothing that the brokers would keep from it.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use hopline_cluster::Fault;
use hopline_cluster::raw::Failure;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse, MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::{Request, StrBytes};
use tokio::time::timeout;

use crate::client::Client;
use crate::metrics::api_name;
use crate::routes::{Coordinator, Found, Leader, TopicKey};

/// How long another client's look-up is waited for, in the hope that it finds the same.
const SHARED_WAIT_MAX: Duration = Duration::from_millis(100);
/// Earlier versions create the topics that they ask about.
const METADATA_BY_NAME: RangeInclusive<i16> = 4..=13;
const METADATA_BY_ID: RangeInclusive<i16> = 12..=13;

pub struct Cluster {
    /// The live ones, in order.
    pub brokers: Vec<i32>,
    pub controller: i32,
}

impl Client {
    /// For each topic, partition and the leader epoch that the client named (or -1): its leader, or the code to answer.
    pub async fn leaders(&self, wanted: &[(TopicKey, i32, i32)]) -> Vec<Result<Leader, i16>> {
        let find = || self.routes().leaders(wanted, Instant::now());
        let are_sure = |found: &[Found]| found.iter().all(|found| found.is_sure);
        let (mut found, mut errors) = (find(), HashMap::new());
        if !are_sure(&found) {
            let _looking = timeout(SHARED_WAIT_MAX, self.routes().looking.lock()).await;
            let missing = wanted.iter().zip(find()).filter(|(_, found)| !found.is_sure).map(|((key, ..), _)| key);
            let (ids, names): (BTreeSet<_>, _) = missing.partition(|key| matches!(key, TopicKey::Id(_)));
            errors.extend(self.look_up(names, METADATA_BY_NAME).await);
            errors.extend(self.look_up(ids, METADATA_BY_ID).await);
            found = find();
            if !are_sure(&found) {
                self.prefer_another();
            }
        }
        let found = wanted.iter().zip(found);
        found.map(|((key, ..), found)| errors.get(key).map_or(found.leader, |code| Err(*code))).collect()
    }

    /// Gives the topics that the broker answered with an error. If none answers, the old routes are the best there is.
    async fn look_up(&self, topics: BTreeSet<&TopicKey>, versions: RangeInclusive<i16>) -> Vec<(TopicKey, i16)> {
        if topics.is_empty() {
            return Vec::new();
        }
        let asked = topics.iter().map(|key| match key {
            TopicKey::Name(name) => MetadataRequestTopic::default().with_name(Some(name.clone())),
            TopicKey::Id(id) => MetadataRequestTopic::default().with_name(None).with_topic_id(*id),
        });
        let is_by_id = versions == METADATA_BY_ID;
        let answered = self.metadata(asked.collect(), versions).await.map(|metadata| metadata.topics);
        let failed = answered.into_iter().flatten().filter(|topic| topic.error_code != 0).map(|topic| {
            let key =
                if is_by_id { TopicKey::Id(topic.topic_id) } else { TopicKey::Name(topic.name.unwrap_or_default()) };
            let is_leaderless = topic.error_code == ResponseError::LeaderNotAvailable.code();
            (key, if is_leaderless { ResponseError::NotLeaderOrFollower.code() } else { topic.error_code })
        });
        failed.collect()
    }

    /// Asks afresh.
    pub async fn cluster(&self) -> Result<Cluster, Failure> {
        let metadata = self.metadata(Vec::new(), METADATA_BY_NAME).await?;
        let brokers = BTreeSet::from_iter(metadata.brokers.iter().map(|broker| broker.node_id.0));
        Ok(Cluster { brokers: brokers.into_iter().collect(), controller: metadata.controller_id.0 })
    }

    async fn metadata(
        &self,
        topics: Vec<MetadataRequestTopic>,
        versions: RangeInclusive<i16>,
    ) -> Result<MetadataResponse, Failure> {
        let request = MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(false);
        self.ask(&request, versions).await.inspect(|metadata| self.learn(metadata))
    }

    pub(crate) fn learn(&self, metadata: &MetadataResponse) {
        if self.routes().learn(metadata, Instant::now()) {
            self.shared.offer.refresh_soon();
        }
    }

    /// For each key, its coordinator or the code to answer.
    pub async fn coordinators(&self, kind: Coordinator, keys: &[&str]) -> Vec<Result<i32, i16>> {
        let known = Vec::from_iter(keys.iter().map(|key| self.routes().coordinator(kind, key)));
        let missing = BTreeSet::from_iter(keys.iter().zip(&known).filter(|it| it.1.is_none()).map(|it| *it.0));
        let missing = Vec::from_iter(missing.into_iter().map(|key| StrBytes::from_string(key.to_owned())));
        let request = FindCoordinatorRequest::default().with_key_type(kind as i8);
        let mut found = HashMap::new();
        if missing.len() > 1 && self.shared.offer.has(FindCoordinatorRequest::KEY, 4) {
            if let Ok(answer) = self.ask(&request.with_coordinator_keys(missing), 4..=6).await {
                found.extend(self.learn_coordinators(kind, None, &answer));
            }
        } else {
            for key in missing {
                let Ok(answer) = self.ask(&request.clone().with_key(key.clone()), 1..=3).await else { break };
                found.extend(self.learn_coordinators(kind, Some(&key), &answer));
            }
        }
        let unavailable = Err(ResponseError::CoordinatorNotAvailable.code());
        let answer = |key: &str| found.get(key).copied().unwrap_or(unavailable);
        keys.iter().zip(known).map(|(key, known)| known.map_or_else(|| answer(key), Ok)).collect()
    }

    /// `key` is that of a request from before version 4, whose answer does not repeat it.
    pub(crate) fn learn_coordinators(
        &self,
        kind: Coordinator,
        key: Option<&StrBytes>,
        answer: &FindCoordinatorResponse,
    ) -> Vec<(String, Result<i32, i16>)> {
        let only = key.map(|key| (key, answer.error_code, answer.node_id.0, &answer.host, answer.port));
        let listed = answer.coordinators.iter().map(|it| (&it.key, it.error_code, it.node_id.0, &it.host, it.port));
        let learnt = only.into_iter().chain(listed).map(|(key, error_code, broker, host, port)| {
            if error_code != 0 {
                return (key.to_string(), Err(error_code));
            }
            self.routes().learn_broker(broker, host, port);
            self.routes().learn_coordinator(kind, key, broker);
            (key.to_string(), Ok(broker))
        });
        learnt.collect()
    }

    /// In the newest of `versions` that the broker has.
    async fn ask<R: Request + Sync>(&self, request: &R, versions: RangeInclusive<i16>) -> Result<R::Response, Failure> {
        self.shared.metrics.lookups.inc();
        let versions = &versions;
        self.with_any(R::KEY, |connection| async move {
            let newest = connection.versions().get(&R::KEY).map(|offered| *offered.end().min(versions.end()));
            let answer = match newest.filter(|newest| versions.contains(newest)) {
                Some(version) => connection.ask(request, version).await,
                None => Err(Fault::Unsupported(connection.address().clone(), api_name(R::KEY).to_owned())),
            };
            answer.map_err(|fault| Failure { fault, maybe_sent: true })
        })
        .await
    }
}
