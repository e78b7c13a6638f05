//! ListGroups (key 16), DescribeGroups (key 15) and OffsetFetch (key 9).
//!
//! Each broker is asked about the groups that it lists itself. FindCoordinator is never sent,
//! because on a fresh cluster it creates `__consumer_offsets`.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use futures_util::future::join_all;
use hopline_segment::internal::OFFSETS_TOPIC;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{DescribeGroupsRequest, GroupId, ListGroupsRequest, OffsetFetchRequest, TopicName};

use super::connection::{Call, Connection, IN_FLIGHT_MAX};
use super::fault::Retry;
use super::metadata::{Leaders, topic_name};
use super::{Brokers, Fault};
use crate::problem::Problems;
use crate::{Error, Group, GroupKind, Groups, Problem};

/// Bounds the size of an answer, which holds a group's offsets on every topic.
pub const GROUPS_PER_REQUEST: usize = 1000;
const LISTS_STATE_SINCE: i16 = 4;
pub const MANY_GROUPS_SINCE: i16 = 8;

impl Call for ListGroupsRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=5;
}

impl Call for DescribeGroupsRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=5;
}

impl Call for OffsetFetchRequest {
    /// Version 2 can ask for all of a group's offsets.
    const SPOKEN: RangeInclusive<i16> = 2..=9;
}

/// A group, and why it is not complete.
struct Found {
    group: Group,
    fault: Option<Fault>,
}

/// One attempt at all groups.
#[derive(Default)]
struct Census {
    found: BTreeMap<String, Found>,
    /// Why groups may be missing.
    gaps: Vec<Fault>,
}

impl Brokers {
    pub async fn groups(&self, topics: &[String]) -> Result<Groups, Error> {
        let topics: HashSet<_> = topics.iter().map(String::as_str).collect();
        // Old brokers create an internal topic that is asked about by name.
        self.refresh(None).await.map_err(Error::Metadata)?;
        let mut retry = Retry::default();
        loop {
            let census = self.census(&topics).await.map_err(Error::Metadata)?;
            let of_groups = census.found.values().filter_map(|f| f.fault.clone());
            let faults: Vec<_> = of_groups.chain(census.gaps.iter().cloned()).collect();
            if !retry.pause(&faults).await {
                return Ok(census.finish());
            }
        }
    }

    async fn census(&self, topics: &HashSet<&str>) -> Result<Census, Fault> {
        let before = self.coordinators();
        let nodes = self.view().nodes();
        let lists = join_all(nodes.into_iter().map(|node| self.groups_of(node, topics))).await;
        let existing = Vec::from_iter(before.is_some().then(|| topic_name(OFFSETS_TOPIC)));
        self.refresh(Some(&existing)).await?;
        let after = self.coordinators();

        let mut census = Census::default();
        for list in lists {
            match list {
                Ok(list) => list.into_iter().for_each(|found| census.add(found)),
                Err(fault) => census.gaps.push(fault),
            }
        }
        // No broker lists a group whose coordinator is absent, or moved between two lists.
        if before != after {
            census.gaps.push(Fault::Kafka(ResponseError::NotCoordinator));
        } else if after.is_some_and(|leaders| leaders.values().any(Option::is_none)) {
            census.gaps.push(Fault::NoCoordinator);
        }
        Ok(census)
    }

    pub(super) fn coordinators(&self) -> Option<Leaders> {
        self.view().leaders(&topic_name(OFFSETS_TOPIC)).ok().cloned()
    }

    async fn groups_of(&self, node: i32, topics: &HashSet<&str>) -> Result<Vec<Found>, Fault> {
        let connection = self.connection(node).await?;
        let list = connection.call(&ListGroupsRequest::default()).await?;
        Fault::check(list.error_code)?;
        let (shared, mut found): (Vec<_>, Vec<_>) =
            (list.groups.iter()).map(Found::listed).partition(|found| found.group.kind == GroupKind::Share);

        if connection.version::<ListGroupsRequest>()? < LISTS_STATE_SINCE {
            for chunk in found.chunks_mut(GROUPS_PER_REQUEST) {
                describe(&connection, chunk).await;
            }
        }
        if connection.version::<OffsetFetchRequest>()? >= MANY_GROUPS_SINCE {
            for chunk in found.chunks_mut(GROUPS_PER_REQUEST) {
                offsets_of_many(&connection, chunk, topics).await;
            }
        } else {
            for chunk in found.chunks_mut(IN_FLIGHT_MAX) {
                join_all(chunk.iter_mut().map(|f| offsets_of_one(&connection, f, topics))).await;
            }
        }
        found.extend(shared);
        Ok(found)
    }
}

impl Census {
    /// A former coordinator may list a group for a moment longer, but then fails to describe it.
    fn add(&mut self, found: Found) {
        let name = &found.group.name;
        if self.found.get(name).is_none_or(|seen| seen.fault.is_some()) {
            self.found.insert(name.clone(), found);
        }
    }

    fn finish(self) -> Groups {
        let mut problems = Problems::default();
        for fault in self.gaps {
            problems.push(Problem::general(format!("groups may be missing: {fault}")));
        }
        let groups = self.found.into_values().map(|Found { mut group, fault }| {
            group.complete &= fault.is_none();
            // Describe on the cluster lists other people's groups too. A caller asks about those that it needs.
            if let Some(fault) = fault.filter(|f| !matches!(f, Fault::Kafka(ResponseError::GroupAuthorizationFailed))) {
                let message = format!("group {:?} cannot be read: {fault}", group.name);
                problems.push(Problem::general(message));
            }
            group
        });
        Groups { groups: groups.collect(), problems: problems.finish() }
    }
}

impl Found {
    fn listed(listed: &ListedGroup) -> Self {
        let kind = kind(&listed.group_type, &listed.protocol_type);
        let group = Group {
            name: listed.group_id.to_string(),
            kind,
            has_members: has_members(&listed.group_state),
            offsets: BTreeMap::new(),
            complete: kind != GroupKind::Share,
        };
        Self { group, fault: None }
    }

    fn id(&self) -> GroupId {
        GroupId(self.group.name.clone().into())
    }

    /// Keeps the first fault.
    fn note(&mut self, result: Result<(), Fault>) {
        self.fault = self.fault.take().or(result.err());
    }

    fn add_offset(&mut self, topic: &TopicName, partition: i32, offset: i64, error_code: i16) {
        self.note(Fault::check(error_code));
        if error_code == 0 && offset >= 0 {
            let key = (topic.to_string(), partition);
            self.group.offsets.insert(key, offset);
        }
    }
}

/// Brokers give no `group_type` before 3.8, when every group was classic.
fn kind(group_type: &str, protocol_type: &str) -> GroupKind {
    match (group_type.to_ascii_lowercase().as_str(), protocol_type) {
        ("consumer", _) => GroupKind::Consumer,
        ("share", _) => GroupKind::Share,
        ("streams", _) => GroupKind::Streams,
        ("classic" | "", "consumer") => GroupKind::Classic,
        ("classic" | "", "") => GroupKind::Simple,
        _ => GroupKind::Other,
    }
}

fn has_members(state: &str) -> bool {
    !["", "Empty", "Dead"].iter().any(|idle| idle.eq_ignore_ascii_case(state))
}

async fn describe(connection: &Connection, groups: &mut [Found]) {
    let request = DescribeGroupsRequest::default().with_groups(groups.iter().map(Found::id).collect());
    match connection.call(&request).await {
        Err(fault) => fail_all(groups, &fault),
        Ok(response) => match_up(
            groups,
            &response.groups,
            |g| &g.group_id,
            |found, answer| {
                found.note(Fault::check(answer.error_code));
                found.group.has_members = !answer.members.is_empty();
            },
        ),
    }
}

/// Asks for all of each group's offsets: naming the partitions would repeat them for every group.
/// Offsets of open transactions are not waited for; the last committed ones are given.
async fn offsets_of_many(connection: &Connection, groups: &mut [Found], topics: &HashSet<&str>) {
    let asked =
        groups.iter().map(|found| OffsetFetchRequestGroup::default().with_group_id(found.id()).with_topics(None));
    let request = OffsetFetchRequest::default().with_groups(asked.collect());
    match connection.call(&request).await {
        Err(fault) => fail_all(groups, &fault),
        Ok(response) => match_up(
            groups,
            &response.groups,
            |g| &g.group_id,
            |found, answer| {
                found.note(Fault::check(answer.error_code));
                for topic in answer.topics.iter().filter(|t| topics.contains(t.name.as_str())) {
                    for p in &topic.partitions {
                        found.add_offset(&topic.name, p.partition_index, p.committed_offset, p.error_code);
                    }
                }
            },
        ),
    }
}

async fn offsets_of_one(connection: &Connection, found: &mut Found, topics: &HashSet<&str>) {
    let request = OffsetFetchRequest::default().with_group_id(found.id()).with_topics(None);
    let answer = match connection.call(&request).await {
        Ok(answer) => answer,
        Err(fault) => return found.note(Err(fault)),
    };
    found.note(Fault::check(answer.error_code));
    for topic in answer.topics.iter().filter(|t| topics.contains(t.name.as_str())) {
        for p in &topic.partitions {
            found.add_offset(&topic.name, p.partition_index, p.committed_offset, p.error_code);
        }
    }
}

fn fail_all(groups: &mut [Found], fault: &Fault) {
    for found in groups {
        found.note(Err(fault.clone()));
    }
}

/// Applies to each group its answer, and fails those that have none.
fn match_up<A>(groups: &mut [Found], answers: &[A], id: impl Fn(&A) -> &GroupId, apply: impl Fn(&mut Found, &A)) {
    let by_name: BTreeMap<_, _> = answers.iter().map(|a| (id(a).as_str(), a)).collect();
    for found in groups {
        match by_name.get(found.group.name.as_str()) {
            Some(answer) => apply(found, answer),
            None => found.note(Err(Fault::Unanswered)),
        }
    }
}
