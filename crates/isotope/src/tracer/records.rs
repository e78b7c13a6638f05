//! The record types of rdkafka that a tracer takes.

use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Message, OwnedHeaders, OwnedMessage, ToBytes};
use rdkafka::producer::{BaseRecord, FutureRecord};
use rdkafka::util::IntoOpaque;

use super::native;
use crate::format::{Header, STAMP_HEADERS, TraceHeaders};

/// A record about to be sent: a `FutureRecord` or a `BaseRecord`.
pub trait Outgoing: sealed::Outgoing {}

/// A consumed record: a `BorrowedMessage` or an `OwnedMessage`.
pub trait Incoming: Message + sealed::Incoming {}

mod sealed {
    use super::*;

    pub trait Outgoing {
        fn topic(&self) -> &str;
        fn key_and_payload_bytes(&self) -> usize;
        fn headers(&self) -> Option<&BorrowedHeaders>;
        fn headers_mut(&mut self) -> &mut Option<OwnedHeaders>;
    }

    pub trait Incoming {
        fn trace_headers(&self) -> TraceHeaders<'_>;
    }
}

macro_rules! outgoing {
    ($record:ident $(, $opaque:ident)?) => {
        impl<K: ToBytes + ?Sized, P: ToBytes + ?Sized $(, $opaque: IntoOpaque)?> Outgoing
            for $record<'_, K, P $(, $opaque)?> {}

        impl<K: ToBytes + ?Sized, P: ToBytes + ?Sized $(, $opaque: IntoOpaque)?> sealed::Outgoing
            for $record<'_, K, P $(, $opaque)?>
        {
            fn topic(&self) -> &str {
                self.topic
            }

            fn key_and_payload_bytes(&self) -> usize {
                self.key.map_or(0, |key| key.to_bytes().len())
                    + self.payload.map_or(0, |payload| payload.to_bytes().len())
            }

            fn headers(&self) -> Option<&BorrowedHeaders> {
                self.headers.as_ref().map(OwnedHeaders::as_borrowed)
            }

            fn headers_mut(&mut self) -> &mut Option<OwnedHeaders> {
                &mut self.headers
            }
        }
    };
}
outgoing!(FutureRecord);
outgoing!(BaseRecord, D);

impl Incoming for BorrowedMessage<'_> {}

impl sealed::Incoming for BorrowedMessage<'_> {
    fn trace_headers(&self) -> TraceHeaders<'_> {
        native::trace_headers(self.headers())
    }
}

impl Incoming for OwnedMessage {}

impl sealed::Incoming for OwnedMessage {
    fn trace_headers(&self) -> TraceHeaders<'_> {
        native::trace_headers(self.headers().map(OwnedHeaders::as_borrowed))
    }
}

/// False if the record may be over `limit` with `stamp`.
///
/// That holds for one that is over it already: the real limit may be higher, yet too low for the stamp.
pub(super) fn has_room(record: &impl Outgoing, stamp: &[Header], limit: usize) -> bool {
    // Upper bounds for the length prefixes of a header, and for all else in a batch of one record.
    const HEADER_FRAME_BYTES: usize = 10;
    const BATCH_FRAME_BYTES: usize = 128;

    let is_replaced = |name: &[u8]| STAMP_HEADERS.iter().any(|own| own.as_bytes() == name);
    let own = native::pairs(record.headers()).filter(|(name, _)| !is_replaced(name));
    let (own_count, own_bytes) = own.fold((0, record.key_and_payload_bytes()), |(count, bytes), (name, value)| {
        (count + 1, bytes + name.len() + value.map_or(0, <[u8]>::len))
    });
    let stamp_bytes: usize = stamp.iter().map(|(name, value)| name.len() + value.len()).sum();
    let frame_bytes = BATCH_FRAME_BYTES + HEADER_FRAME_BYTES * (own_count + stamp.len());
    own_bytes + stamp_bytes + frame_bytes <= limit
}
