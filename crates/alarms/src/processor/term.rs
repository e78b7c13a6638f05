//! One leader's term: read, log, write, and again. Any error ends it, and the next begins from what Kafka holds.

use std::time::Duration;

use hopline_cluster::{Brokers, Cursor, Outgoing, Tailed, Transactor};
use hopline_runtime::clock_ms;
use hopline_wire::HeaderList;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::Processor;
use super::inputs::{Skips, decode};
use super::last_error::LastError;
use super::leader::{self, BEAT_EVERY, Beat};
use super::log::{self, Entry};
use super::sequencer::Sequencer;
use super::snapshots::Snapshots;
use crate::Error;
use crate::jaws::Topic;
use crate::reading::Reader;
use crate::site::{Batches, Site, require};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
/// Of one round, give or take one event's effects.
const ENTRIES_MAX: usize = 10_000;
const WRITE_BYTES_MAX: usize = 4 << 20;
/// The pause between two looks grows from the first to the second while nothing comes.
const PAUSE: std::ops::RangeInclusive<Duration> = Duration::from_millis(2)..=Duration::from_millis(40);
const PARTITIONS_EVERY: Duration = Duration::from_secs(10);
/// A snapshot is due after this much, or twice the last one's size, has been logged and written.
const SNAPSHOT_AFTER_BYTES: usize = 2 << 20;
/// So much makes a snapshot due at once, and can still be added to.
const OVERDUE_BYTES: usize = usize::MAX / 2;

pub struct Term<'a> {
    processor: &'a Processor,
    site: Site,
    transactor: Transactor,
    sequencer: Sequencer,
    /// The writer of snapshots, unless `saving` has it.
    snapshots: Option<Snapshots>,
    /// At most one task, which ends with the term.
    saving: JoinSet<Result<Snapshots, Error>>,
    snapshot_bytes: usize,
    unsaved_bytes: usize,
    beaten: Option<Instant>,
    trouble: Option<String>,
    last_error: &'a mut LastError,
    skips: Skips<'a>,
}

impl<'a> Term<'a> {
    /// Fences first, so that the log which it reads is final.
    pub async fn begin(processor: &'a Processor, site: Site, last_error: &'a mut LastError) -> Result<Term<'a>, Error> {
        let log = site.names.log();
        if require(&site.brokers, &log).await? != 1 {
            return Err(Error::Setup(format!(
                "{log} must have one partition; delete it, and run `hopline alarms init`"
            )));
        }
        let transactor = Transactor::fence(site.brokers.clone(), &log, TRANSACTION_TIMEOUT).await?;
        let mut term = Term {
            processor,
            site,
            transactor,
            sequencer: Sequencer::default(),
            snapshots: None,
            saving: JoinSet::new(),
            snapshot_bytes: 0,
            unsaved_bytes: 0,
            beaten: None,
            trouble: None,
            last_error,
            skips: Skips::new(&processor.metrics, &processor.address.names),
        };
        term.commit(false).await?;
        processor.metrics.is_leader.set(1);
        let snapshots =
            Snapshots::open(Brokers::connect(&processor.address.kafka).await?, term.site.names.snapshots()).await?;
        // With no snapshot nothing was ever written, so whatever the log has can be done again.
        if let Some(saved) = term.beating(snapshots.load()).await?? {
            (term.sequencer, term.snapshot_bytes) = saved;
            term.replay(&log).await?;
        }
        term.snapshots = Some(snapshots);
        Ok(term)
    }

    /// Keeps the heartbeat going, lest a standby take over from a leader that is only busy.
    async fn beating<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut work = std::pin::pin!(work);
        loop {
            match timeout(BEAT_EVERY, &mut work).await {
                Ok(done) => return Ok(done),
                Err(_) => self.commit(false).await?,
            }
        }
    }

    async fn replay(&mut self, log: &str) -> Result<(), Error> {
        let (extent, start) = (self.site.brokers.extent(log, 0).await?, self.sequencer.log_offset);
        if extent.stable < extent.high_watermark {
            return Err(Error::Outage(format!("another producer has a transaction open on {log}")));
        }
        if !(extent.log_start..=extent.high_watermark).contains(&start) {
            warn!("{log} no longer has offset {start}, so the inputs since the last snapshot are read again");
            (self.sequencer.log_offset, self.unsaved_bytes) = (extent.high_watermark, OVERDUE_BYTES);
            return Ok(());
        }
        let (mut cursor, mut count) = ([Cursor::new(log, 0, start)], 0);
        while !cursor[0].is_at_end {
            let mut fault = None;
            let take = |_, tailed: Tailed<'_>| {
                let value = if let Tailed::Record(record) = tailed { record.value.unwrap_or_default() } else { &[] };
                (self.unsaved_bytes, count) = (self.unsaved_bytes + value.len(), count + 1);
                match log::decode::<Entry>(value) {
                    Ok(entry) => self.sequencer.replay(&entry),
                    Err(why) => drop(fault.get_or_insert(why)),
                }
            };
            self.site.brokers.tail(&mut cursor, take).await?;
            if let Some(why) = fault {
                return Err(Error::Setup(format!(
                    "an entry of {log} {why}. To do without the log, delete it and run `hopline alarms init`"
                )));
            }
            self.commit(false).await?;
        }
        self.sequencer.log_offset = cursor[0].next;
        info!("read a snapshot of {} bytes, and {count} entries after it", self.snapshot_bytes);
        Ok(())
    }

    pub async fn run(mut self, stop: &watch::Receiver<bool>) -> Result<(), Error> {
        let topics = &Topic::ALL[Topic::Actions as usize..];
        let mut reader = Reader::new(&self.site, topics, |lane| self.sequencer.start_of(lane));
        let (mut pause, mut counted, mut is_announced) = (*PAUSE.start(), Instant::now(), false);
        while !*stop.borrow() {
            let asked_ms = clock_ms();
            if self.sequencer.set_back(asked_ms) {
                warn!("the log's time is ahead of this clock, and is set back; check the clocks of the processors");
            }
            let is_whole = reader.lanes.iter().all(|lane| lane.queue.is_empty());
            reader.fill(&self.site.brokers).await?;
            for lane in &mut reader.lanes {
                self.skips.count_damage(lane);
                if std::mem::take(&mut lane.is_rewound) {
                    warn!(
                        "{} was made anew or lost its end, and is read from its start",
                        self.site.names.of(lane.id.0)
                    );
                    self.sequencer.rewind(lane.id);
                    self.unsaved_bytes = OVERDUE_BYTES;
                }
            }
            let taken = self.take(&mut reader).await?;
            // Only now is it known that no newer override cancels a timer.
            let is_caught_up = is_whole && reader.is_drained();
            if is_caught_up {
                self.sequencer.advance(asked_ms);
            }
            let has_backlog = self.sequencer.work_off();
            self.flush(&mut reader).await?;
            if is_caught_up && !self.sequencer.is_live() {
                self.go_live().await?;
                continue;
            }
            if self.sequencer.is_live() && !has_backlog && !std::mem::replace(&mut is_announced, true) {
                info!("leading, with {} alarms", self.sequencer.engine.points().count());
                self.processor.be_ready();
                if self.last_error.clear() {
                    self.beaten = None;
                }
            }
            self.save_if_due()?;
            if counted.elapsed() > PARTITIONS_EVERY {
                counted = self.site.check_partitions().await.map(|()| Instant::now())?;
            }

            pause = if taken > 0 { *PAUSE.start() } else { (pause * 2).min(*PAUSE.end()) };
            if self.trouble.is_some() {
                sleep(BEAT_EVERY / 2).await;
            } else if is_caught_up && !has_backlog && taken == 0 {
                let deadline_ms = self.sequencer.engine.next_deadline_ms().unwrap_or(i64::MAX);
                sleep(pause.min(Duration::from_millis(deadline_ms.saturating_sub(clock_ms()).max(0) as u64))).await;
            }
        }
        self.beaten = None;
        self.commit(true).await
    }

    /// Takes records in order of their rank, for as long as the next can be told.
    async fn take(&mut self, reader: &mut Reader) -> Result<usize, Error> {
        let (now_ms, mut taken, mut counted, mut bytes) = (clock_ms(), 0, 0, 0);
        while reader.is_decided() && self.sequencer.entries.len() < ENTRIES_MAX && bytes < WRITE_BYTES_MAX {
            let ranked = reader
                .lanes
                .iter_mut()
                .filter_map(|lane| Some((self.sequencer.rank(lane.id.0, lane.queue.front()?.time_ms), lane)));
            let Some((_, lane)) = ranked.min_by_key(|(rank, _)| *rank) else { break };
            let read = match decode(&mut self.site.codec, lane.id, &lane.queue[0]).await {
                Ok(read) => read,
                Err(error) => {
                    if self.trouble.replace(error.to_string()).is_none() {
                        warn!("{error}; waiting for it");
                    }
                    return Ok(taken);
                }
            };
            lane.queue.pop_front();
            self.sequencer.take(read, now_ms);
            bytes += self.sequencer.writes[counted..].iter().flat_map(|write| &write.body).map(Vec::len).sum::<usize>();
            (taken, counted) = (taken + 1, self.sequencer.writes.len());
        }
        if self.trouble.take().is_some() {
            info!("the schema registry answers again");
        }
        Ok(taken)
    }

    async fn flush(&mut self, reader: &mut Reader) -> Result<(), Error> {
        // Without a commit, a fenced leader would go on undoing its successor's writes.
        if self.sequencer.entries.is_empty() && !self.sequencer.writes.is_empty() {
            self.beaten = None;
        }
        self.commit(false).await?;
        let writes = std::mem::take(&mut self.sequencer.writes);
        let places = self.site.write(&writes, &self.processor.who, true).await?;
        for (write, (partition, offset)) in writes.iter().zip(places) {
            self.sequencer.written(write, partition, offset);
            if reader.pass((write.topic, partition), offset) {
                self.sequencer.pass((write.topic, partition), offset + 1);
            }
            self.unsaved_bytes += write.body.as_ref().map_or(0, Vec::len);
        }
        self.processor.metrics.writes.inc_by(writes.len() as u64);
        Ok(())
    }

    /// One transaction, of the entries in hand and a heartbeat if that is due.
    async fn commit(&mut self, has_resigned: bool) -> Result<(), Error> {
        let (entries, now_ms, none) = (std::mem::take(&mut self.sequencer.entries), clock_ms(), HeaderList::default());
        let ([log, leader], mut bytes) = ([self.site.names.log(), self.site.names.leader()], Vec::new());
        let (mut of_log, mut of_leader) = (Batches::default(), Batches::default());
        for entry in &entries {
            bytes = log::encode(entry, bytes);
            of_log.push(now_ms, entry.name.as_bytes(), Some(&bytes), &none);
            self.unsaved_bytes += bytes.len();
        }
        if self.beaten.is_none_or(|at| at.elapsed() >= BEAT_EVERY) {
            let (name, trouble) =
                (self.processor.name.clone(), self.trouble.clone().or_else(|| self.last_error.trouble()));
            let beat = Beat { format: log::FORMAT, name, time_ms: now_ms, has_resigned, trouble };
            of_leader.push(now_ms, leader::KEY, Some(&serde_json::to_vec(&beat).expect("plain data")), &none);
            self.beaten = Some(Instant::now());
        }
        let mut queues = Vec::from_iter(
            [(&*log, of_log.0), (&*leader, of_leader.0)].into_iter().filter(|(_, queue)| !queue.is_empty()),
        );
        if queues.is_empty() {
            return Ok(());
        }
        let opened = self.transactor.begin(queues.iter().map(|(topic, _)| (*topic, 0)).collect::<Vec<_>>()).await?;
        opened.map_err(|(topic, fault)| Error::from(fault).about(&topic))?;
        while !queues.is_empty() {
            let next = queues
                .iter_mut()
                .filter_map(|(topic, queue)| Some(Outgoing { topic, partition: 0, batch: queue.pop_front()? }));
            let round = Vec::from_iter(next);
            let about =
                Vec::from_iter(round.iter().map(|outgoing| (outgoing.topic == log, outgoing.batch.record_count())));
            for ((is_of_log, count), first) in about.into_iter().zip(self.transactor.write(round).await) {
                let end = first? + i64::from(count);
                if is_of_log {
                    self.sequencer.log_offset = end;
                }
            }
            queues.retain(|(_, queue)| !queue.is_empty());
        }
        self.transactor.commit().await?;
        self.processor.metrics.entries.inc_by(entries.len() as u64);
        entries.iter().for_each(|entry| self.skips.report(entry));
        Ok(())
    }

    /// The first snapshot comes before the first write: from then on, what the outputs show is our own past.
    async fn go_live(&mut self) -> Result<(), Error> {
        if !std::mem::replace(&mut self.sequencer.has_past, true) {
            let snapshots = self.snapshots.take().expect("nothing is saved before there is a past");
            let bytes = self.snapshot();
            self.snapshots = Some(self.beating(snapshots.save(bytes)).await??);
        }
        self.sequencer.go_live();
        Ok(())
    }

    fn save_if_due(&mut self) -> Result<(), Error> {
        let is_due = self.sequencer.has_past && self.unsaved_bytes > SNAPSHOT_AFTER_BYTES.max(2 * self.snapshot_bytes);
        // Also when none is due, so that a failure shows now and not in the next flood.
        if let Some(done) = self.saving.try_join_next() {
            self.snapshots = Some(done.map_err(|error| Error::Outage(error.to_string()))??);
        }
        if let Some(snapshots) = self.snapshots.take_if(|_| is_due) {
            let bytes = self.snapshot();
            self.saving.spawn(snapshots.save(bytes));
        }
        Ok(())
    }

    fn snapshot(&mut self) -> Vec<u8> {
        let bytes = self.sequencer.snapshot();
        (self.snapshot_bytes, self.unsaved_bytes) = (bytes.len(), 0);
        bytes
    }
}
