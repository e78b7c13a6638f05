//! Fetch (key 1): one long poll over several brokers.
//!
//! No fetch session is granted, so every request lists all of its partitions. Only leaders are read: the client's rack
//! is not passed on. A Fetch for a lone broker takes the same way as any other, since it too must be answered at once
//! when another request arrives behind it.

mod budget;
mod merge;
mod message;
mod round;
mod slot;
mod terms;
#[cfg(test)]
mod tests;

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hopline_cluster::raw;
use hopline_runtime::frames::{Frame, Turn};
use hopline_wire::fetch_response_parts;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, FetchRequest, FetchResponse, RequestHeader};
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use self::budget::Budget;
use self::budget::Share;
use self::merge::{Merge, Next};
use self::message::{Listing, Tags};
use self::slot::HOLD_MAX;
use self::terms::{Flight, Reply, Track};
use crate::client::{Client, Lane};
use crate::error::Refusal;
use crate::frame::{Request, read, upstream};
use crate::routes::{Routes, TopicKey};
use crate::trace::Marking;

/// The longest wait on a connection that also carries a group's calls. sarama sends no heartbeat or commit there until
/// its Fetch is answered, and in the single view the coordinator is always the node that it fetches from.
const MEMBER_WAIT_MAX: Duration = Duration::from_millis(250);

/// One client connection's Fetches. Dropping it lets go of those that are parked.
#[derive(Default)]
pub struct Fetcher {
    ground: Arc<Ground>,
    /// A task for each flight, so that it lands on time whatever the connection is busy with.
    tasks: JoinSet<()>,
    marking: Marking,
    /// The connection has carried a call of a group's member.
    pub is_member: bool,
}

/// Where flights land.
#[derive(Default)]
struct Ground {
    state: Mutex<(Merge, Tags)>,
    landed: Notify,
}

impl Ground {
    fn lock(&self) -> MutexGuard<'_, (Merge, Tags)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Fetcher {
    pub async fn answer(&mut self, client: &Arc<Client>, request: &Request, turn: &Turn) -> Result<Frame, Refusal> {
        let (header, fetch) = request.decode::<FetchRequest>()?;
        if fetch.replica_id.0 >= 0 || fetch.replica_state.replica_id.0 >= 0 {
            let reason = "it fetches as a replica; brokers must reach each other directly, not through a gateway";
            return Err(Refusal::Other(reason.to_owned()));
        }
        // The epochs 0 and -1 begin and end a session, and such a request is a full one.
        if !matches!(fetch.session_epoch, 0 | -1) {
            let code = ResponseError::FetchSessionIdNotFound.code();
            return request.answer::<FetchRequest>(&FetchResponse::default().with_error_code(code));
        }
        let reply = self.gather(client, &header, &Listing::new(&fetch, request.version), turn).await?;
        let tags = std::mem::take(&mut self.ground.lock().1);
        let response = message::response(reply, &tags, &client.shared.view);
        let mark = self.marking.prepare(client, &header, &fetch, &response).await;
        let frame = Frame::parts(fetch_response_parts(response, request.version, request.correlation_id)?);
        Ok(mark.into_iter().fold(frame, Frame::on_written))
    }

    async fn gather(
        &mut self,
        client: &Arc<Client>,
        header: &RequestHeader,
        listing: &Listing<'_>,
        turn: &Turn,
    ) -> Result<Reply, Refusal> {
        if self.tasks.is_empty() {
            self.tasks.spawn(sweep(self.ground.clone()));
        }
        let mut want = listing.want(client.leaders(&listing.wanted()).await);
        if self.is_member {
            want.max_wait = want.max_wait.min(MEMBER_WAIT_MAX);
        }
        let round = self.ground.lock().0.begin(want, Instant::now());
        let (mut hurried, mut is_hurried) = (pin!(turn.hurried()), false);
        loop {
            while self.tasks.try_join_next().is_some() {}
            let (flights, next) = self.ground.lock().0.poll(&round, is_hurried, Instant::now());
            for mut flight in flights {
                // One that parks at the end of its partitions sets nothing aside, or idle clients would take it all.
                let share = client.shared.fetched.take(if flight.expects_records { flight.max_bytes } else { 0 });
                flight.max_bytes = flight.max_bytes.min(share.bytes().max(flight.min_bytes));
                let (frame, version) = (upstream(header, &listing.request_for(&flight))?, header.request_api_version);
                self.tasks.spawn(fly(self.ground.clone(), client.clone(), flight, share, frame, version));
            }
            let until = match next {
                Next::Answer(reply) => return Ok(reply),
                Next::Wait(until) => until,
            };
            tokio::select! {
                () = self.ground.landed.notified() => {}
                () = &mut hurried, if !is_hurried => is_hurried = true,
                () = tokio::time::sleep_until(until.into()) => {}
            }
        }
    }
}

async fn fly(ground: Arc<Ground>, client: Arc<Client>, flight: Flight, share: Share, frame: raw::Frame, version: i16) {
    let lane = match flight.track {
        Track::Main => Lane::Fetch,
        Track::Side => Lane::FetchSide,
    };
    let answer = client.send(ApiKey::Fetch as i16, flight.broker, lane, frame, flight.max_wait).await;
    let response = answer.ok().and_then(|answer| {
        read::<FetchRequest>(share.charge(answer), version)
            .inspect_err(|error| tracing::warn!("cannot read the answer of broker {}: {error}", flight.broker))
            .ok()
    });
    if let Some(response) = &response {
        learn(client.routes(), response);
    }
    {
        let (merge, tags) = &mut *ground.lock();
        merge.land(flight, response.map(|response| message::reply(response, tags)), Instant::now());
    }
    ground.landed.notify_one();
}

/// Takes in what a broker says of leaders that have moved.
fn learn(routes: &Routes, response: &FetchResponse) {
    for node in &response.node_endpoints {
        routes.learn_broker(node.node_id.0, &node.host, node.port);
    }
    for topic in &response.responses {
        let key = TopicKey::new(&topic.topic, topic.topic_id);
        for data in topic.partitions.iter().filter(|data| data.error_code != 0) {
            match data.current_leader.leader_id.0 {
                ..0 => routes.heed(&key, data.error_code),
                leader => routes.hint(&key, data.partition_index, leader, data.current_leader.leader_epoch),
            }
        }
    }
}

/// Frees what is held for a client that has stopped fetching.
async fn sweep(ground: Arc<Ground>) {
    loop {
        tokio::time::sleep(HOLD_MAX).await;
        ground.lock().0.expire(Instant::now());
    }
}
