//! The next record that a consumer would get.

use std::ops::Range;

use futures_util::{StreamExt, stream};
use hopline_wire::{AbortList, BatchError, Scratch, batches};

use super::fetch::{Fetched, Isolation};
use super::metadata::{Partition, topic_name};
use super::{Brokers, Fault};
use crate::Span;

const AT_ONCE: usize = 16;
const FETCH_BYTES: usize = 1 << 20;
/// Of markers and aborted records, for one question.
const FETCHES_MAX: usize = 256;

impl Brokers {
    /// For each span and offset, the first record from there on that is no marker and not aborted, below the stable
    /// offset. Only a `read_uncommitted` consumer gets past that offset, and for such a one all data counts.
    pub async fn next_records(&self, places: &[(&Span, i64)]) -> Vec<Result<Option<i64>, Fault>> {
        stream::iter(places).map(|(span, offset)| self.next_record(span, *offset)).buffered(AT_ONCE).collect().await
    }

    async fn next_record(&self, span: &Span, offset: i64) -> Result<Option<i64>, Fault> {
        let (isolation, end) =
            if offset > span.stable { (Isolation::Uncommitted, span.end) } else { (Isolation::Committed, span.stable) };
        let partition = Partition::new(&topic_name(&span.topic), span.partition);
        let mut rest = offset.max(span.log_start)..end;
        for round in 0..FETCHES_MAX {
            if rest.is_empty() {
                return Ok(None);
            }
            // Most often the very first batch tells.
            let bytes = if round == 0 { 1 } else { FETCH_BYTES };
            let Some(fetched) = self.fetch_from(&partition, isolation, rest.start, bytes).await? else {
                return Ok(None);
            };
            if let Some(found) = first_record(fetched, &mut rest) {
                return Ok(Some(found));
            }
        }
        Err(Fault::TooMuchAborted)
    }
}

/// Moves `rest` past the batches that hold none. A batch that cannot be read counts as one, since it stops a consumer.
fn first_record(Fetched { records, aborted, .. }: Fetched, rest: &mut Range<i64>) -> Option<i64> {
    let (mut aborts, mut scratch) = (AbortList::new(aborted), Scratch::new());
    for batch in batches(&records) {
        let batch = match batch {
            Ok(batch) => batch,
            Err(BatchError::CutOff { .. }) => break,
            Err(_) => return Some(rest.start),
        };
        if !(aborts.is_aborted(&batch) || batch.is_control()) {
            let Ok(records) = batch.records(&mut scratch) else { return Some(rest.start) };
            let mut offsets = records.map(|record| record.map_or(rest.start, |record| record.offset));
            if let Some(found) = offsets.find(|offset| rest.contains(offset)) {
                return Some(found);
            }
        }
        rest.start = rest.start.max(batch.last_offset() + 1);
    }
    None
}
