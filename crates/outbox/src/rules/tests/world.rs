//! What the simulated Postgres and Kafka hold, the application, the operator, and the oracle.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::task::Poll;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::Mode;
use crate::error::{Error, Result};
use crate::rules::poll::Tokens;
use crate::rules::{self, Change, Checkpoint, Lsn, Origin, Place, Position, Token};

const KEYS: usize = 3;

/// The defences, which a test may take out.
#[derive(Clone, Copy)]
pub struct Guards {
    pub fences: bool,
    pub checks_lease: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub id: u64,
    key: usize,
    pub taint: Taint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taint {
    None,
    /// A check finds it, until its topic has been mended.
    Seen,
    /// Only a broker does.
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Blocking,
    Aside { is_passed: bool },
}

pub struct World {
    pub random: StdRng,
    pub guards: Guards,
    is_stormy: bool,
    lives: u32,

    pub table: BTreeMap<u64, Row>,
    /// The open transaction of each key's writer.
    writing: [Vec<Row>; KEYS],
    last_id: u64,
    /// Each transaction with its commit record, which is two long.
    pub log: Vec<(Lsn, Vec<Row>)>,
    pub log_end: Lsn,
    pub slot: Lsn,
    pub slot_reader: Option<u32>,
    pub first: Option<Checkpoint>,
    pub lease: u32,
    /// Who holds the outbox's own row in an open transaction.
    pub locker: Option<u32>,
    pub tokens: Tokens,
    pub pending_ids: Vec<u64>,
    pub poison: BTreeMap<u64, Verdict>,

    pub epoch: u32,
    pub is_topic_mended: bool,
    pub topic: Vec<Row>,
    pub checkpoint: Option<Checkpoint>,
    /// Rows that were deleted when Kafka lacked them.
    pub deleted_early: Vec<u64>,
}

/// One leader's connections.
#[derive(Clone)]
pub struct Life {
    pub world: Rc<RefCell<World>>,
    pub own: Rc<RefCell<Own>>,
    pub id: u32,
}

#[derive(Default)]
pub struct Own {
    point: String,
    pub is_disconnected: bool,
    pub epoch: u32,
    /// In its open transaction.
    pub deleting: Vec<u64>,
    pub streamed_to: Lsn,
    pub inbox: VecDeque<Change<Row>>,
    pub sent: Vec<u64>,
}

impl rules::Row for Row {
    fn place(&self) -> Place {
        self.id.into()
    }

    fn bytes(&self) -> usize {
        1
    }
}

impl World {
    pub fn new(seed: u64, mode: Mode, guards: Guards) -> World {
        let token = Token("first".to_owned());
        let first = match mode {
            Mode::Poll => Checkpoint::Poll { token: token.clone() },
            Mode::Cdc => Checkpoint::Cdc {
                origin: Origin { system: "s".to_owned(), timeline: 1, slot: "slot".to_owned() },
                position: Position { resume: Lsn(0), part: None, newest_ms: 0 },
            },
        };
        World {
            random: StdRng::seed_from_u64(seed),
            guards,
            is_stormy: true,
            lives: 0,
            table: BTreeMap::new(),
            writing: Default::default(),
            last_id: 0,
            log: Vec::new(),
            log_end: Lsn(0),
            slot: Lsn(0),
            slot_reader: None,
            first: Some(first),
            lease: 0,
            locker: None,
            tokens: Tokens { done: token, pending: None },
            pending_ids: Vec::new(),
            poison: BTreeMap::new(),
            epoch: 0,
            is_topic_mended: false,
            topic: Vec::new(),
            checkpoint: None,
            deleted_early: Vec::new(),
        }
    }

    /// One key's writer inserts, commits or rolls back, so lower ids often commit later. Or someone else writes.
    pub fn write(&mut self) {
        let key = self.random.random_range(0..KEYS);
        match self.random.random_range(0..12) {
            0 => self.writing[key].clear(),
            1 => self.log_end.0 += 5,
            2..5 if !self.writing[key].is_empty() => {
                let rows = std::mem::take(&mut self.writing[key]);
                self.table.extend(rows.iter().map(|row| (row.id, *row)));
                self.log.push((self.log_end, rows));
                self.log_end.0 += 2;
            }
            _ => {
                let taint = [Taint::Seen, Taint::Refused].get(self.random.random_range(0..16)).copied();
                self.last_id += 1;
                self.writing[key].push(Row { id: self.last_id, key, taint: taint.unwrap_or(Taint::None) });
            }
        }
    }

    /// An operator discards the row that blocks, or changes a topic. Or a crash takes the slot back.
    pub fn operate(&mut self) {
        match self.random.random_range(0..8) {
            0 => self.is_topic_mended ^= true,
            1 if self.slot_reader.is_none() => {
                self.slot.0 = self.log.first().map_or(0, |first| first.0.0).min(self.slot.0)
            }
            _ => {
                let blocking = self.poison.values_mut().filter(|verdict| **verdict == Verdict::Blocking);
                blocking.for_each(|verdict| *verdict = Verdict::Aside { is_passed: false });
            }
        }
    }

    pub fn delete(&mut self, ids: &[u64]) {
        for id in ids {
            self.table.remove(id);
            if !self.is_aside(*id) && self.topic.iter().all(|row| row.id != *id) {
                self.deleted_early.push(*id);
            }
        }
    }

    fn is_aside(&self, id: u64) -> bool {
        self.poison.get(&id).is_some_and(|verdict| *verdict != Verdict::Blocking)
    }

    pub fn calm_down(&mut self) {
        self.is_stormy = false;
    }

    /// The slot must pass the whole log too.
    pub fn is_drained(&self) -> bool {
        let is_polled = matches!(self.checkpoint, Some(Checkpoint::Poll { .. }));
        self.table.is_empty() && (is_polled || self.slot == self.log_end)
    }

    pub fn verdict(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        if let Some(row) = self.topic.iter().find(|row| !seen.insert(row.id)) {
            return Err(format!("{row:?} was sent twice"));
        }
        if let [id, ..] = self.deleted_early[..] {
            return Err(format!("row {id} was deleted before Kafka had it"));
        }
        for key in 0..KEYS {
            let written = self.log.iter().flat_map(|(_, rows)| rows).filter(|row| !self.is_aside(row.id));
            let [written, sent] = [Vec::from_iter(written), Vec::from_iter(&self.topic)]
                .map(|rows| Vec::from_iter(rows.iter().filter(|row| row.key == key).map(|row| row.id)));
            if written != sent {
                return Err(format!("key {key} has {sent:?} in place of {written:?}"));
            }
        }
        let rows = self.log.iter().flat_map(|(_, rows)| rows);
        match rows.filter(|row| row.taint == Taint::None).find(|row| self.poison.contains_key(&row.id)) {
            Some(row) => Err(format!("{row:?} was taken for poison")),
            None => Ok(()),
        }
    }
}

impl Life {
    pub fn new(world: &Rc<RefCell<World>>) -> Life {
        world.borrow_mut().lives += 1;
        Life { world: world.clone(), own: Rc::default(), id: world.borrow().lives }
    }

    /// One request, which may be lost on its way there or back. `effect` gives `None` while it must wait for a lock.
    pub async fn request<T>(
        &self,
        name: &str,
        mut effect: impl FnMut(&mut World, &mut Own) -> Option<Result<T>>,
    ) -> Result<T> {
        let result = loop {
            self.pause("before", name).await?;
            let result = effect(&mut self.world.borrow_mut(), &mut self.own.borrow_mut());
            if let Some(result) = result {
                break result;
            }
        };
        self.pause("after", name).await.and(result)
    }

    async fn pause(&self, side: &str, name: &str) -> Result<()> {
        self.own.borrow_mut().point = format!("{side} {name}");
        let mut has_paused = false;
        std::future::poll_fn(
            |_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending },
        )
        .await;
        let mut world = self.world.borrow_mut();
        if world.is_stormy && world.random.random_ratio(1, 200) { Err(Error::outage("lost")) } else { Ok(()) }
    }

    pub fn point(&self) -> String {
        self.own.borrow().point.clone()
    }

    /// Its sessions in Postgres end. Its producer does not.
    pub fn disconnect(&self) {
        let mut world = self.world.borrow_mut();
        self.own.borrow_mut().is_disconnected = true;
        world.locker.take_if(|life| *life == self.id);
        world.slot_reader.take_if(|life| *life == self.id);
    }
}
