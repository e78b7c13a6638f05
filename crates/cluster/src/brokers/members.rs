//! Who is in a group and what each holds: DescribeGroups (key 15) and ConsumerGroupDescribe (key 69).

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use futures_util::{StreamExt, stream};
use hopline_segment::internal::OFFSETS_TOPIC;
use hopline_wire::Schema;
use kafka_protocol::ResponseError::UnstableOffsetCommit;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest, OffsetFetchRequest,
};

use super::connection::{Call, Connection, IN_FLIGHT_MAX};
use super::groups::MANY_GROUPS_SINCE;
use super::metadata::topic_name;
use super::{Brokers, Fault};
use crate::transactions::home_of;
use crate::{Group, GroupKind, TopicPartition};

const STABLE_OFFSETS_SINCE: i16 = 7;
const REBALANCING: [&str; 5] = ["PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling", "NotReady"];

impl Call for ConsumerGroupDescribeRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=1;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    pub is_rebalancing: bool,
    /// The member that holds each partition, as its client id and host. `None` if that cannot be told.
    pub holders: Option<BTreeMap<TopicPartition, String>>,
    /// Those whose next offset waits in a transaction. A member that takes one over waits for that to end.
    pub pending: BTreeSet<TopicPartition>,
    /// The partition of `__consumer_offsets` that such a transaction is open on, if that topic may be seen.
    pub home: Option<TopicPartition>,
}

impl Brokers {
    /// An answer for each of `groups`, in their order.
    pub async fn memberships(&self, groups: &[Group]) -> Vec<Result<Membership, Fault>> {
        let (mut listed, mut missing) = (BTreeMap::new(), Fault::Unanswered);
        let nodes = self.view().nodes();
        for node in nodes {
            match self.call(node, &ListGroupsRequest::default()).await {
                Ok(list) => {
                    listed.extend(list.groups.into_iter().map(|g| (g.group_id.to_string(), (node, g.group_state))))
                }
                Err(fault) => missing = fault,
            }
        }
        let homes = self.coordinators().map_or(0, |leaders| leaders.len());
        let one = async |group: &Group| {
            let (node, state) = listed.get(&group.name).ok_or_else(|| missing.clone())?;
            let connection = self.connection(*node).await?;
            let mut membership = describe(&connection, group, state).await?;
            let held = membership.holders.iter().flat_map(BTreeMap::keys);
            membership.pending = pending(&connection, group, held.chain(group.offsets.keys()).collect()).await?;
            membership.home = home_of(&group.name, homes).map(|index| (OFFSETS_TOPIC.to_owned(), index));
            Ok(membership)
        };
        stream::iter(groups).map(one).buffered(IN_FLIGHT_MAX).collect().await
    }
}

async fn describe(connection: &Connection, group: &Group, listed_state: &str) -> Result<Membership, Fault> {
    let ids = vec![GroupId(group.name.clone().into())];
    let (mut state, mut holders) = (listed_state.to_owned(), Some(BTreeMap::new()));
    let member = |client_id: &str, host: &str| format!("{client_id} at {}", host.trim_start_matches('/'));
    match group.kind {
        _ if !group.has_members => {}
        GroupKind::Classic => {
            let response = connection.call(&DescribeGroupsRequest::default().with_groups(ids)).await?;
            let described = response.groups.first().ok_or(Fault::Unanswered)?;
            Fault::check(described.error_code)?;
            state = described.group_state.to_string();
            for each in &described.members {
                // Each client library writes its own assignments, and none is given during a rebalance.
                let held = assigned(&each.member_assignment);
                holders = holders.zip(held).map(|(mut holders, held)| {
                    holders.extend(held.into_iter().map(|held| (held, member(&each.client_id, &each.client_host))));
                    holders
                });
            }
        }
        GroupKind::Consumer => {
            let response = connection.call(&ConsumerGroupDescribeRequest::default().with_group_ids(ids)).await?;
            let described = response.groups.first().ok_or(Fault::Unanswered)?;
            Fault::check(described.error_code)?;
            state = described.group_state.to_string();
            let held = described.members.iter().flat_map(|each| {
                let topics = each.assignment.topic_partitions.iter();
                let held = topics.flat_map(|t| t.partitions.iter().map(|&index| (t.topic_name.to_string(), index)));
                held.map(|held| (held, member(&each.client_id, &each.client_host)))
            });
            holders = Some(held.collect());
        }
        _ => holders = None,
    }
    Ok(Membership { is_rebalancing: REBALANCING.contains(&state.as_str()), holders, ..Membership::default() })
}

/// Every version so far has the layout of the first.
fn assigned(assignment: &[u8]) -> Option<Vec<TopicPartition>> {
    let assignment = Schema::named("ConsumerProtocolAssignment")?.decode(0, assignment.get(2..)?).ok()?;
    let topics = assignment.get("AssignedPartitions").items().iter();
    let held =
        topics.flat_map(|t| t.get("Partitions").items().iter().map(|index| t.get("Topic").text().zip(index.int())));
    held.collect()
}

/// Partitions are named, since a list of all leaves out one whose first offset is still pending.
async fn pending(
    connection: &Connection,
    group: &Group,
    partitions: BTreeSet<&TopicPartition>,
) -> Result<BTreeSet<TopicPartition>, Fault> {
    let version = connection.version::<OffsetFetchRequest>()?;
    if version < STABLE_OFFSETS_SINCE || partitions.is_empty() {
        return Ok(BTreeSet::new());
    }
    let mut topics = BTreeMap::<_, Vec<i32>>::new();
    for (topic, index) in partitions {
        topics.entry(topic_name(topic)).or_default().push(*index);
    }
    let (id, topics) = (GroupId(group.name.clone().into()), topics.into_iter());
    let request = OffsetFetchRequest::default().with_require_stable(true);
    let request = if version < MANY_GROUPS_SINCE {
        let topic =
            |(name, indexes)| OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(indexes);
        request.with_group_id(id).with_topics(Some(topics.map(topic).collect()))
    } else {
        let topic =
            |(name, indexes)| OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(indexes);
        let group = OffsetFetchRequestGroup::default().with_group_id(id).with_topics(Some(topics.map(topic).collect()));
        request.with_groups(vec![group])
    };
    let response = connection.call(&request).await?;
    Fault::check(response.groups.first().map_or(response.error_code, |group| group.error_code))?;
    let old =
        response.topics.iter().flat_map(|t| t.partitions.iter().map(|p| (&t.name, p.partition_index, p.error_code)));
    let new = response.groups.iter().flat_map(|group| &group.topics);
    let new = new.flat_map(|t| t.partitions.iter().map(|p| (&t.name, p.partition_index, p.error_code)));
    let unstable = old.chain(new).filter(|(.., code)| *code == UnstableOffsetCommit.code());
    Ok(unstable.map(|(topic, index, _)| (topic.to_string(), index)).collect())
}
