//! The table `[gateway]` of hopline.toml. The command lays its flags over it.

use std::time::Duration;

use hopline_runtime::{Address, values};
use serde::{Deserialize, Deserializer, de};

use crate::view::{Advertised, ViewKind};
use crate::{auth, trace};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    #[serde(deserialize_with = "address")]
    pub listen: Option<Address>,
    pub advertise: Option<Advertised>,
    pub view: ViewKind,
    #[serde(deserialize_with = "address")]
    pub metrics_listen: Option<Address>,
    /// How long it goes on serving after the stop, while `/readyz` tells a balancer to send no more.
    #[serde(deserialize_with = "duration")]
    pub drain_delay: Duration,
    /// Passes on WriteTxnMarkers, with which tools abort a hanging transaction.
    pub allow_aborts: bool,
    pub security: auth::Options,
    pub trace: Option<trace::Config>,
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Address>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(de::Error::custom)
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    values::duration(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}
