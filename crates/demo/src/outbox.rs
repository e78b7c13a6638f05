//! With a database, checkout writes each order and its event in one statement, and a relay sends the event.

use hopline_cluster::Settings;
use hopline_outbox::internal::{self, Sql};
use hopline_outbox::{Error, InitOptions, Options, Outbox, Relay, RelayOptions};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::{info, warn};

use crate::names::{CHECKOUT, PIPELINE};
use crate::order::Order;

/// A schema of the demo's own.
#[derive(Clone)]
pub struct Database {
    outbox: Outbox,
    pub schema: String,
}

pub struct Relaying {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Database {
    pub fn new(postgres: &str) -> Result<Database, Error> {
        let (schema, mut options) = (format!("hopline_demo_{:08x}", rand::random::<u32>()), Options::new(postgres));
        options.table = Some(format!("{schema}.outbox"));
        Ok(Database { outbox: Outbox::new(options)?, schema })
    }

    pub async fn connect(&self) -> Result<Sql, Error> {
        Sql::connect(&self.outbox).await
    }

    pub async fn create_schema(&self) -> Result<(), Error> {
        self.connect().await?.execute(&format!("CREATE SCHEMA {}", self.schema), &[]).await?;
        info!("orders go through the outbox {}.outbox, whose schema is dropped at the end", self.schema);
        Ok(())
    }

    /// Gives the checkpoint topic, which the relay creates.
    pub async fn create_tables(&self) -> Result<String, Error> {
        let orders = format!("CREATE TABLE {}.orders (number bigint PRIMARY KEY, content jsonb)", self.schema);
        self.connect().await?.execute(&orders, &[]).await?;
        self.outbox.init(&InitOptions::default(), None).await?;
        Ok(self.outbox.status().await?.checkpoint_topic)
    }

    pub fn relay(&self, settings: &Settings) -> Relaying {
        let mut options = RelayOptions::default();
        (options.trace, options.service, options.pipeline) = (true, CHECKOUT.to_owned(), PIPELINE.to_owned());
        let relay = Relay::new(self.outbox.clone(), internal::kafka(settings.clone()), options);
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            if let Err(error) = relay.run(async { drop(stopped.await) }).await {
                warn!("the outbox's relay has stopped: {error}");
            }
        });
        Relaying { stop, task }
    }

    /// Copies share their event id, as from an application that retries without a transaction.
    pub async fn place(&self, sql: &mut Sql, topic: &str, order: &Order, copies: usize) -> Result<(), Error> {
        let statement = format!(
            "WITH placed AS (INSERT INTO {0}.orders VALUES ($1, $2::text::jsonb) RETURNING gen_random_uuid() AS event)
             INSERT INTO {0}.outbox (event_id, topic, key, value)
             SELECT event, $3, convert_to($4, 'UTF8'), convert_to($2::text, 'UTF8') FROM placed, generate_series(1, {copies})",
            self.schema
        );
        let content = serde_json::to_string(order).expect("an order is plain data");
        sql.execute(&statement, &[&order.number.to_string(), &content, topic, &order.key()]).await
    }

    pub async fn drop_schema(&self) -> Result<(), Error> {
        self.connect().await?.execute(&format!("DROP SCHEMA {} CASCADE", self.schema), &[]).await
    }
}

impl Relaying {
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}
