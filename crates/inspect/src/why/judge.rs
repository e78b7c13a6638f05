//! Whether an open transaction will end by itself.

use hopline_cluster::{Standing, Transaction};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its coordinator will send a marker here: when the producer ends it, or at its timeout.
    Live,
    /// Its outcome was fixed at both looks, and the marker has not come.
    CoordinatorStuck,
    /// No coordinator will ever end it.
    Hanging,
    /// It may be live or hanging, and this is why that cannot be told.
    Unproven(String),
}

/// Judges a transaction by two looks, some time apart. `None` unless both saw the same one.
pub fn judge(first: &Standing, second: &Standing) -> Option<Verdict> {
    if !first.is_same(second) {
        return None;
    }
    Some(match (at_one_look(first), at_one_look(second)) {
        (Verdict::CoordinatorStuck, Verdict::CoordinatorStuck) if ending(first) == ending(second) => {
            Verdict::CoordinatorStuck
        }
        (_, Verdict::Live | Verdict::CoordinatorStuck) => Verdict::Live,
        (Verdict::Hanging, Verdict::Hanging) => Verdict::Hanging,
        (_, Verdict::Unproven(doubt)) | (Verdict::Unproven(doubt), _) => Verdict::Unproven(doubt),
        (_, Verdict::Hanging) => Verdict::Unproven("its coordinator has only just let go of it; run again".into()),
    })
}

fn at_one_look(standing: &Standing) -> Verdict {
    // The partition's epoch came from a coordinator, so one with a lower epoch is out of date. The partition was asked
    // last, though, and a later transaction of the same producer may have written to it since.
    if standing.owner.as_ref().is_some_and(|owner| owner.producer_epoch < standing.producer.epoch) {
        return Verdict::Unproven("its coordinator knows only an older epoch of the producer; run again".into());
    }
    match (standing.claimant(), &standing.doubt) {
        // A marker ends whatever its producer has open, so a claim under a later epoch ends this too.
        (Some(owner), _) if is_ending(owner) => Verdict::CoordinatorStuck,
        (Some(_), _) => Verdict::Live,
        (None, Some(doubt)) => Verdict::Unproven(doubt.clone()),
        (None, None) => Verdict::Hanging,
    }
}

fn is_ending(owner: &Transaction) -> bool {
    owner.state.starts_with("Prepare")
}

fn ending(standing: &Standing) -> Option<(i32, Option<i64>)> {
    standing.owner.as_ref().map(|owner| (owner.producer_epoch, owner.start_ms))
}
