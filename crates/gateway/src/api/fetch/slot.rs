//! What one connection's merge knows of one partition.

use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_response::PartitionData;

use super::terms::{Ask, Partition, blank, is_urgent, record_bytes};

/// How long a result is kept for a Fetch that has yet to come.
pub const HOLD_MAX: Duration = Duration::from_secs(5);
/// An error may have passed by then, and the client might reset its position for it.
const ERROR_HOLD_MAX: Duration = Duration::from_millis(500);

pub struct Slot {
    pub partition: Partition,
    /// What the client last asked.
    pub ask: Ask,
    /// Whether the latest Fetch lists it.
    pub is_wanted: bool,
    /// For each track, whether its flight carries `ask`.
    pub aboard: [bool; 2],
    /// Records or an error for `ask`, and when they came.
    held: Option<(PartitionData, Instant)>,
    pub marks: Option<Marks>,
    pub served: Option<Served>,
    /// The lowest goes first.
    pub turn: u64,
}

/// Watermarks as a broker gave them.
#[derive(Clone, Copy)]
pub struct Marks {
    high: i64,
    stable: i64,
    start: i64,
    /// The offset that was asked for.
    pub offset: i64,
    pub had_records: bool,
    pub asked: Instant,
    pub heard: Instant,
}

#[derive(Clone, Copy)]
pub struct Served {
    pub at: Instant,
    pub left_backlog: bool,
}

impl Slot {
    pub fn new(partition: Partition, ask: Ask) -> Self {
        Self { partition, ask, is_wanted: true, aboard: [false; 2], held: None, marks: None, served: None, turn: 0 }
    }

    pub fn want(&mut self, ask: Ask) {
        if !self.is_same_log(&ask) {
            self.marks = None;
        }
        if ask != self.ask {
            (self.ask, self.aboard, self.held) = (ask, [false; 2], None);
        }
        self.is_wanted = true;
    }

    fn is_same_log(&self, ask: &Ask) -> bool {
        (ask.broker, ask.topic_id, ask.leader_epoch) == (self.ask.broker, self.ask.topic_id, self.ask.leader_epoch)
    }

    /// Takes a result of `ask`.
    pub fn hear(&mut self, data: PartitionData, asked: Instant, now: Instant) {
        let had_records = record_bytes(&data) > 0;
        self.marks = (!is_urgent(&data)).then_some(Marks {
            high: data.high_watermark,
            stable: data.last_stable_offset,
            start: data.log_start_offset,
            offset: self.ask.offset,
            had_records,
            asked,
            heard: now,
        });
        if had_records || is_urgent(&data) {
            self.held = Some((data, now));
        }
    }

    pub fn held(&self) -> Option<&PartitionData> {
        self.held.as_ref().map(|(data, _)| data)
    }

    pub fn held_bytes(&self) -> usize {
        self.held().map_or(0, record_bytes)
    }

    pub fn drop_held(&mut self) {
        self.held = None;
    }

    pub fn is_aboard(&self) -> bool {
        self.aboard.contains(&true)
    }

    /// Where the log ends for this client, as last heard.
    pub fn end(&self) -> Option<i64> {
        self.marks.map(|marks| if self.ask.terms.is_committed_only { marks.stable } else { marks.high })
    }

    pub fn has_backlog(&self) -> bool {
        self.end().is_some_and(|end| end > self.ask.offset)
    }

    /// Whether the broker's last word was that there is nothing at this offset.
    pub fn is_quiet(&self) -> bool {
        self.marks.is_some_and(|marks| marks.offset == self.ask.offset && !marks.had_records)
    }

    /// Gives up what is held, and goes to the back of the queue.
    pub fn serve(&mut self, turn: u64, now: Instant) -> Option<PartitionData> {
        let (data, _) = self.held.take()?;
        let batches = hopline_wire::batches(data.records.as_deref().unwrap_or_default());
        if let Some(last) = batches.map_while(Result::ok).last() {
            let left_backlog = self.end().is_some_and(|end| end.saturating_sub(1) > last.header().last_offset());
            self.served = Some(Served { at: now, left_backlog });
        }
        self.turn = turn;
        Some(data)
    }

    /// No records, and the watermarks as last heard.
    pub fn marks_alone(&self) -> PartitionData {
        let data = blank(self.partition.1);
        let Some(Marks { high, stable, start, .. }) = self.marks else { return data };
        data.with_high_watermark(high).with_last_stable_offset(stable).with_log_start_offset(start)
    }

    pub fn expire(&mut self, now: Instant) {
        self.held.take_if(|(data, at)| now >= *at + if is_urgent(data) { ERROR_HOLD_MAX } else { HOLD_MAX });
        self.served.take_if(|served| now >= served.at + HOLD_MAX);
        if !self.is_aboard() {
            self.marks.take_if(|marks| now >= marks.heard + HOLD_MAX);
        }
    }

    pub fn is_worth_keeping(&self) -> bool {
        self.is_wanted || self.is_aboard() || self.held.is_some() || self.marks.is_some() || self.served.is_some()
    }
}
