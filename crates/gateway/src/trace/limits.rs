//! How large a batch each topic takes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hopline_cluster::SizeLimit;
use hopline_wire::Codec;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::lock;
use super::own::Own;
use super::stamp::Room;

/// Kafka's default `max.message.bytes`.
const DEFAULT_BYTES: usize = 1_048_588;
/// A limit that is older is asked for again when it is next used.
const REFRESH_AFTER: Duration = Duration::from_secs(5);
/// One that is older is not trusted for `acks=0`.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
/// The longest that a batch waits for its topic's limit.
const WAIT_MAX: Duration = Duration::from_secs(1);
/// How long a refusal lowers a limit. A broker's reason may be one that its settings do not show.
const REFUSAL_HOLDS: Duration = Duration::from_secs(60);
const TOPICS_MAX: usize = 10_000;

pub struct Limits {
    own: Arc<Own>,
    topics: Mutex<HashMap<String, Arc<watch::Sender<Known>>>>,
}

/// What is known of one topic.
#[derive(Default)]
pub struct Known {
    told: Option<(SizeLimit, Instant)>,
    /// When the latest question ended, with an answer or without.
    asked: Option<Instant>,
    /// Since when a question is open.
    asking: Option<Instant>,
    /// The size of a batch that was taken after its stamped form was refused.
    refusal: Option<(usize, Instant)>,
    /// The largest stamped batch that was taken.
    proven_bytes: usize,
    has_warned: bool,
}

/// How far a batch may grow.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub room: Room,
    /// Above this size a refusal would be no surprise.
    pub proven_bytes: usize,
}

impl Known {
    /// `None` where it is not safe to add a byte: with `acks=0` a refusal would lose the batch.
    pub fn allowance(&self, codec: Codec, is_acknowledged: bool, now: Instant) -> Option<Allowance> {
        let told = self.told.filter(|(_, at)| is_acknowledged || now - *at < TRUSTED_FOR).map(|(limit, _)| limit);
        let limit = told.or(is_acknowledged.then_some(SizeLimit { bytes: DEFAULT_BYTES, codec: None }))?;
        let lowered = self.refusal.filter(|(_, at)| now - *at < REFUSAL_HOLDS).map_or(usize::MAX, |(bytes, _)| bytes);
        let recompressed = limit.codec.filter(|stored| *stored != codec);
        // What the broker makes of it may be a little larger than the plain records.
        let margin = if recompressed.is_some() && !is_acknowledged { limit.bytes / 16 + 128 } else { 0 };
        let room = Room {
            bytes: limit.bytes.saturating_sub(margin).min(lowered),
            counts_uncompressed: recompressed.is_some_and(|stored| stored == Codec::None || !is_acknowledged),
        };
        // The size of a compressed batch says nothing of its size in another codec.
        let is_comparable = recompressed.is_none() || codec == Codec::None;
        Some(Allowance { room, proven_bytes: if is_comparable { self.proven_bytes } else { 0 } })
    }

    pub fn tell(&mut self, limit: SizeLimit, now: Instant) {
        if self.told.is_some_and(|(earlier, _)| earlier != limit) {
            (self.refusal, self.proven_bytes) = (None, 0);
        }
        self.told = Some((limit, now));
    }

    pub fn refuse(&mut self, taken_bytes: usize, now: Instant) {
        (self.refusal, self.proven_bytes, self.asked) = (Some((taken_bytes, now)), 0, None);
    }
}

impl Limits {
    pub fn new(own: Arc<Own>) -> Limits {
        Limits { own, topics: Mutex::default() }
    }

    pub async fn allowance(&self, topic: &str, codec: Codec, is_acknowledged: bool) -> Option<Allowance> {
        let (known, now) = (self.known(topic), Instant::now());
        let mut wait = Duration::ZERO;
        known.send_if_modified(|state| {
            if state.asking.is_none() && state.asked.is_none_or(|at| now - at > REFRESH_AFTER) {
                state.asking = Some(now);
                tokio::spawn(ask(self.own.clone(), topic.to_owned(), known.clone()));
            }
            if state.asked.is_none_or(|at| now - at > TRUSTED_FOR) {
                wait = state.asking.map_or(wait, |since| WAIT_MAX.saturating_sub(now - since));
            }
            false
        });
        if !wait.is_zero() {
            let mut news = known.subscribe();
            let _ = timeout(wait, async { news.wait_for(|state| state.asking.is_none()).await.is_ok() }).await;
        }
        known.borrow().allowance(codec, is_acknowledged, Instant::now())
    }

    pub fn refuse(&self, topic: &str, taken_bytes: usize) {
        self.known(topic).send_modify(|state| state.refuse(taken_bytes, Instant::now()));
    }

    pub fn prove(&self, topic: &str, bytes: usize) {
        self.known(topic).send_modify(|state| state.proven_bytes = state.proven_bytes.max(bytes));
    }

    /// Says once for each topic what makes room.
    pub fn warn_of_no_room(&self, topic: &str) {
        if self.known(topic).send_if_modified(|state| !std::mem::replace(&mut state.has_warned, true)) {
            warn!(
                "some records for {topic:?} go unstamped, since their batches are near its size limit; lower the \
                 client's batch.size, raise the topic's max.message.bytes, or lower --sample"
            );
        }
    }

    fn known(&self, topic: &str) -> Arc<watch::Sender<Known>> {
        let mut topics = lock(&self.topics);
        if let Some(known) = topics.get(topic) {
            return known.clone();
        }
        if topics.len() >= TOPICS_MAX {
            topics.clear();
        }
        topics.entry(topic.to_owned()).or_default().clone()
    }
}

async fn ask(own: Arc<Own>, topic: String, known: Arc<watch::Sender<Known>>) {
    let asked = Instant::now();
    let limit = async { anyhow::Ok(own.brokers().await?.size_limit(&topic).await?) }.await;
    known.send_modify(|state| {
        match limit {
            Ok(limit) => state.tell(limit, asked),
            Err(error) if state.asked.is_none() && state.refusal.is_none() => warn!(
                "cannot learn the size limit of {topic:?}, so Kafka's default is assumed and records with acks=0 go \
                 unstamped; the gateway's login needs DescribeConfigs on it: {error}"
            ),
            Err(_) => {}
        }
        (state.asked, state.asking) = (Some(Instant::now()), None);
    });
}
