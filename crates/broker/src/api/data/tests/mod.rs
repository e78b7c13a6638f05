//! Every handler, through its frames, in every version that it serves.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use hopline_wire::{BatchBuilder, batches, decode_response, encode_request, split_response};
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use tempfile::{TempDir, tempdir};

use super::*;
use crate::api::{Handle, answer};
use crate::node::{Node, State};
use crate::store::{Configs, Defaults};

mod format;

const UNKNOWN: i16 = 3;

fn open(dir: &Path, now_ms: i64) -> Arc<Node> {
    let defaults = Defaults { partitions: 1, segment_bytes: 1024, retention_bytes: 1 << 20 };
    let state = State::recover(Store::open(dir, defaults).unwrap(), now_ms).unwrap();
    Arc::new(Node::new("127.0.0.1".to_owned(), 9092, state))
}

/// With two partitions of `t`. The first holds offsets 0 and 1, in a batch each.
async fn node() -> (TempDir, Arc<Node>) {
    let dir = tempdir().unwrap();
    let node = open(dir.path(), 0);
    node.lock().store.create_topic("t", 2, Configs::new()).unwrap();
    for _ in 0..2 {
        ask(&node, produce(&[0], record(BatchBuilder::new(0))), 9).await;
    }
    (dir, node)
}

async fn ask<R: Handle>(node: &Arc<Node>, request: R, version: i16) -> R::Response {
    let frame = encode_request(&request, version, 1, "test").unwrap().slice(4..);
    let frame = answer(node.clone(), ([127, 0, 0, 1], 1).into(), frame).await.unwrap().unwrap();
    decode_response::<R>(split_response::<R>(frame.slice(4..), version).unwrap().1, version).unwrap()
}

fn name(name: &str) -> TopicName {
    text(name).into()
}

fn record(mut builder: BatchBuilder) -> Vec<u8> {
    builder.push(1000, Some(b"key"), Some(b"value"), &[]).build()
}

fn produce(indexes: &[i32], batch: Vec<u8>) -> ProduceRequest {
    let data = |&index| PartitionProduceData::default().with_index(index).with_records(Some(batch.clone().into()));
    let topic = TopicProduceData::default().with_name(name("t"));
    let topic = topic.with_partition_data(indexes.iter().map(data).collect());
    ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic])
}

/// Partitions and offsets.
fn fetch(positions: &[(i32, i64)]) -> FetchRequest {
    let partition = |&(index, offset)| {
        FetchPartition::default().with_partition(index).with_fetch_offset(offset).with_partition_max_bytes(1 << 20)
    };
    let topic = FetchTopic::default().with_topic(name("t")).with_partitions(positions.iter().map(partition).collect());
    FetchRequest::default().with_min_bytes(1).with_max_wait_ms(60_000).with_topics(vec![topic])
}

/// Each partition's error code and number of batches.
fn fetched(response: FetchResponse) -> Vec<(i16, usize)> {
    let partitions = response.responses[0].partitions.iter();
    partitions.map(|data| (data.error_code, batches(data.records.as_ref().unwrap()).count())).collect()
}

#[tokio::test]
async fn records_go_in_and_out_in_every_version() {
    let (_dir, node) = node().await;
    for version in 3..=*ProduceRequest::SERVED.end() {
        let response = ask(&node, produce(&[1, 2], record(BatchBuilder::new(0))), version).await;
        let results = response.responses[0].partition_responses.iter().map(|r| (r.error_code, r.base_offset));
        assert_eq!(results.collect::<Vec<_>>(), [(0, i64::from(version) - 3), (UNKNOWN, -1)]);
    }
    let response = ask(&node, produce(&[1], record(BatchBuilder::new(0))).with_acks(2), 9).await;
    assert_eq!(response.responses[0].partition_responses[0].error_code, InvalidRequiredAcks.code());
    for version in FetchRequest::SERVED {
        let request = fetch(&[(0, 0), (1, 99), (2, 0)]).with_isolation_level(version as i8 % 2);
        assert_eq!(fetched(ask(&node, request, version).await), [(0, 2), (OffsetOutOfRange.code(), 0), (UNKNOWN, 0)]);
    }
    assert_eq!(fetched(ask(&node, fetch(&[(0, 0), (0, 0)]), 12).await), [(0, 2)]);
    let first_is_whole = fetch(&[(0, 0), (1, 0)]).with_max_bytes(1).with_min_bytes(1 << 20);
    assert_eq!(fetched(ask(&node, first_is_whole, 12).await), [(0, 1), (0, 0)]);
}

#[tokio::test]
async fn a_fetch_waits_for_enough_bytes_or_its_time_or_the_topics_end() {
    let (_dir, node) = node().await;
    let mut waiting = pin!(ask(&node, fetch(&[(0, 2), (1, 0)]).with_min_bytes(100), 12));
    for _ in 0..2 {
        assert!(waiting.as_mut().now_or_never().is_none());
        ask(&node, produce(&[1], record(BatchBuilder::new(0))), 9).await;
    }
    assert_eq!(waiting.now_or_never().map(fetched), Some(vec![(0, 0), (0, 2)]));
    assert_eq!(fetched(ask(&node, fetch(&[(0, 2)]).with_max_wait_ms(1), 12).await), [(0, 0)]);

    let mut waiting = pin!(ask(&node, fetch(&[(0, 2)]), 12));
    assert!(waiting.as_mut().now_or_never().is_none());
    node.lock().store.delete_topic("t").unwrap();
    assert_eq!(waiting.now_or_never().map(fetched), Some(vec![(UNKNOWN, 0)]));
}

#[tokio::test]
async fn partitions_are_described_in_every_version() {
    let (_dir, node) = node().await;
    let open = record(BatchBuilder::new(0).transactional(7, 0));
    node.lock().store.produce("t", 0, &open, 0, |_| Ok(())).unwrap();
    for version in ListOffsetsRequest::SERVED {
        let asked = [-1, -2, 1000, 1001, -3].map(|time| ListOffsetsPartition::default().with_timestamp(time));
        let topic = ListOffsetsTopic::default().with_name(name("t")).with_partitions(asked.into());
        let request = ListOffsetsRequest::default().with_isolation_level((version > 1).into());
        let response = ask(&node, request.with_topics(vec![topic]), version).await;
        let offsets: Vec<_> = response.topics[0].partitions.iter().map(|found| found.offset).collect();
        assert_eq!(offsets, [if version > 1 { 2 } else { 3 }, 0, 0, -1, if version < 7 { -1 } else { 0 }]);
    }
    for version in OffsetForLeaderEpochRequest::SERVED {
        let topic = OffsetForLeaderTopic::default().with_partitions(vec![OffsetForLeaderPartition::default()]);
        let request = OffsetForLeaderEpochRequest::default().with_topics(vec![topic.with_topic(name("t"))]);
        assert_eq!(ask(&node, request, version).await.topics[0].partitions[0].end_offset, 3);
    }
    for version in DescribeProducersRequest::SERVED {
        let topic = TopicRequest::default().with_name(name("t")).with_partition_indexes(vec![0, 2]);
        let response = ask(&node, DescribeProducersRequest::default().with_topics(vec![topic]), version).await;
        let partitions = &response.topics[0].partitions;
        assert_eq!(
            (partitions[0].active_producers[0].current_txn_start_offset, partitions[1].error_code),
            (2, UNKNOWN)
        );
    }
    for version in DescribeLogDirsRequest::SERVED {
        let response = ask(&node, DescribeLogDirsRequest::default().with_topics(None), version).await;
        assert_eq!(response.results[0].topics[2].partitions[0].partition_size, 3 * open.len() as i64);
    }
    for version in DeleteRecordsRequest::SERVED {
        let asked = [version.into(), 4].map(|offset| DeleteRecordsPartition::default().with_offset(offset));
        let topic = DeleteRecordsTopic::default().with_name(name("t")).with_partitions(asked.into());
        let response = ask(&node, DeleteRecordsRequest::default().with_topics(vec![topic]), version).await;
        let results: Vec<_> = response.topics[0].partitions.iter().map(|r| (r.error_code, r.low_watermark)).collect();
        assert_eq!(results, [(0, version.into()), (OffsetOutOfRange.code(), -1)]);
    }
}

#[tokio::test]
async fn the_cluster_is_described_in_every_version() {
    let (_dir, node) = node().await;
    for version in MetadataRequest::SERVED {
        let create = version < 4 || version % 2 == 0;
        let asked =
            ["t", &format!("new{version}"), "a/b"].map(|n| MetadataRequestTopic::default().with_name(Some(name(n))));
        let request = MetadataRequest::default()
            .with_allow_auto_topic_creation(create)
            .with_include_topic_authorized_operations(version >= 8)
            .with_include_cluster_authorized_operations((8..=10).contains(&version));
        let response = ask(&node, request.with_topics(Some(asked.into())), version).await;
        let topics: Vec<_> = response.topics.iter().map(|topic| (topic.error_code, topic.partitions.len())).collect();
        assert_eq!(topics, [(0, 2), if create { (0, 1) } else { (UNKNOWN, 0) }, (InvalidTopicException.code(), 0)]);
        if version >= 12 {
            let by_id = MetadataRequestTopic::default().with_name(None).with_topic_id(response.topics[0].topic_id);
            let response = ask(&node, MetadataRequest::default().with_topics(Some(vec![by_id])), version).await;
            assert_eq!(response.topics[0].name, Some(name("t")));
        }
    }
    for version in DescribeClusterRequest::SERVED {
        let response = ask(&node, DescribeClusterRequest::default(), version).await;
        assert_eq!((response.cluster_id.len(), response.brokers[0].port), (22, 9092));
    }
    for version in DescribeConfigsRequest::SERVED {
        let asked = [(2, "t"), (4, "1"), (2, "none"), (2, "t")].map(|(kind, name)| {
            DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(text(name))
        });
        let request = DescribeConfigsRequest::default().with_include_synonyms(true).with_resources(asked.into());
        let results = ask(&node, request, version).await.results;
        let results: Vec<_> = results.iter().map(|result| (result.error_code, result.configs.len())).collect();
        assert_eq!(results, [(0, 9), (0, 5), (UNKNOWN, 0)]);
    }
}

#[tokio::test]
async fn topics_change_in_every_version() {
    let (_dir, node) = node().await;
    let count = |topic: &str| node.lock().store.topics().get(topic).map(|topic| topic.logs.len());
    for version in CreateTopicsRequest::SERVED {
        let new = &format!("new{version}");
        let asked = [(&new[..], -1), ("t", 1), ("copied", 3)].map(|(topic, replicas)| {
            CreatableTopic::default().with_name(name(topic)).with_num_partitions(2).with_replication_factor(replicas)
        });
        for (validate, partitions) in [(true, None), (false, Some(2))] {
            let request = CreateTopicsRequest::default().with_validate_only(validate).with_topics(asked.to_vec());
            let codes: Vec<_> = ask(&node, request, version).await.topics.iter().map(|t| t.error_code).collect();
            assert_eq!(codes, [0, TopicAlreadyExists.code(), InvalidReplicationFactor.code()]);
            assert_eq!(count(new), partitions);
        }
    }
    for version in CreatePartitionsRequest::SERVED {
        let asked = [("t", 3 + i32::from(version)), ("new2", 2)].map(|(topic, count)| {
            CreatePartitionsTopic::default().with_name(name(topic)).with_count(count).with_assignments(None)
        });
        let results = ask(&node, CreatePartitionsRequest::default().with_topics(asked.into()), version).await.results;
        assert_eq!((results[1].error_code, count("t")), (InvalidPartitions.code(), Some(3 + version as usize)));
    }
    for version in DeleteTopicsRequest::SERVED {
        let new = &format!("new{}", version + 1);
        let by_id = DeleteTopicState::default().with_topic_id(node.lock().store.topics()[new].id);
        let (request, again) = match version {
            ..6 => (DeleteTopicsRequest::default().with_topic_names(vec![name(new); 2]), UNKNOWN),
            _ => (DeleteTopicsRequest::default().with_topics(vec![by_id; 2]), UnknownTopicId.code()),
        };
        let codes: Vec<_> = ask(&node, request, version).await.responses.iter().map(|r| r.error_code).collect();
        assert_eq!((codes, count(new)), (vec![0, again], None));
    }
}
