//! Requests and responses, through the bounds walk and then `kafka-protocol`.
//!
//! An input is a request frame without its size. What follows its key and version is also read as a response.

#![no_main]

use std::fmt::Debug;

use bytes::Bytes;
use hopline_fuzz::{bounded, sow};
use hopline_wire::{RequestFrame, decode_response, encode_request, encode_response, frame_size, split_response};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Message, Request};

/// What one byte may become: an element of an array, or part of an unknown tag.
const DECODED_PER_BYTE_MAX: usize = 512;

libfuzzer_sys::fuzz_target!(init: sow(APIS.iter().flat_map(|api| (api.seeds)())), |input: &[u8]| {
    let Ok(frame) = RequestFrame::new(Bytes::copy_from_slice(input)) else { return };
    if let Some(api) = APIS.iter().find(|api| api.key == frame.api_key()) {
        (api.check)(&frame, Bytes::copy_from_slice(&input[4..]));
    }
});

struct Api {
    key: i16,
    check: fn(&RequestFrame, Bytes),
    seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! apis {
    ($($request:ident)*) => { &[$(Api { key: $request::KEY, check: check::<$request>, seeds: seeds::<$request> }),*] };
}

/// Those that hopline sends or answers.
const APIS: &[Api] = apis! {
    AddOffsetsToTxnRequest AddPartitionsToTxnRequest ApiVersionsRequest ConsumerGroupDescribeRequest
    CreatePartitionsRequest CreateTopicsRequest DeleteGroupsRequest DeleteRecordsRequest DeleteTopicsRequest
    DescribeAclsRequest DescribeClusterRequest DescribeConfigsRequest DescribeGroupsRequest DescribeLogDirsRequest
    DescribeProducersRequest DescribeTransactionsRequest EndTxnRequest FetchRequest FindCoordinatorRequest
    HeartbeatRequest InitProducerIdRequest JoinGroupRequest LeaveGroupRequest ListGroupsRequest ListOffsetsRequest
    ListTransactionsRequest MetadataRequest OffsetCommitRequest OffsetDeleteRequest OffsetFetchRequest
    OffsetForLeaderEpochRequest ProduceRequest SaslAuthenticateRequest SaslHandshakeRequest SyncGroupRequest
    TxnOffsetCommitRequest WriteTxnMarkersRequest
};

/// An empty request and response in each version, with zeros after them for an array to grow into.
fn seeds<R: Request + Default>() -> Vec<Vec<u8>>
where
    R::Response: Default,
{
    let mut seeds = Vec::new();
    for version in <R as Message>::VERSIONS.min..=<R as Message>::VERSIONS.max {
        let start = [R::KEY.to_be_bytes(), version.to_be_bytes()].concat();
        seeds.extend(encode_request(&R::default(), version, 1, "id").map(|frame| frame[4..].to_vec()));
        let response = encode_response::<R>(&R::Response::default(), version, 1);
        seeds.extend(response.map(|frame| [&start, &frame[4..]].concat()));
    }
    seeds.into_iter().map(|seed| [seed, vec![0; 48]].concat()).collect()
}

fn check<R: Request + PartialEq + Debug>(request: &RequestFrame, response: Bytes)
where
    R::Response: PartialEq + Debug,
{
    let (version, bytes_max) = (request.version(), 4096 + DECODED_PER_BYTE_MAX * response.len());
    if let Ok((header, body)) = bounded(bytes_max, || request.decode::<R>()) {
        assert_eq!((header.request_api_key, header.correlation_id), (R::KEY, request.correlation_id()));
        let again = RequestFrame::new(unframe(encode_request(&body, version, 1, "id").unwrap())).unwrap();
        assert_eq!(again.decode::<R>().unwrap().1, body);
    }
    let read = |frame| split_response::<R>(frame, version).and_then(|(_, body)| decode_response::<R>(body, version));
    if let Ok(body) = bounded(bytes_max, || read(response)) {
        assert_eq!(read(unframe(encode_response::<R>(&body, version, 1).unwrap())).unwrap(), body);
    }
}

fn unframe(frame: Bytes) -> Bytes {
    assert_eq!(frame_size(*frame.first_chunk().unwrap()), Ok(frame.len() - 4));
    frame.slice(4..)
}
