//! Every part of the system, and how each is killed and comes back.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use hopline_isotope::format::MARKER_TOPIC;
use serde_json::json;
use testbed::{
    Alarms, Daemon, Database, Hopline, Http, Postgres, Process, Rows, Scope, Serve, Signal, Spare, View, unique,
    wait_for,
};

use crate::gateway::Front;

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/system");
const ROUTE: &str = "orders: @placed > @enrich > @enriched|@placed-dlq! > @ship > @shipped > @notify";
const SERVICES: [&str; 3] = ["enrich", "ship", "notify"];

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Postgres,
    Relay,
    Broker(usize),
    Gateway(usize),
    Service(&'static str),
    Serve,
    Processor,
    Registry,
}

/// Fields drop in order: clients before their servers.
pub struct System {
    services: BTreeMap<&'static str, Process>,
    pub serve: Serve,
    processor: Option<Daemon>,
    pub alarms: Alarms,
    relays: Vec<Daemon>,
    front: Front,
    outbox: Hopline,
    /// With the route.
    pub tracing: Hopline,
    pub db: Database,
    pub scope: Scope,
    postgres: Postgres,
    brokers: Spare,
}

impl System {
    /// `mode` is the outbox's.
    pub fn start(mode: &str) -> System {
        let (postgres, brokers, program) = (Postgres::start(&[]), Spare::take(), Hopline::new(HOPLINE));
        let (db, kafka, prefix) = (postgres.new_database(), brokers.kafka(), unique("system") + "-");
        let scope = Scope::with_prefix(kafka.clone(), &prefix).with_markers();
        scope.create(&["placed", "placed-dlq", "enriched", "shipped"], 3, &[]);

        let outbox = program.with(&["--postgres", &db.url(), "-b", &kafka.bootstrap]);
        outbox.run(&["outbox", "init", "--mode", mode]).exits(0);
        let stamping = ["--trace", "--marker-topic", &scope.name(MARKER_TOPIC)];
        let front = Front::start(&kafka, View::Single, 2, &stamping);

        let alarms = Alarms::new(&program, &kafka, &prefix);
        alarms.run(&["init"]).exits(0);
        let class = r#"{"system": "Cooling", "priority": "P3_MINOR", "rationale": "r", "correctiveaction": "c"}"#;
        alarms.import("actions", &format!("plain={class}")).exits(0);
        alarms.import("alarms", r#"Pump={"action": "plain", "location": [], "source": {"Source": {}}}"#).exits(0);

        let tracing = scope.on_brokers(HOPLINE).with(&["--route", ROUTE, "--deadline", "3s"]);
        let jaws = ["--schema-registry", &alarms.registry_url, "--topic-prefix", &prefix, "--drop-rate", "0.5"];
        let (serve, processor) = (Serve::start(&tracing.with(&jaws)), Some(alarms.processor()));
        let (services, relays) = (BTreeMap::new(), Vec::new());
        let mut system =
            System { services, serve, processor, alarms, relays, front, outbox, tracing, db, scope, postgres, brokers };
        system.relays = vec![system.relay().says("leading"), system.relay()];
        SERVICES.into_iter().for_each(|name| system.start_service(name));
        system
    }

    /// Where the last consumer notes what it gets.
    pub fn arrivals(&self) -> PathBuf {
        self.alarms.dir.path().join("arrivals")
    }

    /// With no warning to it, and starts it again.
    pub fn kill(&mut self, part: Part) {
        match part {
            Part::Postgres => {
                self.postgres.end(Signal::QUIT);
                self.postgres.restart();
            }
            Part::Relay => {
                let leader = self.db.value("SELECT leader FROM hopline_outbox_state");
                let at = self.relays.iter().position(|relay| leader.ends_with(&format!(" {}", relay.id())));
                self.relays.remove(at.expect("a relay leads")).kill();
                self.relays.push(self.relay());
            }
            Part::Broker(node) => {
                self.brokers.kill(node);
                self.brokers.restart();
            }
            Part::Gateway(at) => {
                self.front.gateways[at].kill();
                self.front.gateways[at].restart();
            }
            Part::Service(name) => {
                self.services.remove(name).unwrap().check_running().unwrap();
                if name == "notify" {
                    let alarm = "Group without members: notify".to_owned();
                    wait_for("its alarm", || self.active_alarms("pipeline").contains(&alarm).then_some(()));
                }
                self.start_service(name);
            }
            Part::Serve => {
                self.serve.kill();
                self.serve.restart();
            }
            Part::Processor => {
                self.processor.take().unwrap().kill();
                self.processor = Some(self.alarms.processor());
            }
            Part::Registry => {
                self.alarms.registry.take().unwrap().kill();
                self.alarms.start_registry();
            }
        }
    }

    /// As `serve` lists them.
    pub fn active_alarms(&self, source: &str) -> Vec<String> {
        Rows::of(&self.serve.json("/api/v1/alarms?view=active")["alarms"]).only("source", source).lines("name")
    }

    /// Gives how many of the pipeline's alarms were active.
    pub fn acknowledge_all(&self) -> usize {
        // `Serve` would take the prefix out of the names.
        let listed = Http::default().get(&self.serve.url("/api/v1/alarms?view=active")).has_status(200).json();
        let names = Rows::of(&listed["alarms"]).only("source", "pipeline").lines("name");
        for name in &names {
            let body = json!({ "alarms": [{ "source": "pipeline", "name": name }] });
            self.serve.request("POST", "/api/v1/alarms/ack", &[], &body.to_string());
        }
        names.len()
    }

    /// The names and ids of hopline's own, but for `serve`.
    pub fn processes(&self) -> impl Iterator<Item = (String, u32)> {
        let relays = self.relays.iter().enumerate().map(|(at, relay)| (format!("relay {at}"), relay.id()));
        let gateways = self.front.gateways.iter().enumerate().map(|(at, one)| (format!("gateway {at}"), one.id()));
        let daemons = [("alarms", &self.processor), ("registry", &self.alarms.registry)];
        let daemons = daemons.map(|(name, daemon)| (name.to_owned(), daemon.as_ref().unwrap().id()));
        relays.chain(gateways).chain(daemons)
    }

    fn relay(&self) -> Daemon {
        Daemon::spawn(&self.outbox, &["outbox", "run", "--trace", "--service", "checkout", "--pipeline", "orders"])
    }

    fn start_service(&mut self, name: &'static str) {
        let mut command: Command = if name == "ship" { testbed::java() } else { testbed::confluent_python() }.unwrap();
        match name {
            "ship" => command.arg(format!("{SOURCES}/Ship.java")),
            _ => command.arg(format!("{SOURCES}/services.py")).arg(name),
        };
        command.args([&self.front.kafka.bootstrap, &self.scope.name("")]).arg(self.arrivals());
        let log = self.alarms.dir.path().join(name);
        self.services.insert(name, Process::spawn(&command, &log).unwrap());
    }
}

impl Drop for System {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.services.iter().for_each(|(name, service)| eprintln!("{name} wrote:\n{}", service.log().unwrap()));
        }
    }
}
