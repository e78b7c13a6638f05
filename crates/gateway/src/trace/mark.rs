//! Finds the traced records that an application will get out of a Fetch. It has no socket or clock.

use bytes::Bytes;
use hopline_isotope::format::{FetchMarkers, TraceHeaders};
use hopline_wire::{AbortList, Batch, HeaderList, RawRecord, batches};

use super::unpack::Unpacker;

/// What a client was sent of one partition.
pub struct Fetched {
    pub topic: String,
    pub partition: i32,
    /// The first batch may begin before it.
    pub fetch_offset: i64,
    pub records: Bytes,
    /// The producer id and first offset of each transaction that the client skips: none under `read_uncommitted`.
    pub aborted: Vec<(i64, i64)>,
}

impl Fetched {
    /// Gives `emit` the headers of each marker. Returns how many records could not be read.
    pub fn mark(mut self, service: &str, unpacker: &mut Unpacker, mut emit: impl FnMut(&HeaderList)) -> u64 {
        let mut aborts = AbortList::new(std::mem::take(&mut self.aborted));
        let mut markers = FetchMarkers::new(service, &self.topic, self.partition);
        let mut unreadable = 0;
        // The last batch may be cut off, and is then fetched again.
        for batch in batches(&self.records).flatten() {
            if aborts.is_aborted(&batch) || batch.is_control() || batch.record_count() == 0 {
                continue;
            }
            if self.mark_batch(&batch, &mut markers, unpacker, &mut emit).is_none() {
                unreadable += u64::from(batch.record_count());
            }
        }
        unreadable
    }

    fn mark_batch(
        &self,
        batch: &Batch<'_>,
        markers: &mut FetchMarkers<'_>,
        unpacker: &mut Unpacker,
        emit: &mut impl FnMut(&HeaderList),
    ) -> Option<()> {
        let mut payload = unpacker.payload(batch)?;
        let mut list = HeaderList::default();
        while !payload.is_empty() {
            let record = RawRecord::take(&mut payload, batch)?.record;
            let offset = batch.base_offset().checked_add(record.offset)?;
            let headers: TraceHeaders<'_> = record.headers().collect();
            list.clear();
            let put = |name: &str, value: &[u8]| list.push(name.as_bytes(), Some(value));
            if offset >= self.fetch_offset && markers.mark(&headers, offset, put) {
                emit(&list);
            }
        }
        Some(())
    }
}
