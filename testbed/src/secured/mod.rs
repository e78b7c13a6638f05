//! One real Kafka with an authorizer, and a listener for each way to connect and for each way to fail.

mod acls;
mod broker;
mod tokens;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
pub use broker::Listener;
use tempfile::TempDir;
pub use tokens::TokenServer;

use crate::cluster::{ExtraListener, janitor};
use crate::{Cluster, Kafka, Scope, output, require, unique};

/// Every password and client secret holds this, so that one search finds any of them.
pub const SECRET_MARK: &str = "s3cr3t";

#[derive(Clone, Copy)]
pub struct User {
    pub name: &'static str,
    pub password: &'static str,
}

/// A super user under every mechanism.
pub const ADMIN: User = User { name: "admin", password: "admin-s3cr3t" };
/// The same, with the characters that properties, JAAS and SCRAM each treat specially.
pub const AWKWARD: User = User { name: "ops=eu", password: r#"s3cr3t #1 "a" 'b' \n $HOME=;"# };
/// A super user under PLAIN, as Azure Event Hubs names it.
pub const EVENT_HUBS: User = User {
    name: "$ConnectionString",
    password: "Endpoint=sb://shop.invalid/;SharedAccessKeyName=Listen;SharedAccessKey=s3cr3t+/=",
};

const PRINCIPALS_MAX: usize = 128;

pub struct Secured {
    cluster: Cluster,
    listeners: Vec<ExtraListener>,
    principals: AtomicUsize,
    _janitor: std::process::Child,
    dir: TempDir,
}

/// A user of PLAIN over TLS.
pub struct Principal {
    /// Without `User:`.
    pub name: String,
    pub password: String,
    /// The path of its Java properties, `bootstrap.servers` included.
    pub file: String,
}

impl Secured {
    /// Starts on first use, and goes when this process ends.
    pub fn shared() -> &'static Secured {
        static SHARED: OnceLock<Result<Secured>> = OnceLock::new();
        SHARED.get_or_init(Secured::start).as_ref().unwrap_or_else(|error| panic!("{error:#}"))
    }

    fn start() -> Result<Secured> {
        require("openssl", "openssl", "openssl")?;
        let dir = tempfile::Builder::new().prefix("hopline-secured-").tempdir()?;
        let janitor = janitor(dir.path())?;
        shell(dir.path(), include_str!("certificates.sh"))?;
        tokens::write_key_set(dir.path())?;
        acls::write_tools(dir.path())?;
        let (cluster, listeners) = broker::start(dir.path())?;
        Ok(Secured { cluster, listeners, principals: AtomicUsize::new(0), _janitor: janitor, dir })
    }

    /// The plaintext listener, on which anyone may do anything.
    pub fn kafka(&self) -> &Kafka {
        self.cluster.kafka()
    }

    /// As [`Scope::new`], through the plaintext listener.
    pub fn scope(&self, topics: &[&str], partitions: i32) -> Scope {
        let scope = Scope::with_prefix(self.kafka().clone(), &format!("{}-", unique("t")));
        scope.create(topics, partitions, &[]);
        scope
    }

    pub fn address(&self, listener: Listener) -> &str {
        &self.listener(listener).address
    }

    pub fn advertised(&self, listener: Listener) -> &str {
        &self.listener(listener).advertised
    }

    fn listener(&self, listener: Listener) -> &ExtraListener {
        self.listeners.iter().find(|extra| extra.name == listener.name()).expect("every listener is there")
    }

    /// Holds what `certificates.sh` made. Tests may add files.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Runs a shell script in [`Secured::dir`].
    pub fn shell(&self, script: &str) -> String {
        shell(self.dir(), script).unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Writes a new file whose name ends in `name`, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path: PathBuf = self.dir().join(format!("{}-{name}", unique("f")));
        std::fs::write(&path, contents).expect("a file");
        path.display().to_string()
    }

    /// A user that no other test has, with no rights yet.
    pub fn principal(&self) -> Principal {
        let number = self.principals.fetch_add(1, Ordering::Relaxed);
        assert!(number < PRINCIPALS_MAX, "raise PRINCIPALS_MAX");
        let (name, password) = numbered_user(number);
        let properties = format!(
            "bootstrap.servers={}\n\
             security.protocol=SASL_SSL\n\
             ssl.truststore.type=PEM\n\
             ssl.truststore.location={}/ca.pem\n\
             sasl.mechanism=PLAIN\n\
             sasl.jaas.config={} required username=\"{name}\" password=\"{password}\";\n",
            self.address(Listener::SaslSsl),
            self.dir().display(),
            broker::PLAIN_MODULE,
        );
        Principal { file: self.write("client.properties", properties), name, password }
    }
}

fn numbered_user(number: usize) -> (String, String) {
    (format!("user-{number}"), format!("{SECRET_MARK}-{number}"))
}

fn shell(dir: &Path, script: &str) -> Result<String> {
    output(Command::new("sh").args(["-ec", script]).current_dir(dir))
}
