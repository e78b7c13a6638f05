//! The alarms of `hopline serve`: the pipeline's own, and those of a JAWS system, in one list.

mod book;
mod notify;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hopline_runtime::clock_ms;
use hopline_runtime::stored::Stored;
use tokio::sync::{mpsc, oneshot};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

pub use book::Condition;
pub use notify::Receiver;

use self::book::Book;
use self::notify::Notifier;
use crate::console::{Board, Console, Operation, unknown};
use crate::engine::Name;
use crate::jaws::model::{Priority, State};
use crate::jaws::{Who, Write};
use crate::shown::{Origin, Query, Row, Shown, View};
use crate::{Address, Error};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const TROUBLE_EVERY: Duration = Duration::from_secs(3);
const ABSENT_EVERY: Duration = Duration::from_secs(60);
const ORDERS_MAX: usize = 16;
const ORDER_TIME_MAX: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub struct Options {
    pub jaws: Option<Address>,
    /// The registry was named for another purpose, so it is no trouble if there is no JAWS system.
    pub is_jaws_optional: bool,
    pub receivers: Vec<Receiver>,
    /// The address of the Alarms page, for notifications to link to.
    pub page: Option<String>,
}

type Order = (Vec<Write>, Who, oneshot::Sender<Result<(), Error>>);

pub struct Desk {
    book: Mutex<Book>,
    file: Stored,
    jaws: Option<Jaws>,
    notifier: Notifier,
}

struct Jaws {
    address: Address,
    is_optional: bool,
    alarms: Mutex<BTreeMap<Name, Shown>>,
    trouble: Mutex<Option<String>>,
    orders: mpsc::Sender<Order>,
    inbox: tokio::sync::Mutex<mpsc::Receiver<Order>>,
}

/// One page of a query's alarms.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Listing {
    pub alarms: Vec<Row>,
    pub matching: usize,
    /// Why the JAWS alarms may be missing or out of date.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub active: BTreeMap<(Origin, Option<Priority>), usize>,
    pub unacknowledged: usize,
    pub suppressed: usize,
    pub all: usize,
    /// Notifications that were sent, attempts that failed, and notifications that were dropped.
    pub notifications: [u64; 3],
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Desk {
    /// What operators did is in a file of its own, which a rebuild of the journeys leaves alone.
    pub fn open(data_dir: &Path, options: Options) -> Result<Desk, Error> {
        let file = Stored { path: data_dir.join("alarms.json"), format: book::FORMAT };
        let book: Book = file.read().map_err(Error::Setup)?.unwrap_or_default();
        let notifier = Notifier::new(options.receivers, options.page);
        book.shown().for_each(|shown| notifier.observe(&shown));
        let jaws = options.jaws.map(|address| {
            let ((orders, inbox), is_optional) = (mpsc::channel(ORDERS_MAX), options.is_jaws_optional);
            let trouble = Mutex::new((!is_optional).then(|| "the JAWS alarms are still being read".to_owned()));
            Jaws { address, is_optional, alarms: Mutex::default(), trouble, orders, inbox: inbox.into() }
        });
        Ok(Desk { book: Mutex::new(book), file, jaws, notifier })
    }

    /// See [`Book::update`]. It may write to the disk.
    pub fn update(&self, conditions: &[Condition], is_all: bool, now_ms: i64) -> Result<(), Error> {
        let mut book = lock(&self.book);
        book.update(conditions, is_all, now_ms);
        self.settle(&mut book)
    }

    /// The pipeline's alarms as they stand.
    pub fn pipeline(&self) -> Vec<Shown> {
        lock(&self.book).shown().collect()
    }

    fn settle(&self, book: &mut Book) -> Result<(), Error> {
        book.changes.drain(..).for_each(|shown| self.notifier.observe(&shown));
        if book.is_unsaved {
            self.file.write(book).map_err(Error::Outage)?;
            book.is_unsaved = false;
        }
        Ok(())
    }

    /// Returns once it is stored, on the disk or in Kafka. It does nothing unless every name is known.
    pub async fn operate(&self, alarms: &[(Origin, String)], operation: &Operation, who: Who) -> Result<(), Error> {
        let [own, theirs] = [Origin::Pipeline, Origin::Jaws]
            .map(|origin| Vec::from_iter(alarms.iter().filter(|alarm| alarm.0 == origin).map(|alarm| alarm.1.clone())));
        lock(&self.book).check(&own)?;
        if !theirs.is_empty() {
            let jaws = self.jaws.as_ref().ok_or_else(|| {
                Error::Setup("this server has no --schema-registry, and so no JAWS alarms".to_owned())
            })?;
            jaws.order(&theirs, operation, who.clone()).await?;
        }
        block_in_place(|| {
            let mut book = lock(&self.book);
            book.operate(&own, operation, &Arc::new(who), clock_ms())?;
            self.settle(&mut book)
        })
    }

    pub fn list(&self, query: &Query, skip: usize, most: usize) -> Listing {
        let (own, theirs) = (self.pipeline(), self.jaws.as_ref().map(|jaws| lock(&jaws.alarms)));
        let all = own.iter().chain(theirs.iter().flat_map(|alarms| alarms.values()));
        let mut matching = Vec::from_iter(all.filter(|shown| query.matches(shown)));
        matching.sort_unstable_by(|a, b| a.rank().cmp(&b.rank()));
        Listing {
            alarms: matching.iter().skip(skip).take(most).map(|shown| shown.row()).collect(),
            matching: matching.len(),
            trouble: self.jaws.as_ref().and_then(|jaws| lock(&jaws.trouble).clone()),
        }
    }

    pub fn counts(&self) -> Counts {
        let (own, theirs) = (self.pipeline(), self.jaws.as_ref().map(|jaws| lock(&jaws.alarms)));
        let Notifier { sent, failures, dropped, .. } = &self.notifier;
        let mut counts =
            Counts { notifications: [sent, failures, dropped].map(|count| count.load(Relaxed)), ..Counts::default() };
        for shown in own.iter().chain(theirs.iter().flat_map(|alarms| alarms.values())) {
            if shown.state.is_active() {
                *counts.active.entry((shown.origin, shown.priority())).or_default() += 1;
            }
            counts.unacknowledged += usize::from(shown.state == State::ActiveLatched);
            counts.suppressed += usize::from(View::Suppressed.has(shown.state));
            counts.all += 1;
        }
        counts
    }

    /// Follows the JAWS alarms, and sends notifications.
    pub async fn run(&self) -> Infallible {
        let following = async {
            let Some(jaws) = &self.jaws else { return };
            while jaws.is_optional && !jaws.address.exists().await {
                sleep(ABSENT_EVERY).await;
            }
            loop {
                let Err(error) = jaws.follow(&self.notifier).await;
                let trouble = format!("the JAWS alarms cannot be read, so they may be out of date: {error}");
                if lock(&jaws.trouble).replace(trouble.clone()).as_ref() != Some(&trouble) {
                    warn!("{trouble}");
                }
                sleep(TROUBLE_EVERY).await;
            }
        };
        tokio::join!(following, self.notifier.run());
        std::future::pending().await
    }
}

impl Jaws {
    async fn order(&self, names: &[String], operation: &Operation, who: Who) -> Result<(), Error> {
        {
            let alarms = lock(&self.alarms);
            if let Some(name) = names.iter().find(|name| !alarms.contains_key(&***name)) {
                return Err(unknown(name, alarms.keys().map(|name| &**name)));
            }
        }
        let writes = names.iter().map(|name| operation.write(name)).collect::<Result<_, _>>()?;
        let (reply, done) = oneshot::channel();
        let doubt =
            || Error::Outage("Kafka has not confirmed this; look at the alarms before you try again".to_owned());
        self.orders.try_send((writes, who, reply)).map_err(|_| doubt())?;
        timeout(ORDER_TIME_MAX, done).await.ok().and_then(Result::ok).ok_or_else(doubt)??;
        // Mostly time enough for the processor's answer to show.
        sleep(2 * LOOK_EVERY).await;
        Ok(())
    }

    async fn follow(&self, notifier: &Notifier) -> Result<Infallible, Error> {
        let mut board = Board::load(Console::connect(&self.address).await?).await?;
        let before = std::mem::replace(&mut *lock(&self.alarms), board.alarms.clone());
        let gone = before.into_values().filter(|shown| !board.alarms.contains_key(&shown.name));
        gone.for_each(|shown| notifier.observe(&shown.gone(clock_ms())));
        board.alarms.values().for_each(|shown| notifier.observe(shown));
        let (mut inbox, mut asked) = (self.inbox.lock().await, None::<Instant>);
        loop {
            if asked.is_none_or(|at| at.elapsed() > TROUBLE_EVERY) {
                let trouble = board.trouble().await?;
                (*lock(&self.trouble), asked) = (trouble, Some(Instant::now()));
            }
            let changed = |shown: &Shown, is_there: bool| {
                notifier.observe(shown);
                let mut alarms = lock(&self.alarms);
                drop(if is_there {
                    alarms.insert(shown.name.clone(), shown.clone())
                } else {
                    alarms.remove(&shown.name)
                });
            };
            let pause = if board.read(changed).await? { LOOK_EVERY } else { Duration::ZERO };
            // One whose sender has given up must not take effect minutes later.
            if let Ok(Some((writes, who, reply))) = timeout(pause, inbox.recv()).await
                && !reply.is_closed()
            {
                reply.send(board.console.send(writes, &who).await).ok();
            }
        }
    }
}
