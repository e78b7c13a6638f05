//! The order pipeline of `hopline demo`: real traced clients, the faults that they can be told to have, and the
//! panel of buttons that tells them. Internal to hopline: its interface may change with any release.
//!
//! The services only mishandle records. Every verdict, those on the panel too, is the monitor's own.

mod clients;
mod faults;
mod gateway;
mod names;
mod order;
mod outbox;
mod panel;
mod rights;
mod services;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use hopline_cluster::Settings;
use hopline_monitor::Monitor;
use hopline_web::Extras;
use rdkafka::error::KafkaError;

use clients::Clients;
use faults::Faults;
use gateway::Gateway;
pub use names::Names;
pub use order::first_stuck_key;
use outbox::{Database, Relaying};
pub use rights::rights;
use services::Services;
use topics::Topics;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start a Kafka client: {0}")]
    Client(#[from] KafkaError),
    #[error("cannot start the gateway: {0:#}")]
    Gateway(anyhow::Error),
    #[error(transparent)]
    Outbox(#[from] hopline_outbox::Error),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error("cannot create topic {topic}: {cause}; the demo needs the right to create and delete topics")]
    Create { topic: String, cause: String },
    #[error("{service} did not start: {cause}")]
    NotStarted { service: &'static str, cause: String },
    #[error("cannot delete {names}: {cause}; delete them by hand")]
    LeftBehind { names: String, cause: String },
}

/// Whatever becomes of its start, it must be [closed](Demo::close).
pub struct Demo {
    settings: Settings,
    gateway: Option<Gateway>,
    database: Option<Database>,
    has_schema: bool,
    relaying: Option<Relaying>,
    topics: Topics,
    services: Services,
    faults: Arc<Faults>,
    names: Names,
}

impl Demo {
    /// Changes nothing on the cluster yet. It needs a multi-thread runtime.
    pub fn new(
        settings: &Settings,
        names: Names,
        transaction_timeout: Duration,
        postgres: Option<&str>,
    ) -> Result<Demo, Error> {
        let (clients, faults) = (Clients::new(settings)?, Arc::new(Faults::new(transaction_timeout)));
        Ok(Demo {
            settings: settings.clone(),
            gateway: None,
            database: postgres.map(Database::new).transpose()?,
            has_schema: false,
            relaying: None,
            topics: Topics::new(clients.admin()?, names.clone()),
            services: Services::new(clients, names.clone(), faults.clone())?,
            faults,
            names,
        })
    }

    /// Let it finish, or a topic or schema may appear after it was deleted.
    pub async fn create(&mut self) -> Result<(), Error> {
        if let Some(database) = &self.database {
            database.create_schema().await?;
            self.has_schema = true;
            self.topics.adopt(database.create_tables().await?);
        }
        self.topics.create().await
    }

    /// Ends when every service is reading and orders have begun to come. It may be cancelled.
    pub async fn start(&mut self) -> Result<(), Error> {
        self.topics.wait_for_leaders().await?;
        self.gateway = Gateway::start(&self.settings, &self.names).await.map_err(Error::Gateway)?;
        self.relaying = self.database.as_ref().map(|database| database.relay(&self.settings));
        let gateway = self.gateway.as_ref().map(|gateway| Clients::new(&gateway.settings)).transpose()?;
        self.services.start(gateway, self.database.clone()).await
    }

    /// The panel, and the routes behind its buttons.
    pub fn extras(&self, monitor: Monitor) -> Extras {
        panel::extras(self.faults.clone(), self.names.clone(), monitor)
    }

    /// Stops the services, and deletes the groups, topics and schema that the demo made.
    pub async fn close(self) -> Result<(), Error> {
        self.services.stop().await;
        if let Some(gateway) = self.gateway {
            gateway.stop().await;
        }
        if let Some(relaying) = self.relaying {
            relaying.stop().await;
        }
        let mut dropped = Ok(());
        if let Some(database) = self.database.filter(|_| self.has_schema) {
            let names = format!("the schema {}", database.schema);
            dropped =
                database.drop_schema().await.map_err(|error| Error::LeftBehind { names, cause: error.to_string() });
        }
        self.topics.delete().await.and(dropped)
    }
}
