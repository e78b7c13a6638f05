//! The versions and features that every broker has. ApiVersions comes before a client's login, so it is answered from here.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hopline_cluster::raw::Versions;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::client::{Client, Lane};
use crate::shared::Shared;

const REFRESH_EVERY: Duration = Duration::from_secs(30);
const REFRESH_GAP_MIN: Duration = Duration::from_millis(500);
const FEATURES_TIME_MAX: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Offer {
    known: watch::Sender<Option<Arc<Offered>>>,
    wake: Notify,
}

#[derive(Clone, Default)]
pub struct Offered {
    pub versions: Versions,
    /// The answer with the newest features.
    pub features: ApiVersionsResponse,
}

impl Offer {
    pub fn is_known(&self) -> bool {
        self.known.borrow().is_some()
    }

    pub fn has(&self, key: i16, version: i16) -> bool {
        let known = self.known.borrow();
        known.as_ref().and_then(|known| known.versions.get(&key)).is_some_and(|versions| versions.contains(&version))
    }

    /// Waits until a broker has been reached.
    pub async fn known(&self) -> Arc<Offered> {
        let mut known = self.known.subscribe();
        known.wait_for(Option::is_some).await.ok().and_then(|known| known.clone()).unwrap_or_default()
    }

    pub fn refresh_soon(&self) {
        self.wake.notify_one();
    }
}

/// Never ends.
pub async fn keep_fresh(shared: Arc<Shared>) {
    // A broker that is listed and out of reach still counts, with what it last offered.
    let mut offers = BTreeMap::new();
    loop {
        let nowhere = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
        let client = Client::new(shared.clone(), nowhere, shared.guard.anonymous(), None);
        let is_served = client.cluster().await.is_ok();
        let mut brokers = client.routes().brokers();
        // The bootstrap addresses are the only ones that can have changed hands unnoticed.
        if !is_served {
            brokers.extend(client.bootstrap_ids());
        }
        let asked = join_all(brokers.iter().map(|broker| ask(&client, *broker, is_served))).await;
        offers.extend(brokers.iter().zip(asked).filter_map(|(broker, offered)| Some((*broker, offered?))));
        offers.retain(|broker, _| brokers.contains(broker));
        drop(client);
        if let Some(common) = offers.values().cloned().reduce(Offered::overlap) {
            shared.offer.known.send_replace(Some(Arc::new(common)));
        }
        sleep(REFRESH_GAP_MIN).await;
        if shared.offer.is_known() {
            timeout(REFRESH_EVERY, shared.offer.wake.notified()).await.ok();
        }
    }
}

async fn ask(client: &Client, broker: i32, is_served: bool) -> Option<Offered> {
    let connection = client.connection(broker, Lane::Main).await.ok()?;
    let versions = connection.versions().clone();
    // A controller's listener has no Metadata.
    versions.get(&(ApiKey::Metadata as i16))?;
    let mut features = ApiVersionsResponse::default();
    if let Some(version @ 3..) = versions.get(&(ApiKey::ApiVersions as i16)).map(|versions| *versions.end().min(&4))
        && is_served
    {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("hopline".into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        features = timeout(FEATURES_TIME_MAX, connection.ask(&request, version)).await.ok()?.ok()?;
    }
    Some(Offered { versions, features })
}

impl Offered {
    pub fn overlap(mut self, other: Offered) -> Offered {
        self.versions.retain(|key, own| {
            let Some(other) = other.versions.get(key) else { return false };
            *own = *own.start().max(other.start())..=*own.end().min(other.end());
            own.start() <= own.end()
        });
        if other.features.finalized_features_epoch > self.features.finalized_features_epoch {
            self.features = other.features;
        }
        self
    }
}
