//! Unread records from before the period read, so that the oldest backlog never vanishes.

use super::groups::KnownGroup;
use super::{Partition, Reason, Situation};
use crate::route::Step;

#[derive(Debug)]
pub struct Backlog<'s> {
    pub step: &'s Step,
    pub partition: i32,
    /// Where the group stands.
    pub committed: i64,
    pub offsets: i64,
    pub reason: Reason,
    pub detail: String,
}

impl Situation {
    /// One for each partition where a known group stands before the first record read.
    pub fn backlogs(&self) -> Vec<Backlog<'_>> {
        let mut backlogs = Vec::new();
        for step in self.steps.all() {
            let first_of_its_service = self.steps.on(step.topic).find(|other| other.service == step.service);
            let Some(group) = self.setting(step).group.known() else { continue };
            if first_of_its_service.is_some_and(|first| first.index != step.index) {
                continue;
            }
            for ((_, index), partition) in self.log.partitions.range((step.topic, i32::MIN)..=(step.topic, i32::MAX)) {
                backlogs.extend(backlog(step, group, *index, partition));
            }
        }
        backlogs
    }
}

fn backlog<'s>(step: &'s Step, group: &KnownGroup, index: i32, partition: &Partition) -> Option<Backlog<'s>> {
    let committed = *group.offsets.get(&index)?;
    if let Some(missed) = partition
        .missed
        .as_ref()
        .filter(|missed| committed >= partition.first && missed.end.saturating_sub(committed) > 1)
    {
        let offsets = missed.end - missed.start.max(committed);
        let detail = format!(
            "group {} stands at offset {committed}, and {offsets} offsets were deleted before it or hopline read them",
            group.name
        );
        return Some(Backlog { step, partition: index, committed, offsets, reason: Reason::Expired, detail });
    }
    let (offsets, deleted) = (partition.first.saturating_sub(committed), partition.log_start.saturating_sub(committed));
    // A group that has read everything may still stand before a transaction's marker.
    if offsets <= 1 || (deleted <= 1 && committed.max(partition.log_start) >= partition.clear_from) {
        return None;
    }
    let stands = format!("group {} stands at offset {committed}", group.name);
    let unread = format!("{offsets} offsets before the first record read; an earlier --from shows them");
    let (reason, detail) = if deleted > 1 {
        (Reason::Expired, format!("{stands}, and {deleted} offsets were deleted before it read them"))
    } else if group.is_abandoned() {
        (Reason::NoConsumer, format!("{stands} with no members, {unread}"))
    } else {
        (Reason::Lagging, format!("{stands}, {unread}"))
    };
    Some(Backlog { step, partition: index, committed, offsets, reason, detail })
}
