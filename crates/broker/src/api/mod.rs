//! From a request's frame to its handler and back. The tables of handlers are also what the broker advertises.

mod data;
mod groups;
mod transactions;
mod versions;

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hopline_wire::{RequestFrame, WireError, encode_response};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Request, StrBytes};

use crate::node::Node;

/// Who asks, and in which version.
pub struct Call {
    pub node: Arc<Node>,
    pub peer: SocketAddr,
    pub client_id: StrBytes,
    pub version: i16,
}

pub trait Handle: Request + Send + 'static {
    /// The versions whose every field the handler honours.
    const SERVED: RangeInclusive<i16>;

    fn handle(self, call: &Call) -> impl Future<Output = Self::Response> + Send;

    /// False for a Produce with `acks=0`.
    fn wants_answer(&self) -> bool {
        true
    }
}

/// Why a connection is closed without an answer, as Kafka closes it.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error("this broker does not serve version {version} of {name}; use Apache Kafka for that")]
    NotServed { name: String, version: i16 },
}

type Answer = Result<Option<Bytes>, Refusal>;

pub struct Api {
    key: i16,
    versions: RangeInclusive<i16>,
    run: fn(Arc<Node>, SocketAddr, RequestFrame) -> BoxFuture<'static, Answer>,
}

impl Api {
    pub const fn of<R: Handle>() -> Api {
        Api { key: R::KEY, versions: R::SERVED, run: run::<R> }
    }

    fn all() -> impl Iterator<Item = &'static Api> {
        [versions::APIS, data::APIS, groups::APIS, transactions::APIS].into_iter().flatten()
    }
}

/// The frame to send back, if the client awaits one.
pub async fn answer(node: Arc<Node>, peer: SocketAddr, frame: Bytes) -> Answer {
    let frame = RequestFrame::new(frame)?;
    let (key, version) = (frame.api_key(), frame.version());
    match Api::all().find(|api| api.key == key && api.versions.contains(&version)) {
        Some(api) => (api.run)(node, peer, frame).await,
        None if key == ApiKey::ApiVersions as i16 => Ok(Some(versions::too_new(frame.correlation_id())?)),
        None => {
            let name = ApiKey::try_from(key).map_or(format!("API {key}"), |key| format!("{key:?}"));
            Err(Refusal::NotServed { name, version })
        }
    }
}

fn run<R: Handle>(node: Arc<Node>, peer: SocketAddr, frame: RequestFrame) -> BoxFuture<'static, Answer> {
    Box::pin(async move {
        let (header, request) = frame.decode::<R>()?;
        let call = Call { node, peer, client_id: header.client_id.unwrap_or_default(), version: frame.version() };
        let wants_answer = request.wants_answer();
        let response = request.handle(&call).await;
        let encode = || encode_response::<R>(&response, call.version, frame.correlation_id());
        Ok(wants_answer.then(encode).transpose()?)
    })
}
