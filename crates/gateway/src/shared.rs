//! What all of a gateway's connections have in common.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hopline_cluster::{Address, Fault, Settings};
use tracing::warn;

use crate::api::fetch::Budget;
use crate::api::versions::Spoken;
use crate::auth::Guard;
use crate::metrics::Metrics;
use crate::offer::Offer;
use crate::routes::Routes;
use crate::trace::Tracer;
use crate::view::View;

/// Beyond this many, the routes of tenants with no open connection are forgotten.
const TENANTS_KEPT: usize = 1000;
/// Every client meets a broker that is down, again and again.
const REPORT_EVERY: Duration = Duration::from_secs(10);

pub struct Shared {
    pub view: View,
    pub settings: Settings,
    pub guard: Arc<Guard>,
    pub metrics: Metrics,
    pub spoken: Spoken,
    pub offer: Offer,
    pub fetched: Budget,
    pub tracer: Option<Arc<Tracer>>,
    pub tenants: Mutex<HashMap<Option<String>, Arc<Routes>>>,
    pub reported: Mutex<Option<Instant>>,
}

impl Shared {
    pub fn routes(&self, tenant: Option<&str>) -> Arc<Routes> {
        let mut tenants = self.tenants.lock().unwrap_or_else(PoisonError::into_inner);
        if tenants.len() > TENANTS_KEPT {
            tenants.retain(|tenant, routes| tenant.is_none() || Arc::strong_count(routes) > 1);
        }
        tenants.entry(tenant.map(str::to_owned)).or_default().clone()
    }

    /// Those of the live brokers, and then the bootstrap addresses.
    pub fn addresses(&self) -> Vec<Address> {
        let routes = self.routes(None);
        let live = routes.brokers().into_iter().filter_map(|broker| routes.address(broker));
        live.chain(self.settings.bootstrap().iter().cloned()).collect()
    }

    /// Counts a failure to reach a broker, and logs one now and then.
    pub fn report(&self, fault: &Fault) {
        self.metrics.upstream_failures.inc();
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        if reported.is_none_or(|reported| reported.elapsed() > REPORT_EVERY) {
            *reported = Some(Instant::now());
            warn!("{fault}");
        }
    }
}
