//! A real Postgres on loopback, with logical replication on.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use postgres::{Client, NoTls, SimpleQueryMessage};
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use crate::cluster::janitor;
use crate::ports::free_addresses;
use crate::{Process, output, unique, wait_for};

const PROGRAMS_VARIABLE: &str = "TESTBED_POSTGRES";
const SETTINGS: [&str; 7] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "wal_level=logical",
    "max_replication_slots=100",
    "max_wal_senders=40",
    "max_connections=200",
    "dynamic_shared_memory_type=mmap",
];

/// It and its files go when this is dropped, or when its process dies. Every user is trusted.
pub struct Postgres {
    address: String,
    settings: Vec<String>,
    process: Option<Process>,
    _janitor: std::process::Child,
    dir: TempDir,
}

/// One database of a running server, as its super user sees it.
#[derive(Clone, Debug)]
pub struct Database {
    pub address: String,
    pub name: String,
}

impl Postgres {
    /// For the tests that leave the server as it is. It starts on first use.
    pub fn shared() -> &'static Postgres {
        static SHARED: LazyLock<Postgres> = LazyLock::new(|| Postgres::start(&["fsync=off"]));
        &SHARED
    }

    /// `settings` are `name=value`.
    pub fn start(settings: &[&str]) -> Postgres {
        let mut server = Postgres::with_data(settings, |data| {
            let mut command = program("initdb");
            command.args(["-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync", "-D"]).arg(data);
            command
        });
        server.restart();
        server
    }

    /// A standby of this server, which calls itself `standby`. It has a copy of every slot and its log, as the tools
    /// that manage failovers arrange, unless `has_slots` is false.
    pub fn standby(&self, has_slots: bool) -> Postgres {
        let source = format!("{}?application_name=standby", self.database("postgres").url());
        let mut standby = Postgres::with_data(&["fsync=off"], |data| {
            let mut command = program("pg_basebackup");
            command.args(["-R", "--no-sync", "--checkpoint=fast", "-d", &source, "-D"]).arg(data);
            command
        });
        if has_slots {
            let (from, to) = (self.data().join("pg_replslot"), standby.data());
            output(Command::new("cp").arg("-pR").arg(from).arg(to)).expect("a copy of the slots");
            for file in std::fs::read_dir(self.data().join("pg_wal")).expect("the log").flatten() {
                let copy = standby.data().join("pg_wal").join(file.file_name());
                if !copy.exists() && file.path().is_file() {
                    output(Command::new("cp").arg("-p").arg(file.path()).arg(copy)).expect("a copy of the log");
                }
            }
        }
        standby.restart();
        standby
    }

    fn with_data(settings: &[&str], create: impl FnOnce(&Path) -> Command) -> Postgres {
        let create = || -> Result<Postgres> {
            let dir = tempfile::Builder::new().prefix("hopline-postgres-").tempdir()?;
            give_away(dir.path())?;
            output(create(&dir.path().join("data")).current_dir(dir.path()))?;
            let settings = SETTINGS.iter().chain(settings).map(|setting| setting.to_string()).collect();
            let address = free_addresses(1)?.remove(0);
            Ok(Postgres { address, settings, process: None, _janitor: janitor(dir.path())?, dir })
        };
        create().unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub fn data(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// Writes a file of the data directory, which only the server may read.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.data().join(name);
        std::fs::write(&path, contents).expect("a file");
        output(Command::new("chmod").arg("600").arg(&path)).and_then(|_| give_away(&path)).expect("a private file");
    }

    pub fn database(&self, name: &str) -> Database {
        Database { address: self.address.clone(), name: name.to_owned() }
    }

    pub fn new_database(&self) -> Database {
        let name = unique("db").replace('-', "_");
        self.database("postgres").run(&format!("CREATE DATABASE {name} TEMPLATE template0"));
        self.database(&name)
    }

    /// SIGQUIT is a crash, and SIGINT a fast shutdown.
    pub fn end(&mut self, signal: Signal) {
        let mut process = self.process.take().expect("a running server");
        process.signal(signal).expect("a running server");
        wait_for("Postgres to end", || process.status().expect("its status"));
    }

    /// Starts it on the same port, and waits until it serves.
    pub fn restart(&mut self) {
        let mut command = program("postgres");
        command.arg("-D").arg(self.data()).args(["-p", self.address.rsplit(':').next().expect("a port")]);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        let mut process = Process::spawn(&command, &self.dir.path().join("log")).expect("postgres starts");
        wait_for("Postgres to serve", || {
            process.check_running().expect("postgres starts");
            self.database("postgres").connect().ok()
        });
        self.process = Some(process);
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.process.is_some() {
            self.end(Signal::QUIT);
        }
    }
}

impl Database {
    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/{}", self.address, self.name)
    }

    pub fn connect(&self) -> Result<Client, postgres::Error> {
        Client::connect(&self.url(), NoTls)
    }

    /// Runs statements in one transaction, and gives their rows with ` ` between the cells and `-` for null.
    #[track_caller]
    pub fn run(&self, sql: &str) -> Vec<String> {
        let messages = self.connect().and_then(|mut client| client.simple_query(sql));
        let rows = messages.unwrap_or_else(|error| panic!("{sql}: {error:?}")).into_iter().filter_map(|message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("-"))).join(" "))
        });
        rows.collect()
    }

    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.run(sql).pop().unwrap_or_else(|| panic!("no row from {sql}"))
    }

    /// Waits until a condition in SQL holds.
    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        let mut client = self.connect().expect("a connection");
        let mut holds =
            || client.query_one(&format!("SELECT {condition}"), &[]).expect(condition).get::<_, Option<bool>>(0);
        wait_for(condition, || holds()?.then_some(()));
    }

    pub fn dump(&self) -> String {
        let dump = output(program("pg_dump").args(["--inserts", &self.url()])).expect("a dump");
        String::from_iter(dump.split_inclusive('\n').filter(|line| !line.starts_with('\\')))
    }
}

/// Postgres refuses to run as root.
fn program(name: &str) -> Command {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| folder().unwrap_or_else(|error| panic!("{error:#}")));
    let mut command = Command::new("env");
    if geteuid().is_root() {
        command.args(["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]);
    }
    command.arg(FOLDER.join(name)).env("HOME", "/nonexistent");
    command
}

fn give_away(path: &Path) -> Result<()> {
    if geteuid().is_root() { output(Command::new("chown").arg("postgres:").arg(path)).map(drop) } else { Ok(()) }
}

/// The one that the variable names, or on the PATH, or Debian's newest.
fn folder() -> Result<PathBuf> {
    let mut debian = Vec::from_iter(std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten());
    debian.sort_by_key(|version| std::cmp::Reverse(version.file_name()));
    let path = std::env::var_os(PROGRAMS_VARIABLE).or(std::env::var_os("PATH")).unwrap_or_default();
    let mut folders = std::env::split_paths(&path).chain(debian.iter().map(|version| version.path().join("bin")));
    folders.find(|folder| ["initdb", "pg_basebackup"].iter().all(|name| folder.join(name).is_file())).with_context(
        || {
            format!(
                "no Postgres; run `apt-get install postgresql` or `brew install postgresql`, or set {PROGRAMS_VARIABLE}"
            )
        },
    )
}
