//! One client connection: its login, and the way of each request to its handler.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use hopline_runtime::frames::{self, Manner, Reply, Turn};
use kafka_protocol::messages::ApiKey;
use tokio::time::sleep_until;

use crate::api::fetch::Fetcher;
use crate::api::produce::Producer;
use crate::api::{coordinator, metadata, routed, versions};
use crate::auth::{self, Login};
use crate::client::Client;
use crate::error::Refusal;
use crate::frame::Request;
use crate::metrics::api_name;
use crate::shared::Shared;

const PRODUCE: i16 = ApiKey::Produce as i16;
const FETCH: i16 = ApiKey::Fetch as i16;
const METADATA: i16 = ApiKey::Metadata as i16;
const FIND_COORDINATOR: i16 = ApiKey::FindCoordinator as i16;
const MEMBERS_CALLS: [ApiKey; 3] = [ApiKey::JoinGroup, ApiKey::Heartbeat, ApiKey::ConsumerGroupHeartbeat];
const API_VERSIONS: i16 = ApiKey::ApiVersions as i16;

pub struct Session {
    shared: Arc<Shared>,
    peer: SocketAddr,
    login: Login,
    /// From the first request after the login.
    client: Option<Arc<Client>>,
    producer: Producer,
    fetcher: Fetcher,
}

impl Session {
    pub fn new(shared: Arc<Shared>, peer: SocketAddr, login: Login) -> Session {
        shared.metrics.connections.inc();
        Session { shared, peer, login, client: None, producer: Producer::default(), fetcher: Fetcher::default() }
    }

    fn client(&mut self) -> Result<Arc<Client>, Refusal> {
        let identity = self.login.identity().ok_or(auth::Refusal::NoLogin)?;
        let client = self.client.get_or_insert_with(|| {
            let dialled = self.login.server_name().and_then(|name| self.shared.view.broker_named(name));
            Arc::new(Client::new(self.shared.clone(), self.peer, identity.clone(), dialled))
        });
        Ok(client.clone())
    }

    async fn log_in(&mut self, frame: Bytes) -> Result<Reply<Refusal>, Refusal> {
        let reply = self.login.answer(frame, &self.shared.addresses()).await?;
        Ok(match reply.then_close {
            Some(refusal) => Reply::Last(reply.frame.into(), refusal.into()),
            None => Reply::Now(reply.frame.into()),
        })
    }

    async fn dispatch(&mut self, request: Request, turn: &Turn) -> Result<Reply<Refusal>, Refusal> {
        let frame = match request.key {
            API_VERSIONS => versions::answer(&self.shared, &request).await,
            key => {
                let client = self.client()?;
                self.fetcher.is_member |= MEMBERS_CALLS.iter().any(|call| *call as i16 == key);
                match key {
                    PRODUCE => return self.producer.begin(&client, request, turn).await,
                    FETCH => self.fetcher.answer(&client, &request, turn).await,
                    METADATA => metadata::answer(&client, &request).await,
                    FIND_COORDINATOR => coordinator::answer(&client, &request).await,
                    _ => routed::answer(&client, &request).await,
                }
            }
        };
        frame.map(Reply::Now)
    }
}

impl frames::Session for Session {
    type Error = Refusal;

    async fn answer(&mut self, frame: Bytes, turn: &Turn) -> Result<Reply<Refusal>, Refusal> {
        if turn.is_unanswerable() && Self::manner(&frame) != Manner::Overlapping {
            return Ok(Reply::Nothing);
        }
        if self.login.claims(&frame)? {
            return self.log_in(frame).await;
        }
        let request = Request::new(frame)?;
        let Request { key, version, .. } = request;
        if key != API_VERSIONS && !self.shared.spoken.get(&key).is_some_and(|versions| versions.contains(&version)) {
            let name = api_name(key);
            return Err(Refusal::Other(format!("it sent API key {key} ({name}) v{version}, which is not offered")));
        }
        let timer = self.shared.metrics.request(key);
        Ok(match self.dispatch(request, turn).await? {
            Reply::Later(answer) => Reply::Later(answer.inspect(|_| drop(timer)).boxed()),
            reply => reply,
        })
    }

    /// A broker finishes one request before it reads the next, and clients rely on that. Produce keeps its own order.
    fn manner(start: &[u8]) -> Manner {
        match start.first_chunk().map(|key| i16::from_be_bytes(*key)) {
            Some(PRODUCE) => Manner::Overlapping,
            Some(FETCH) => Manner::Patient,
            _ => Manner::Alone,
        }
    }

    fn frame_bytes_max(&self) -> Option<usize> {
        self.login.frame_bytes_max()
    }

    async fn between(&mut self) -> Refusal {
        match (self.login.deadline(), &self.client) {
            (Some(deadline), _) => sleep_until(deadline).map(|()| auth::Refusal::Slow.into()).await,
            (None, None) => pending().await,
            (None, Some(client)) => tokio::select! {
                biased;
                fault = client.refused() => Refusal::Other(format!("a broker refused its login: {fault}")),
                refusal = self.producer.dropped(client) => refusal,
            },
        }
    }

    fn refused(&self) {
        self.shared.metrics.refusals.inc();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared.metrics.connections.dec();
    }
}
