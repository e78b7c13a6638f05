//! A client that has logged in, and its connections to the brokers. They are opened on demand, and never shared.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hopline_cluster::raw::{Connection, Failure, Frame};
use hopline_cluster::{Address, Fault};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::auth::Identity;
use crate::routes::Routes;
use crate::shared::Shared;

/// A connection that was not used for this long is opened anew: brokers close idle ones, and firewalls forget them.
const IDLE_MAX: Duration = Duration::from_secs(200);
/// A broker that could not be reached is left alone for this long, or for as long as it took to find that out.
const REDIAL_AFTER_MIN: Duration = Duration::from_millis(100);
/// How long the first broker may take over what any can answer. Each further one gets as much again.
const ANY_TIME: Duration = Duration::from_secs(5);

/// A broker takes one request of a connection at a time, so long polls have connections of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Main,
    Fetch,
    FetchSide,
}

pub struct Client {
    pub shared: Arc<Shared>,
    pub identity: Arc<Identity>,
    /// The broker that the client believes it has dialled, if that is known.
    pub dialled: Option<i32>,
    routes: Arc<Routes>,
    /// By broker id. The bootstrap addresses count down from -1.
    upstreams: Mutex<HashMap<(i32, Lane), Line>>,
    /// The first broker with an id from this up is asked what any can answer.
    favourite: AtomicI32,
    /// The broker that the client takes this connection for when it commits offsets in a transaction, or -1.
    commits_to: AtomicI32,
    refusal: OnceLock<Fault>,
    refused: Notify,
}

/// Locked while it is dialled.
type Line = Arc<tokio::sync::Mutex<Upstream>>;

#[derive(Default)]
enum Upstream {
    #[default]
    Closed,
    Open {
        connection: Arc<Connection>,
        used: Instant,
    },
    Down {
        failure: Failure,
        until: Instant,
    },
}

impl Client {
    pub fn new(shared: Arc<Shared>, peer: SocketAddr, identity: Arc<Identity>, dialled: Option<i32>) -> Client {
        let routes = shared.routes(identity.tenant.as_deref());
        // Spreads the clients over the brokers.
        let brokers = routes.brokers();
        let favourite = brokers.get(usize::from(peer.port() / 2) % brokers.len().max(1)).copied().unwrap_or(0).into();
        let (upstreams, refusal, refused) = Default::default();
        let commits_to = dialled.unwrap_or(-1).into();
        Client { shared, identity, dialled, routes, upstreams, favourite, commits_to, refusal, refused }
    }

    /// Notes where a transaction's offsets go now, and tells whether the client expected another broker.
    pub fn commits_elsewhere(&self, broker: i32) -> bool {
        ![-1, broker].contains(&self.commits_to.swap(broker, Ordering::Relaxed))
    }

    pub fn routes(&self) -> &Routes {
        &self.routes
    }

    /// Gives the answer without its size. The broker may hold the request for `wait`.
    pub async fn send(
        &self,
        key: i16,
        broker: i32,
        lane: Lane,
        frame: Frame,
        wait: Duration,
    ) -> Result<Bytes, Failure> {
        let connection = self.connection(broker, lane).await?;
        self.shared.metrics.upstream_request(key);
        let answer = connection.send(frame, wait).await;
        answer.map(|answer| answer.slice(4..)).inspect_err(|failure| self.failed(broker, &failure.fault))
    }

    /// Tries one broker after another, so it is only for requests that may be repeated.
    pub async fn any(&self, key: i16, frame: Frame) -> Result<Bytes, Failure> {
        self.with_any(key, |connection| {
            let answer = connection.send(frame.clone(), Duration::ZERO);
            async move { answer.await.map(|answer| answer.slice(4..)) }
        })
        .await
    }

    pub(crate) async fn with_any<T, F>(&self, key: i16, ask: impl Fn(Arc<Connection>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut brokers = self.routes.brokers();
        let first = brokers.partition_point(|broker| *broker < self.favourite.load(Ordering::Relaxed));
        brokers.rotate_left(first);
        let (mut last, mut patience) = (unlisted(-1), ANY_TIME);
        for broker in brokers.into_iter().chain(self.bootstrap_ids()) {
            let attempt = async {
                let connection = self.connection(broker, Lane::Main).await?;
                self.shared.metrics.upstream_request(key);
                let silent = Failure { fault: Fault::Silent(connection.address().clone()), maybe_sent: true };
                let answer = timeout(patience, ask(connection)).await.unwrap_or(Err(silent));
                answer.inspect_err(|failure| self.failed(broker, &failure.fault))
            };
            match attempt.await {
                Ok(answer) => {
                    self.favourite.store(broker, Ordering::Relaxed);
                    return Ok(answer);
                }
                // Further tries with a wrong password may lock the account.
                Err(failure) if self.refusal.get().is_some() => return Err(failure),
                Err(failure) => (last, patience) = (failure, patience + ANY_TIME),
            }
        }
        Err(last)
    }

    /// A broker that is cut off from the controller goes on answering, with what it last knew.
    pub(crate) fn prefer_another(&self) {
        self.favourite.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn bootstrap_ids(&self) -> impl Iterator<Item = i32> + use<> {
        (1..=self.shared.settings.bootstrap().len() as i32).map(|place| -place)
    }

    pub async fn connection(&self, broker: i32, lane: Lane) -> Result<Arc<Connection>, Failure> {
        let upstream = {
            let mut upstreams = self.upstreams.lock().unwrap_or_else(PoisonError::into_inner);
            upstreams.entry((broker, lane)).or_default().clone()
        };
        let mut upstream = upstream.lock().await;
        let (address, now) = (self.address(broker), Instant::now());
        match &mut *upstream {
            Upstream::Open { connection, used }
                if !connection.is_closed()
                    && now < *used + IDLE_MAX
                    && address.as_ref().is_none_or(|address| address == connection.address()) =>
            {
                *used = now;
                return Ok(connection.clone());
            }
            Upstream::Down { failure, until } if now < *until => {
                self.routes.suspect(broker);
                return Err(failure.clone());
            }
            _ => *upstream = Upstream::Closed,
        }
        let Some(address) = address else {
            self.routes.suspect(broker);
            return Err(unlisted(broker));
        };
        match self.identity.dialer.connect(&address).await {
            Ok((connection, _)) => {
                let connection = Arc::new(connection);
                *upstream = Upstream::Open { connection: connection.clone(), used: now };
                Ok(connection)
            }
            Err(fault) => {
                self.failed(broker, &fault);
                let failure = Failure { fault, maybe_sent: false };
                let until = Instant::now() + now.elapsed().max(REDIAL_AFTER_MIN);
                *upstream = Upstream::Down { failure: failure.clone(), until };
                Err(failure)
            }
        }
    }

    pub fn failed(&self, broker: i32, fault: &Fault) {
        self.routes.suspect(broker);
        self.shared.report(fault);
        if matches!(fault, Fault::Login(_)) && self.refusal.set(fault.clone()).is_ok() {
            self.refused.notify_waiters();
        }
    }

    /// Ends once a broker has refused this client's login. The client must then log in afresh, to hear why.
    pub async fn refused(&self) -> &Fault {
        loop {
            let notified = self.refused.notified();
            match self.refusal.get() {
                Some(fault) => return fault,
                None => notified.await,
            }
        }
    }

    fn address(&self, broker: i32) -> Option<Address> {
        match broker {
            0.. => self.routes.address(broker),
            _ => self.shared.settings.bootstrap().get(!broker as usize).cloned(),
        }
    }
}

fn unlisted(broker: i32) -> Failure {
    Failure { fault: Fault::Unresolved(Address { host: format!("broker-{broker}"), port: 0 }), maybe_sent: false }
}
