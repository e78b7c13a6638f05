//! A relay's life: standing by, leading, and beginning again after whatever ends a term.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hopline_runtime::clock_ms;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::error::{Error, Result};
use crate::event::{Decoder, Names, Stamper};
use crate::kafka::{self, Producer};
use crate::metrics::Metrics;
use crate::postgres::connection::Connection;
use crate::postgres::lease::{Lease, Session};
use crate::postgres::polled::Polled;
use crate::postgres::slot;
use crate::postgres::state::{POISON, STATE, State};
use crate::postgres::streamed::Streamed;
use crate::rules::{cdc, poll};
use crate::{ErrorKind, Kafka, Layout, Outbox, Partitioner, RelayOptions};

const STANDBY_INTERVAL: Duration = Duration::from_millis(500);
const BACKOFF: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(2);
/// An outage that goes on is logged again this often.
const REMINDER: Duration = Duration::from_secs(60);
/// How long a batch under way may hold up a stop.
const STOP_TIME_MAX: Duration = Duration::from_secs(5);
const STATUS_INTERVAL: Duration = Duration::from_secs(2);

/// One replica of an outbox's relay. Clones are the same replica, for looking on while one of them runs.
#[derive(Clone)]
pub struct Relay {
    outbox: Outbox,
    kafka: Kafka,
    options: RelayOptions,
    metrics: Arc<Metrics>,
}

impl Relay {
    /// Nothing is connected until it runs.
    pub fn new(outbox: Outbox, kafka: Kafka, options: RelayOptions) -> Relay {
        Relay { outbox, kafka, options, metrics: Arc::new(Metrics::new()) }
    }

    /// Adds the metrics whose names begin `hopline_outbox_`. The relay then also asks for its [`Status`](crate::Status)
    /// every few seconds.
    pub fn register(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    /// Whether it leads, or stands by for a leader.
    pub fn is_ready(&self) -> bool {
        self.metrics.is_ready()
    }

    /// Whether it leads.
    pub fn is_leader(&self) -> bool {
        self.metrics.is_leader()
    }

    /// Relays until `stop` completes, and then finishes the batch in hand. It waits out every [`ErrorKind::Outage`],
    /// and returns any other error. To drop this future is as safe as a crash.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<()> {
        let (stopping, stopped) = watch::channel(false);
        let stop = async {
            stop.await;
            stopping.send_replace(true);
            if self.is_leader() {
                sleep(STOP_TIME_MAX).await;
            }
        };
        let result = tokio::select! {
            result = Box::pin(self.serve(stopped)) => result,
            () = stop => Ok(()),
            never = self.watch_status() => match never {},
        };
        self.metrics.lose_role();
        result
    }

    async fn serve(&self, stop: watch::Receiver<bool>) -> Result<()> {
        let (mut pause, mut told) = (*BACKOFF.start(), None::<(String, Instant)>);
        loop {
            let (began, Err(error)) = (Instant::now(), self.term(stop.clone()).await) else { return Ok(()) };
            if self.metrics.lose_role() && began.elapsed() > *BACKOFF.end() {
                (pause, told) = (*BACKOFF.start(), None);
            }
            let is_outage = error.kind() == ErrorKind::Outage;
            if is_outage && *stop.borrow() {
                return Ok(());
            }
            let text = error.to_string();
            if told.as_ref().is_none_or(|(last, at)| *last != text || at.elapsed() > REMINDER) {
                if is_outage {
                    warn!("{text}; trying again");
                }
                // For `status`. Postgres may be what has failed.
                let _ = timeout(STATUS_INTERVAL, self.note_trouble(&text)).await;
                told = Some((text, Instant::now()));
            }
            if !is_outage {
                return Err(error);
            }
            self.metrics.failures.inc();
            sleep(pause).await;
            pause = (pause * 2).min(*BACKOFF.end());
        }
    }

    /// Each term has connections of its own. Whatever ends it frees the lock, for a standby that may fare better.
    async fn term(&self, stop: watch::Receiver<bool>) -> Result<()> {
        let (mut db, mut state) = self.outbox.open().await?;
        self.check(&mut db, &state).await?;
        let mut brokers = kafka::connect(&self.kafka).await?;
        if !Session::try_lock(&mut db, &state).await? {
            info!("standing by: {} has a leader", state.table.sql);
            self.metrics.take_role(false);
            while !Session::try_lock(&mut db, &state).await? {
                sleep(STANDBY_INTERVAL).await;
            }
            state = State::load(&mut db, &self.outbox.options).await?;
            self.check(&mut db, &state).await?;
            brokers = kafka::connect(&self.kafka).await?;
        }

        let session = Session::new(db, state, &self.metrics, stop).await?;
        let (state, router, options) = (&session.state, &session.state.router, &self.options);
        let own = if state.layout == Layout::Goharvest { Partitioner::Crc32 } else { Partitioner::Murmur2 };
        let stamper = options.trace.then(|| Stamper {
            service: options.service.clone(),
            pipeline: options.pipeline.clone(),
            table: state.table.sql.clone(),
        });
        let placing = (options.partitioner.unwrap_or(own), stamper);
        let mut sink = Producer::new(brokers, state.checkpoint_topic(), placing, options, &self.metrics);
        let (mut store, decoder) = (Lease { session: &session, told: None }, Decoder::new(state.layout, router));
        let leading = pin!(async {
            let Some(capture) = &state.capture else {
                let mut table = Polled::new(&session, decoder, options.poll_interval);
                return poll::lead(&mut store, &mut table, &mut sink, options.on_poison).await;
            };
            let id = Names::of(state.layout, router).row_id.unwrap_or_default();
            let mut stream = Streamed::connect(&session, capture, &self.outbox.conninfo, decoder, &id).await?;
            cdc::lead(&mut store, &mut stream, &mut sink, options.on_poison).await?;
            stream.close().await;
            Ok(())
        });
        tokio::select! {
            result = leading => result,
            Err(error) = session.pulse() => Err(error),
        }
    }

    async fn check(&self, db: &mut Connection, state: &State) -> Result<()> {
        let (table, router) = (&state.table, &state.router);
        state.check_home()?;
        table.check_columns(db, state.layout, router).await?;
        let on_table: &[&str] = if state.keeps_rows() { &["SELECT"] } else { &["SELECT", "DELETE"] };
        let on_poison = &["SELECT", "INSERT", "UPDATE", "DELETE"];
        table.check_rights(db, &[(&table.name, on_table), (STATE, &["SELECT", "UPDATE"]), (POISON, on_poison)]).await?;
        if !state.keeps_rows() {
            let id = Names::of(state.layout, router).row_id.unwrap_or_default();
            table.check_id(db, &id, state.capture.is_none()).await?;
        }
        if state.capture.is_some() { slot::check_server(db).await } else { Ok(()) }
    }

    /// Unless another relay leads, whose trouble this is not.
    async fn note_trouble(&self, text: &str) -> Result<(), Error> {
        let (mut db, State { table, .. }) = self.outbox.open().await?;
        let (state, holder) = (table.beside(STATE), table.lock_holder());
        let sql = format!("UPDATE {state} SET trouble = $2 WHERE outbox = $1 AND NOT EXISTS ({holder})");
        db.query(&sql, &[&table.name, text]).await.map(drop)
    }

    /// To count a large backlog takes long, so it is then counted less often.
    async fn watch_status(&self) -> Infallible {
        loop {
            let start = Instant::now();
            let mut pause = STATUS_INTERVAL;
            if self.metrics.is_registered.load(Relaxed) {
                self.metrics.observe(self.outbox.status().await.ok().as_ref(), clock_ms());
                pause = (start.elapsed() * 20).clamp(pause, REMINDER);
            }
            sleep(pause).await;
        }
    }
}
