//! The four services, each on a thread. One that fails starts again with new clients, as under an orchestrator.

mod checkout;
mod enrich;
mod notify;
mod service;
mod ship;

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rdkafka::error::KafkaResult;
use rdkafka::producer::FutureProducer;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use self::service::Service;
use crate::Error;
use crate::clients::Clients;
use crate::faults::Faults;
use crate::names::{CHECKOUT, ENRICH, NOTIFY, Names, SHIP};
use crate::outbox::Database;

/// A new cluster first has to make its internal topics.
const START_TIME_MAX: Duration = Duration::from_secs(60);
/// A client that cannot reach its broker may never close.
const STOP_TIME_MAX: Duration = Duration::from_secs(5);

pub struct Services {
    shared: Arc<Shared>,
    /// A channel closes when its service has ended.
    running: Vec<(&'static str, watch::Receiver<Health>)>,
}

struct Shared {
    clients: Clients,
    names: Names,
    faults: Arc<Faults>,
    markers: Arc<FutureProducer>,
    runtime: Handle,
    stopping: AtomicBool,
}

#[derive(Clone, PartialEq, Eq)]
enum Health {
    Starting,
    Working,
    Failing(String),
}

impl Services {
    pub fn new(clients: Clients, names: Names, faults: Arc<Faults>) -> KafkaResult<Services> {
        let (markers, runtime) = (clients.marker_producer()?, Handle::current());
        let shared = Shared { clients, names, faults, markers, runtime, stopping: AtomicBool::new(false) };
        Ok(Services { shared: Arc::new(shared), running: Vec::new() })
    }

    /// No order is placed before every consumer has joined its group, or the first would be late for no fault.
    pub async fn start(&mut self, gateway: Option<Clients>, database: Option<Database>) -> Result<(), Error> {
        self.spawn(ENRICH, None, enrich::run)?;
        self.spawn(SHIP, gateway, ship::run)?;
        self.spawn(NOTIFY, None, notify::run)?;
        self.wait_until_working().await?;
        let mut next = crate::order::FIRST;
        match database {
            Some(database) => {
                self.spawn(CHECKOUT, None, move |service| checkout::run_on(service, &database, &mut next))?
            }
            None => self.spawn(CHECKOUT, None, move |service| checkout::run(service, &mut next))?,
        }
        self.wait_until_working().await
    }

    fn spawn<E: Display>(
        &mut self,
        name: &'static str,
        gateway: Option<Clients>,
        run: impl FnMut(&Service) -> Result<(), E> + Send + 'static,
    ) -> std::io::Result<()> {
        let (health, seen) = watch::channel(Health::Starting);
        let service = Service::new(name, self.shared.clone(), gateway, health);
        self.running.push((name, seen));
        thread::Builder::new().name(name.to_owned()).spawn(move || service.keep_running(run)).map(drop)
    }

    async fn wait_until_working(&mut self) -> Result<(), Error> {
        for (service, health) in &mut self.running {
            let _ = timeout(START_TIME_MAX, health.wait_for(|health| *health == Health::Working)).await;
            let cause = match &*health.borrow() {
                Health::Working => continue,
                Health::Starting => "the cluster did not answer within a minute".to_owned(),
                Health::Failing(cause) => cause.clone(),
            };
            return Err(Error::NotStarted { service, cause });
        }
        Ok(())
    }

    pub async fn stop(self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        let ended = async {
            for (_, mut health) in self.running {
                while health.changed().await.is_ok() {}
            }
        };
        let _ = timeout(STOP_TIME_MAX, ended).await;
    }
}
