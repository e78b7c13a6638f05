//! Produce (key 0): forwarded whole if one broker leads all of it, and otherwise split. Records are never copied.
//!
//! The gateway retries nothing. A leader that is out of reach fails only its own partitions: with NOT_LEADER_OR_FOLLOWER
//! if nothing was sent, and with REQUEST_TIMED_OUT if the outcome is unknown.

mod flight;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};
use hopline_cluster::raw::Connection;
use hopline_runtime::frames::{Reply, Turn};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceRequest;
use tokio::sync::Notify;

use crate::client::{Client, Lane};
use crate::error::Refusal;
use crate::frame::Request;
use crate::routes::{Leader, TopicKey};
use flight::{Flight, Item, Part};
use order::{Order, Sequence};

/// A broker that hangs up this soon after a request with acks=0 is taken to have refused it.
const UNANSWERED_WATCH: Duration = Duration::from_secs(30);
/// Partitions of one connection that have just failed.
const FENCES_MAX: usize = 100_000;

/// A partition's records, on their way to its leader.
pub struct Batch {
    pub leader: Leader,
    pub partition: i32,
    pub records: Bytes,
    /// Sent in place of `records`, which follow if the broker finds these too large.
    pub stamped: Option<Bytes>,
    /// The broker may well do so. Later batches of the partition wait for its answer.
    pub is_tight: bool,
}

/// What one connection's Produce requests have in common.
#[derive(Default)]
pub struct Producer {
    ordering: Arc<Ordering>,
    /// The brokers that were sent something with acks=0, and when they last were.
    unanswered: Vec<(i32, Arc<Connection>, Instant)>,
}

#[derive(Default)]
struct Ordering {
    order: Mutex<Order>,
    landed: Notify,
}

impl Ordering {
    fn lock(&self) -> MutexGuard<'_, Order> {
        self.order.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn await_release(&self, items: &[Item]) {
        loop {
            let landed = self.landed.notified();
            if !items.iter().any(|item| self.lock().is_held(&item.partition)) {
                return;
            }
            landed.await;
        }
    }
}

impl Producer {
    /// Returns once the request is queued for its brokers, so that the next one follows it.
    pub async fn begin(
        &mut self,
        client: &Arc<Client>,
        request: Request,
        turn: &Turn,
    ) -> Result<Reply<Refusal>, Refusal> {
        let (header, mut body) = request.decode::<ProduceRequest>()?;
        if turn.is_unanswerable() && body.acks != 0 {
            return Ok(Reply::Nothing);
        }
        if self.ordering.lock().fences() > FENCES_MAX {
            return Err(Refusal::Other(format!("it has failed to produce to over {FENCES_MAX} partitions")));
        }
        let mut items = items(&mut body);
        let (places, mut batches) = route(client, &mut items).await;
        if let Some(tracer) = &client.shared.tracer {
            tracer.stamp(client, &header, body.acks, &mut batches).await;
        }
        self.ordering.await_release(&items).await;

        let brokers = BTreeSet::from_iter(batches.iter().map(|batch| batch.leader.broker));
        let dial = |broker| client.connection(broker, Lane::Main).map(move |dialled| Some((broker, dialled.ok()?)));
        let dialled = join_all(brokers.into_iter().map(dial)).await.into_iter().flatten();
        let mut parts =
            BTreeMap::from_iter(dialled.map(|(broker, connection)| (broker, Part::new(broker, connection))));

        let (mut order, now) = (self.ordering.lock(), Instant::now());
        for (place, batch) in places.into_iter().zip(batches.drain(..)) {
            let (item, Some(part)) = (&mut items[place], parts.get_mut(&batch.leader.broker)) else { continue };
            let (via, is_held) = (Arc::as_ptr(&part.connection).addr(), batch.is_tight && body.acks != 0);
            if let Some(ticket) = order.admit(&item.partition, item.sequence, via, is_held, now) {
                item.error = None;
                part.add(place, ticket, batch);
            }
        }
        items
            .iter()
            .filter(|item| item.error.is_some())
            .for_each(|item| order.fail(&item.partition, item.sequence, now));
        drop(order);

        parts.retain(|_, part| !part.is_empty());
        if body.acks == 0 {
            for part in parts.values() {
                self.unanswered.retain(|(_, connection, _)| !Arc::ptr_eq(connection, &part.connection));
                self.unanswered.push((part.broker, part.connection.clone(), now));
            }
        }
        let flight = Flight { client: client.clone(), ordering: self.ordering.clone(), header, body, items };
        Ok(Reply::Later(flight.send(parts.into_values().collect(), request)?.boxed()))
    }

    /// Ends when a broker reports the failure of a request with acks=0, which it does by hanging up.
    pub async fn dropped(&mut self, client: &Client) -> Refusal {
        while !self.unanswered.is_empty() {
            let place =
                select_all(self.unanswered.iter().map(|(_, connection, _)| connection.closed().boxed())).await.1;
            let (broker, _, sent) = self.unanswered.swap_remove(place);
            if sent.elapsed() < UNANSWERED_WATCH {
                client.routes().suspect(broker);
                return Refusal::Other(format!("broker {broker} hung up on its Produce with acks=0"));
            }
        }
        std::future::pending().await
    }
}

/// Takes the partitions out of the request, and leaves its topics.
fn items(body: &mut ProduceRequest) -> Vec<Item> {
    let mut items = Vec::new();
    for (place, topic) in body.topic_data.iter_mut().enumerate() {
        let key = TopicKey::new(&topic.name, topic.topic_id).owned();
        items.extend(take(&mut topic.partition_data).into_iter().map(|data| Item {
            topic: place,
            partition: (key.clone(), data.index),
            sequence: data.records.as_deref().and_then(Sequence::of),
            data,
            error: Some(ResponseError::NotLeaderOrFollower.code()),
        }));
    }
    items
}

/// The batches that have a leader, and the places of their items.
async fn route(client: &Client, items: &mut [Item]) -> (Vec<usize>, Vec<Batch>) {
    let wanted = Vec::from_iter(items.iter().map(|item| (item.partition.0.clone(), item.partition.1, -1)));
    let routed = items.iter_mut().zip(client.leaders(&wanted).await).enumerate();
    let batches = routed.filter_map(|(place, (item, leader))| {
        let leader = leader.inspect_err(|code| item.error = Some(*code)).ok()?;
        let records = item.data.records.clone().unwrap_or_default();
        Some((place, Batch { leader, partition: item.data.index, records, stamped: None, is_tight: false }))
    });
    batches.unzip()
}
