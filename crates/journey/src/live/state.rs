//! What the tracker keeps in memory, and stores again with every batch.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::commits::Commits;
use super::jobs::Job;
use super::keys::{Key, Table};
use super::store::{Batch, Snapshot};
use crate::encoding::{decode, encode};
use crate::judge::{Partition, Progress, Reason};
use crate::names::{Name, Names};
use crate::record::{Census, Position};
use crate::route::StepKey;
use crate::route::suggest::Observed;

#[derive(Default)]
pub struct State {
    pub core: Core,
    pub topics: BTreeMap<Name, TopicState>,
    pub commits: BTreeMap<StepKey, Commits>,
    pub observed: Observed,
    /// The hash of each part as it is stored, so that only those that changed are written.
    stored: HashMap<Key, u64>,
    names_stored: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Core {
    /// Older records are not reported: they were never read, or some of their evidence has expired.
    pub from_ms: Option<i64>,
    pub judged_at_ms: Option<i64>,
    /// The routes in use, and a hash of all the options that verdicts depend on.
    pub routes: Vec<String>,
    pub rules_hash: u64,
    pub census: Census,
    pub stuck: BTreeMap<(StepKey, Reason), u64>,
    pub traces: u64,
    /// The size of the traces and their index entries, before compression.
    pub bytes: u64,
    pub records_evicted: u64,
    pub names_overflowed: u64,
    pub jobs: VecDeque<Job>,
    /// Every trace from this key on is to be judged again.
    pub rejudge_from: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TopicState {
    /// Kafka's id, which a topic that is made again does not keep.
    pub id: Option<u128>,
    /// Its facts are being removed, and it is not read until they are gone.
    pub purging: bool,
    /// When it was last found to have been made again.
    pub remade_at_ms: Option<i64>,
    /// All of it was read up to the moment that verdicts are for.
    pub whole: bool,
    pub partitions: BTreeMap<i32, PartitionState>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionState {
    pub summary: Partition,
    /// The offset to read next.
    pub next: i64,
    /// By producer id, the first offset that is stored as open.
    pub open: BTreeMap<i64, i64>,
    /// When its oldest stored piece was read, and that piece's newest timestamp.
    pub oldest: Option<(i64, i64)>,
    /// The most that a timestamp was ahead of the time it was read.
    pub ahead_ms: i64,
    /// The last batch that could not be read, and when that was.
    pub damage: Option<(i64, String)>,
}

#[derive(Serialize, Deserialize)]
enum Part<C, P, O, T, S> {
    Core(C),
    Progress(P),
    Observed(O),
    Topic(Name, T),
    Step(StepKey, S),
}

type OwnedPart = Part<Core, Progress, Observed, TopicState, Commits>;
type BorrowedPart<'s> = Part<&'s Core, &'s Progress, &'s Observed, &'s TopicState, &'s Commits>;

impl State {
    /// A new store begins at `from_ms`. Fills `names`, which must hold only the built-in ones.
    pub fn load(snapshot: &Snapshot, names: &Names, from_ms: Option<i64>) -> io::Result<(State, Progress)> {
        let (mut state, mut progress) = (State::default(), Progress::default());
        state.core.from_ms = from_ms;
        for entry in snapshot.prefix(Table::Names, Key::new()) {
            names.add(decode(&entry?.1)?);
        }
        for entry in snapshot.prefix(Table::State, Key::new()) {
            let (key, value) = entry?;
            state.stored.insert(Key::new().bytes(&key), xxh3_64(&value));
            match decode::<OwnedPart>(&value)? {
                Part::Core(core) => state.core = core,
                Part::Progress(stored) => progress = stored,
                Part::Observed(observed) => state.observed = observed,
                Part::Topic(name, topic) => _ = state.topics.insert(name, topic),
                Part::Step(step, commits) => _ = state.commits.insert(step, commits),
            }
        }
        state.names_stored = names.len();
        names.count_overflows(state.core.names_overflowed);
        Ok((state, progress))
    }

    pub fn save(&mut self, progress: &Progress, names: &Names, batch: &mut Batch) -> io::Result<()> {
        for (name, text) in names.since(self.names_stored) {
            batch.put(Table::Names, &Key::new().name(name), &&*text)?;
            self.names_stored += 1;
        }
        self.core.names_overflowed = names.overflowed();
        let tag = |tag: &[u8; 1]| Key::new().bytes(tag);
        let single = [
            (tag(b"c"), Part::Core(&self.core)),
            (tag(b"p"), Part::Progress(progress)),
            (tag(b"o"), Part::Observed(&self.observed)),
        ];
        let topics = self.topics.iter().map(|(name, topic)| (tag(b"t").name(*name), Part::Topic(*name, topic)));
        let steps = self.commits.iter().map(|(step, commits)| (tag(b"s").step(*step), Part::Step(*step, commits)));
        let mut before = std::mem::take(&mut self.stored);
        let mut bytes = Vec::new();
        for (key, part) in single.into_iter().chain(topics).chain(steps) {
            bytes.clear();
            encode(&part as &BorrowedPart<'_>, &mut bytes)?;
            let hash = xxh3_64(&bytes);
            if before.remove(&key) != Some(hash) {
                batch.put_bytes(Table::State, &key, &bytes);
            }
            self.stored.insert(key, hash);
        }
        before.keys().for_each(|gone| batch.remove(Table::State, gone));
        Ok(())
    }

    pub fn partition(&mut self, topic: Name, partition: i32) -> &mut PartitionState {
        self.topics.entry(topic).or_default().partitions.entry(partition).or_default()
    }

    pub fn partitions(&self) -> impl Iterator<Item = ((Name, i32), &PartitionState)> {
        self.topics
            .iter()
            .flat_map(|(name, topic)| topic.partitions.iter().map(|(index, state)| ((*name, *index), state)))
    }

    pub fn summaries(&self) -> BTreeMap<(Name, i32), Partition> {
        self.partitions().map(|(at, partition)| (at, partition.summary.clone())).collect()
    }

    pub fn has_expired(&self, at: Position) -> bool {
        let partition = self.topics.get(&at.topic).and_then(|topic| topic.partitions.get(&at.partition));
        partition.is_none_or(|partition| at.offset < partition.summary.first)
    }
}
