//! A raw client of a cluster. Its requests grow with the number of brokers, not of topics or groups.

mod access;
mod carrier;
mod connection;
mod coordinators;
mod dial;
mod fault;
mod fetch;
mod frame;
mod groups;
mod latest;
mod leaders;
mod link;
mod members;
mod metadata;
mod offsets;
mod peek;
mod plan;
mod proof;
mod pump;
mod replay;
mod sasl;
mod scan;
mod standing;
mod tail;
mod transact;
mod transactions;
mod writes;

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use tokio::time::timeout_at;

pub use connection::{CLIENT_ID, Connection};
pub(crate) use dial::Steps;
pub use dial::{Dialer, Versions};
pub use fault::Fault;
pub use frame::{Answer, Failure, Frame};
pub use members::Membership;
pub use offsets::Placement;
pub use replay::Extent;
pub use tail::{Cursor, Tailed};
pub use transact::Transactor;
pub use writes::{Outgoing, SizeLimit, TopicRules};

use crate::{Address, Error, Settings};
use connection::Call;
use metadata::View;

/// The brokers of one cluster, and what is known of who leads what.
pub struct Brokers {
    dialer: Arc<Dialer>,
    view: Mutex<View>,
    /// The node to ask first for metadata. Staying with one keeps the view from going back in time.
    informant: AtomicI32,
    cluster_id: Option<String>,
}

impl Brokers {
    /// Takes at most the time of two dials: one for any address given, one for any advertised.
    pub async fn connect(settings: &Settings) -> Result<Self, Error> {
        let dialer = Arc::new(Dialer::new(settings).map_err(|fault| Error::Bootstrap(vec![fault]))?);
        let attempts = settings.bootstrap().iter().map(|address| {
            let dialer = &dialer;
            async move { Ok((address, bootstrap(dialer, address, &mut Steps::new()).await?)) }
        });
        let (address, metadata) = first_success(attempts).await.map_err(Error::Bootstrap)?;
        let brokers = Self::new(dialer.clone(), &metadata);

        // Dialling goes on for the slower ones, so that an outage is timed from here.
        let links = brokers.view().links();
        let attempts = links.into_iter().map(|(node, link)| {
            let dialer = dialer.clone();
            let dialling = tokio::spawn(async move { link.connection(&dialer).await.map(|_| node) });
            async { dialling.await.unwrap_or(Err(Fault::Unanswered)) }
        });
        let reached = first_success(attempts).await;
        let informant = reached.map_err(|faults| Error::Advertised { bootstrap: address.to_string(), faults })?;
        brokers.informant.store(informant, Ordering::Relaxed);
        Ok(brokers)
    }

    pub(crate) fn new(dialer: Arc<Dialer>, metadata: &MetadataResponse) -> Self {
        let mut view = View::default();
        view.update(metadata);
        let cluster_id = metadata.cluster_id.as_ref().map(ToString::to_string);
        Self { dialer, view: Mutex::new(view), informant: AtomicI32::default(), cluster_id }
    }

    /// Dials every broker at its advertised address, and waits for them all.
    pub(crate) async fn reach_all(&self) -> Vec<(i32, Address, Result<(), Fault>)> {
        let links = self.view().links();
        let attempts = links.into_iter().map(async |(node, link)| {
            let reached = link.connection(&self.dialer).await;
            let reached = reached.map(|_| self.informant.store(node, Ordering::Relaxed));
            (node, link.address.clone(), reached)
        });
        join_all(attempts).await
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn connection(&self, node: i32) -> Result<Arc<Connection>, Fault> {
        let link = self.view().link(node);
        let link = link.ok_or(Fault::Kafka(ResponseError::LeaderNotAvailable))?;
        link.connection(&self.dialer).await
    }

    async fn call<R: Call>(&self, node: i32, request: &R) -> Result<R::Response, Fault> {
        self.connection(node).await?.call(request).await
    }
}

pub(crate) async fn bootstrap(
    dialer: &Dialer,
    address: &Address,
    steps: &mut Steps,
) -> Result<MetadataResponse, Fault> {
    let connection = dialer.dial(address, steps).await?;
    if connection.is_controller() {
        return Err(Fault::Controller(address.clone()));
    }
    let request: MetadataRequest = metadata::request(Some(&[]));
    match timeout_at(steps.deadline, connection.call(&request)).await {
        Err(_) => Err(Fault::Silent(address.clone())),
        Ok(Err(Fault::HungUp(_))) if dialer.credentials.is_none() => {
            let protocol = if dialer.tls.is_some() { "SASL_SSL" } else { "SASL_PLAINTEXT" };
            Err(Fault::LoginExpected(address.clone(), protocol))
        }
        Ok(Err(fault)) => Err(fault),
        Ok(Ok(answer)) if answer.brokers.is_empty() => Err(Fault::Starting(address.clone())),
        Ok(Ok(answer)) => Ok(answer),
    }
}

/// Runs all attempts at once, until one succeeds or all have failed.
async fn first_success<T>(
    attempts: impl Iterator<Item = impl Future<Output = Result<T, Fault>>>,
) -> Result<T, Vec<Fault>> {
    let mut attempts: FuturesUnordered<_> = attempts.collect();
    let mut faults = Vec::new();
    while let Some(result) = attempts.next().await {
        match result {
            Ok(value) => return Ok(value),
            // They all wait for the same token.
            Err(Fault::Token(_)) if matches!(faults.last(), Some(Fault::Token(_))) => {}
            Err(fault) => faults.push(fault),
        }
    }
    Err(faults)
}
