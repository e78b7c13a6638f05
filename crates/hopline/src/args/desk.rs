//! Which alarms `serve` raises and shows, and whom it tells of them.

use hopline_alarms::{DeskOptions, Receiver};
use hopline_cluster::Settings;
use hopline_runtime::http::Origin;

use super::JawsArgs;
use super::parse::endpoint;

pub const DROP_RATE: f64 = 0.01;

#[derive(clap::Args)]
#[command(next_help_heading = "Alarms")]
pub struct DeskArgs {
    /// The share of a step's recent traces that may be dropped without an alarm
    #[arg(long, value_name = "SHARE", default_value_t = DROP_RATE, value_parser = share)]
    pub drop_rate: f64,
    /// Post each change of state, to or from an active one, here, as JSON; may be repeated
    #[arg(long, value_name = "URL", env = "HOPLINE_WEBHOOK", hide_env_values = true)]
    webhook: Vec<String>,
    /// Send active alarms to this Alertmanager; may be repeated
    #[arg(long, value_name = "URL", env = "HOPLINE_ALERTMANAGER", hide_env_values = true)]
    alertmanager: Vec<String>,
    #[command(flatten)]
    pub jaws: JawsArgs,
}

impl DeskArgs {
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
            jaws: self.jaws.registry.is_given().then(|| self.jaws.address(kafka.clone())).transpose()?,
            is_jaws_optional: has_other_use && !self.jaws.prefix.is_given(),
            receivers: webhooks.chain(managers).collect::<Result<_, _>>()?,
            page: public_url.map(|url| format!("{url}/alarms")),
        })
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a share from 0 to 1, such as 0.01")
}
