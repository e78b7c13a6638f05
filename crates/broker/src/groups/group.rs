//! One group's membership, as a state machine. How members come in is in `joining`.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use hopline_segment::internal::GroupValue;
use kafka_protocol::ResponseError;

use super::member::{Identity, Member, OVERHEAD_BYTES, Reply, Synced, Waiter};
use crate::journal::Outcome;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Empty,
    /// Waits for every member to join again.
    PreparingRebalance,
    /// Waits for the leader's assignment.
    CompletingRebalance,
    Stable,
}

#[derive(Default)]
pub struct Group {
    pub phase: Phase,
    /// Empty for a group that only ever held offsets.
    pub protocol_type: String,
    /// Empty while the group is.
    pub protocol: String,
    /// Oldest first.
    pub members: Vec<Member>,
    pub(super) generation: i32,
    pub(super) leader: String,
    /// Ids that were handed out, and until when they may be used to join.
    pub(super) named: BTreeMap<String, i64>,
    /// When the phase began.
    pub(super) changed_ms: i64,
    /// Members that have not joined by then, or later not synced, are dropped.
    pub(super) deadline_ms: Option<i64>,
    /// The group must be written before the replies are sent.
    pub(super) unsaved: bool,
    pub(super) replies: Vec<Reply>,
}

pub struct Sync<'a> {
    pub who: Identity<'a>,
    pub generation: i32,
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// By member id. Only the leader's count.
    pub assignments: HashMap<&'a str, &'a [u8]>,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Phase::Empty => "Empty",
            Phase::PreparingRebalance => "PreparingRebalance",
            Phase::CompletingRebalance => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }
}

impl Group {
    pub(super) fn restore(value: GroupValue, now_ms: i64) -> Group {
        let protocol = value.protocol.unwrap_or_default();
        Group {
            phase: if value.members.is_empty() { Phase::Empty } else { Phase::Stable },
            members: value.members.into_iter().map(|member| Member::restore(member, &protocol, now_ms)).collect(),
            protocol_type: value.protocol_type,
            protocol,
            generation: value.generation,
            leader: value.leader.unwrap_or_default(),
            changed_ms: value.changed_ms,
            ..Group::default()
        }
    }

    pub(super) fn value(&self) -> GroupValue {
        let has_members = !self.members.is_empty();
        GroupValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: has_members.then(|| self.protocol.clone()),
            leader: has_members.then(|| self.leader.clone()),
            changed_ms: self.changed_ms,
            members: self.members.iter().map(|member| member.value(&self.protocol)).collect(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.members.iter().map(Member::bytes).chain(self.named.keys().map(|id| OVERHEAD_BYTES + id.len())).sum()
    }

    pub(super) fn sync(&mut self, sync: Sync, waiter: Waiter<Synced>, room: usize, now_ms: i64) -> Outcome {
        let index = self.find_in(sync.who, sync.generation)?;
        if sync.protocol_type.is_some_and(|t| t != self.protocol_type)
            || sync.protocol.is_some_and(|p| p != self.protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if self.phase == Phase::PreparingRebalance {
            return Err(ResponseError::RebalanceInProgress);
        }
        if self.phase == Phase::CompletingRebalance && sync.who.member_id == self.leader {
            if sync.assignments.values().map(|assignment| assignment.len()).sum::<usize>() > room {
                return Err(ResponseError::GroupMaxSizeReached);
            }
            for member in &mut self.members {
                let assignment = sync.assignments.get(member.id.as_str());
                member.assignment = assignment.map(|bytes| Bytes::copy_from_slice(bytes)).unwrap_or_default();
            }
            self.enter(Phase::Stable, now_ms);
            self.unsaved = true;
        }
        let member = &mut self.members[index];
        member.refuse(ResponseError::RebalanceInProgress, &mut self.replies);
        (member.syncing, member.owes_sync) = (Some(waiter), false);
        if self.phase == Phase::Stable {
            for member in &mut self.members {
                let Some(waiter) = member.syncing.take() else { continue };
                member.heard_ms = now_ms;
                let (protocol_type, protocol) = (self.protocol_type.clone(), self.protocol.clone());
                let synced = Synced { protocol_type, protocol, assignment: member.assignment.clone() };
                self.replies.push(Reply::Sync(waiter, Ok(synced)));
            }
        }
        Ok(())
    }

    pub(super) fn heartbeat(&mut self, who: Identity, generation: i32, now_ms: i64) -> Outcome {
        let index = self.find_in(who, generation)?;
        self.members[index].heard_ms = now_ms;
        if self.phase == Phase::PreparingRebalance { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub(super) fn leave(&mut self, who: &[Identity], now_ms: i64) -> Vec<Outcome> {
        let outcomes: Vec<_> = who.iter().map(|who| self.remove(*who)).collect();
        if outcomes.iter().any(Result::is_ok) {
            self.rebalance(now_ms);
        }
        outcomes
    }

    fn remove(&mut self, who: Identity) -> Outcome {
        if self.named.remove(who.member_id).is_none() {
            // An operator names a static member by its instance id alone.
            let by_instance = self.instance(who).filter(|_| who.member_id.is_empty());
            let index = by_instance.map_or_else(|| self.find(who), Ok)?;
            self.members.remove(index).refuse(ResponseError::UnknownMemberId, &mut self.replies);
        }
        Ok(())
    }

    /// Whether the sender may commit offsets. A member's commit counts as a heartbeat.
    pub(super) fn admit_commit(&mut self, who: Identity, generation: i32, transactional: bool, now_ms: i64) -> Outcome {
        let anonymous = who.member_id.is_empty() && who.instance_id.is_none();
        if generation < 0 && (self.phase == Phase::Empty || anonymous && transactional) {
            return Ok(());
        }
        let index = self.find_in(who, generation)?;
        if !transactional {
            if self.phase == Phase::CompletingRebalance {
                return Err(ResponseError::RebalanceInProgress);
            }
            self.members[index].heard_ms = now_ms;
        }
        Ok(())
    }

    pub(super) fn is_due(&self, now_ms: i64) -> bool {
        self.deadline_ms.iter().chain(self.named.values()).any(|&deadline_ms| deadline_ms <= now_ms)
            || self.members.iter().any(|member| member.is_silent(now_ms))
    }

    pub(super) fn tick(&mut self, now_ms: i64) {
        let late = self.deadline_ms.take_if(|deadline_ms| *deadline_ms <= now_ms).is_some();
        let preparing = self.phase == Phase::PreparingRebalance;
        // A static member keeps its place through a rebalance that it misses.
        let lags = |m: &Member| if preparing { m.joining.is_none() && m.instance_id.is_none() } else { m.owes_sync };
        let before = self.members.len();
        self.members.retain(|member| !(member.is_silent(now_ms) || late && lags(member)));
        self.named.retain(|_, until_ms| *until_ms > now_ms);
        if preparing && late {
            self.next_generation(now_ms);
        } else if preparing || self.members.len() < before {
            self.rebalance(now_ms);
        }
    }

    pub(super) fn enter(&mut self, phase: Phase, now_ms: i64) {
        (self.phase, self.changed_ms) = (phase, now_ms);
    }

    /// Where the member with this instance id is, whatever its member id.
    pub(super) fn instance(&self, who: Identity) -> Option<usize> {
        let instance_id = who.instance_id?;
        self.members.iter().position(|member| member.instance_id.as_deref() == Some(instance_id))
    }

    pub(super) fn find(&self, who: Identity) -> Outcome<usize> {
        let by_id = self.members.iter().position(|member| member.id == who.member_id);
        match (who.instance_id, self.instance(who)) {
            (Some(_), None) => Err(ResponseError::UnknownMemberId),
            (_, Some(index)) if by_id != Some(index) => Err(ResponseError::FencedInstanceId),
            _ => by_id.ok_or(ResponseError::UnknownMemberId),
        }
    }

    fn find_in(&self, who: Identity, generation: i32) -> Outcome<usize> {
        let index = self.find(who)?;
        if generation == self.generation { Ok(index) } else { Err(ResponseError::IllegalGeneration) }
    }
}
