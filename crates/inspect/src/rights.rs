//! The rights that each command needs, on the topics that it is to look at.

use hopline_cluster::access::Operation::{self, Alter, Describe, Read, Write};
use hopline_cluster::access::{Name, Need, Right};
use hopline_segment::internal::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};

fn on(topics: &[Name], operation: Operation, why: &str) -> Vec<Need> {
    topics.iter().map(|topic| Need::required(Right::topic(operation, topic.clone()), why)).collect()
}

fn every_id() -> Right {
    Right::transactional_id(Describe, Name::Any)
}

/// Without these, a hanging transaction shows only as an open one.
pub fn proof() -> [Right; 3] {
    [every_id(), Right::cluster(Describe), Right::topic(Describe, Name::literal(TRANSACTIONS_TOPIC))]
}

pub fn why(topics: &[Name]) -> Vec<Need> {
    let groups = Need::required(Right::group(Describe, Name::Any), "offsets and members");
    let offsets = Right::topic(Read, Name::literal(OFFSETS_TOPIC));
    let pending = Need::required(offsets, "to name the transaction of a pending offset commit");
    let proof = proof().map(|right| Need::required(right, "to show that a transaction hangs"));
    Need::least(on(topics, Read, "what is left to read").into_iter().chain([groups, pending]).chain(proof))
}

pub fn inspect(topics: &[Name]) -> Vec<Need> {
    Need::least(on(topics, Read, "records").into_iter().chain([Need::optional(every_id(), "transactional ids")]))
}

pub fn get_offsets(topics: &[Name]) -> Vec<Need> {
    on(topics, Describe, "offsets")
}

pub fn transactions(topics: &[Name]) -> Vec<Need> {
    Need::least(on(topics, Read, "producers").into_iter().chain([Need::required(every_id(), "transactions")]))
}

/// For `why --abort`, and the two subcommands of `transactions` that end one.
pub fn abort(topics: &[Name]) -> Vec<Need> {
    let marker = Need::required(Right::cluster(Alter), "to write an abort marker");
    let fence = Need::optional(Right::transactional_id(Write, Name::Any), "forceTerminateTransaction");
    Need::least(why(topics).into_iter().chain([marker, fence]))
}
