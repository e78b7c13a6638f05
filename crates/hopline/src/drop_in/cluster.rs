//! How the drop-ins reach Kafka.

use std::env;
use std::path::Path;

use hopline_cluster::{Brokers, Error, Settings};

use super::Flag;
use crate::args::kafka;
use crate::block_on;

pub const BOOTSTRAP: Flag =
    Flag::value("bootstrap-server", "HOST:PORT,…", "Brokers to start from (or HOPLINE_KAFKA_BOOTSTRAP_SERVERS)")
        .or("b");
pub const CONFIG: Flag = Flag::value("command-config", "FILE", "Client settings, as a properties file");

/// Kafka's tools assume no port.
pub fn check_ports(list: &str) -> Result<(), String> {
    let has_port = |entry: &str| entry.trim().rsplit_once(':').is_some_and(|(_, port)| port.parse::<u32>().is_ok());
    if list.trim_end_matches(',').split(',').all(has_port) {
        return Ok(());
    }
    Err("Please provide valid host:port like host1:9091,host2:9092".to_owned())
}

/// A script's own file is never overridden by variables, of which Kafka's tools know nothing.
pub fn settings(bootstrap: Option<&str>, file: Option<&str>) -> Result<Settings, Error> {
    if bootstrap.is_none() && file.is_some() {
        return Err(Error::NoBootstrap);
    }
    kafka::load(bootstrap, file.map(Path::new), &[], env::vars_os().filter(|_| file.is_none()))
}

pub fn with_brokers<T>(
    settings: &Settings,
    work: impl AsyncFnOnce(&Brokers) -> Result<T, String>,
) -> Result<T, String> {
    let result = block_on(async { Ok(work(&Brokers::connect(settings).await?).await) });
    result.map_err(|error| error.to_string())?
}
