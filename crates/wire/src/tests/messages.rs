//! The walk and `kafka-protocol` must agree on where every field lies.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, Request};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::mutate;
use crate::schema::{self, Field, Key, Kind};
use crate::{FRAME_BYTES_MAX, WireError, decode_response, encode_request, frame_size, split_response, varint, walk};

/// Decodes, and gives the bytes used and the message encoded again.
type Recode = fn(&[u8], i16) -> Option<(usize, Vec<u8>)>;

fn recode<M: Decodable + Encodable>(bytes: &[u8], version: i16) -> Option<(usize, Vec<u8>)> {
    let mut rest = Bytes::copy_from_slice(bytes);
    let mut again = Vec::new();
    M::decode(&mut rest, version).ok()?.encode(&mut again, version).ok()?;
    Some((bytes.len() - rest.len(), again))
}

/// Each message and version that `kafka-protocol` has.
fn every_version() -> Vec<(&'static schema::Message, i16, Recode)> {
    fn versions<M>(key: Key) -> Vec<(&'static schema::Message, i16, Recode)>
    where
        M: Decodable + Encodable + kafka_protocol::protocol::Message,
    {
        let message = schema::message(key).unwrap_or_else(|| panic!("no {key:?} in the table"));
        (M::VERSIONS.min..=M::VERSIONS.max).map(|version| (message, version, recode::<M> as Recode)).collect()
    }
    macro_rules! apis {
        ($($request:ident)*) => {
            vec![$([
                versions::<$request>(Key::Request($request::KEY)),
                versions::<<$request as Request>::Response>(Key::Response($request::KEY)),
            ]),*]
        };
    }
    let mut apis = apis! {
        ProduceRequest FetchRequest ListOffsetsRequest MetadataRequest OffsetCommitRequest
        OffsetFetchRequest FindCoordinatorRequest JoinGroupRequest HeartbeatRequest
        LeaveGroupRequest SyncGroupRequest DescribeGroupsRequest ListGroupsRequest
        SaslHandshakeRequest ApiVersionsRequest CreateTopicsRequest DeleteTopicsRequest
        DeleteRecordsRequest InitProducerIdRequest OffsetForLeaderEpochRequest
        AddPartitionsToTxnRequest AddOffsetsToTxnRequest EndTxnRequest WriteTxnMarkersRequest
        TxnOffsetCommitRequest DescribeAclsRequest CreateAclsRequest DeleteAclsRequest
        DescribeConfigsRequest AlterConfigsRequest AlterReplicaLogDirsRequest
        DescribeLogDirsRequest SaslAuthenticateRequest CreatePartitionsRequest
        CreateDelegationTokenRequest RenewDelegationTokenRequest ExpireDelegationTokenRequest
        DescribeDelegationTokenRequest DeleteGroupsRequest ElectLeadersRequest
        IncrementalAlterConfigsRequest AlterPartitionReassignmentsRequest
        ListPartitionReassignmentsRequest OffsetDeleteRequest DescribeClientQuotasRequest
        AlterClientQuotasRequest DescribeUserScramCredentialsRequest
        AlterUserScramCredentialsRequest VoteRequest BeginQuorumEpochRequest
        EndQuorumEpochRequest DescribeQuorumRequest AlterPartitionRequest UpdateFeaturesRequest
        EnvelopeRequest FetchSnapshotRequest DescribeClusterRequest DescribeProducersRequest
        BrokerRegistrationRequest BrokerHeartbeatRequest UnregisterBrokerRequest
        DescribeTransactionsRequest ListTransactionsRequest AllocateProducerIdsRequest
        ConsumerGroupHeartbeatRequest ConsumerGroupDescribeRequest ControllerRegistrationRequest
        GetTelemetrySubscriptionsRequest PushTelemetryRequest AssignReplicasToDirsRequest
        ListConfigResourcesRequest DescribeTopicPartitionsRequest ShareGroupHeartbeatRequest
        ShareGroupDescribeRequest ShareFetchRequest ShareAcknowledgeRequest AddRaftVoterRequest
        RemoveRaftVoterRequest UpdateRaftVoterRequest InitializeShareGroupStateRequest
        ReadShareGroupStateRequest WriteShareGroupStateRequest DeleteShareGroupStateRequest
        ReadShareGroupStateSummaryRequest DescribeShareGroupOffsetsRequest
        AlterShareGroupOffsetsRequest DeleteShareGroupOffsetsRequest
    };
    assert_eq!(apis.len(), ApiKey::iter().count());
    apis.push([versions::<RequestHeader>(Key::RequestHeader), versions::<ResponseHeader>(Key::ResponseHeader)]);
    apis.into_iter().flatten().flatten().collect()
}

/// Writes a random message by the table.
struct Generator {
    random: StdRng,
    version: i16,
    flexible: bool,
}

impl Generator {
    fn new(message: &schema::Message, version: i16, seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), version, flexible: message.flexible.contains(&version) }
    }

    fn fields(&mut self, fields: &[Field]) -> Vec<u8> {
        let (mut out, mut tagged, version) = (Vec::new(), Vec::new(), self.version);
        for field in fields.iter().filter(|field| field.versions.contains(&version)) {
            match field.tag_in(version) {
                None => out.extend(self.field(field)),
                Some(tag) if self.random.random_bool(0.7) => tagged.push((tag, self.field(field))),
                Some(_) => {}
            }
        }
        if self.flexible {
            // The first tag that the table lacks must be unknown to the decoder too.
            let known = |tag: &u32| fields.iter().any(|field| field.tag.as_ref().is_some_and(|(own, _)| own == tag));
            let unknown = (0..100).find(|tag| !known(tag)).filter(|_| self.random.random_bool(0.3));
            tagged.extend(unknown.map(|tag| (tag, vec![0xff; 3])));
            tagged.sort();
            varint::put_unsigned(&mut out, tagged.len() as u64);
            for (tag, bytes) in tagged {
                varint::put_unsigned(&mut out, tag.into());
                varint::put_unsigned(&mut out, bytes.len() as u64);
                out.extend(bytes);
            }
        }
        out
    }

    fn field(&mut self, field: &Field) -> Vec<u8> {
        let nullable = field.nullable.contains(&self.version);
        let null = nullable && self.random.random_bool(0.3);
        if field.is_array {
            let count = if null { -1 } else { self.random.random_range(0..4) };
            let mut out = self.length(field, count, 4);
            (0..count).for_each(|_| out.extend(self.value(field, false)));
            return out;
        }
        match field.kind {
            Kind::Struct(_) if null => vec![0xff],
            Kind::Struct(_) if nullable => [vec![1], self.value(field, false)].concat(),
            _ => self.value(field, null),
        }
    }

    fn value(&mut self, field: &Field, null: bool) -> Vec<u8> {
        let classic_size = match &field.kind {
            Kind::Fixed(scalar) => return (0..scalar.size()).map(|_| self.random.random()).collect(),
            Kind::Struct(fields) => return self.fields(fields),
            Kind::String => 2,
            Kind::Bytes => 4,
        };
        let length = if null { -1 } else { [0, 3, 7, 130][self.random.random_range(0..4)] };
        [self.length(field, length, classic_size), vec![b'x'; length.max(0) as usize]].concat()
    }

    fn length(&self, field: &Field, length: i64, classic_size: usize) -> Vec<u8> {
        let mut out = Vec::new();
        if self.flexible && field.flexible.contains(&self.version) {
            varint::put_unsigned(&mut out, (length + 1) as u64);
        } else {
            out.put_int(length, classic_size);
        }
        out
    }
}

#[test]
fn every_message_and_version_passes_and_is_read_alike() {
    let mut disagreements = Vec::new();
    for (message, version, recode) in every_version() {
        let agree = |seed| {
            let bytes = Generator::new(message, version, seed).fields(&message.fields);
            walk::check(message, version, &bytes) == Ok(bytes.len())
                && recode(&bytes, version).is_some_and(|(used, again)| {
                    used == bytes.len() && walk::check(message, version, &again) == Ok(again.len())
                })
        };
        if let Some(seed) = (0..12).find(|&seed| !agree(seed)) {
            disagreements.push(format!("{} v{version}, seed {seed}", message.name));
        }
    }
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}

#[test]
fn stored_messages_are_written_as_they_are_read() {
    for name in ["TransactionLogValue", "GroupMetadataValue", "OffsetCommitValue", "StreamsGroupTopologyValue"] {
        let (message, schema) = (schema::message(Key::Stored(name)).unwrap(), crate::Schema::named(name).unwrap());
        for (version, seed) in message.versions.clone().flat_map(|version| (0..40).map(move |seed| (version, seed))) {
            let mut generator = Generator::new(message, version, seed);
            let mut bytes = generator.fields(&message.fields);
            let (value, mut again) = (schema.decode(version, &bytes).unwrap(), Vec::new());
            schema.encode(version, &value, &mut again).unwrap();
            // Only tags that the table lacks are lost.
            assert!(again == bytes || generator.flexible, "{name} v{version}, seed {seed}");
            assert_eq!(schema.decode(version, &again), Ok(value), "{name} v{version}, seed {seed}");

            mutate(&mut bytes, &mut generator.random);
            assert_eq!(schema.decode(version, &bytes).is_ok(), walk::check(message, version, &bytes).is_ok());
        }
    }
}

#[test]
fn requests_and_responses_are_written_again_with_the_tags_that_the_table_lacks() {
    let schemas = (0..128).flat_map(|key| [crate::Schema::request(key), crate::Schema::response(key)]).flatten();
    for schema in schemas {
        for (version, seed) in schema.versions().flat_map(|version| (0..10).map(move |seed| (version, seed))) {
            let bytes = Generator::new(schema.0, version, seed).fields(&schema.0.fields);
            let (value, mut again) = (schema.decode_all(version, &bytes, usize::MAX).unwrap(), Vec::new());
            schema.encode(version, &value, &mut again).unwrap();
            // Any byte but 0 is true, and is written as 1.
            let is_same = again.len() == bytes.len() && again.iter().zip(&bytes).all(|(a, b)| a == b || *a == 1);
            assert!(is_same, "{} v{version}, seed {seed}", schema.name());
            schema.encode(version, &schema.blank(version, &[]), &mut again).unwrap();
        }
    }
}

/// A false count that got past the walk would end this test with the whole process.
#[test]
fn whatever_passes_after_mutation_is_read_alike() {
    let (mut passed, mut refused) = (0, 0);
    for (message, version, recode) in every_version() {
        for seed in 0..40 {
            let mut generator = Generator::new(message, version, seed);
            let mut bytes = generator.fields(&message.fields);
            bytes.push(0);
            mutate(&mut bytes, &mut generator.random);
            let Ok(size) = walk::check(message, version, &bytes) else {
                refused += 1;
                continue;
            };
            if let Some((used, _)) = recode(&bytes, version) {
                assert_eq!(used, size, "{} v{version}, seed {seed}", message.name);
                passed += 1;
            }
        }
    }
    assert!(passed > 1_000 && refused > 1_000, "{passed} and {refused}");
}

#[track_caller]
fn check_refused(key: Key, version: i16, bytes: &[u8], reason: &str) {
    let error = walk::check(schema::message(key).unwrap(), version, bytes).unwrap_err().to_string();
    assert!(error.contains(reason), "{error}");
}

#[test]
fn false_counts_are_refused() {
    let metadata = Key::Request(MetadataRequest::KEY);
    check_refused(metadata, 1, &[0x7f, 0xff, 0xff, 0xff], "2147483647 does not fit in what is left, at Topics");
    check_refused(metadata, 9, &[0xff, 0xff, 0xff, 0xff, 0x0f], "4294967294 does not fit");
    check_refused(metadata, 9, &[0x81, 0x80, 0x80, 0x80, 0x80, 0, 0, 0, 0, 0], "varint");
    assert_eq!(
        decode_response::<MetadataRequest>(Bytes::from_static(&[0x7f, 0xff, 0xff, 0xff]), 1).unwrap_err().to_string(),
        "MetadataResponse v1 is malformed: a length of 2147483647 does not fit in what is left, at Brokers (byte 4)"
    );
}

#[test]
fn a_tagged_field_cannot_hide_a_count() {
    let fetch = Key::Response(FetchRequest::KEY);
    let body = |tags: &[u8]| [&[0; 10][..], &[1], tags].concat();
    check_refused(fetch, 16, &body(&[1, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x0f]), "at NodeEndpoints");
    // The decoder would stop after the empty array, and take the rest for the second tag.
    check_refused(fetch, 16, &body(&[2, 0, 8, 1, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x0f, 9, 0]), "not of the size");
}

#[test]
fn a_tag_that_could_not_be_written_again_is_refused() {
    let body = |last_of_tag| Bytes::from(vec![0, 0, 0, 0, 1, 1, 0xff, 0xff, 0xff, 0xff, last_of_tag, 0]);
    let largest = decode_response::<FindCoordinatorRequest>(body(0x07), 4).unwrap();
    assert_eq!(crate::encode_response::<FindCoordinatorRequest>(&largest, 4, 1).unwrap().slice(9..), body(0x07));
    check_refused(Key::Response(FindCoordinatorRequest::KEY), 4, &body(0x08), "a tag of 2415919103 is above");
}

#[test]
fn true_counts_cannot_add_up_to_too_much() {
    // Four megabytes of empty topics, each with one unknown tag.
    let topics = 1_000_000;
    let mut body = Vec::new();
    varint::put_unsigned(&mut body, topics as u64 + 1);
    body.extend([1, 1, 9, 0].repeat(topics));
    body.extend([0; 4]);
    check_refused(Key::Request(MetadataRequest::KEY), 9, &body, "more than the limit");
}

#[test]
fn memory_is_not_underestimated() {
    fn estimate(api: ApiKey, path: &[&str]) -> usize {
        let mut fields = &schema::message(Key::Response(api as i16)).unwrap().fields;
        let mut bytes = 0;
        for name in path {
            let field = fields.iter().find(|field| field.name == *name).unwrap();
            let Kind::Struct(inner) = &field.kind else { panic!("{name} is no struct") };
            (fields, bytes) = (inner, field.decoded_bytes);
        }
        bytes
    }
    assert!(estimate(ApiKey::Fetch, &["Responses", "Partitions"]) >= size_of::<fetch_response::PartitionData>());
    assert!(estimate(ApiKey::Metadata, &["Topics"]) >= size_of::<metadata_response::MetadataResponseTopic>());
    assert!(
        estimate(ApiKey::ConsumerGroupDescribe, &["Groups", "Members"])
            >= size_of::<consumer_group_describe_response::Member>()
    );
}

#[test]
fn a_request_is_framed_with_its_size_and_header() {
    let frame = encode_request(&ListGroupsRequest::default(), 3, 7, "me").unwrap();
    assert_eq!(&frame[..], b"\0\0\0\x0e\0\x10\0\x03\0\0\0\x07\0\x02me\0\0");
    assert!(matches!(encode_request(&ListGroupsRequest::default(), 99, 7, "me"), Err(WireError::Encode { .. })));
}

#[test]
fn a_response_header_has_tags_except_under_api_versions() {
    let frame = Bytes::from_static(b"\0\0\0\x07\0body");
    assert_eq!(split_response::<ListGroupsRequest>(frame.clone(), 3), Ok((7, frame.slice(5..))));
    assert_eq!(split_response::<ApiVersionsRequest>(frame.clone(), 3), Ok((7, frame.slice(4..))));
    assert!(split_response::<ListGroupsRequest>(frame.slice(..3), 3).is_err());
}

#[test]
fn sizes_and_versions_outside_the_limits_are_refused() {
    assert_eq!(frame_size((FRAME_BYTES_MAX as u32).to_be_bytes()), Ok(FRAME_BYTES_MAX));
    for prefix in [*b"HTTP", [0x15, 3, 3, 0], [0xff; 4], [0; 4]] {
        assert!(matches!(frame_size(prefix), Err(WireError::FrameSize(_))));
    }
    assert!(matches!(decode_response::<FetchRequest>(Bytes::new(), 99), Err(WireError::Version { .. })));
}
