//! `serve`, `gateway`, `outbox run` and `alarms run`, with enough to do that every metric has a series.

use rdkafka::producer::FutureRecord;
use testbed::{Alarms, Daemon, Gateway, Hopline, Postgres, Record, Scope, Serve, View, now_ms, send, wait_for};

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");
const CLASS: &str = r#"vital={"system": "s", "priority": "P1_CRITICAL", "rationale": "r", "correctiveaction": "c"}"#;
const ALARM: &str = r#"Pump={"action": "vital", "location": [], "source": {"Source": {}}}"#;

pub struct Programs {
    serve: Serve,
    gateway: Gateway,
    relay: Daemon,
    processor: Daemon,
    _alarms: Alarms,
}

impl Programs {
    pub fn at_work() -> Programs {
        let (scope, hopline) = (Scope::new(&["placed", "enriched", "other"], 1).with_markers(), Hopline::new(HOPLINE));

        let alarms = Alarms::new(&hopline, &scope.kafka, &scope.name(""));
        alarms.run(&["init"]).exits(0);
        let processor = alarms.processor();
        alarms.import("actions", CLASS).exits(0);
        alarms.import("alarms", ALARM).exits(0);
        alarms.run(&["raise", "Pump"]).exits(0);

        // One order is passed on, one is stuck, and one has a bad header.
        let place = |order| Record::order(order, "placed", 0, now_ms() - 60_000);
        let intake = scope.service("intake");
        let placed = intake.send_all([place(1), place(2)]);
        intake.send_as_is(Record { headers: vec![("x-isotope".to_owned(), Some(b"{".to_vec()))], ..place(3) });
        scope.service("enrich").send(placed[0].onto("enriched", 200));
        scope.kafka.commit(&scope.name("enrich"), &[(&scope.name("placed"), 0, 1)]);
        let serving = scope.on_brokers(HOPLINE).with(&["--route", "@placed > @enrich > @enriched", "--deadline", "1s"]);
        let serving = serving.with(&["--schema-registry", &alarms.registry_url, "--topic-prefix", "@"]);
        // The registry refuses the spans, which gives the export its series as well as a receiver would.
        let serve = Serve::start(&serving.with(&["--otlp", &alarms.registry_url]));

        let gateway = Gateway::start(&scope.on_brokers(HOPLINE).with(&["--trace"]), &scope.kafka, View::Single);
        send(&gateway.kafka().producer(&[]), FutureRecord::to(&scope.name("other")).key("k").payload("v"));

        let db = Postgres::shared().new_database();
        let relaying = hopline.with(&["--postgres", &db.url(), "-b", &scope.kafka.bootstrap]);
        relaying.run(&["outbox", "init"]).exits(0);
        let relay = Daemon::watched(&relaying, &["outbox", "run"]).says("leading");

        wait_for("a stuck order and an active alarm", || {
            let metrics = serve.get("/metrics").body;
            let awaited = ["\nhopline_step_stuck_traces{", "\nhopline_alarms_active{source=\"jaws\""];
            awaited.iter().all(|series| metrics.contains(series)).then_some(())
        });
        Programs { serve, gateway, relay, processor, _alarms: alarms }
    }

    pub fn metrics_urls(&self) -> [String; 4] {
        let path = "/metrics";
        [self.serve.url(path), self.gateway.url(path), self.relay.url(path), self.processor.url(path)]
    }
}
