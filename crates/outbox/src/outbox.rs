use std::sync::Arc;

use crate::error::Result;
use crate::postgres::connection::Connection;
use crate::postgres::conninfo::Conninfo;
use crate::postgres::dial::{self, Purpose};
use crate::postgres::init::Init;
use crate::postgres::state::State;
use crate::postgres::{find, poison, status};
use crate::{Found, InitOptions, Kafka, Options, Poison, Status, kafka};

/// One outbox table. Each call makes a connection of its own.
#[derive(Clone)]
pub struct Outbox {
    pub(crate) options: Arc<Options>,
    pub(crate) conninfo: Arc<Conninfo>,
}

impl Outbox {
    /// Reads the connection settings, and the `PG*` variables for what they leave out.
    pub fn new(options: Options) -> Result<Outbox> {
        let conninfo = Conninfo::parse(&options.postgres, |name| std::env::var(name).ok())?;
        Ok(Outbox { options: Arc::new(options), conninfo: Arc::new(conninfo) })
    }

    /// Creates what is missing, and tells in words what that was. Without `kafka`, the first relay creates the
    /// checkpoint topic.
    pub async fn init(&self, init: &InitOptions, kafka: Option<&Kafka>) -> Result<Vec<String>> {
        let mut db = self.connect().await?;
        let brokers = match kafka {
            Some(kafka) => Some(kafka::connect(kafka).await?),
            None => None,
        };
        let mut init = Init { db: &mut db, options: &self.options, init, steps: Vec::new() };
        let topic = init.run().await?.checkpoint_topic();
        if let Some(brokers) = brokers
            && kafka::create_checkpoint_topic(&brokers, &topic).await?
        {
            init.steps.push(format!("created the checkpoint topic {topic}"));
        }
        Ok(init.steps)
    }

    /// Its leader, backlog and trouble.
    pub async fn status(&self) -> Result<Status> {
        let (mut db, state) = self.open().await?;
        status::read(&mut db, &state).await
    }

    /// Up to 1,000 rows that could not be sent, from those whose [`Poison::number`] is above `after`. Begin with 0.
    pub async fn poison(&self, after: i64) -> Result<Vec<Poison>> {
        let (mut db, state) = self.open().await?;
        poison::list(&mut db, &state.table, after, None).await
    }

    /// Puts dead letters back into the outbox, behind all that is there, and has a blocking row tried again now.
    /// It stops at the first id that fails.
    pub async fn retry(&self, ids: &[String]) -> Result<()> {
        self.settle(ids, true).await
    }

    /// Gives poison rows up for good. It stops at the first id that fails.
    pub async fn discard(&self, ids: &[String]) -> Result<()> {
        self.settle(ids, false).await
    }

    /// The first 100 rows with this key, and its poison rows. An event that was sent and deleted leaves no mark here.
    pub async fn find(&self, key: &[u8]) -> Result<Vec<Found>> {
        let (mut db, state) = self.open().await?;
        find::by_key(&mut db, &state, key).await
    }

    async fn settle(&self, ids: &[String], retries: bool) -> Result<()> {
        let (mut db, state) = self.open().await?;
        for id in ids {
            poison::settle(&mut db, &state, id, retries).await?;
        }
        Ok(())
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        dial::connect(&self.conninfo, Purpose::Sql).await
    }

    pub(crate) async fn open(&self) -> Result<(Connection, State)> {
        let mut db = self.connect().await?;
        let state = State::load(&mut db, &self.options).await?;
        Ok((db, state))
    }
}
