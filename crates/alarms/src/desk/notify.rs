//! Tells webhooks and Alertmanager of alarms, in order and with retries. What is queued at a stop is lost.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hopline_runtime::Endpoint;
use hopline_runtime::{clock_ms, text};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::lock;
use crate::engine::Name;
use crate::shown::{Origin, Shown};

/// Beyond this the oldest are dropped, and counted.
const QUEUE_MAX: usize = 200_000;
const BATCH_MAX: usize = 200;
const LOOK_EVERY: Duration = Duration::from_millis(100);
const RETRY_MAX: Duration = Duration::from_secs(30);
/// A batch that the receiver calls wrong so often is dropped, lest it hold up all after it.
const REFUSALS_MAX: u32 = 8;
/// Alertmanager forgets an alert that is not sent again in time.
const RESEND_EVERY: Duration = Duration::from_secs(60);
const VALID_MS: i64 = 4 * 60_000;

#[derive(Clone)]
pub enum Receiver {
    Webhook(Endpoint),
    Alertmanager(Endpoint),
}

pub struct Notifier {
    /// The alarms that call for an operator.
    firing: Mutex<BTreeMap<(Origin, Name), Shown>>,
    queues: Vec<(Receiver, Mutex<VecDeque<Arc<Shown>>>)>,
    page: Option<String>,
    pub sent: AtomicU64,
    pub failures: AtomicU64,
    pub dropped: AtomicU64,
}

impl Notifier {
    pub fn new(receivers: Vec<Receiver>, page: Option<String>) -> Notifier {
        let queues = receivers.into_iter().map(|receiver| (receiver, Mutex::default())).collect();
        let (firing, sent, failures, dropped) = Default::default();
        Notifier { firing, queues, page, sent, failures, dropped }
    }

    /// It is news if the state differs, and either it or the last calls for an operator.
    pub fn observe(&self, shown: &Shown) {
        if self.queues.is_empty() {
            return;
        }
        let (key, mut firing) = ((shown.origin, shown.name.clone()), lock(&self.firing));
        let before = if shown.state.is_active() { firing.insert(key, shown.clone()) } else { firing.remove(&key) };
        if before.map_or(shown.state.is_active(), |before| before.state != shown.state) {
            let shown = Arc::new(shown.clone());
            for (_, queue) in &self.queues {
                let mut queue = lock(queue);
                if queue.len() >= QUEUE_MAX && queue.pop_front().is_some() {
                    self.dropped.fetch_add(1, Relaxed);
                }
                queue.push_back(shown.clone());
            }
        }
    }

    pub async fn run(&self) {
        futures_util::future::join_all(self.queues.iter().map(|(receiver, queue)| self.serve(receiver, queue))).await;
    }

    async fn serve(&self, receiver: &Receiver, queue: &Mutex<VecDeque<Arc<Shown>>>) {
        let mut resent = Instant::now();
        loop {
            if matches!(receiver, Receiver::Alertmanager(_)) && resent.elapsed() > RESEND_EVERY {
                let (firing, mut queue) = (lock(&self.firing), lock(queue));
                let room = QUEUE_MAX.saturating_sub(queue.len());
                queue.extend(firing.values().take(room).cloned().map(Arc::new));
                resent = Instant::now();
            }
            let batch = {
                let mut queue = lock(queue);
                let count = queue.len().min(BATCH_MAX);
                Vec::from_iter(queue.drain(..count))
            };
            if batch.is_empty() { sleep(LOOK_EVERY).await } else { self.deliver(receiver, &batch).await }
        }
    }

    async fn deliver(&self, receiver: &Receiver, batch: &[Arc<Shown>]) {
        let (mut pause, mut refusals) = (LOOK_EVERY, 0);
        loop {
            let (endpoint, path, body) = match receiver {
                Receiver::Webhook(url) => {
                    (url, "", json!({ "alarms": Vec::from_iter(batch.iter().map(|shown| shown.row())) }))
                }
                Receiver::Alertmanager(url) => {
                    (url, "/api/v2/alerts", batch.iter().map(|shown| self.alert(shown)).collect())
                }
            };
            let (to, url) = (endpoint.origin(), endpoint.clone());
            let answer = spawn_blocking(move || url.call(path, Some(("application/json", &body.to_string())))).await;
            let why = match answer.map_err(|error| error.to_string()).flatten().map(|answer| answer.status) {
                Ok(200..300) => {
                    if pause > LOOK_EVERY {
                        info!("{to} takes notifications again");
                    }
                    self.sent.fetch_add(batch.len() as u64, Relaxed);
                    return;
                }
                Ok(413) if batch.len() > 1 => {
                    for half in batch.chunks(batch.len().div_ceil(2)) {
                        Box::pin(self.deliver(receiver, half)).await;
                    }
                    return;
                }
                Ok(status) => {
                    refusals += u32::from([400, 413, 422].contains(&status));
                    format!("HTTP {status}")
                }
                Err(why) => why,
            };
            self.failures.fetch_add(1, Relaxed);
            if refusals >= REFUSALS_MAX {
                warn!("{to} keeps refusing {} notifications, which are dropped: {why}", batch.len());
                self.dropped.fetch_add(batch.len() as u64, Relaxed);
                return;
            }
            if pause == LOOK_EVERY {
                warn!("cannot notify {to}, and will keep trying: {why}");
            }
            pause = (pause * 2).min(RETRY_MAX);
            sleep(pause).await;
        }
    }

    /// Its labels stay the same while it is active, since they are what Alertmanager knows it by.
    fn alert(&self, shown: &Shown) -> Value {
        let (row, now_ms) = (shown.row(), clock_ms());
        let present = |pairs: Vec<(&str, Option<String>)>| {
            Value::from_iter(pairs.into_iter().filter_map(|(name, value)| Some((name, value?))))
        };
        let labels = vec![
            ("alertname", Some(row.name)),
            ("source", Some(row.source.name().to_owned())),
            ("priority", row.priority.map(|priority| priority.symbol().to_owned())),
            ("class", row.class),
            ("system", row.system),
        ];
        let annotations = vec![
            ("state", Some(row.state.symbol().to_owned())),
            ("summary", row.note),
            ("description", row.rationale),
            ("corrective_action", row.corrective_action),
        ];
        let mut alert = json!({
            "labels": present(labels),
            "annotations": present(annotations),
            "startsAt": text::time(row.since_ms.unwrap_or(now_ms).min(now_ms - 1)),
            "endsAt": text::time(if row.state.is_active() { now_ms + VALID_MS } else { now_ms }),
        });
        if let Some(page) = &self.page {
            alert["generatorURL"] = page.clone().into();
        }
        alert
    }
}

#[cfg(test)]
mod tests {
    use axum::body::to_bytes;
    use axum::extract::Request;
    use axum::http::StatusCode;
    use axum::response::IntoResponse;
    use hopline_runtime::accepting::Accepting;
    use tokio::net::TcpListener;

    use super::*;
    use crate::jaws::model::State;

    /// Delivers an alarm for each letter of `names` to a webhook that answers its first posts with `statuses`, and the
    /// rest with 200. Gives the letters of each post, and the counts of sent, failed and dropped.
    async fn deliver(names: &str, statuses: &'static [u16]) -> (Vec<String>, [u64; 3]) {
        let (listener, posts) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Vec::new())));
        let receiver = Receiver::Webhook(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        let seen = posts.clone();
        let _webhook = Accepting::start(listener, move |request: Request, _| {
            let seen = seen.clone();
            async move {
                let body: Value =
                    serde_json::from_slice(&to_bytes(request.into_body(), 1 << 20).await.unwrap()).unwrap();
                let names = body["alarms"].as_array().unwrap().iter().map(|alarm| alarm["name"].as_str().unwrap());
                let mut seen = lock(&seen);
                let status = statuses.get(seen.len()).copied().unwrap_or(200);
                seen.push(String::from_iter(names));
                StatusCode::from_u16(status).unwrap().into_response()
            }
        });
        let active = |name: char| Shown {
            origin: Origin::Pipeline,
            name: Name::from(&*name.to_string()),
            alarm: None,
            action: None,
            activation: None,
            held: Vec::new(),
            state: State::Active,
            since_ms: 1,
        };
        let notifier = Notifier::new(Vec::new(), None);
        notifier.deliver(&receiver, &Vec::from_iter(names.chars().map(active).map(Arc::new))).await;
        let posts = lock(&posts).clone();
        (posts, [notifier.sent, notifier.failures, notifier.dropped].map(AtomicU64::into_inner))
    }

    #[tokio::test]
    async fn a_batch_that_is_too_large_is_halved_until_it_fits_and_stays_in_order() {
        let (posts, counts) = deliver("abcde", &[413, 413]).await;
        assert_eq!(posts, ["abcde", "abc", "ab", "c", "de"]);
        assert_eq!(counts, [5, 0, 0]);
    }

    #[tokio::test]
    async fn one_alarm_that_is_too_large_is_a_failure_and_is_tried_again_before_the_next() {
        let (posts, counts) = deliver("ab", &[413, 413]).await;
        assert_eq!(posts, ["ab", "a", "a", "b"]);
        assert_eq!(counts, [2, 1, 0]);
    }

    #[tokio::test]
    async fn no_other_refusal_halves_a_batch() {
        let (posts, counts) = deliver("ab", &[400]).await;
        assert_eq!(posts, ["ab", "ab"]);
        assert_eq!(counts, [2, 1, 0]);
    }
}
