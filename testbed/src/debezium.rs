//! Real Debezium on Kafka Connect, exactly once and tuned for speed.

use std::net::TcpStream;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::java::jars_of;
use crate::ports::free_addresses;
use crate::{Database, Http, Kafka, Process, Response, kafka_jars, unique, wait_for};

pub const DEBEZIUM_VERSION: &str = "3.7.1.Final";
const STRINGS: &str = "org.apache.kafka.connect.storage.StringConverter";

/// One worker. It is killed when this is dropped.
pub struct Debezium {
    process: Process,
    address: String,
    _dir: TempDir,
}

impl Debezium {
    pub fn start(kafka: &Kafka, jvm_flags: &[&str]) -> Result<Debezium> {
        let jars = [kafka_jars()?, jars_of("debezium", DEBEZIUM_VERSION, "pom-debezium.xml")?];
        let (dir, address, name) = (tempfile::tempdir()?, free_addresses(1)?.remove(0), unique("connect"));
        let mut settings = format!(
            "bootstrap.servers={}\ngroup.id={name}\nlisteners=http://{address}\nexactly.once.source.support=enabled\n\
             plugin.discovery=service_load\nkey.converter={STRINGS}\nvalue.converter={STRINGS}\n\
             offset.storage.partitions=1\nstatus.storage.partitions=1\n",
            kafka.bootstrap
        );
        for store in ["config", "offset", "status"] {
            settings += &format!("{store}.storage.topic={name}-{store}\n{store}.storage.replication.factor=1\n");
        }
        let file = dir.path().join("worker.properties");
        std::fs::write(&file, settings)?;
        let mut command = Command::new("java");
        command.args(jvm_flags).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        command.arg("-cp").arg(std::env::join_paths(jars.map(|folder| folder.join("*")))?);
        command.arg("org.apache.kafka.connect.cli.ConnectDistributed").arg(file).env("LC_ALL", "C.UTF-8");
        let process = Process::spawn(&command, &dir.path().join("log"))?;
        let mut worker = Debezium { process, address, _dir: dir };
        wait_for("Kafka Connect", || {
            worker.process.check_running().expect("Kafka Connect starts");
            TcpStream::connect(&worker.address).ok()?;
            (worker.ask("GET", "/health", "").status == 200).then_some(())
        });
        Ok(worker)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Routes `public.outbox`, and waits until it streams. The connector, its slot and its publication are `name`.
    pub fn connect(&self, name: &str, database: &Database, settings: &[(&str, &str)]) {
        let (host, port) = database.address.split_once(':').expect("a port");
        let mut config = json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": host, "database.port": port, "database.user": "postgres", "database.dbname": database.name,
            "topic.prefix": name, "slot.name": name, "publication.name": name, "table.include.list": "public.outbox",
            "plugin.name": "pgoutput", "snapshot.mode": "no_data", "publication.autocreate.mode": "filtered",
            "exactly.once.support": "required",
            "transforms": "outbox", "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
            "poll.interval.ms": "5", "max.batch.size": "8192", "max.queue.size": "32768",
            "producer.override.batch.size": "524288", "producer.override.linger.ms": "5",
            "extended.headers.enabled": "false", "statistics.metrics.enabled": "false",
        });
        settings.iter().for_each(|(key, value)| config[key] = Value::from(*value));
        wait_for("the connector", || {
            let answer = self.ask("PUT", &format!("/connectors/{name}/config"), &config.to_string());
            assert_ne!(answer.status, 400, "{}", answer.body);
            (answer.status == 201).then_some(())
        });
        database.wait_until(&format!(
            "EXISTS (SELECT FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
            WHERE slot_name = '{name}' AND state <> 'startup')"
        ));
    }

    /// `stop` or `resume`.
    pub fn tell(&self, name: &str, action: &str) {
        wait_for(action, || (self.ask("PUT", &format!("/connectors/{name}/{action}"), "").status < 300).then_some(()));
    }

    fn ask(&self, method: &str, path: &str, body: &str) -> Response {
        let url = format!("http://{}{path}", self.address);
        Http::default().request(method, &url, &[("Content-Type", "application/json")], body)
    }
}

impl Drop for Debezium {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Kafka Connect wrote:\n{}", self.process.log().unwrap_or_default());
        }
    }
}
