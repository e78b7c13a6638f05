//! Where a running cluster is, and names that keep its users apart.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

const BOOTSTRAP_VARIABLE: &str = "TESTBED_BOOTSTRAP";
const DIR_VARIABLE: &str = "TESTBED_DIR";

/// A running cluster, as its clients see it.
#[derive(Clone, Debug)]
pub struct Kafka {
    /// Every broker's `host:port`, in node order, joined by commas.
    pub bootstrap: String,
    pub(crate) dir: PathBuf,
}

impl Kafka {
    /// The cluster that `cargo xtask test` or `cargo xtask kafka` started.
    ///
    /// # Panics
    /// If there is none, saying how to start it.
    pub fn shared() -> Kafka {
        Kafka::from_env().unwrap_or_else(|| {
            panic!(
                "this test needs a Kafka cluster: run `cargo xtask test`, \
                 or start `cargo xtask kafka` and export the variables that it prints"
            )
        })
    }

    /// The cluster that the environment names, if any.
    pub fn from_env() -> Option<Kafka> {
        Some(Kafka { bootstrap: std::env::var(BOOTSTRAP_VARIABLE).ok()?, dir: std::env::var_os(DIR_VARIABLE)?.into() })
    }

    /// The environment that lets another process find this cluster.
    pub fn variables(&self) -> [(&'static str, String); 2] {
        [(BOOTSTRAP_VARIABLE, self.bootstrap.clone()), (DIR_VARIABLE, self.dir.display().to_string())]
    }

    pub fn brokers(&self) -> usize {
        self.bootstrap.split(',').count()
    }

    /// The same cluster through one address: that of a broker, a gateway or a balancer.
    pub fn at(&self, address: &str) -> Kafka {
        Kafka { bootstrap: address.to_owned(), dir: self.dir.clone() }
    }

    /// The same cluster through one of its brokers. Nodes count from 1.
    pub fn node(&self, node: usize) -> Kafka {
        self.at(self.bootstrap.split(',').nth(node - 1).expect("such a node"))
    }

    /// The log directory of a broker. Nodes count from 1.
    pub fn log_dir(&self, node: usize) -> PathBuf {
        self.dir.join(format!("data-{node}"))
    }

    /// The file that takes a broker's own output.
    pub fn broker_log(&self, node: usize) -> PathBuf {
        self.dir.join(format!("broker-{node}.log"))
    }
}

/// `name` with a suffix that no other call, in this run or an earlier one, has had.
/// No result is a prefix of another.
pub fn unique(name: &str) -> String {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let call = CALLS.fetch_add(1, Ordering::Relaxed);
    format!("{name}-{:08x}{:04x}{call:04x}", now_ms() as u32, std::process::id() as u16)
}

/// The wall clock in epoch milliseconds.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("the clock is past 1970").as_millis() as i64
}
