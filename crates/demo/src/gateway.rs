//! The gateway through which `ship` reaches the cluster, and which traces it.

use hopline_cluster::Settings;
use hopline_gateway::trace::{self, Rule};
use hopline_gateway::{Config, run};
use hopline_isotope::format::MARKER_TOPIC;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::names::{Names, SHIP};

pub struct Gateway {
    /// How its clients reach it.
    pub settings: Settings,
    stop: oneshot::Sender<()>,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Gateway {
    /// None for a secured cluster: the gateway would lend the user's login to everyone on this machine.
    pub async fn start(cluster: &Settings, names: &Names) -> anyhow::Result<Option<Gateway>> {
        if cluster.security().login.is_some() || cluster.security().tls.is_some() {
            return Ok(None);
        }
        let ship = Rule { client_id: None, principal: None, name: SHIP.parse().map_err(anyhow::Error::msg)? };
        let trace = trace::Config { marker_topic: names.of(MARKER_TOPIC), services: vec![ship], ..Default::default() };
        let listen = "127.0.0.1:0".parse().map_err(anyhow::Error::msg)?;
        let config = Config { listen: Some(listen), trace: Some(trace), ..Config::default() };
        let ((tell, address), (stop, stopped)) = (oneshot::channel(), oneshot::channel::<()>());
        let task = tokio::spawn(run(config, cluster.clone(), |address| drop(tell.send(address.to_string())), async {
            drop(stopped.await)
        }));
        let Ok(address) = address.await else { return task.await?.map(|()| None) };
        Ok(Some(Gateway { settings: Settings::load(Some(&address), None, &[], std::iter::empty())?, stop, task }))
    }

    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}
