//! The steps of members and operators. Members whose names start with `s` are lives of one static member.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::{World, or_error, outcomes};

#[derive(Default)]
pub struct Member {
    id: StrBytes,
    generation: Option<i32>,
    pub waiting: Option<LocalBoxFuture<'static, Late>>,
}

pub enum Late {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

impl World {
    /// Its member id, instance id and generation.
    pub fn identity(&self, who: &str) -> (StrBytes, Option<StrBytes>, i32) {
        let (id, generation) = self.members.get(who).map(|m| (m.id.clone(), m.generation)).unwrap_or_default();
        (id, who.starts_with('s').then(|| "s".into()), generation.unwrap_or(-1))
    }

    pub fn join_request(&self, who: &str, protocols: &[&str]) -> JoinGroupRequest {
        let (id, instance_id, _) = self.identity(who);
        let topic = self.name.as_bytes();
        let subscription = Bytes::from([&[0, 0, 0, 0, 0, 1, 0, topic.len() as u8], topic, &[0xff; 4]].concat());
        let protocol = JoinGroupRequestProtocol::default().with_metadata(subscription);
        JoinGroupRequest::default()
            .with_group_id(self.name.clone().into())
            .with_member_id(id)
            .with_group_instance_id(instance_id)
            .with_session_timeout_ms(60_000)
            .with_rebalance_timeout_ms(30_000)
            .with_protocol_type("consumer".into())
            .with_protocols(protocols.iter().map(|name| protocol.clone().with_name(name.to_string().into())).collect())
    }

    pub fn member_step(&mut self, who: &str, verb: &str, rest: &[&str]) -> String {
        let (id, instance_id, generation) = self.identity(who);
        let group = GroupId(self.name.clone());
        match (verb, rest) {
            ("join", protocols) => {
                let answer = self.send(self.join_request(who, protocols), self.version::<JoinGroupRequest>());
                self.members.entry(who.into()).or_default().waiting = Some(Box::pin(answer.map(Late::Join)));
                self.late(who)
            }
            // Each member is assigned its own name.
            ("sync", assigned) => {
                let assign = |name: &&str| {
                    let assignment = SyncGroupRequestAssignment::default().with_member_id(self.identity(name).0);
                    assignment.with_assignment(name.to_string().into())
                };
                let request = SyncGroupRequest::default().with_group_id(group).with_generation_id(generation);
                let request = request.with_member_id(id).with_group_instance_id(instance_id);
                let request = request.with_assignments(assigned.iter().map(assign).collect());
                let answer = self.send(request, self.version::<SyncGroupRequest>());
                self.members.entry(who.into()).or_default().waiting = Some(Box::pin(answer.map(Late::Sync)));
                self.late(who)
            }
            ("hears", []) => self.late(who),
            ("hangs-up", []) => self.members.get_mut(who).unwrap().waiting.take().map(|_| String::new()).unwrap(),
            ("claims", [generation]) => {
                self.members.entry(who.into()).or_default().generation = generation.parse().ok();
                String::new()
            }
            ("beat", []) => {
                let request = HeartbeatRequest::default().with_group_id(group).with_generation_id(generation);
                or_error(self.ask(request.with_member_id(id).with_group_instance_id(instance_id)).error_code, "ok")
            }
            ("leave", []) => {
                let request = LeaveGroupRequest::default().with_group_id(group);
                let member = MemberIdentity::default().with_member_id(id.clone()).with_group_instance_id(instance_id);
                let left = self.ask(if self.version < 3 {
                    request.with_member_id(id)
                } else {
                    request.with_members(vec![member])
                });
                or_error(left.error_code, or_error(left.members.first().map_or(0, |m| m.error_code), "ok"))
            }
            // One offset for each partition, from the first.
            ("commit", offsets) => {
                let partitions = offsets.iter().zip(0..).map(|(offset, index)| {
                    let partition = OffsetCommitRequestPartition::default().with_partition_index(index);
                    let partition = partition.with_committed_offset(offset.parse().unwrap_or(0));
                    partition.with_committed_metadata((*offset == "wordy").then(|| "x".repeat(4097).into()))
                });
                let topic = OffsetCommitRequestTopic::default().with_name(self.topic());
                let request = OffsetCommitRequest::default()
                    .with_group_id(group)
                    .with_member_id(id)
                    .with_group_instance_id(instance_id)
                    .with_generation_id_or_member_epoch(generation)
                    .with_topics(vec![topic.with_partitions(partitions.collect())]);
                outcomes(self.ask(request).topics[0].partitions.iter().map(|p| p.error_code))
            }
            ("fetch", how) => self.fetch(how),
            ("uncommit", []) => {
                let topic = OffsetDeleteRequestTopic::default().with_name(self.topic());
                let topic = topic.with_partitions(vec![OffsetDeleteRequestPartition::default()]);
                let deleted = self.ask(OffsetDeleteRequest::default().with_group_id(group).with_topics(vec![topic]));
                let partitions = deleted.topics.iter().flat_map(|topic| &topic.partitions);
                or_error(deleted.error_code, outcomes(partitions.map(|p| p.error_code)))
            }
            ("describe", []) => {
                let request = DescribeGroupsRequest::default().with_include_authorized_operations(self.version >= 3);
                let group = self.ask(request.with_groups(vec![group])).groups.remove(0);
                assert!(self.version < 3 || group.error_code != 0 || group.authorized_operations == 3400);
                let members = self.names(group.members.iter().map(|m| &m.member_id));
                or_error(
                    group.error_code,
                    format!("{} {} {members}", group.group_state, group.protocol_data).replace("  ", " ").trim(),
                )
            }
            ("list", filters) => {
                let filter = |at: usize| Vec::from_iter(filters.get(at).map(|name| name.to_string().into()));
                let request = ListGroupsRequest::default().with_states_filter(filter(0)).with_types_filter(filter(1));
                let listed = self.ask(request).groups.into_iter().find(|listed| listed.group_id == group);
                listed.map_or("none".into(), |listed| format!("[{}]", listed.protocol_type))
            }
            ("delete", []) => {
                let deleted = self.ask(DeleteGroupsRequest::default().with_groups_names(vec![group]));
                outcomes(deleted.results.iter().map(|result| result.error_code))
            }
            _ => panic!("no such step: {verb}"),
        }
    }

    /// All of the group's offsets, or with `both` those of both partitions.
    fn fetch(&self, how: &[&str]) -> String {
        let request = OffsetFetchRequest::default().with_require_stable(how.contains(&"stable"));
        let offsets: Vec<_> = if self.version < 8 {
            // Version 1 cannot ask for all.
            let request = request.with_group_id(self.name.clone().into()).with_topics(None);
            let fetched = self.call(request, self.version.max(2));
            fetched
                .topics
                .iter()
                .flat_map(|t| &t.partitions)
                .map(|p| or_error(p.error_code, p.committed_offset))
                .collect()
        } else {
            let topic = OffsetFetchRequestTopics::default().with_name(self.topic()).with_partition_indexes(vec![0, 1]);
            let group = OffsetFetchRequestGroup::default().with_group_id(self.name.clone().into());
            let fetched =
                self.ask(request.with_groups(vec![group.with_topics(how.contains(&"both").then(|| vec![topic]))]));
            let partitions = fetched.groups[0].topics.iter().flat_map(|t| &t.partitions);
            partitions.map(|p| or_error(p.error_code, p.committed_offset)).collect()
        };
        if offsets.is_empty() { "none".into() } else { offsets.join(" ") }
    }

    fn late(&mut self, who: &str) -> String {
        let member = self.members.get_mut(who).unwrap();
        let Some(answer) = member.waiting.as_mut().unwrap().now_or_never() else { return "waits".into() };
        member.waiting = None;
        let joined = match answer {
            Late::Sync(synced) => {
                return or_error(synced.error_code, format!("gets {:?}", String::from_utf8_lossy(&synced.assignment)));
            }
            Late::Join(joined) => joined,
        };
        member.id = joined.member_id;
        member.generation = (joined.error_code == 0).then_some(joined.generation_id).or(member.generation);
        let role = match joined.members.len() {
            0 => "follows".into(),
            count => format!("leads {count}{}", if joined.skip_assignment { ", as assigned" } else { "" }),
        };
        or_error(
            joined.error_code,
            format!("{} {} {role}", joined.generation_id, joined.protocol_name.unwrap_or_default()),
        )
    }

    fn names<'a>(&self, ids: impl Iterator<Item = &'a StrBytes>) -> String {
        let name =
            |id: &StrBytes| self.members.iter().find(|(_, member)| member.id == *id).map_or("?", |(name, _)| name);
        let mut names = Vec::from_iter(ids.map(name));
        names.sort();
        names.join(" ")
    }
}
