//! A stand-in for Pulsar's KoP, with its rules for PLAIN logins and little else.
//!
//! Every topic exists in every tenant. Of its two nodes, 1 leads all of the tenant `shop`, and 2 the rest. A token is
//! its role's name, the role `proxy` may act for others, and the role `guest` may not write.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use hopline_wire::{RequestFrame, encode_response};
use kafka_protocol::ResponseError::{NotLeaderOrFollower, SaslAuthenticationFailed, TopicAuthorizationFailed};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;
use testbed::raw::text;

pub struct Kop {
    nodes: [SocketAddr; 2],
    /// Such as `ann wrote to shop/orders`.
    pub writes: Mutex<Vec<String>>,
}

struct Session {
    role: String,
    tenant: String,
}

impl Kop {
    /// It serves until this process ends.
    pub fn start() -> Arc<Kop> {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let nodes = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
        let kop = Arc::new(Kop { nodes, writes: Mutex::default() });
        for (listener, node) in listeners.into_iter().zip(1..) {
            let kop = kop.clone();
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let kop = kop.clone();
                    thread::spawn(move || kop.serve(node, stream));
                }
            });
        }
        kop
    }

    pub fn address(&self) -> String {
        self.nodes[0].to_string()
    }

    fn serve(&self, node: i32, mut stream: TcpStream) -> Option<()> {
        let (mut session, mut size) = (None, [0; 4]);
        loop {
            stream.read_exact(&mut size).ok()?;
            let mut frame = vec![0; u32::from_be_bytes(size) as usize];
            stream.read_exact(&mut frame).ok()?;
            let frame = RequestFrame::new(frame.into()).unwrap();
            let answer = match ApiKey::try_from(frame.api_key()).ok()? {
                ApiKey::ApiVersions => answer(&frame, |_: ApiVersionsRequest| versions()),
                ApiKey::SaslHandshake => answer(&frame, |_: SaslHandshakeRequest| SaslHandshakeResponse::default()),
                ApiKey::SaslAuthenticate => answer(&frame, |request: SaslAuthenticateRequest| {
                    session = log_in(str::from_utf8(&request.auth_bytes).unwrap());
                    let code = if session.is_some() { 0 } else { SaslAuthenticationFailed.code() };
                    SaslAuthenticateResponse::default().with_error_code(code)
                }),
                ApiKey::Metadata => session.as_ref().map(|session| answer(&frame, |r| self.metadata(session, r)))?,
                ApiKey::Produce => {
                    session.as_ref().map(|session| answer(&frame, |r| self.produce(node, session, r)))?
                }
                _ => return None,
            };
            stream.write_all(&answer).ok()?;
        }
    }

    fn metadata(&self, session: &Session, request: MetadataRequest) -> MetadataResponse {
        let brokers = self.nodes.iter().zip(1..).map(|(address, node)| {
            let broker = MetadataResponseBroker::default().with_node_id(node.into());
            broker.with_host(text("127.0.0.1")).with_port(address.port().into())
        });
        let partition = MetadataResponsePartition::default().with_leader_id(session.leader().into());
        let topics = request.topics.into_iter().flatten();
        let topics =
            topics.map(|t| MetadataResponseTopic::default().with_name(t.name).with_partitions(vec![partition.clone()]));
        MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_controller_id(1.into())
            .with_topics(topics.collect())
    }

    fn produce(&self, node: i32, session: &Session, request: ProduceRequest) -> ProduceResponse {
        let name = request.topic_data[0].name.clone();
        let code = if session.role == "guest" {
            TopicAuthorizationFailed.code()
        } else if node != session.leader() {
            NotLeaderOrFollower.code()
        } else {
            self.writes.lock().unwrap().push(format!("{} wrote to {}/{}", session.role, session.tenant, name.as_str()));
            0
        };
        let partitions = vec![PartitionProduceResponse::default().with_error_code(code)];
        let topic = TopicProduceResponse::default().with_name(name).with_partition_responses(partitions);
        ProduceResponse::default().with_responses(vec![topic])
    }
}

impl Session {
    fn leader(&self) -> i32 {
        if self.tenant == "shop" { 1 } else { 2 }
    }
}

fn log_in(message: &str) -> Option<Session> {
    let mut fields = message.split('\0').skip(1);
    let (user, role) = (fields.next()?, fields.next()?.strip_prefix("token:")?);
    let (role, tenant) = if role == "proxy" { user.rsplit_once('/').unwrap_or((user, "public")) } else { (role, user) };
    (role != "proxy").then(|| Session { role: role.to_owned(), tenant: tenant.to_owned() })
}

fn versions() -> ApiVersionsResponse {
    let api = |(key, newest)| ApiVersion::default().with_api_key(key).with_max_version(newest);
    ApiVersionsResponse::default().with_api_keys([(0, 8), (3, 9), (17, 1), (18, 3), (36, 2)].map(api).to_vec())
}

fn answer<R: Request>(frame: &RequestFrame, respond: impl FnOnce(R) -> R::Response) -> Vec<u8> {
    let response = respond(frame.decode::<R>().unwrap().1);
    encode_response::<R>(&response, frame.version(), frame.correlation_id()).unwrap().into()
}
