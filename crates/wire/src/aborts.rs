//! Which batches of a fetch a `read_committed` reader passes over.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::BatchHeader;

/// The aborted transactions that came with one fetch of one partition.
#[derive(Debug)]
pub struct AbortList {
    /// Those not yet reached; the next is last.
    ahead: Vec<(i64, i64)>,
    aborting: HashSet<i64>,
}

impl AbortList {
    /// Takes the producer id and the first offset of each.
    pub fn new(mut ahead: Vec<(i64, i64)>) -> Self {
        ahead.sort_unstable_by_key(|&(_, first_offset)| Reverse(first_offset));
        Self { ahead, aborting: HashSet::new() }
    }

    /// Must see every batch of the fetch, in order. A marker is never aborted.
    pub fn is_aborted(&mut self, batch: &BatchHeader) -> bool {
        while let Some((id, _)) = self.ahead.pop_if(|(_, first)| *first <= batch.last_offset()) {
            self.aborting.insert(id);
        }
        if batch.is_control() {
            // The producer's next marker is the abort, even if compaction has emptied it.
            self.aborting.remove(&batch.producer_id());
        }
        batch.is_transactional() && self.aborting.contains(&batch.producer_id())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BatchBuilder;

    #[test]
    fn a_marker_that_compaction_emptied_ends_the_abort() {
        let data = |offset, id| BatchBuilder::new(offset).transactional(id, 0).push(0, None, None, &[]).build();
        let log = [data(0, 7), data(1, 8), BatchBuilder::new(2).control(7, 0).build(), data(3, 7)];
        let mut aborts = AbortList::new(vec![(7, 0)]);
        assert_eq!(
            log.map(|batch| aborts.is_aborted(&BatchHeader::parse(&batch).unwrap())),
            [true, false, false, false]
        );
    }
}
