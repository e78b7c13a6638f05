//! The records of one batch, borrowed from its buffer or from the scratch buffer.

use crate::varint::{take, take_nullable};
use crate::{BatchError, BatchHeader};

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset: i64,
    /// Epoch milliseconds: the broker's under `LogAppendTime`, else the producer's. -1 is none.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Whole headers, and nothing else.
    headers: &'a [u8],
}

impl<'a> Record<'a> {
    /// Takes one off the front of a batch's decompressed payload, just as it is stored: its offset counts from the
    /// batch's, and its timestamp is the producer's. `None` if its lengths do not add up.
    #[inline(always)]
    pub fn take(bytes: &mut &'a [u8], base_timestamp: i64) -> Option<Self> {
        let (_attributes, mut fields) = take_nullable(bytes)??.split_first()?;
        let timestamp = base_timestamp.wrapping_add(take(&mut fields)?);
        let offset = take(&mut fields)?;
        let key = take_nullable(&mut fields)?;
        let value = take_nullable(&mut fields)?;
        let header_count = u32::try_from(take(&mut fields)?).ok()?;
        let mut headers = Headers(fields);
        for _ in 0..header_count {
            headers.next()?;
        }
        headers.0.is_empty().then_some(Record { offset, timestamp, key, value, headers: fields })
    }

    /// Names and values in the order written, repeats included.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        Headers(self.headers)
    }
}

/// See [`Record::headers`].
#[derive(Clone, Debug)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        Some((take_nullable(&mut self.0)??, take_nullable(&mut self.0)?))
    }
}

/// Records in rising order of offset, all within their batch's range. An error ends iteration.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    batch: &'a BatchHeader,
    bytes: &'a [u8],
    remaining: u32,
    previous_offset: i64,
}

impl<'a> Records<'a> {
    #[inline]
    pub(crate) fn new(batch: &'a BatchHeader, bytes: &'a [u8]) -> Self {
        Self { batch, bytes, remaining: batch.record_count(), previous_offset: batch.base_offset() - 1 }
    }

    #[inline]
    fn take_record(&mut self) -> Option<Record<'a>> {
        let record = Record::take(&mut self.bytes, self.batch.base_timestamp)?;
        let offset = self.batch.base_offset().checked_add(record.offset)?;
        let timestamp = if self.batch.is_log_append_time() { self.batch.max_timestamp() } else { record.timestamp };
        Some(Record { offset, timestamp, ..record })
    }

    #[inline]
    fn fail(&mut self, reason: &'static str) -> Option<Result<Record<'a>, BatchError>> {
        (self.bytes, self.remaining) = (&[], 0);
        Some(Err(BatchError::Record(reason)))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match (self.remaining, self.bytes.is_empty()) {
            (0, true) => return None,
            (0, false) => return self.fail("it comes after the last that the header counts"),
            (_, true) => return self.fail("the header counts it, but it is missing"),
            (_, false) => self.remaining -= 1,
        }
        let Some(record) = self.take_record() else {
            return self.fail("its lengths do not add up");
        };
        if record.offset <= self.previous_offset || record.offset > self.batch.last_offset() {
            return self.fail("its offset is out of order or outside the batch");
        }
        self.previous_offset = record.offset;
        Some(Ok(record))
    }
}
