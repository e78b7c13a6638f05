//! Two scripted brokers on loopback, for what real ones will not do on demand: be old, or corrupt.

mod groups;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::log::Log;
use crate::{Error, Settings, Source};

/// The newest version of each API, by key.
pub const KAFKA_4: &[(i16, i16)] = &[(1, 18), (2, 11), (3, 13), (9, 10), (15, 6), (16, 5), (35, 4), (61, 0), (66, 2)];
pub const KAFKA_2_4: &[(i16, i16)] = &[(1, 11), (2, 5), (3, 9), (9, 6), (15, 5), (16, 3), (35, 1)];

/// A topic of one partition.
#[derive(Default)]
pub struct Hosted {
    pub log: Log,
    pub leader: i32,
    pub fetch_error: Option<ResponseError>,
}

#[derive(Clone, Default)]
pub struct FakeGroup {
    pub coordinator: i32,
    pub types: (&'static str, &'static str),
    pub members: usize,
    pub offsets: Vec<(&'static str, i64)>,
    pub error: Option<ResponseError>,
}

#[derive(Default)]
pub struct State {
    pub versions: &'static [(i16, i16)],
    pub ports: [u16; 2],
    pub topics: BTreeMap<String, Hosted>,
    pub groups: BTreeMap<String, FakeGroup>,
    /// Topics whose names begin with this are refused.
    pub hidden: Option<&'static str>,
    /// The API key of each request so far.
    pub requests: Vec<ApiKey>,
    /// Caps a fetch, as a broker's own settings and the ends of its segments do.
    pub fetch_bytes_max: Option<usize>,
    /// Runs before each request is answered. `false` drops the connection.
    pub script: Option<fn(&mut State, ApiKey) -> bool>,
}

pub struct Fake(Arc<Mutex<State>>);

impl Fake {
    /// The logs become the topics `t0`, `t1` and so on, led by the two brokers in turn.
    pub async fn start(versions: &'static [(i16, i16)], logs: Vec<Log>) -> Self {
        let fake = Self(Arc::new(Mutex::new(State { versions, ..State::default() })));
        for (i, log) in (0..).zip(logs) {
            let hosted = Hosted { log, leader: i % 2, fetch_error: None };
            fake.state().topics.insert(format!("t{i}"), hosted);
        }
        for node in 0..2 {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            fake.state().ports[node as usize] = listener.local_addr().unwrap().port();
            let state = fake.0.clone();
            tokio::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(serve(stream, node, state.clone()));
                }
            });
        }
        fake
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub async fn source(&self) -> Source {
        let port = self.state().ports[0];
        connect(&format!("127.0.0.1:{port}")).await.unwrap()
    }
}

pub async fn connect(address: &str) -> Result<Source, Error> {
    Source::connect(&Settings::load(Some(address), None, &[], std::iter::empty())?).await
}

async fn serve(mut stream: TcpStream, node: i32, state: Arc<Mutex<State>>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    loop {
        let mut frame = vec![0; stream.read_u32().await.ok()? as usize];
        stream.read_exact(&mut frame).await.ok()?;
        let answer = state.lock().unwrap().answer(node, frame.into())?;
        stream.write_all(&answer).await.ok()?;
    }
}

fn reply<R: Request>(mut frame: Bytes, handle: impl FnOnce(R, i16) -> R::Response) -> Vec<u8> {
    let version = i16::from_be_bytes([frame[2], frame[3]]);
    let header = RequestHeader::decode(&mut frame, R::header_version(version)).unwrap();
    assert_eq!(header.client_id.as_deref(), Some("hopline-reader"));
    let response = handle(R::decode(&mut frame, version).unwrap(), version);
    let (mut body, mut framed) = (Vec::new(), Vec::new());
    let header = ResponseHeader::default().with_correlation_id(header.correlation_id);
    header.encode(&mut body, R::Response::header_version(version)).unwrap();
    response.encode(&mut body, version).unwrap();
    framed.put_u32(body.len() as u32);
    [framed, body].concat()
}

fn name(text: &str) -> TopicName {
    TopicName(text.to_owned().into())
}

fn code(error: Option<ResponseError>) -> i16 {
    error.map_or(0, |error| error.code())
}

impl State {
    pub fn count(&self, key: ApiKey) -> usize {
        self.requests.iter().filter(|&&seen| seen == key).count()
    }

    pub fn topic(&mut self, name: &str) -> &mut Hosted {
        self.topics.get_mut(name).unwrap()
    }

    fn answer(&mut self, node: i32, frame: Bytes) -> Option<Vec<u8>> {
        let key = ApiKey::try_from(i16::from_be_bytes([frame[0], frame[1]])).unwrap();
        self.requests.push(key);
        if self.script.is_some_and(|script| !script(self, key)) {
            return None;
        }
        Some(match key {
            ApiKey::ApiVersions => reply(frame, |_: ApiVersionsRequest, _| self.versions()),
            ApiKey::Metadata => reply(frame, |request, _| self.metadata(request)),
            ApiKey::ListOffsets => reply(frame, |request, _| self.list_offsets(node, request)),
            ApiKey::Fetch => reply(frame, |request, _| self.fetch(node, request)),
            ApiKey::DescribeLogDirs => reply(frame, |_: DescribeLogDirsRequest, _| Default::default()),
            ApiKey::DescribeProducers => reply(frame, |request, _| self.producers(request)),
            ApiKey::ListTransactions => reply(frame, |request, _| transactions(request)),
            ApiKey::ListGroups => reply(frame, |_: ListGroupsRequest, _| self.list_groups(node)),
            ApiKey::DescribeGroups => reply(frame, |request, _| self.describe_groups(node, request)),
            ApiKey::OffsetFetch => reply(frame, |request, v| self.group_offsets(request, v)),
            other => panic!("a reader has no business sending {other:?}"),
        })
    }

    fn versions(&self) -> ApiVersionsResponse {
        let apis = self.versions.iter().map(|&(key, newest)| {
            api_versions_response::ApiVersion::default().with_api_key(key).with_max_version(newest)
        });
        ApiVersionsResponse::default().with_api_keys(apis.collect())
    }

    fn metadata(&self, request: MetadataRequest) -> MetadataResponse {
        use metadata_response::*;
        assert!(!request.allow_auto_topic_creation);
        let brokers = (0..).zip(self.ports).map(|(node, port)| {
            MetadataResponseBroker::default()
                .with_node_id(BrokerId(node))
                .with_host("127.0.0.1".into())
                .with_port(port.into())
        });
        let names: Vec<_> = match request.topics {
            Some(topics) => topics.into_iter().flat_map(|topic| topic.name).collect(),
            None => self.topics.keys().map(|topic| name(topic)).collect(),
        };
        let topics = names.into_iter().map(|name| {
            let is_hidden = self.hidden.is_some_and(|prefix| name.starts_with(prefix));
            let Some(leader) = self.topics.get(name.as_str()).filter(|_| !is_hidden).map(|topic| topic.leader) else {
                assert!(name.as_str() != "__consumer_offsets", "an old broker would create it");
                use ResponseError::{TopicAuthorizationFailed, UnknownTopicOrPartition};
                let error = if is_hidden { TopicAuthorizationFailed } else { UnknownTopicOrPartition };
                return MetadataResponseTopic::default().with_name(Some(name)).with_error_code(error.code());
            };
            let partition = MetadataResponsePartition::default().with_leader_id(leader.into());
            MetadataResponseTopic::default()
                .with_is_internal(name.starts_with("__"))
                .with_name(Some(name))
                .with_partitions(vec![partition])
        });
        MetadataResponse::default().with_brokers(brokers.collect()).with_topics(topics.collect())
    }

    fn list_offsets(&self, node: i32, request: ListOffsetsRequest) -> ListOffsetsResponse {
        use list_offsets_response::*;
        let topics = request.topics.into_iter().map(|topic| {
            let Hosted { log, leader, .. } = &self.topics[topic.name.as_str()];
            let end = [log.end(), log.stable()][request.isolation_level as usize];
            let offset = match topic.partitions[0].timestamp {
                -2 => log.start,
                -1 => end,
                time => log.first_since(time).filter(|&found| found < end).unwrap_or(-1),
            };
            let error = (*leader != node).then_some(ResponseError::NotLeaderOrFollower);
            let partition = ListOffsetsPartitionResponse::default().with_offset(offset).with_error_code(code(error));
            ListOffsetsTopicResponse::default().with_name(topic.name).with_partitions(vec![partition])
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    }

    fn fetch(&self, node: i32, request: FetchRequest) -> FetchResponse {
        use fetch_response::*;
        let mut room = self.fetch_bytes_max.unwrap_or(usize::MAX).min(request.max_bytes as usize);
        let mut owes_a_batch = true;
        let topics = request.topics.into_iter().map(|topic| {
            let Hosted { log, leader, fetch_error } = &self.topics[topic.topic.as_str()];
            let from = topic.partitions[0].fetch_offset;
            let error = fetch_error
                .or((*leader != node).then_some(ResponseError::NotLeaderOrFollower))
                .or((from < log.start).then_some(ResponseError::OffsetOutOfRange));
            let end = [log.end(), log.stable()][request.isolation_level as usize];
            let mut records = Vec::new();
            for (offsets, bytes) in &log.batches {
                if error.is_none() && from < offsets.end && offsets.start < end && (room > 0 || owes_a_batch) {
                    let size = if owes_a_batch { bytes.len() } else { bytes.len().min(room) };
                    records.extend(&bytes[..size]);
                    (room, owes_a_batch) = (room.saturating_sub(size), false);
                }
            }
            let aborts = log.aborts.iter().filter(|(_, offsets)| offsets.end >= from);
            let aborts = aborts.map(|(id, offsets)| {
                AbortedTransaction::default().with_producer_id(ProducerId(*id)).with_first_offset(offsets.start)
            });
            let data = PartitionData::default()
                .with_error_code(code(error))
                .with_high_watermark(log.end())
                .with_last_stable_offset(log.stable())
                .with_aborted_transactions((request.isolation_level == 1).then(|| aborts.collect()))
                .with_records(Some(records.into()));
            FetchableTopicResponse::default().with_topic(topic.topic).with_partitions(vec![data])
        });
        FetchResponse::default().with_responses(topics.collect())
    }

    fn producers(&self, request: DescribeProducersRequest) -> DescribeProducersResponse {
        use describe_producers_response::*;
        let topics = request.topics.into_iter().map(|topic| {
            let open = self.topics[topic.name.as_str()].log.open.iter().map(|(&id, &first)| {
                ProducerState::default().with_producer_id(id.into()).with_current_txn_start_offset(first)
            });
            let partition = PartitionResponse::default().with_active_producers(open.collect());
            TopicResponse::default().with_name(topic.name).with_partitions(vec![partition])
        });
        DescribeProducersResponse::default().with_topics(topics.collect())
    }
}

fn transactions(request: ListTransactionsRequest) -> ListTransactionsResponse {
    let states = request.producer_id_filters.into_iter().map(|id| {
        let name = TransactionalId(format!("txn-{}", id.0 as u8 as char).into());
        list_transactions_response::TransactionState::default().with_producer_id(id).with_transactional_id(name)
    });
    ListTransactionsResponse::default().with_transaction_states(states.collect())
}
