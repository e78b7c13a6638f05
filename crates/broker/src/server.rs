//! Opens the data directory, listens, and keeps time.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hopline_runtime::clock_ms;
use hopline_runtime::frames::{self, Limits, Reply, Session, Turn};
use hopline_runtime::{Address, BindError};
use tokio::net::TcpListener;
use tokio::time::{MissedTickBehavior, interval};

use crate::api::{self, Refusal};
use crate::node::{Node, State};
use crate::store::{Defaults, Store, StoreError};

const TICK: Duration = Duration::from_millis(100);
const LIMITS: Limits = Limits {
    // Kafka's `socket.request.max.bytes`.
    frame_bytes_max: 100 << 20,
    connections_max: 1000,
    // Groups keep slices of their members' requests.
    request_bytes_max: usize::MAX,
    unread_bytes_max: 0,
    // Kafka's `connections.max.idle.ms`.
    idle_max: Duration::from_secs(600),
    stall_max: Duration::from_secs(30),
    linger_max: Duration::ZERO,
    drain_max: Duration::ZERO,
};

pub struct Config {
    pub data_dir: PathBuf,
    pub listen: Address,
    /// Where clients are told to connect, if not where the broker listens.
    pub advertise: Option<(String, u16)>,
    /// For a topic that does not say otherwise.
    pub partitions: u16,
    pub segment_bytes: u64,
    /// For each partition.
    pub retention_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("clients cannot connect to {0}, which means every interface; name this machine with --advertise HOST:PORT")]
    NoAdvertisedAddress(SocketAddr),
}

pub struct Broker {
    listener: TcpListener,
    address: Address,
    node: Arc<Node>,
}

impl Config {
    pub const PARTITIONS: u16 = 1;
    pub const SEGMENT_BYTES: u64 = 64 << 20;
    pub const RETENTION_BYTES: u64 = 1 << 30;

    pub fn new(data_dir: PathBuf, listen: Address) -> Config {
        Config {
            data_dir,
            listen,
            advertise: None,
            partitions: Self::PARTITIONS,
            segment_bytes: Self::SEGMENT_BYTES,
            retention_bytes: Self::RETENTION_BYTES,
        }
    }
}

impl Broker {
    /// Binds, and recovers what the directory holds. Clients that connect wait for [`Broker::run`].
    pub async fn open(config: Config) -> Result<Broker, Error> {
        if config.advertise.is_none() && config.listen.socket.ip().is_unspecified() {
            return Err(Error::NoAdvertisedAddress(config.listen.socket));
        }
        let (listener, address) = config.listen.bind("--listen").await?;
        let (host, port) = config.advertise.unwrap_or((address.socket.ip().to_string(), address.socket.port()));
        let Config { partitions, segment_bytes, retention_bytes, .. } = config;
        let store = Store::open(&config.data_dir, Defaults { partitions, segment_bytes, retention_bytes })?;
        let state = State::recover(store, clock_ms())?;
        Ok(Broker { listener, address, node: Arc::new(Node::new(host, port, state)) })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Serves until `stop`, or until a file cannot be written. A clean stop leaves everything on the disk.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Broker { listener, node, .. } = self;
        let mut kept_time = Ok(());
        let ended = async {
            tokio::select! {
                () = stop => {}
                error = keep_time(&node) => kept_time = Err(error),
            }
        };
        let open = |stream, peer| std::future::ready(Ok((stream, Client { node: node.clone(), peer })));
        frames::serve(listener, LIMITS, open, ended).await;
        kept_time?;
        Ok(node.lock().store.close()?)
    }
}

async fn keep_time(node: &Node) -> StoreError {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let Err(error) = node.lock().tick(clock_ms()) {
            return error;
        }
    }
}

struct Client {
    node: Arc<Node>,
    peer: SocketAddr,
}

impl Session for Client {
    type Error = Refusal;

    async fn answer(&mut self, frame: Bytes, _: &Turn) -> Result<Reply<Refusal>, Refusal> {
        let answer = api::answer(self.node.clone(), self.peer, frame).await?;
        Ok(answer.map_or(Reply::Nothing, |answer| Reply::Now(answer.into())))
    }
}
