//! Watches transactions beside the follower, which never waits for it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use hopline_cluster::{Brokers, Source};
use hopline_inspect::watch::{self as facts, Excerpt, ExcerptError, Glimpse, Transactions, Watch};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

const PAUSE: Duration = Duration::from_secs(1);
const QUESTIONS_MAX: usize = 16;
const ANSWER_WAIT_MAX: Duration = Duration::from_secs(10);
/// An open page asks again and again.
const EXCERPTS_KEPT: usize = 16;
const EXCERPT_AGE_MAX: Duration = Duration::from_secs(3);

/// A topic, partition and offset.
type Place = (String, i32, i64);
type Answer = Result<Excerpt, ExcerptError>;
type Question = (Place, oneshot::Sender<Answer>);

pub(crate) struct Watcher {
    bootstrap: String,
    glimpses: watch::Receiver<Arc<Glimpse>>,
    published: watch::Sender<Arc<Transactions>>,
    questions: mpsc::Receiver<Question>,
}

/// The readers' end of a [`Watcher`].
#[derive(Clone)]
pub(crate) struct Watched {
    pub published: watch::Receiver<Arc<Transactions>>,
    glimpses: watch::Receiver<Arc<Glimpse>>,
    questions: mpsc::Sender<Question>,
}

impl Watcher {
    pub fn new(bootstrap: String, glimpses: watch::Receiver<Arc<Glimpse>>) -> (Watcher, Watched) {
        let ((published, seen), (asked, questions)) = (watch::channel(Arc::default()), mpsc::channel(QUESTIONS_MAX));
        let watched = Watched { published: seen, glimpses: glimpses.clone(), questions: asked };
        (Watcher { bootstrap, glimpses, published, questions }, watched)
    }

    pub async fn run(self, source: &Source) -> Infallible {
        let Watcher { bootstrap, mut glimpses, published, questions } = self;
        if let Source::Brokers(brokers) = source {
            let looking = async {
                let mut watch = Watch::new(bootstrap);
                while glimpses.changed().await.is_ok() {
                    let glimpse = glimpses.borrow_and_update().clone();
                    published.send_replace(Arc::new(watch.look(brokers, &glimpse).await));
                    sleep(PAUSE).await;
                }
            };
            tokio::join!(looking, answer(brokers, questions));
        }
        pending().await
    }
}

/// One at a time, so that viewers cannot load the brokers.
async fn answer(brokers: &Brokers, mut questions: mpsc::Receiver<Question>) {
    let mut kept: VecDeque<(Place, Instant, Answer)> = VecDeque::new();
    while let Some((place, mut reply)) = questions.recv().await {
        kept.retain(|(_, read_at, _)| read_at.elapsed() < EXCERPT_AGE_MAX);
        if let Some((.., answer)) = kept.iter().find(|(known, ..)| *known == place) {
            reply.send(answer.clone()).ok();
            continue;
        }
        let answer = tokio::select! {
            biased;
            () = reply.closed() => continue,
            answer = facts::excerpt(brokers, &place.0, place.1, place.2) => answer,
        };
        kept.truncate(EXCERPTS_KEPT - 1);
        kept.push_front((place, Instant::now(), answer.clone()));
        reply.send(answer).ok();
    }
}

impl Watched {
    pub async fn excerpt(&self, topic: String, partition: i32, offset: i64) -> Answer {
        let glimpse = self.glimpses.borrow().clone();
        if !glimpse.topics.contains(&topic) {
            return Err(ExcerptError::NotFollowed(topic));
        }
        glimpse.span(&topic, partition).ok_or(ExcerptError::NoPartition(partition))?;
        let unavailable = |why: &str| ExcerptError::Unavailable(why.to_owned());
        let (reply, answer) = oneshot::channel();
        let asked = self.questions.try_send(((topic, partition, offset), reply));
        asked.map_err(|_| unavailable("too many are asking; try again in a moment"))?;
        let answer = timeout(ANSWER_WAIT_MAX, answer).await.ok().and_then(Result::ok);
        answer.ok_or_else(|| unavailable("its broker is slow to answer; try again in a moment"))?
    }
}
