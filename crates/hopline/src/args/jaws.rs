//! Where a JAWS alarm system is.

use anyhow::Context;
use hopline_alarms::{Address, Names, Registry};
use hopline_cluster::Settings;
use hopline_runtime::Endpoint;

use super::parse;

#[derive(clap::Args)]
#[command(next_help_heading = "Alarms")]
pub struct JawsArgs {
    #[command(flatten)]
    pub registry: RegistryArgs,
    #[command(flatten)]
    pub prefix: TopicPrefixArgs,
}

#[derive(clap::Args)]
pub struct RegistryArgs {
    /// The schema registry; a login goes in the URL
    #[arg(long, value_name = "URL", env = "HOPLINE_SCHEMA_REGISTRY", hide_env_values = true)]
    schema_registry: Option<String>,
}

#[derive(clap::Args)]
pub struct TopicPrefixArgs {
    /// Goes before the name of each JAWS topic and subject
    #[arg(long, value_name = "PREFIX", env = "HOPLINE_ALARMS_TOPIC_PREFIX", hide_env_values = true)]
    topic_prefix: Option<Names>,
}

impl JawsArgs {
    pub fn address(&self, kafka: Settings) -> anyhow::Result<Address> {
        let missing = "no schema registry; pass --schema-registry URL (`hopline registry` runs one for trials)";
        let registry = Registry::new(self.registry.endpoint()?.context(missing)?);
        Ok(Address { kafka, registry, names: self.prefix.names() })
    }
}

impl RegistryArgs {
    pub fn is_given(&self) -> bool {
        self.schema_registry.is_some()
    }

    pub fn endpoint(&self) -> anyhow::Result<Option<Endpoint>> {
        self.schema_registry.as_deref().map(|url| parse::endpoint(url, "--schema-registry")).transpose()
    }
}

impl TopicPrefixArgs {
    pub fn is_given(&self) -> bool {
        self.topic_prefix.is_some()
    }

    pub fn names(&self) -> Names {
        self.topic_prefix.clone().unwrap_or_default()
    }
}
