//! The framing, for clients and servers: a four-byte size, a header, then the message.

use std::any::type_name;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use crate::schema::{self, Key};
use crate::{BATCH_BYTES_MAX, DECODED_BYTES_MAX, WireError, walk};

/// The largest frame that is read or written: the largest batch, and room for what surrounds it.
pub const FRAME_BYTES_MAX: usize = BATCH_BYTES_MAX + (16 << 20);

/// A whole request frame, size included.
pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &str,
) -> Result<Bytes, WireError> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(StrBytes::from_string(client_id.to_owned())));
    encode(R::KEY, (&header, R::header_version(version)), (request, version))
}

/// A whole frame, size included, with the answer to a request `R`.
pub fn encode_response<R: Request>(
    response: &R::Response,
    version: i16,
    correlation_id: i32,
) -> Result<Bytes, WireError> {
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    encode(R::KEY, (&header, R::Response::header_version(version)), (response, version))
}

pub(crate) fn encode(
    key: i16,
    (header, header_version): (&impl Encodable, i16),
    (body, version): (&impl Encodable, i16),
) -> Result<Bytes, WireError> {
    let mut frame = BytesMut::new();
    frame.put_u32(0);
    header
        .encode(&mut frame, header_version)
        .and_then(|()| body.encode(&mut frame, version))
        .map_err(|error| WireError::Encode { key, version, reason: error.to_string() })?;
    let size = checked_size(frame.len() as i64 - 4)? as u32;
    frame[..4].copy_from_slice(&size.to_be_bytes());
    Ok(frame.freeze())
}

/// How many bytes follow a frame's first four.
pub fn frame_size(prefix: [u8; 4]) -> Result<usize, WireError> {
    checked_size(i32::from_be_bytes(prefix).into())
}

pub(crate) fn checked_size(size: i64) -> Result<usize, WireError> {
    match usize::try_from(size) {
        Ok(size @ 4..=FRAME_BYTES_MAX) => Ok(size),
        _ => Err(WireError::FrameSize(size)),
    }
}

/// The correlation id and body of the answer to a request `R`. `frame` is what follows the size.
pub fn split_response<R: Request>(mut frame: Bytes, version: i16) -> Result<(i32, Bytes), WireError> {
    let version = R::Response::header_version(version);
    let header: ResponseHeader = decode(Key::ResponseHeader, &mut frame, version, DECODED_BYTES_MAX)?;
    Ok((header.correlation_id, frame))
}

/// Decodes the body of the answer to a request `R`, as in `decode_response::<FetchRequest>(..)`.
///
/// Every count in it is checked first, so a false one is an error, and takes no memory.
pub fn decode_response<R: Request>(mut body: Bytes, version: i16) -> Result<R::Response, WireError> {
    decode(Key::Response(R::KEY), &mut body, version, DECODED_BYTES_MAX)
}

/// A request as it arrived, without its size. What every version's header begins with can be read at once.
#[derive(Clone, Debug)]
pub struct RequestFrame(Bytes);

impl RequestFrame {
    pub fn new(frame: Bytes) -> Result<Self, WireError> {
        if frame.len() < 8 {
            let reason = "it ends too soon".to_owned();
            return Err(WireError::Malformed { message: "RequestHeader", version: 1, reason });
        }
        Ok(Self(frame))
    }

    pub fn api_key(&self) -> i16 {
        (&self.0[..]).get_i16()
    }

    pub fn version(&self) -> i16 {
        (&self.0[2..]).get_i16()
    }

    pub fn correlation_id(&self) -> i32 {
        (&self.0[4..]).get_i32()
    }

    /// Every count is checked first, so a false one is an error, and takes no memory.
    pub fn decode<R: Request>(&self) -> Result<(RequestHeader, R), WireError> {
        self.decode_within(DECODED_BYTES_MAX)
    }

    /// As [`Self::decode`], with a lower limit on the memory that the result may take.
    pub fn decode_within<R: Request>(&self, bytes_max: usize) -> Result<(RequestHeader, R), WireError> {
        let (mut bytes, version) = (self.0.clone(), self.version());
        let header = decode(Key::RequestHeader, &mut bytes, R::header_version(version), bytes_max)?;
        Ok((header, decode(Key::Request(R::KEY), &mut bytes, version, bytes_max)?))
    }
}

fn decode<M: Decodable>(key: Key, bytes: &mut Bytes, version: i16, bytes_max: usize) -> Result<M, WireError> {
    let schema = schema::message(key).ok_or(WireError::Version { message: type_name::<M>(), version })?;
    let size = walk::check_within(schema, version, bytes, bytes_max)?;
    M::decode(&mut bytes.split_to(size), version).map_err(|error| WireError::Malformed {
        message: schema.name,
        version,
        reason: error.to_string(),
    })
}
