//! The port for metrics and probes.

use hopline_runtime::{Address, probes};
use prometheus_client::registry::Registry;

#[derive(clap::Args)]
pub struct MetricsArgs {
    /// Serve /metrics, /healthz and /readyz here, to anyone
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics_listen: Option<Address>,
}

impl MetricsArgs {
    /// Keeps the port open during `work`. While `obstacle` names one, /readyz fails.
    pub async fn serve_during(
        &self,
        register: impl FnOnce(&mut Registry),
        obstacle: impl Fn() -> Option<&'static str> + Clone + Send + 'static,
        work: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        let Some(address) = &self.metrics_listen else { return work.await };
        let mut registry = Registry::default();
        register(&mut registry);
        let _open = probes::serve(address, registry, obstacle).await?;
        work.await
    }
}
