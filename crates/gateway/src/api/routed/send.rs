//! Finds the brokers that own items, and reaches them.

use std::time::Duration;

use bytes::Bytes;
use hopline_cluster::raw::{self, Failure};

use super::owner::{Owner, Place};
use super::table::By;
use crate::client::Client;
use crate::client::Lane;
use crate::routes::{Coordinator, TopicKey};

/// The place of each owner. What the cache lacks is looked up in one go.
pub async fn locate(client: &Client, by: By, owners: &[Owner<'_>]) -> Vec<Place> {
    let (mut partitions, mut names, mut kind) = (Vec::<(TopicKey, i32, i32)>::new(), Vec::new(), Coordinator::Group);
    for owner in owners {
        match *owner {
            Owner::Leader(topic, partition) => partitions.push((TopicKey::named(topic), partition, -1)),
            Owner::Coordinator(own, name) => {
                kind = own;
                names.push(name);
            }
            Owner::Lowest | Owner::Known(_) => {}
        }
    }
    // A request has owners of one kind.
    let found: Vec<Result<i32, i16>> = if !partitions.is_empty() {
        client.leaders(&partitions).await.into_iter().map(|found| found.map(|leader| leader.broker)).collect()
    } else if !names.is_empty() {
        client.coordinators(kind, &names).await
    } else {
        Vec::new()
    };
    let cluster = if owners.contains(&Owner::Lowest) { client.cluster().await.ok() } else { None };
    let lowest = cluster.and_then(|cluster| cluster.brokers.first().copied());

    let mut found = found.into_iter();
    let place = |owner: &Owner| {
        let found = match owner {
            Owner::Known(place) => return *place,
            Owner::Lowest => lowest.map(Ok),
            Owner::Leader(..) | Owner::Coordinator(..) => found.next(),
        };
        match found {
            Some(Ok(broker)) => Place::Broker(broker),
            Some(Err(code)) => Place::Nowhere(code.into()),
            None => Place::Nowhere(by.unreachable(false)),
        }
    };
    owners.iter().map(place).collect()
}

pub fn forget(client: &Client, owner: &Owner) {
    match *owner {
        Owner::Leader(topic, _) => client.routes().evict(&TopicKey::named(topic)),
        Owner::Coordinator(kind, name) => client.routes().evict_coordinator(kind, name),
        Owner::Lowest | Owner::Known(_) => {}
    }
}

pub async fn to_broker(client: &Client, key: i16, broker: i32, frame: Bytes, wait: Duration) -> Result<Bytes, Failure> {
    client.send(key, broker, Lane::Main, raw::Frame::bare(frame), wait).await
}

/// Under KRaft every broker hands a call on to the controller, so another is tried while none has been sent it.
pub async fn to_controller(client: &Client, key: i16, frame: Bytes, wait: Duration) -> Result<Bytes, Failure> {
    let cluster = client.cluster().await.map_err(|failure| Failure { maybe_sent: false, ..failure })?;
    let mut others = cluster.brokers.iter().filter(|broker| **broker != cluster.controller);
    let mut broker = cluster.controller;
    loop {
        let answer = to_broker(client, key, broker, frame.clone(), wait).await;
        match (&answer, others.next()) {
            (Err(Failure { maybe_sent: false, .. }), Some(next)) => broker = *next,
            _ => return answer,
        }
    }
}
