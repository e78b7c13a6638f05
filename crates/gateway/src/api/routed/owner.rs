//! Whose an item is, by the content of the request and the view.

use hopline_wire::Value;
use kafka_protocol::ResponseError::{self, *};

use super::message::Fault;
use super::shape::{Item, List};
use super::table::By;
use crate::routes::Coordinator;
use crate::view::NODE;

/// The types of config resource that are named by a broker's id: its settings, and its log levels.
const BROKER_RESOURCES: [i64; 2] = [4, 8];

const HIDDEN_REPLICAS: &str = "the gateway's single view hides the brokers, so replicas cannot be placed by hand; \
    give a replication factor, or use a gateway with --view mirror";
const HIDDEN_BROKERS: &str = "the gateway's single view hides the brokers, so one broker's settings are out of reach; \
    use the cluster-wide default, or a gateway with --view mirror";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner<'v> {
    Leader(&'v str, i32),
    Coordinator(Coordinator, &'v str),
    /// The broker that the single view's node stands for.
    Lowest,
    Known(Place),
}

/// Where an item is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Any,
    Controller,
    Broker(i32),
    /// The gateway answers for it.
    Nowhere(Fault),
}

impl By {
    /// `lists` lead to `item`.
    pub fn owner<'v>(self, lists: &[List], item: &Item<'v>, is_mirror: bool) -> Owner<'v> {
        // The first key of the item, and of its holder.
        let mut keys =
            lists.iter().rev().zip([item.entry, item.holder]).map(|(list, of)| List::key(of, list.keys[0][0]));
        let mut key = || keys.next().unwrap_or(&Value::Null);
        // A null transactional id belongs to a producer that is only idempotent.
        let coordinator = |kind, name: &'v Value| {
            name.as_str().map_or(Owner::Known(Place::Any), |name| Owner::Coordinator(kind, name))
        };
        match self {
            By::Leader => match (key().int(), key().as_str()) {
                (Some(partition), Some(topic)) if topic.len() <= hopline_wire::TOPIC_NAME_MAX => {
                    Owner::Leader(topic, partition)
                }
                _ => Owner::Known(Place::Nowhere(UnknownTopicOrPartition.code().into())),
            },
            By::Coordinator(kind) => coordinator(kind, key()),
            By::Field(kind, field) => coordinator(kind, item.entry.get(field)),
            By::Assignment if is_mirror || item.entry.get("Assignments").items().is_empty() => {
                Owner::Known(Place::Controller)
            }
            By::Assignment => refused(InvalidReplicaAssignment, HIDDEN_REPLICAS),
            By::Resource { writes } => match broker_named(item.entry) {
                Some(broker) if is_mirror => Owner::Known(Place::Broker(broker)),
                Some(NODE) if !writes => Owner::Lowest,
                Some(_) => refused(InvalidRequest, HIDDEN_BROKERS),
                None => Owner::Known(if writes { Place::Controller } else { Place::Any }),
            },
        }
    }

    /// Whether a broker that answers with `code` says that the item is not, or may not be, its own.
    pub fn is_disowned_by(self, code: i16) -> bool {
        let codes: &[ResponseError] = match self {
            By::Leader => &[
                NotLeaderOrFollower,
                LeaderNotAvailable,
                UnknownTopicOrPartition,
                UnknownLeaderEpoch,
                ReplicaNotAvailable,
                KafkaStorageError,
            ],
            By::Coordinator(_) | By::Field(..) => &[NotCoordinator, CoordinatorNotAvailable],
            By::Resource { .. } | By::Assignment => &[],
        };
        codes.iter().any(|error| error.code() == code)
    }

    /// Whether routes come from a cache, which an answer may show to be out of date.
    pub fn is_cached(self) -> bool {
        matches!(self, By::Leader | By::Coordinator(_) | By::Field(..))
    }

    /// What a client hears of a broker that gave no answer.
    pub fn unreachable(self, maybe_sent: bool) -> Fault {
        match self {
            By::Coordinator(_) | By::Field(..) => NotCoordinator.code().into(),
            _ if maybe_sent => Fault::explained(RequestTimedOut, "a broker did not answer the gateway"),
            By::Leader => NotLeaderOrFollower.code().into(),
            _ => Fault::explained(BrokerNotAvailable, "the gateway cannot reach the broker"),
        }
    }
}

/// The broker whose own settings a config resource is. The empty name is the default of all brokers.
pub fn broker_named(resource: &Value) -> Option<i32> {
    let is_broker = resource.get("ResourceType").int().is_some_and(|kind| BROKER_RESOURCES.contains(&kind));
    resource.get("ResourceName").as_str().filter(|_| is_broker)?.parse().ok()
}

/// Gives the resources that name a broker the name of `broker`.
pub fn rename(resources: &mut [Value], broker: i32) {
    let named = resources.iter_mut().filter(|resource| broker_named(resource).is_some());
    named.for_each(|resource| resource.set("ResourceName", broker.to_string().as_str()));
}

fn refused(error: ResponseError, message: &'static str) -> Owner<'static> {
    Owner::Known(Place::Nowhere(Fault::explained(error, message)))
}
