//! Which transactions are open and which have ended, from one look to the next. It has no socket and no clock.
//!
//! A transaction is followed partition by partition, as a producer's id and a first offset: a producer may have a
//! hanging transaction on one partition and a live one on another.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use hopline_cluster::{Group, Span};

use super::{Account, Decision, Ending, Glimpse, Hold, Transaction, Transactions, Waiting};

/// These two count a transaction once for each of its partitions.
pub const OPEN_MAX: usize = 2000;
const ENDED_MAX: usize = 2000;
const GROUPS_MAX: usize = 20;
/// A marker is sought in so many looks, since a look's end offsets may be older than it.
const SEARCHES_MAX: u8 = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub topic: String,
    pub partition: i32,
    pub first_offset: i64,
    pub producer_id: i64,
}

/// What the brokers answered about the partitions of [`History::doubtful`].
#[derive(Default)]
pub struct Answers {
    /// The partitions of which `open` has every open transaction.
    pub described: BTreeSet<(String, i32)>,
    /// With the command that mends it.
    pub open: BTreeMap<Key, (Account, Option<String>)>,
    pub problems: Vec<String>,
}

/// What reading on from a transaction's last sighting showed.
pub enum Search {
    Marker {
        offset: i64,
        time_ms: Option<i64>,
        outcome: Option<Decision>,
    },
    NoneBefore(i64),
    /// Offsets are missing, so a later marker might be another transaction's.
    Broken,
}

struct Part {
    account: Account,
    hold: Hold,
    first_seen_ms: i64,
    last_seen_ms: i64,
    /// Its marker is at this offset or a later one.
    unmarked_to: i64,
    searches_left: u8,
    ending: Option<Ending>,
}

#[derive(Default)]
pub struct History {
    open: BTreeMap<Key, Part>,
    /// The latest first.
    ended: VecDeque<(Key, Part)>,
    /// The last look's stable offsets. None before the first.
    stable: Option<BTreeMap<(String, i32), i64>>,
    looked_at_ms: Option<i64>,
    since_ms: Option<i64>,
    problems: Vec<String>,
}

impl History {
    /// The partitions worth asking about. A stable offset below the end is not enough: that is so on any busy
    /// partition, as the two are read one after the other. It must also have stood still.
    pub fn doubtful<'g>(&self, glimpse: &'g Glimpse) -> Vec<&'g Span> {
        let held: BTreeSet<_> = self.open.keys().map(|key| (&key.topic, key.partition)).collect();
        let stood_still = |span: &Span| {
            self.stable
                .as_ref()
                .is_none_or(|last| last.get(&(span.topic.clone(), span.partition)) == Some(&span.stable))
        };
        let unstable = glimpse.spans.iter().filter(|span| span.stable < span.end);
        unstable.filter(|span| held.contains(&(&span.topic, span.partition)) || stood_still(span)).collect()
    }

    pub fn see(&mut self, glimpse: &Glimpse, answers: Answers) {
        let Answers { described, open, mut problems } = answers;
        let now_ms = glimpse.time_ms;
        for (key, part) in std::mem::take(&mut self.open) {
            let span = glimpse.span(&key.topic, key.partition);
            // Its topic was deleted or made again, or is no longer followed: nothing is known of its end.
            if !glimpse.topics.contains(&key.topic) || span.is_some_and(|span| span.end <= key.first_offset) {
                continue;
            }
            let is_passed = span.is_some_and(|span| span.stable > key.first_offset);
            let is_absent = described.contains(&(key.topic.clone(), key.partition));
            if !open.contains_key(&key) && (is_passed || is_absent) {
                self.end(key, part, now_ms);
            } else {
                self.open.insert(key, part);
            }
        }
        let mut omitted = 0;
        for (key, (account, command)) in open {
            // One that began after the look's end offsets waits for the next look.
            let Some(span) = glimpse.span(&key.topic, key.partition).filter(|span| key.first_offset < span.end) else {
                continue;
            };
            let last = self.open.get(&key);
            let first_seen_ms = last.map(|part| part.first_seen_ms);
            // The stable offset was read before the end, so by itself it vouches only for the last look's end.
            let unmarked_to = if described.contains(&(key.topic.clone(), key.partition)) {
                span.end
            } else {
                key.first_offset.saturating_add(last.map_or(0, |part| part.hold.held_offsets))
            };
            if first_seen_ms.is_none() && self.open.len() >= OPEN_MAX {
                omitted += 1;
                continue;
            }
            let part = Part {
                account,
                hold: hold(&key, span, &glimpse.groups, command),
                first_seen_ms: first_seen_ms.unwrap_or(now_ms),
                last_seen_ms: now_ms,
                unmarked_to,
                searches_left: SEARCHES_MAX,
                ending: None,
            };
            self.open.insert(key, part);
        }
        if omitted > 0 {
            problems.push(format!("only {OPEN_MAX} open transactions are followed, and {omitted} more are left out"));
        }
        self.stable =
            Some(glimpse.spans.iter().map(|span| ((span.topic.clone(), span.partition), span.stable)).collect());
        self.since_ms.get_or_insert(now_ms);
        (self.looked_at_ms, self.problems) = (Some(now_ms), problems);
    }

    fn end(&mut self, key: Key, part: Part, noticed_ms: i64) {
        // A busy producer's short transactions would crowd out those that held something up.
        if part.first_seen_ms == part.last_seen_ms {
            return;
        }
        let ending = Some(Ending { noticed_ms, outcome: None, ended_ms: None, duration_ms: None });
        self.ended.push_front((key, Part { ending, hold: Hold { command: None, ..part.hold }, ..part }));
        if self.ended.len() > ENDED_MAX {
            self.since_ms = self.ended.pop_back().and_then(|(_, part)| Some(part.ending?.noticed_ms));
        }
    }

    /// Ended transactions whose markers are still sought, each with the offset to read from.
    pub fn unexplained(&self) -> impl Iterator<Item = (Key, i64)> + '_ {
        self.ended.iter().filter(|(_, part)| part.searches_left > 0).map(|(key, part)| (key.clone(), part.unmarked_to))
    }

    pub fn explain(&mut self, key: &Key, search: Search) {
        let Some((_, part)) = self.ended.iter_mut().find(|(ended, _)| ended == key) else { return };
        match search {
            Search::NoneBefore(offset) => {
                (part.unmarked_to, part.searches_left) = (offset, part.searches_left.saturating_sub(1));
            }
            Search::Broken => part.searches_left = 0,
            Search::Marker { offset, time_ms, outcome } => {
                // Two brokers' clocks may disagree.
                let duration_ms = time_ms.zip(part.account.started_ms).map(|(end, start)| end.saturating_sub(start));
                let duration_ms = duration_ms.filter(|ms| *ms >= 0);
                part.ending = part.ending.map(|ending| Ending { outcome, ended_ms: time_ms, duration_ms, ..ending });
                (part.hold.marker_offset, part.searches_left) = (Some(offset), 0);
            }
        }
    }

    pub fn transactions(&self) -> Transactions {
        let mut open = join(self.open.values());
        open.sort_by_key(Transaction::open_since_ms);
        let mut ended = join(self.ended.iter().map(|(_, part)| part));
        ended.sort_by_key(|transaction| Reverse(transaction.ending.map(|ending| ending.noticed_ms)));
        let (looked_at_ms, since_ms) = (self.looked_at_ms, self.since_ms);
        Transactions { looked_at_ms, since_ms, open, ended, problems: self.problems.clone() }
    }
}

fn hold(key: &Key, span: &Span, groups: &[Group], command: Option<String>) -> Hold {
    let partition = (key.topic.clone(), key.partition);
    let offsets = groups.iter().filter_map(|group| Some((Reverse(*group.offsets.get(&partition)?), &group.name)));
    let mut behind: Vec<_> = offsets.filter(|(offset, _)| offset.0 <= key.first_offset).collect();
    behind.sort();
    let named = behind.iter().take(GROUPS_MAX);
    Hold {
        topic: key.topic.clone(),
        partition: key.partition,
        first_offset: key.first_offset,
        held_offsets: span.end.saturating_sub(key.first_offset),
        groups: named.map(|(offset, group)| Waiting { group: (*group).clone(), offset: offset.0 }).collect(),
        groups_omitted: behind.len().saturating_sub(GROUPS_MAX),
        command,
        marker_offset: None,
    }
}

/// Parts are of one transaction only when its coordinator's start time shows that.
fn join<'p>(parts: impl Iterator<Item = &'p Part>) -> Vec<Transaction> {
    let mut joined = BTreeMap::new();
    for (index, part) in parts.enumerate() {
        let account = &part.account;
        let identity = (account.producer_id, account.started_ms.ok_or(index), account.verdict);
        let transaction = joined.entry(identity).or_insert_with(|| Transaction {
            account: account.clone(),
            first_seen_ms: part.first_seen_ms,
            last_seen_ms: part.last_seen_ms,
            partitions: Vec::new(),
            ending: part.ending,
        });
        transaction.first_seen_ms = transaction.first_seen_ms.min(part.first_seen_ms);
        transaction.last_seen_ms = transaction.last_seen_ms.max(part.last_seen_ms);
        transaction.ending = transaction.ending.filter(|ending| ending.outcome.is_some()).or(part.ending);
        transaction.partitions.push(part.hold.clone());
    }
    let mut joined: Vec<Transaction> = joined.into_values().collect();
    for transaction in &mut joined {
        transaction.partitions.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    }
    joined
}
