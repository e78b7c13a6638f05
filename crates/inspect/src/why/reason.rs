//! From two looks at one group's place on one partition, the first reason that fits.

use hopline_cluster::{GroupKind, Span, Standing, TopicPartition};

use super::{Verdict, judge};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    HangingTransaction,
    CoordinatorStuck,
    OpenTransaction,
    PendingOffsetCommit,
    Rebalancing,
    NoConsumer,
    Unknown,
    Lagging,
    CaughtUp,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Reason::HangingTransaction => "hanging-transaction",
            Reason::CoordinatorStuck => "coordinator-stuck",
            Reason::OpenTransaction => "open-transaction",
            Reason::PendingOffsetCommit => "pending-offset-commit",
            Reason::Rebalancing => "rebalancing",
            Reason::NoConsumer => "no-consumer",
            Reason::Unknown => "unknown",
            Reason::Lagging => "lagging",
            Reason::CaughtUp => "caught-up",
        }
    }
}

/// One look at a group's place on a partition. The group was asked before the partition.
#[derive(Clone, Debug)]
pub struct Place {
    pub kind: GroupKind,
    pub has_members: bool,
    pub is_rebalancing: bool,
    pub holder: Holder,
    pub committed: Option<i64>,
    pub span: Span,
    /// The transactions that are open here, oldest first, or why they cannot be listed.
    pub open: Result<Vec<Standing>, String>,
    /// If the group's next offset waits in a transaction: those open on its part of `__consumer_offsets`.
    pub pending: Option<Result<Vec<Standing>, String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    Member(String),
    Nobody,
    Untold,
}

/// A transaction that stood at both looks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Culprit {
    pub standing: Standing,
    pub verdict: Verdict,
}

/// One group on one partition.
#[derive(Clone, Debug)]
pub struct Finding {
    pub group: String,
    pub partition: TopicPartition,
    pub reason: Reason,
    /// The second look, or why a look failed.
    pub(super) place: Result<Place, String>,
    /// The first record that the group has yet to get.
    pub next: Option<i64>,
    /// Whether the committed offset differed between the looks.
    pub moved: bool,
    pub culprit: Option<Culprit>,
}

impl Finding {
    pub(super) fn unread(group: &str, partition: &TopicPartition, why: String) -> Finding {
        let (group, partition) = (group.to_owned(), partition.clone());
        Finding { group, partition, reason: Reason::Unknown, place: Err(why), next: None, moved: false, culprit: None }
    }

    /// `next` is by the second look.
    pub(super) fn new(group: &str, first: &Place, second: Place, next: Option<i64>) -> Finding {
        let (reason, culprit) = decide(first, &second, next);
        let partition = (second.span.topic.clone(), second.span.partition);
        let moved = first.committed != second.committed;
        Finding { group: group.to_owned(), partition, reason, place: Ok(second), next, moved, culprit }
    }

    /// Not read, or held by a transaction of which too little could be seen.
    pub fn is_incomplete(&self) -> bool {
        let Ok(place) = &self.place else { return true };
        match (&self.culprit, self.reason) {
            (Some(culprit), _) => matches!(culprit.verdict, Verdict::Unproven(_)),
            (None, Reason::PendingOffsetCommit) => matches!(place.pending, Some(Err(_))),
            (None, reason) => reason == Reason::OpenTransaction,
        }
    }

    /// Whether the end of `hanging` leaves no transaction in its way.
    pub fn is_held_only_by(&self, hanging: &Standing) -> bool {
        let lists = self.place.iter().flat_map(|place| place.pending.iter().chain([&place.open]));
        self.hanging() == Some(hanging) && lists.flatten().flatten().all(|open| open == hanging)
    }

    /// Whether time for one more commit or rebalance could clear it.
    pub(super) fn may_pass(&self) -> bool {
        use Reason::*;
        self.place.is_ok() && !self.is_fine() && matches!(self.reason, Lagging | Unknown | NoConsumer | Rebalancing)
    }

    pub fn is_fine(&self) -> bool {
        self.reason == Reason::CaughtUp || self.reason == Reason::Lagging && self.moved
    }

    pub fn committed(&self) -> Option<i64> {
        self.place.as_ref().ok()?.committed
    }

    pub fn span(&self) -> Option<&Span> {
        self.place.as_ref().ok().map(|place| &place.span)
    }

    pub fn member(&self) -> Option<&str> {
        match &self.place.as_ref().ok()?.holder {
            Holder::Member(member) => Some(member),
            _ => None,
        }
    }

    pub fn hanging(&self) -> Option<&Standing> {
        self.culprit.as_ref().filter(|culprit| culprit.verdict == Verdict::Hanging).map(|culprit| &culprit.standing)
    }
}

fn decide(first: &Place, second: &Place, next: Option<i64>) -> (Reason, Option<Culprit>) {
    let (span, moved) = (&second.span, first.committed != second.committed);
    if second.committed.is_some_and(|offset| offset > span.end) {
        return (Reason::Unknown, None);
    }
    // A group beyond the stable offset reads uncommitted records, and no transaction holds it.
    let reads_uncommitted = second.committed.is_some_and(|offset| offset > span.stable);
    let Some(next) = next else {
        let is_held = !reads_uncommitted && first.span.stable == span.stable && span.stable < first.span.end;
        let holds = |standing: &Standing| standing.first_offset <= span.stable;
        return match (&first.open, &second.open) {
            _ if !is_held => (Reason::CaughtUp, None),
            // The leader has the marker, and the stable offset waits for the other replicas to have it too.
            (Ok(before), Ok(after)) if !before.iter().chain(after).any(holds) => (Reason::CoordinatorStuck, None),
            (Ok(before), Ok(after)) => match lasting(before, after).find(|culprit| holds(&culprit.standing)) {
                Some(culprit) => (blame(&culprit.verdict), Some(culprit)),
                None => (Reason::CaughtUp, None),
            },
            // A stable offset that stands still shows one transaction as well, though not whose.
            _ => (Reason::OpenTransaction, None),
        };
    };

    match (&first.pending, &second.pending) {
        _ if moved => {}
        (Some(Ok(before)), Some(Ok(after))) => {
            // Other groups share that partition, so of several only one that hangs is worth naming.
            let mut suspects: Vec<Culprit> = lasting(before, after).collect();
            if !suspects.is_empty() {
                let hanging = suspects.iter().position(|suspect| suspect.verdict == Verdict::Hanging);
                let named = hanging.or((suspects.len() == 1).then_some(0));
                return (Reason::PendingOffsetCommit, named.map(|index| suspects.swap_remove(index)));
            }
        }
        (Some(_), Some(_)) => return (Reason::PendingOffsetCommit, None),
        _ => {}
    }

    // On the newer protocols, members read on while other partitions change hands.
    if second.is_rebalancing && (second.kind == GroupKind::Classic || !moved) {
        return (Reason::Rebalancing, None);
    }
    // An offset that moves with no member at either look is committed by a client that assigns its own partitions.
    let is_unheld = |place: &Place| !place.has_members || place.holder == Holder::Nobody;
    let reason = if second.kind != GroupKind::Simple && is_unheld(second) && !(moved && is_unheld(first)) {
        Reason::NoConsumer
    } else if !moved && next >= if reads_uncommitted { first.span.end } else { first.span.stable } {
        // It has had no time for what came after the first look.
        Reason::CaughtUp
    } else if second.committed.is_none() {
        Reason::Unknown
    } else {
        Reason::Lagging
    };
    (reason, None)
}

fn lasting<'s>(before: &'s [Standing], after: &'s [Standing]) -> impl Iterator<Item = Culprit> + 's {
    after.iter().filter_map(|standing| {
        let verdict = before.iter().find_map(|earlier| judge(earlier, standing))?;
        Some(Culprit { standing: standing.clone(), verdict })
    })
}

fn blame(verdict: &Verdict) -> Reason {
    match verdict {
        Verdict::Hanging => Reason::HangingTransaction,
        Verdict::CoordinatorStuck => Reason::CoordinatorStuck,
        Verdict::Live | Verdict::Unproven(_) => Reason::OpenTransaction,
    }
}
