//! OffsetFetch (key 9). What is asked twice is answered once, so a small request cannot make a huge answer.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;

use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};

use crate::api::{Call, Handle};
use crate::journal::code;
use crate::node::State;

const MANY_GROUPS_SINCE: i16 = 8;

impl Handle for OffsetFetchRequest {
    const SERVED: RangeInclusive<i16> = 1..=9;

    async fn handle(self, call: &Call) -> OffsetFetchResponse {
        let state = call.node.lock();
        if call.version < MANY_GROUPS_SINCE {
            let asked = self.topics.map(|topics| topics.into_iter().map(|t| (t.name, t.partition_indexes)));
            let topics = fetch(&state, &self.group_id, asked, self.require_stable);
            return OffsetFetchResponse::default().with_topics(topics.into_iter().map(in_old_form).collect());
        }
        let mut seen = HashSet::new();
        let groups = self.groups.into_iter().filter(|group| seen.insert(group.group_id.clone())).map(|group| {
            let asked = group.topics.map(|topics| topics.into_iter().map(|t| (t.name, t.partition_indexes)));
            let topics = fetch(&state, &group.group_id, asked, self.require_stable);
            OffsetFetchResponseGroup::default().with_group_id(group.group_id).with_topics(topics)
        });
        OffsetFetchResponse::default().with_groups(groups.collect())
    }
}

/// With nothing `asked`, wherever the group has committed.
fn fetch(
    State { store, groups, .. }: &State,
    group: &str,
    asked: Option<impl Iterator<Item = (TopicName, Vec<i32>)>>,
    stable: bool,
) -> Vec<OffsetFetchResponseTopics> {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    let mut want = |(topic, indexes): (TopicName, Vec<i32>)| wanted.entry(topic).or_default().extend(indexes);
    match asked {
        Some(asked) => asked.for_each(want),
        None => {
            groups.partitions(group).for_each(|(topic, index)| want((TopicName(topic.to_owned().into()), vec![index])))
        }
    }
    let partition = |topic: &str, index| {
        let found =
            if store.has_partition(topic, index) { groups.offset(group, topic, index, stable) } else { Ok(None) };
        let answer = OffsetFetchResponsePartitions::default().with_partition_index(index).with_error_code(code(&found));
        match found {
            Ok(Some(value)) => answer
                .with_committed_offset(value.offset)
                .with_committed_leader_epoch(value.leader_epoch)
                .with_metadata(Some(value.metadata.clone().into())),
            _ => answer.with_committed_offset(-1),
        }
    };
    let topics = wanted.into_iter().map(|(topic, indexes)| {
        let partitions = indexes.into_iter().map(|index| partition(&topic, index)).collect();
        OffsetFetchResponseTopics::default().with_name(topic).with_partitions(partitions)
    });
    topics.collect()
}

fn in_old_form(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|p| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(p.partition_index)
            .with_committed_offset(p.committed_offset)
            .with_committed_leader_epoch(p.committed_leader_epoch)
            .with_metadata(p.metadata)
            .with_error_code(p.error_code)
    });
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
}
