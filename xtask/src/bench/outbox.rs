//! `cargo xtask bench outbox`: a backlog and a steady load, through hopline and through exactly-once Debezium.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use testbed::{Cluster, DEBEZIUM_VERSION, Daemon, Database, Debezium, Hopline, Postgres, Signal, output, unique};

use super::cost::Cost;
use super::rig::start_brokers;
use super::table::{head, row};
use crate::cargo::{self, Program};

/// Also the most that warm a subject up.
const USUAL_ROWS: u32 = 500_000;
const ROWS_PER_TRANSACTION: u32 = 100;
/// Of 200 bytes.
const PAYLOAD: &str = r#"'{"text": "' || repeat(md5(key), 5) || left(md5(key), 28) || '"}'"#;
const RATE: &str = "500";
const SECONDS: &str = "25";

#[derive(clap::Args)]
pub struct Options {
    /// The rows of each backlog
    #[arg(long, default_value_t = USUAL_ROWS)]
    rows: u32,
    /// How many backlogs each drains, after one that is not timed
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    #[command(flatten)]
    program: Program,
}

struct Subject {
    name: &'static str,
    /// `None` for Debezium.
    hopline: Option<Hopline>,
    has_debeziums_table: bool,
    is_polled: bool,
    /// How many times as fast as Debezium it is to be.
    target: f64,
    database: Database,
    /// Milliseconds for each backlog.
    drains: Vec<f64>,
    peak_bytes: u64,
}

struct Bench {
    reader: PathBuf,
    debezium: Debezium,
    cluster: Cluster,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.program.path()?;
    let reader = cargo::example("outbox_reader")?;
    let cluster = start_brokers(1)?;
    let (postgres, debezium) =
        (Postgres::start(&[]), Debezium::start(cluster.kafka(), &["-Xmx2g", "-XX:+UseParallelGC"])?);
    let hopline = Hopline::new(program.to_str().context("a path in UTF-8")?).with(&["-b", &cluster.kafka().bootstrap]);
    let bench = Bench { reader, debezium, cluster };
    let mut subjects = [
        ("Debezium", None, 0.0),
        ("CDC, Debezium's table", Some(["--layout", "debezium"]), 2.5),
        ("CDC, deleting sent rows", Some(["--mode", "cdc"]), 2.5),
        ("Polling", Some(["--mode", "poll"]), 1.8),
    ]
    .map(|(name, flags, target)| {
        let database = postgres.new_database();
        let hopline = flags.map(|flags| hopline.with(&flags).with(&["--postgres", &database.url()]));
        let has_debeziums_table = flags.is_none_or(|flags| flags[1] == "debezium");
        let is_polled = flags.is_some_and(|flags| flags[1] == "poll");
        Subject { name, hopline, has_debeziums_table, is_polled, target, database, drains: Vec::new(), peak_bytes: 0 }
    });
    subjects.iter().for_each(|subject| bench.set_up(subject));
    for round in 0..=options.rounds {
        for subject in &mut subjects {
            let time = bench.drain(subject, if round == 0 { options.rows.min(USUAL_ROWS) } else { options.rows })?;
            eprintln!("round {round}, {}: {time} ms", subject.name);
            subject.drains.extend((round > 0).then_some(time));
        }
    }
    let latencies = subjects.iter().map(|subject| bench.latency(subject)).collect::<Result<Vec<_>>>()?;

    let version = subjects[0].database.value("SHOW server_version");
    println!("{} rows of 200 bytes; Postgres {version}, Debezium {DEBEZIUM_VERSION}\n", options.rows);
    head();
    subjects.iter_mut().for_each(|subject| subject.drains.sort_by(f64::total_cmp));
    let rate = |subject: &Subject| f64::from(options.rows) * 1000.0 / subject.drains[subject.drains.len() / 2];
    for (subject, latency) in subjects.iter().zip(latencies) {
        let (name, ratio, is_ours) = (subject.name, rate(subject) / rate(&subjects[0]), subject.hopline.is_some());
        let (target, memory) =
            (format!("{}×", subject.target), ByteSize(subject.peak_bytes).display().si().to_string());
        let result = format!("{:.0} rows/s, {ratio:.1}×", rate(subject));
        row(&format!("{name}: backlog"), result, is_ours.then_some((&target, ratio >= subject.target)));
        row(&format!("{name}: peak memory"), memory, is_ours.then_some(("64 MB", subject.peak_bytes < 64_000_000)));
        row(&format!("{name}: commit to reader at {RATE}/s"), latency, None);
    }
    let relay = &subjects[3];
    row(
        "Takeover from a suspended leader",
        format!("{:.1?}", takeover(relay.hopline.as_ref().context("a relay")?)),
        None,
    );
    Ok(())
}

fn relay_of(hopline: &Hopline) -> Daemon {
    Daemon::spawn(hopline, &["outbox", "run"])
}

/// From the signal until the standby says that it leads.
fn takeover(hopline: &Hopline) -> std::time::Duration {
    let mut leader = relay_of(hopline).says("leading");
    let standby = relay_of(hopline).says("standing by");
    leader.signal(Signal::STOP);
    let start = Instant::now();
    standby.says("leading");
    start.elapsed()
}

impl Subject {
    /// Inserts a row for each `key` that `keys` gives.
    fn insert(&self, topic: &str, keys: &str) -> String {
        match topic.strip_prefix("outbox.event.").filter(|_| self.has_debeziums_table) {
            Some(route) => format!(
                "INSERT INTO outbox SELECT gen_random_uuid(), '{route}', key, 'Placed', ({PAYLOAD})::jsonb FROM {keys}"
            ),
            None => format!(
                "INSERT INTO hopline_outbox (topic, key, value) SELECT '{topic}', key::bytea, ({PAYLOAD})::bytea FROM {keys}"
            ),
        }
    }
}

impl Bench {
    fn set_up(&self, subject: &Subject) {
        if subject.has_debeziums_table {
            let columns = "id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb";
            subject.database.run(&format!("CREATE TABLE outbox ({columns})"));
        }
        match &subject.hopline {
            Some(hopline) => drop(hopline.run(&["outbox", "init"]).exits(0)),
            None => self.debezium.connect(&subject.database.name, &subject.database, &[]),
        }
        self.stop(subject, None);
    }

    fn start(&self, subject: &Subject) -> Option<Daemon> {
        if subject.hopline.is_none() {
            self.debezium.tell(&subject.database.name, "resume");
        }
        subject.hopline.as_ref().map(relay_of)
    }

    /// Of Debezium only the connector stops, so that its JVM stays warm.
    fn stop(&self, subject: &Subject, relay: Option<Daemon>) {
        match relay {
            Some(relay) => drop(relay.stop().exits(0)),
            None if subject.hopline.is_none() => self.debezium.tell(&subject.database.name, "stop"),
            None => {}
        }
        subject.database.wait_until("NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        output(Command::new(&self.reader).args(arguments).envs(self.cluster.kafka().variables()))
    }

    fn new_topic(&self) -> Result<String> {
        let topic = unique("outbox.event.orders");
        self.ask(&["create", &topic]).map(|_| topic)
    }

    fn drain(&self, subject: &mut Subject, rows: u32) -> Result<f64> {
        let topic = self.new_topic()?;
        let keys = format!(
            "(SELECT 'order-' || n FROM generate_series(i, least(i + {ROWS_PER_TRANSACTION} - 1, {rows})) n) k (key)"
        );
        let insert = subject.insert(&topic, &keys);
        subject.database.run("VACUUM");
        subject.database.run(&format!(
            "DO $$ BEGIN FOR i IN 1..{rows} BY {ROWS_PER_TRANSACTION} LOOP
                SET LOCAL synchronous_commit = off; {insert}; COMMIT; END LOOP; END $$"
        ));
        // Or the server would do this in the middle of someone's turn.
        subject.database.run("VACUUM ANALYZE");
        subject.database.run("CHECKPOINT");
        let (start, relay) = (Instant::now(), self.start(subject));
        let time = self.ask(&["drain", &topic, &rows.to_string()])?.trim().parse()?;
        let cost = Cost::so_far(relay.as_ref().map_or(self.debezium.id(), Daemon::id), start)?;
        subject.peak_bytes = subject.peak_bytes.max(cost.peak_bytes);
        self.stop(subject, relay);
        if subject.has_debeziums_table {
            subject.database.run("TRUNCATE outbox");
        }
        subject.database.run("VACUUM");
        Ok(time)
    }

    fn latency(&self, subject: &Subject) -> Result<String> {
        let (topic, relay, Database { address, name }) = (self.new_topic()?, self.start(subject), &subject.database);
        let now = subject.database.value("SELECT pg_current_wal_lsn()");
        if !subject.is_polled {
            subject.database.wait_until(&format!("EXISTS (SELECT FROM pg_stat_replication WHERE sent_lsn >= '{now}')"));
        }
        let insert = subject.insert(&topic, "(SELECT $1::text) k (key)");
        let answer = self.ask(&["latency", &topic, address, name, &insert, RATE, SECONDS])?;
        self.stop(subject, relay);
        let times = answer.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        Ok(format!("p50 {:.1} ms, p99 {:.1} ms", times[0] / 1000.0, times[1] / 1000.0))
    }
}
