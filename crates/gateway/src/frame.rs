//! A client's request, and the frames that are made from it.

use bytes::Bytes;
use hopline_cluster::raw;
pub use hopline_runtime::frames::Frame;
use hopline_wire::{RequestFrame, decode_response, encode_request, encode_response, split_response};
use kafka_protocol::messages::RequestHeader;
use kafka_protocol::protocol::Request as Api;

use crate::error::Refusal;

/// What a request may take once decoded, beside its records. A Fetch of 100,000 partitions takes a quarter of it.
const DECODED_BYTES_MAX: usize = 32 << 20;

/// Any slice of a large one holds on to its share of the memory budget, so what is kept must be copied.
pub struct Request {
    /// Without its size.
    pub frame: Bytes,
    pub key: i16,
    pub version: i16,
    pub correlation_id: i32,
}

impl Request {
    pub fn new(frame: Bytes) -> Result<Request, Refusal> {
        let start = RequestFrame::new(frame.clone())?;
        Ok(Request { frame, key: start.api_key(), version: start.version(), correlation_id: start.correlation_id() })
    }

    pub fn decode<R: Api>(&self) -> Result<(RequestHeader, R), Refusal> {
        Ok(RequestFrame::new(self.frame.clone())?.decode_within(DECODED_BYTES_MAX)?)
    }

    /// For a broker, as it came.
    pub fn whole(&self) -> raw::Frame {
        raw::Frame::bare(self.frame.clone())
    }

    /// Decodes a broker's answer, which has no size before it.
    pub fn read<R: Api>(&self, answer: Bytes) -> Result<R::Response, Refusal> {
        read::<R>(answer, self.version)
    }

    pub fn answer<R: Api>(&self, response: &R::Response) -> Result<Frame, Refusal> {
        Ok(encode_response::<R>(response, self.version, self.correlation_id)?.into())
    }
}

pub fn read<R: Api>(answer: Bytes, version: i16) -> Result<R::Response, Refusal> {
    Ok(decode_response::<R>(split_response::<R>(answer, version)?.1, version)?)
}

/// A broker's answer, which has no size before it, under the client's correlation id.
pub fn relayed(correlation_id: i32, answer: Bytes) -> Frame {
    Frame::parts(vec![Bytes::copy_from_slice(&correlation_id.to_be_bytes()), answer.slice(answer.len().min(4)..)])
}

/// A request for a broker in the client's version, and under its client id.
pub fn upstream<R: Api>(header: &RequestHeader, request: &R) -> Result<raw::Frame, Refusal> {
    let client_id = header.client_id.as_deref().unwrap_or_default();
    Ok(raw::Frame::sized(encode_request(request, header.request_api_version, header.correlation_id, client_id)?))
}
