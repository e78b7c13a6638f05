//! A group's member, and the answers that it may wait for.

use bytes::{Buf, Bytes};
use hopline_segment::internal::MemberValue;
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use crate::journal::Outcome;

/// What a member is taken to cost beyond its ids and metadata; so is each of its protocols.
pub(super) const OVERHEAD_BYTES: usize = 256;

/// Dropping it changes nothing: as on Kafka, a member that has gone is missed when its session ends.
pub type Answer<T> = oneshot::Receiver<Outcome<T>>;
pub(super) type Waiter<T> = oneshot::Sender<Outcome<T>>;

/// Who a request says it is from.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub member_id: &'a str,
    /// Only a static member has one.
    pub instance_id: Option<&'a str>,
}

/// An assignor, and what the member tells it.
#[derive(Clone, PartialEq)]
pub struct Protocol {
    pub name: String,
    pub metadata: Bytes,
}

pub struct Member {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub assignment: Bytes,
    /// The preferred one first.
    pub(super) protocols: Vec<Protocol>,
    pub(super) session_timeout_ms: i32,
    pub(super) rebalance_timeout_ms: i32,
    pub(super) heard_ms: i64,
    pub(super) joining: Option<Waiter<Joined>>,
    pub(super) syncing: Option<Waiter<Synced>>,
    /// It has yet to ask for this generation's assignment.
    pub(super) owes_sync: bool,
}

#[derive(Debug, PartialEq)]
pub enum Joined {
    /// It must join again, under this id.
    Named(String),
    Member {
        member_id: String,
        generation: i32,
        protocol_type: String,
        protocol: String,
        leader: String,
        /// Id, instance id and metadata. Only the leader is told.
        members: Vec<(String, Option<String>, Bytes)>,
        skip_assignment: bool,
    },
}

#[derive(Debug, PartialEq)]
pub struct Synced {
    pub protocol_type: String,
    pub protocol: String,
    pub assignment: Bytes,
}

pub(super) enum Reply {
    Join(Waiter<Joined>, Outcome<Joined>),
    Sync(Waiter<Synced>, Outcome<Synced>),
}

impl Reply {
    pub fn send(self) {
        match self {
            Reply::Join(waiter, outcome) => drop(waiter.send(outcome)),
            Reply::Sync(waiter, outcome) => drop(waiter.send(outcome)),
        }
    }
}

impl Member {
    pub(super) fn restore(value: MemberValue, protocol: &str, now_ms: i64) -> Member {
        Member {
            id: value.member_id,
            instance_id: value.instance_id,
            client_id: value.client_id,
            client_host: value.client_host,
            assignment: value.assignment,
            protocols: vec![Protocol { name: protocol.to_owned(), metadata: value.subscription }],
            session_timeout_ms: value.session_timeout_ms,
            rebalance_timeout_ms: value.rebalance_timeout_ms,
            heard_ms: now_ms,
            joining: None,
            syncing: None,
            owes_sync: false,
        }
    }

    pub(super) fn value(&self, protocol: &str) -> MemberValue {
        MemberValue {
            member_id: self.id.clone(),
            instance_id: self.instance_id.clone(),
            client_id: self.client_id.clone(),
            client_host: self.client_host.clone(),
            rebalance_timeout_ms: self.rebalance_timeout_ms,
            session_timeout_ms: self.session_timeout_ms,
            subscription: self.metadata(protocol),
            assignment: self.assignment.clone(),
        }
    }

    pub fn metadata(&self, protocol: &str) -> Bytes {
        self.protocols.iter().find(|p| p.name == protocol).map(|p| p.metadata.clone()).unwrap_or_default()
    }

    pub(super) fn speaks(&self, protocol: &str) -> bool {
        self.protocols.iter().any(|p| p.name == protocol)
    }

    /// A member cannot send heartbeats while it waits for an answer.
    pub(super) fn is_silent(&self, now_ms: i64) -> bool {
        self.joining.is_none() && self.syncing.is_none() && now_ms - self.heard_ms >= self.session_timeout_ms.into()
    }

    /// Fails whatever it waits for.
    pub(super) fn refuse(&mut self, error: ResponseError, replies: &mut Vec<Reply>) {
        replies.extend(self.joining.take().map(|waiter| Reply::Join(waiter, Err(error))));
        replies.extend(self.syncing.take().map(|waiter| Reply::Sync(waiter, Err(error))));
    }

    pub(super) fn bytes(&self) -> usize {
        let ids = self.id.len() + self.instance_id.as_ref().map_or(0, String::len) + self.client_id.len();
        let protocols = self.protocols.iter().map(|p| OVERHEAD_BYTES + p.name.len() + p.metadata.len());
        OVERHEAD_BYTES + ids + protocols.sum::<usize>() + self.assignment.len()
    }

    /// Whether a consumer asks for the topic; `None` if that cannot be read. Every version of a subscription starts
    /// with its version and its topics.
    pub(super) fn subscribes(&self, topic: &str) -> Option<bool> {
        let mut rest = self.protocols.first()?.metadata.get(2..)?;
        for _ in 0..rest.try_get_i32().ok()? {
            let length = rest.try_get_u16().ok()?;
            if rest.split_off(..usize::from(length))? == topic.as_bytes() {
                return Some(true);
            }
        }
        Some(false)
    }
}
