//! Where a JAWS alarm system is, and whom `serve` tells of alarms.

use anyhow::anyhow;
use hopline_alarms::{Address, DeskOptions, Names, Receiver, Registry};
use hopline_cluster::Settings;
use hopline_runtime::Endpoint;
use hopline_runtime::http::Origin;

#[derive(clap::Args)]
#[command(next_help_heading = "Alarms")]
pub struct JawsArgs {
    /// The schema registry of the JAWS topics, and of the reports that `serve` publishes; a login goes in the URL
    #[arg(long, value_name = "URL", env = "HOPLINE_SCHEMA_REGISTRY", hide_env_values = true)]
    schema_registry: Option<String>,
    /// Goes before the name of each JAWS topic and subject
    #[arg(long, value_name = "PREFIX", env = "HOPLINE_ALARMS_TOPIC_PREFIX")]
    topic_prefix: Option<Names>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Alarms")]
pub struct DeskArgs {
    /// The share of a step's recent traces that may be dropped without an alarm
    #[arg(long, value_name = "SHARE", default_value = "0.01", value_parser = share)]
    pub drop_rate: f64,
    /// Post each change of state, to or from an active one, here, as JSON; may be repeated
    #[arg(long, value_name = "URL", env = "HOPLINE_WEBHOOK", hide_env_values = true)]
    webhook: Vec<String>,
    /// Send active alarms to this Alertmanager; may be repeated
    #[arg(long, value_name = "URL", env = "HOPLINE_ALERTMANAGER", hide_env_values = true)]
    alertmanager: Vec<String>,
    #[command(flatten)]
    jaws: JawsArgs,
}

impl JawsArgs {
    pub fn address(&self, kafka: Settings) -> anyhow::Result<Address> {
        let url = self.schema_registry.as_ref().ok_or_else(|| {
            anyhow!("no schema registry: pass --schema-registry URL; `hopline registry` runs one for trials")
        })?;
        let names = self.topic_prefix.clone().unwrap_or_default();
        Ok(Address { kafka, registry: Registry::new(endpoint(url, "--schema-registry")?), names })
    }
}

impl DeskArgs {
    pub fn registry(&self) -> anyhow::Result<Option<Registry>> {
        self.jaws.schema_registry.as_ref().map(|url| endpoint(url, "--schema-registry").map(Registry::new)).transpose()
    }

    /// The registry `has_other_use` when reports are published with it.
    pub fn options(
        &self,
        kafka: &Settings,
        public_url: Option<&Origin>,
        has_other_use: bool,
    ) -> anyhow::Result<DeskOptions> {
        let webhooks = self.webhook.iter().map(|url| endpoint(url, "--webhook").map(Receiver::Webhook));
        let managers = self.alertmanager.iter().map(|url| endpoint(url, "--alertmanager").map(Receiver::Alertmanager));
        Ok(DeskOptions {
            jaws: self.jaws.schema_registry.is_some().then(|| self.jaws.address(kafka.clone())).transpose()?,
            is_jaws_optional: has_other_use && self.jaws.topic_prefix.is_none(),
            receivers: webhooks.chain(managers).collect::<Result<_, _>>()?,
            page: public_url.map(|url| format!("{url}/alarms")),
        })
    }
}

/// Not by clap, which would quote a URL with a secret in it.
pub(super) fn endpoint(url: &str, flag: &str) -> anyhow::Result<Endpoint> {
    url.parse().map_err(|why| anyhow!("{flag}: {why}"))
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a share from 0 to 1, such as 0.01")
}
