//! Frames in pieces, for vectored writes: the records stay where they were read.
//!
//! `kafka-protocol` copies whatever it encodes. So a message is encoded with a one-byte stand-in for each large
//! record set, and then again with another. The two frames differ just where the records belong.

use std::mem::replace;

use bytes::Bytes;
use kafka_protocol::messages::{FetchRequest, FetchResponse, ProduceRequest, RequestHeader};
use kafka_protocol::protocol::HeaderVersion;

use crate::frame::{checked_size, encode};
use crate::{WireError, encode_response, varint};

/// Less than this is cheaper to copy.
const PIECE_BYTES_MIN: usize = 4096;

/// The pieces of a frame that holds this answer, without its size.
pub fn fetch_response_parts(response: FetchResponse, version: i16, id: i32) -> Result<Vec<Bytes>, WireError> {
    fn records(response: &mut FetchResponse) -> Vec<&mut Bytes> {
        let partitions = response.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
        partitions.filter_map(|partition| partition.records.as_mut()).collect()
    }
    let is_flexible = FetchResponse::header_version(version) == 1;
    splice(response, records, is_flexible, |response| encode_response::<FetchRequest>(response, version, id))
}

/// The pieces of a frame that holds this request, in the version that `header` names, without its size.
pub fn produce_request_parts(header: &RequestHeader, request: ProduceRequest) -> Result<Vec<Bytes>, WireError> {
    fn records(request: &mut ProduceRequest) -> Vec<&mut Bytes> {
        let partitions = request.topic_data.iter_mut().flat_map(|topic| &mut topic.partition_data);
        partitions.filter_map(|partition| partition.records.as_mut()).collect()
    }
    let (key, version) = (header.request_api_key, header.request_api_version);
    let header_version = ProduceRequest::header_version(version);
    splice(request, records, header_version == 2, |request| encode(key, (header, header_version), (request, version)))
}

fn splice<M>(
    mut message: M,
    records: fn(&mut M) -> Vec<&mut Bytes>,
    is_flexible: bool,
    encode: impl Fn(&M) -> Result<Bytes, WireError>,
) -> Result<Vec<Bytes>, WireError> {
    let large = records(&mut message).into_iter().enumerate().filter(|(_, set)| set.len() >= PIECE_BYTES_MIN);
    let large = Vec::from_iter(large.map(|(place, set)| (place, replace(set, Bytes::from_static(b"a")))));
    let frame = encode(&message)?;
    if large.is_empty() {
        return Ok(vec![frame.slice(4..)]);
    }
    let mut sets = records(&mut message);
    large.iter().for_each(|(place, _)| *sets[*place] = Bytes::from_static(b"b"));
    let other = encode(&message)?;

    let stand_ins = (0..frame.len()).filter(|at| frame[*at] != other[*at]);
    let (mut parts, mut from) = (Vec::with_capacity(2 * large.len() + 1), 4);
    for (at, (_, set)) in stand_ins.zip(large) {
        let mut before = frame[from..at - if is_flexible { 1 } else { 4 }].to_vec();
        match is_flexible {
            true => varint::put_unsigned(&mut before, set.len() as u64 + 1),
            false => before.extend((set.len() as u32).to_be_bytes()),
        }
        parts.extend([before.into(), set]);
        from = at + 1;
    }
    parts.extend((from < frame.len()).then(|| frame.slice(from..)));
    checked_size(parts.iter().map(Bytes::len).sum::<usize>() as i64)?;
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};

    use super::*;
    use crate::encode_request;

    fn sets() -> [Option<Bytes>; 6] {
        [Some(20_000), None, Some(0), Some(1), Some(4096), Some(3 << 20)].map(|size| Some(vec![b'a'; size?].into()))
    }

    #[track_caller]
    fn check(parts: &[Bytes], whole: &[u8], sets: &[Option<Bytes>]) {
        assert!(parts.concat() == whole[4..], "the pieces make the frame");
        let is_shared = |set: &&Bytes| parts.iter().any(|part| part.as_ptr() == set.as_ptr());
        assert_eq!(Vec::from_iter(sets.iter().flatten().filter(is_shared).map(Bytes::len)), [20_000, 4096, 3 << 20]);
    }

    #[test]
    fn a_fetch_response_is_the_same_in_pieces_and_its_records_are_not_copied() {
        let sets = sets();
        let data = |set: &Option<Bytes>| {
            PartitionData::default().with_records(set.clone()).with_unknown_tagged_field(9, Bytes::from("ab"))
        };
        let topic = FetchableTopicResponse::default().with_partitions(sets.iter().map(data).collect());
        let response = FetchResponse::default().with_responses(vec![topic.clone(), topic]);
        for version in 4..=18 {
            let whole = encode_response::<FetchRequest>(&response, version, 7).unwrap();
            check(&fetch_response_parts(response.clone(), version, 7).unwrap(), &whole, &sets);
        }
    }

    #[test]
    fn so_is_a_produce_request() {
        let sets = sets();
        let partitions = sets.iter().map(|set| PartitionProduceData::default().with_records(set.clone()));
        let topic = TopicProduceData::default().with_partition_data(partitions.collect());
        let request = ProduceRequest::default().with_topic_data(vec![topic]);
        for version in 3..=13 {
            let header = RequestHeader::default().with_request_api_version(version).with_correlation_id(7);
            let parts = produce_request_parts(&header.with_client_id(Some("me".into())), request.clone()).unwrap();
            check(&parts, &encode_request(&request, version, 7, "me").unwrap(), &sets);
        }
    }
}
