//! How members join a group, and how a rebalance makes a generation of them.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::group::{Group, Phase};
use super::member::{Identity, Joined, Member, Protocol, Reply, Waiter};
use crate::journal::{ID_BYTES_MAX, Outcome};

/// Kafka's `group.min.session.timeout.ms` and `group.max.session.timeout.ms`.
const SESSION_TIMEOUTS_MS: RangeInclusive<i32> = 6_000..=1_800_000;
/// In one group, with those that were given an id and have not used it yet.
const MEMBERS_MAX: usize = 1000;
const PROTOCOLS_MAX: usize = 32;

pub struct Join<'a> {
    pub who: Identity<'a>,
    /// Makes the id of a member that has none unique.
    pub nonce: String,
    pub client_id: &'a str,
    pub client_host: String,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: &'a str,
    pub protocols: Vec<Protocol>,
    /// The client can be told to come back with an id.
    pub takes_name: bool,
    /// The client can be told that it leads and yet must not assign.
    pub skips_assignment: bool,
}

impl Join<'_> {
    pub(super) fn check(&self) -> Outcome {
        let names = [self.client_id, self.protocol_type, self.who.instance_id.unwrap_or_default()];
        let mut names = names.into_iter().chain(self.protocols.iter().map(|p| p.name.as_str()));
        if !SESSION_TIMEOUTS_MS.contains(&self.session_timeout_ms) {
            Err(ResponseError::InvalidSessionTimeout)
        } else if self.protocols.len() > PROTOCOLS_MAX || names.any(|name| name.len() > ID_BYTES_MAX) {
            Err(ResponseError::InvalidRequest)
        } else {
            Ok(())
        }
    }

    fn member(&self, now_ms: i64) -> Member {
        Member {
            id: match self.who.member_id {
                "" => format!("{}-{}", self.who.instance_id.unwrap_or(self.client_id), self.nonce),
                id => id.to_owned(),
            },
            instance_id: self.who.instance_id.map(str::to_owned),
            client_id: self.client_id.to_owned(),
            client_host: self.client_host.clone(),
            assignment: Bytes::new(),
            protocols: self.protocols.clone(),
            session_timeout_ms: self.session_timeout_ms,
            rebalance_timeout_ms: self.rebalance_timeout_ms,
            heard_ms: now_ms,
            joining: None,
            syncing: None,
            owes_sync: false,
        }
    }
}

impl Group {
    pub(super) fn join(&mut self, join: Join, waiter: Waiter<Joined>, room: usize, now_ms: i64) -> Outcome {
        let same_type = self.members.is_empty() || join.protocol_type == self.protocol_type;
        if join.protocol_type.is_empty() || !same_type || !join.protocols.iter().any(|p| self.all_speak(&p.name)) {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        let nameless = join.who.member_id.is_empty();
        let named = join.who.instance_id.is_none() && self.named.contains_key(join.who.member_id);
        let place = if nameless || named { self.instance(join.who) } else { Some(self.find(join.who)?) };
        let mut member = join.member(now_ms);
        let full = nameless && place.is_none() && self.members.len() + self.named.len() >= MEMBERS_MAX;
        if full || member.bytes() > room + place.map_or(0, |index| self.members[index].bytes()) {
            return Err(ResponseError::GroupMaxSizeReached);
        }
        match place {
            Some(index) if nameless => self.replace(index, member, waiter, join.skips_assignment, now_ms),
            Some(index) => self.rejoin(index, member, waiter, now_ms),
            None if nameless && join.takes_name && member.instance_id.is_none() => {
                self.named.insert(member.id.clone(), now_ms + i64::from(member.session_timeout_ms));
                self.replies.push(Reply::Join(waiter, Ok(Joined::Named(member.id))));
            }
            None => {
                self.named.remove(&member.id);
                self.protocol_type = join.protocol_type.to_owned();
                member.joining = Some(waiter);
                self.members.push(member);
                self.prepare(now_ms);
                self.rebalance(now_ms);
            }
        }
        Ok(())
    }

    /// A member that has only lost its answer gets it again. A stable group's leader joins in order to assign anew.
    fn rejoin(&mut self, index: usize, new: Member, waiter: Waiter<Joined>, now_ms: i64) {
        let member = &mut self.members[index];
        let settled = self.phase == Phase::CompletingRebalance || self.phase == Phase::Stable && new.id != self.leader;
        member.heard_ms = now_ms;
        if settled && member.protocols == new.protocols {
            let joined = self.joined(index, &self.leader, false);
            return self.replies.push(Reply::Join(waiter, Ok(joined)));
        }
        member.refuse(ResponseError::RebalanceInProgress, &mut self.replies);
        (member.session_timeout_ms, member.rebalance_timeout_ms) = (new.session_timeout_ms, new.rebalance_timeout_ms);
        (member.protocols, member.joining) = (new.protocols, Some(waiter));
        self.rebalance(now_ms);
    }

    /// A static member that restarted fences its old self, and takes over the assignment with no rebalance.
    fn replace(&mut self, index: usize, new: Member, waiter: Waiter<Joined>, skips_assignment: bool, now_ms: i64) {
        let mut old = std::mem::replace(&mut self.members[index], new);
        old.refuse(ResponseError::FencedInstanceId, &mut self.replies);
        self.members[index].assignment = old.assignment;
        let old_leader = self.leader.clone();
        if old_leader == old.id {
            self.leader = self.members[index].id.clone();
        }
        if self.phase == Phase::Stable && self.vote() == self.protocol {
            // An older client is kept from assigning by not being told that it leads.
            let joined = match skips_assignment {
                true => self.joined(index, &self.leader, old_leader == old.id),
                false => self.joined(index, &old_leader, false),
            };
            self.replies.push(Reply::Join(waiter, Ok(joined)));
            self.unsaved = true;
        } else {
            self.members[index].joining = Some(waiter);
            self.rebalance(now_ms);
        }
    }

    /// Starts a rebalance unless one is under way, and ends it if nobody is awaited.
    pub(super) fn rebalance(&mut self, now_ms: i64) {
        if self.phase == Phase::Empty {
            return;
        }
        self.prepare(now_ms);
        if self.named.is_empty() && self.members.iter().all(|member| member.joining.is_some()) {
            self.next_generation(now_ms);
        }
    }

    fn prepare(&mut self, now_ms: i64) {
        if self.phase == Phase::PreparingRebalance {
            return;
        }
        for member in self.members.iter_mut().filter(|member| member.syncing.is_some()) {
            member.refuse(ResponseError::RebalanceInProgress, &mut self.replies);
            member.heard_ms = now_ms;
        }
        self.enter(Phase::PreparingRebalance, now_ms);
        self.set_deadline(now_ms);
    }

    pub(super) fn next_generation(&mut self, now_ms: i64) {
        let joined = || self.members.iter().filter(|member| member.joining.is_some());
        let leader = joined().find(|member| member.id == self.leader).or(joined().next());
        if leader.is_none() && !self.members.is_empty() {
            // Only absent static members are left. They come back, or their sessions end.
            return self.set_deadline(now_ms);
        }
        self.leader = leader.map(|member| member.id.clone()).unwrap_or_default();
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.vote();
        if self.members.is_empty() {
            self.enter(Phase::Empty, now_ms);
            (self.deadline_ms, self.unsaved) = (None, true);
            return;
        }
        self.enter(Phase::CompletingRebalance, now_ms);
        self.set_deadline(now_ms);
        for index in 0..self.members.len() {
            let joined = self.joined(index, &self.leader, false);
            let member = &mut self.members[index];
            (member.heard_ms, member.owes_sync, member.assignment) = (now_ms, true, Bytes::new());
            self.replies.extend(member.joining.take().map(|waiter| Reply::Join(waiter, Ok(joined))));
        }
    }

    fn set_deadline(&mut self, now_ms: i64) {
        let timeout_ms = self.members.iter().map(|member| member.rebalance_timeout_ms).max();
        self.deadline_ms = Some(now_ms + i64::from(timeout_ms.unwrap_or(0)));
    }

    fn all_speak(&self, protocol: &str) -> bool {
        self.members.iter().all(|member| member.speaks(protocol))
    }

    /// Each member votes for its favourite among the protocols that all speak. The oldest member breaks a tie.
    fn vote(&self) -> String {
        let offered = self.members.first().into_iter().flat_map(|member| &member.protocols);
        let shared: Vec<_> = offered.map(|p| &p.name).filter(|name| self.all_speak(name)).collect();
        let votes = |name: &String| {
            let favourites = self.members.iter().filter_map(|m| m.protocols.iter().find(|p| shared.contains(&&p.name)));
            favourites.filter(|p| p.name == *name).count()
        };
        shared.iter().min_by_key(|name| Reverse(votes(name))).map(|name| name.to_string()).unwrap_or_default()
    }

    fn joined(&self, index: usize, leader: &str, skip_assignment: bool) -> Joined {
        let member_id = self.members[index].id.clone();
        let told = if member_id == leader { &self.members[..] } else { &[] };
        Joined::Member {
            member_id,
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: leader.to_owned(),
            members: told.iter().map(|m| (m.id.clone(), m.instance_id.clone(), m.metadata(&self.protocol))).collect(),
            skip_assignment,
        }
    }
}
