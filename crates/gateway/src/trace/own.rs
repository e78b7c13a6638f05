//! The cluster under the gateway's own login.

use anyhow::anyhow;
use hopline_cluster::{Brokers, Error, Fault, Settings};
use kafka_protocol::ResponseError;
use tokio::sync::OnceCell;

/// It connects when first needed, so that the gateway can start before its cluster does.
pub struct Own {
    settings: Settings,
    brokers: OnceCell<Brokers>,
}

impl Own {
    pub fn new(settings: &Settings) -> Own {
        Own { settings: settings.clone(), brokers: OnceCell::new() }
    }

    pub async fn brokers(&self) -> Result<&Brokers, Error> {
        self.brokers.get_or_try_init(|| Brokers::connect(&self.settings)).await
    }
}

/// Creates the marker topic. False if it was there already.
pub async fn init(settings: &Settings, topic: &str, partitions: i32) -> anyhow::Result<bool> {
    let brokers = Brokers::connect(settings).await?;
    // Whoever may not create it may still have been given it.
    if brokers.topics().await?.iter().any(|existing| existing.name == topic) {
        return Ok(false);
    }
    brokers.create_topic(topic, partitions).await.map_err(|fault| match fault {
        Fault::Kafka(ResponseError::TopicAuthorizationFailed) => anyhow!("cannot create {topic}: grant Create on it"),
        fault => anyhow!("cannot create {topic}: {fault}"),
    })
}
