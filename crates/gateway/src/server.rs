//! Listens, serves and drains.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use hopline_cluster::Settings;
use hopline_runtime::frames::{self, Limits};
use hopline_runtime::{Address, probes};
use prometheus_client::registry::Registry;
use tokio::net::TcpStream;
use tokio::time::sleep;
use tracing::warn;

use crate::api::routed::Allowed;
use crate::api::versions;
use crate::auth::{self, Guard};
use crate::config::Config;
use crate::error::Refusal;
use crate::metrics::Metrics;
use crate::offer::{self, Offer};
use crate::session::Session;
use crate::shared::Shared;
use crate::trace::Tracer;
use crate::view::{Advertised, View};

const LIMITS: Limits = Limits {
    // Kafka's `socket.request.max.bytes`.
    frame_bytes_max: 100 << 20,
    connections_max: 4096,
    request_bytes_max: 48 << 20,
    unread_bytes_max: 64 << 20,
    // Kafka's `connections.max.idle.ms`.
    idle_max: Duration::from_secs(600),
    stall_max: Duration::from_millis(2500),
    linger_max: Duration::from_secs(5),
    drain_max: Duration::from_secs(10),
};

/// Serves until `stop`, and then lets the requests under way finish. The brokers need not be up at the start.
pub async fn run(
    config: Config,
    settings: Settings,
    listening: impl FnOnce(&Address),
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let listen = config.listen.context("give --listen HOST:PORT, the address for clients")?;
    ensure!(
        config.advertise.is_some() || !listen.socket.ip().is_unspecified(),
        "clients cannot connect to {listen}, which means every interface; name this machine with --advertise HOST:PORT"
    );
    let guard = Guard::new(&config.security, &settings)?;
    let (listener, address) = listen.bind("--listen").await?;
    let view = View::new(config.view, config.advertise.unwrap_or_else(|| own(&address)));
    ensure!(
        !settings.bootstrap().iter().any(|broker| own(&address).is(broker)),
        "--bootstrap-server is the gateway's own address; give it the brokers', and --listen another port"
    );
    if view.is_mirror() && view.is_numeric() {
        warn!(
            "librdkafka before 2.10 will miss partitions in the mirror view; give --advertise a name, not an IP address"
        );
    }

    let mut registry = Registry::with_prefix("hopline_gateway");
    let allowed = Allowed { mirror: view.is_mirror(), own_login: guard.passes_logins(), aborts: config.allow_aborts };
    let tracer = config.trace.map(|trace| Tracer::start(trace, &settings, &mut registry));
    let shared = Arc::new(Shared {
        tracer,
        view,
        settings,
        guard,
        metrics: Metrics::new(&mut registry),
        spoken: versions::spoken(allowed),
        offer: Offer::default(),
        fetched: Default::default(),
        tenants: Default::default(),
        reported: Default::default(),
    });
    let is_draining = Arc::new(AtomicBool::new(false));
    let obstacle = {
        let (shared, is_draining) = (shared.clone(), is_draining.clone());
        // Brokers that go down later do not count: every gateway would drop out at once, and that mends nothing.
        move || match is_draining.load(Ordering::Relaxed) {
            true => Some("draining"),
            false => (!shared.offer.is_known()).then_some("no broker has been reached yet"),
        }
    };
    let _probes = match &config.metrics_listen {
        Some(address) => Some(probes::serve(address, registry, obstacle).await?),
        None => None,
    };
    listening(&address);

    let stop = async {
        stop.await;
        is_draining.store(true, Ordering::Relaxed);
        sleep(config.drain_delay).await;
    };
    tokio::select! {
        () = frames::serve(listener, LIMITS, |stream, peer| greet(shared.clone(), stream, peer), stop) => {}
        () = offer::keep_fresh(shared.clone()) => {}
    }
    if let Some(tracer) = &shared.tracer {
        tracer.flush().await;
    }
    Ok(())
}

/// A name stays a name, for certificates and for the mirror view.
fn own(address: &Address) -> Advertised {
    Advertised { host: address.host.trim_matches(['[', ']']).to_owned(), port: address.socket.port() }
}

async fn greet(
    shared: Arc<Shared>,
    stream: TcpStream,
    peer: SocketAddr,
) -> Result<(auth::Stream, Session), Option<Refusal>> {
    match shared.guard.accept(stream).await {
        Ok((stream, login)) => Ok((stream, Session::new(shared, peer, login))),
        Err(auth::Refusal::Gone) => Err(None),
        Err(refusal) => {
            shared.metrics.refusals.inc();
            Err(Some(refusal.into()))
        }
    }
}
