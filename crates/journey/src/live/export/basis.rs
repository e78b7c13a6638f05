//! What windowed rows rest on besides their traces. It changes them without any trace being written again.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::judge::{GroupView, Situation};
use crate::live::View;
use crate::live::commits::{Offsets, moves};
use crate::names::Name;
use crate::record::Position;
use crate::route::StepKey;
use crate::time::{MINUTE_MS, minute};

/// A piece whose timestamps are further apart than this is not taken to have records in every window between.
const SPREAD_MAX_MS: i64 = 2 * MINUTE_MS;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Basis {
    rules_hash: u64,
    /// Services whose consume edges come from markers.
    marking: BTreeSet<Name>,
    steps: BTreeMap<StepKey, Reader>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Reader {
    group: Option<String>,
    changelog: Option<String>,
    /// Empty for a service that writes markers.
    offsets: Offsets,
}

impl Basis {
    /// Moves on to `view`, and gives the windows that this changes: none if it may be any of them.
    pub fn follow(&mut self, view: &View) -> io::Result<Option<BTreeSet<i64>>> {
        let situation = &view.situation;
        let marking = BTreeSet::from_iter(situation.log.census.marking.iter().copied());
        let mut is_other = self.rules_hash != view.rules_hash || self.marking != marking;
        let (mut before, mut moved) = (std::mem::take(&mut self.steps), Vec::new());
        for step in situation.steps.all() {
            let (setting, old) = (situation.setting(step), before.remove(&step.key()).unwrap_or_default());
            if setting.group == GroupView::Unreadable {
                self.steps.insert(step.key(), old);
                continue;
            }
            let group = setting.group.known().filter(|group| !group.offsets.is_empty());
            let counted = group.filter(|_| !marking.contains(&step.service)).into_iter();
            let new = Reader {
                group: group.map(|group| group.name.clone()),
                changelog: setting.changelog.clone(),
                offsets: counted.flat_map(|group| group.offsets.clone()).collect(),
            };
            is_other |= (&old.group, &old.changelog) != (&new.group, &new.changelog);
            moved.extend(moves(&old.offsets, &new.offsets).into_iter().map(|moved| (step.topic, moved)));
            self.steps.insert(step.key(), new);
        }
        (self.rules_hash, self.marking) = (view.rules_hash, marking);
        if is_other {
            return Ok(None);
        }
        let mut windows = BTreeSet::new();
        for (topic, moved) in moved {
            add_windows(view, topic, moved.partition, moved.offsets, &mut windows)?;
        }
        Ok(Some(windows))
    }
}

/// Whether some group or topic cannot be read just now, so that rows may differ once it can.
pub(super) fn is_shaky(view: &View) -> bool {
    let situation = &view.situation;
    !situation.log.unreadable.is_empty()
        || situation.steps.all().iter().any(|step| situation.setting(step).group == GroupView::Unreadable)
}

/// A topic that may hold records which have not been read. One that is known not to exist holds none.
pub(super) fn unread_topic(view: &View) -> Option<&str> {
    let Situation { log, names, .. } = &view.situation;
    let is_unreadable = |topic: &&String| log.unreadable.contains(&names.add(topic));
    let hidden = log.selection.missing.iter().filter(|topic| log.sight.denies(topic));
    log.selection.read.iter().filter(is_unreadable).chain(hidden).next().map(String::as_str)
}

/// Adds at least the windows of the records at `offsets`.
fn add_windows(
    view: &View,
    topic: Name,
    partition: i32,
    offsets: Range<i64>,
    windows: &mut BTreeSet<i64>,
) -> io::Result<()> {
    for piece in view.snapshot.pieces(Position { topic, partition, offset: offsets.start }) {
        let piece = piece?;
        if piece.first >= offsets.end {
            break;
        }
        if piece.newest_ms.saturating_sub(piece.oldest_ms) <= SPREAD_MAX_MS {
            windows.extend((minute(piece.oldest_ms)..=piece.newest_ms).step_by(MINUTE_MS as usize));
            continue;
        }
        for id in BTreeSet::from_iter(piece.ids(offsets.clone())) {
            view.snapshot.with_trace(id, |trace, _| {
                let passed = trace.records.iter().filter(|record| {
                    (record.at.topic, record.at.partition) == (topic, partition) && offsets.contains(&record.at.offset)
                });
                windows.extend(passed.map(|record| minute(record.timestamp)));
                Ok(())
            })?;
        }
    }
    Ok(())
}
