//! Segment files as a source. Each partition is taken as it was when first planned.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hopline_segment::internal;
use hopline_segment::{Cause, Damage, LogDir, Partition, Survey};
use hopline_wire::BatchHeader;
use tokio::task::spawn_blocking;

use crate::problem::Problems;
use crate::scan::{Feed, Ledger, Piece, joined};
use crate::{Error, OpenTransaction, Outcome, Plan, Problem, Span, Topic};

/// The partitions in one directory.
pub struct Files {
    /// In order of topic and partition.
    logs: Vec<Arc<Log>>,
}

struct Log {
    partition: Partition,
    contents: OnceLock<Contents>,
}

struct Contents {
    survey: Survey,
    /// Stands in for the survey's pairing where damage may hide a marker.
    ledger: Option<Ledger>,
}

impl Files {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let dir = LogDir::open(path)?;
        let logs = dir.partitions().iter().map(|partition| {
            let (partition, contents) = (partition.clone(), OnceLock::new());
            Arc::new(Log { partition, contents })
        });
        Ok(Self { logs: logs.collect() })
    }

    pub(crate) fn topics(&self) -> Vec<Topic> {
        let topics = self.logs.chunk_by(|a, b| a.partition.topic == b.partition.topic);
        let topics = topics.map(|logs| {
            let name = logs[0].partition.topic.clone();
            Topic { id: None, internal: internal::TOPICS.contains(&name.as_str()), partitions: logs.len(), name }
        });
        topics.collect()
    }

    fn logs_of(&self, topic: &str) -> &[Arc<Log>] {
        let from = self.logs.partition_point(|log| *log.partition.topic < *topic);
        let to = self.logs.partition_point(|log| *log.partition.topic <= *topic);
        &self.logs[from..to]
    }

    pub(crate) async fn plan(&self, topics: &[String], since_ms: Option<i64>) -> Plan {
        let (mut problems, mut logs) = (Problems::default(), Vec::new());
        for topic in topics {
            let found = self.logs_of(topic);
            if let Some(problem) = absence(topic, found) {
                problems.push(problem);
            }
            logs.extend_from_slice(found);
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let planned: Vec<_> = stream::iter(logs)
            .map(|log| joined(spawn_blocking(move || log.span(since_ms))))
            .buffered(cores)
            .collect()
            .await;
        Plan {
            estimated_bytes: planned.iter().map(|(_, bytes)| bytes).sum(),
            spans: planned.into_iter().map(|(span, _)| span).collect(),
            problems: problems.finish(),
        }
    }

    pub(crate) async fn scan(&self, feed: Feed) -> Vec<OpenTransaction> {
        let mut open = Vec::new();
        for (index, span) in feed.spans().iter().enumerate() {
            let mut logs = self.logs_of(&span.topic).iter();
            let log = logs.find(|log| log.partition.index == span.partition);
            let Some(contents) = log.and_then(|log| log.contents.get()) else {
                let damage = "left out, because it was planned on another source".to_owned();
                let piece = Piece::empty(span.start..span.end, Some(damage));
                feed.deliver(index, piece, None, |_| None);
                continue;
            };
            open.extend(OpenTransaction::unnamed(index, contents.open()));
            contents.scan(index, &feed).await;
        }
        open
    }
}

/// A directory does not say how many partitions a topic has, so only a gap shows one to be missing.
fn absence(topic: &str, logs: &[Arc<Log>]) -> Option<Problem> {
    if logs.is_empty() {
        return Some(Problem::on_topic(topic, "the directory has no partition of it"));
    }
    let (missing, _) = (0..).zip(logs).find(|(i, log)| log.partition.index != *i)?;
    let message = format!(
        "the directory has only some of its partitions, and not {missing}; \
         copy the others in from the brokers that hold them"
    );
    Some(Problem::on_topic(topic, message))
}

impl Log {
    /// With the number of bytes that reading it takes.
    fn span(&self, since_ms: Option<i64>) -> (Span, u64) {
        let contents = self.contents.get_or_init(|| Contents::new(self.partition.survey()));
        let survey = &contents.survey;
        let span = Span::new(
            (&self.partition.topic, self.partition.index),
            survey.log_start..survey.end,
            since_ms.map_or(survey.log_start, |time| survey.first_offset_since(time)),
            survey.stable_offset(),
        );
        let bytes = contents.pieces(&span).iter().map(|p| p.bytes as u64).sum();
        (span, bytes)
    }
}

impl Contents {
    fn new(survey: Survey) -> Self {
        let in_doubt = survey.damage.iter().any(|d| d.transactions_in_doubt > 0);
        let ledger = in_doubt.then(|| {
            let mut ledger = Ledger::default();
            for piece in &survey.pieces {
                for damage in survey.damage.iter().filter(|d| piece.offsets.contains(&d.offset)) {
                    ledger.break_at(damage.offset..damage.offset + 1);
                }
                ledger.feed(&read(piece));
            }
            ledger
        });
        Self { survey, ledger }
    }

    fn outcome(&self, batch: &BatchHeader) -> Option<Outcome> {
        match &self.ledger {
            Some(ledger) => ledger.outcome(batch),
            None => Some(self.survey.pairing.outcome(batch)),
        }
    }

    fn open(&self) -> Vec<(i64, i64)> {
        match &self.ledger {
            Some(ledger) => ledger.open().collect(),
            None => self.survey.pairing.open().collect(),
        }
    }

    fn pieces(&self, span: &Span) -> &[hopline_segment::Piece] {
        let pieces = &self.survey.pieces;
        let pieces = &pieces[pieces.partition_point(|p| p.offsets.end <= span.start)..];
        &pieces[..pieces.partition_point(|p| p.offsets.start.max(span.start) < span.end)]
    }

    async fn scan(&self, index: usize, feed: &Feed) {
        let span = &feed.spans()[index];
        let pieces = self.pieces(span);
        let from = pieces.first().map_or(span.start, |piece| piece.offsets.start);
        for damage in &self.survey.damage {
            let may_reach_span = damage.offset >= from || matches!(damage.cause, Cause::Unlisted(_));
            if may_reach_span || damage.transactions_in_doubt > 0 {
                feed.report(index, &describe(damage));
            }
        }
        for stored in pieces {
            if feed.is_stopped() {
                return;
            }
            let mut lease = feed.lease(stored.bytes).await;
            let stored = stored.clone();
            let mut piece = joined(spawn_blocking(move || read(&stored))).await;
            feed.settle(&mut lease, piece.bytes.len());
            piece.offsets = piece.offsets.start.max(span.start)..piece.offsets.end.min(span.end);
            feed.deliver(index, piece, Some(lease.into()), |batch| self.outcome(batch));
        }
    }
}

fn read(stored: &hopline_segment::Piece) -> Piece {
    let (offsets, mut buffer) = (stored.offsets.clone(), Vec::new());
    match stored.read(&mut buffer).map(<[u8]>::len) {
        Ok(length) => Piece { offsets, bytes: Bytes::from(buffer).slice(..length), damage: None },
        Err(damage) => Piece::empty(offsets, Some(describe(&damage))),
    }
}

fn describe(damage: &Damage) -> String {
    let Damage { offset, position, cause, .. } = damage;
    let doubt = match damage.transactions_in_doubt {
        0 => "",
        _ => ". Transactions that were open there are left out too, as their markers may be lost",
    };
    format!("offset {offset} (byte {position} of {}): {cause}{doubt}", damage.path.display())
}
