//! Which rows are shown. Everything is still read, so no verdict or total depends on it.

use super::entry::{Head, Record};

/// Each range includes its start and not its end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub from_offset: Option<i64>,
    pub to_offset: Option<i64>,
    pub from_ms: Option<i64>,
    pub to_ms: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub producer_id: Option<i64>,
    pub transactional_id: Option<String>,
}

impl Filter {
    /// Whether it takes more than the producer to decide.
    pub(super) fn looks_at_records(&self) -> bool {
        self.key.is_some() || self.from_offset.or(self.to_offset).or(self.from_ms).or(self.to_ms).is_some()
    }

    pub(super) fn may_pass(&self, head: &Head) -> bool {
        within(head.last, self.from_offset, None)
            && within(head.first, None, self.to_offset)
            && self.producer_id.is_none_or(|id| id == head.producer_id)
    }

    pub(super) fn passes(&self, record: &Record<'_>) -> bool {
        within(record.offset, self.from_offset, self.to_offset)
            && within(record.timestamp, self.from_ms, self.to_ms)
            && self.key.as_deref().is_none_or(|key| record.key == Some(key))
    }

    pub(super) fn passes_marker(&self, head: &Head) -> bool {
        self.passes(&Record { offset: head.first, timestamp: head.max_ms, key: None, value: None, headers: None })
    }

    pub(super) fn passes_producer(&self, producer_id: i64, transactional_id: Option<&str>) -> bool {
        self.producer_id.is_none_or(|id| id == producer_id)
            && self.transactional_id.as_deref().is_none_or(|id| transactional_id == Some(id))
    }
}

fn within(value: i64, from: Option<i64>, to: Option<i64>) -> bool {
    from.is_none_or(|from| value >= from) && to.is_none_or(|to| value < to)
}
