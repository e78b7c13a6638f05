//! All of hopline at once, with each part killed in turn under load.
//!
//! ```text
//! Postgres ─▶ outbox ─▶ placed ─▶ enrich ─▶ enriched ─▶ ship ─▶ shipped ─▶ notify
//!                                 Python                Java               Python, all behind two gateways
//! ```
//!
//! `serve` follows it, and shows the alarms of a processor beside its own. `enrich` refuses one order in 50 and `ship`
//! loses another, so that hopline has to tell real faults from the noise of the kills.

mod footprint;
mod parts;
mod shop;

use std::time::{Duration, Instant};

use testbed::{Rows, Serve, now_ms, wait_for};

use self::footprint::Footprints;
use self::parts::{Part, System};
use self::shop::{Arrivals, Order, Shop};

const OURS: [Part; 6] = [Part::Relay, Part::Gateway(0), Part::Serve, Part::Processor, Part::Gateway(1), Part::Registry];
const OTHERS: [Part; 5] =
    [Part::Postgres, Part::Service("enrich"), Part::Broker(2), Part::Service("ship"), Part::Service("notify")];

const SOAK_TIME: Duration = Duration::from_secs(20 * 60);
const JOURNEYS_CHECKED_MAX: usize = 3000;

#[test]
fn every_order_arrives_once_and_is_traced_while_each_part_is_killed() {
    let mut run = Run::start("cdc", 2);
    OURS.into_iter().chain(OTHERS).for_each(|part| run.kill(part));
    run.verify();
}

/// A kill would hide a leak, so hopline's own processes are killed only before and after they are watched.
///
/// The `serve` that is held against the ledger forgets nothing, so its store, and with that its buffers and open files,
/// grow all the while. The one that is watched has a store that is full within minutes, as any is in the end.
#[test]
#[ignore = "cargo xtask soak"]
fn memory_and_descriptors_stay_flat_for_twenty_minutes() {
    let mut run = Run::start("poll", 12);
    OURS.into_iter().for_each(|part| run.kill(part));
    let full = Serve::start(&run.system.tracing.with(&["--retention-size", "16MB"]));
    let (start, mut footprints) = (Instant::now(), Footprints::default());
    let victims = OTHERS.into_iter().chain([Part::Broker(3)]).cycle();
    for part in victims.take_while(|_| start.elapsed() < SOAK_TIME) {
        run.kill(part);
        for _ in 0..10 {
            std::thread::sleep(Duration::from_secs(1));
            footprints.sample(run.system.processes().chain([("serve".to_owned(), full.process_id())]));
        }
    }
    let status = full.status();
    assert!(status["traces"].as_u64().unwrap() < run.shop.last_id() / 2, "its store never filled: {status}");
    drop(full);
    footprints.assert_flat();
    OURS.into_iter().for_each(|part| run.kill(part));
    run.verify();
}

struct Run {
    shop: Shop,
    arrivals: Arrivals,
    system: System,
    kills: usize,
}

impl Run {
    fn start(mode: &str, orders_max: u32) -> Run {
        let system = System::start(mode);
        let arrivals = Arrivals::create(&system.arrivals());
        let shop = Shop::open(&system.db, &system.scope.name("placed"), orders_max);
        let mut run = Run { shop, arrivals, system, kills: 0 };
        run.await_new_order();
        run
    }

    /// An alarm is raised or cleared just before. That, and an order placed after the kill, must both get through.
    fn kill(&mut self, part: Part) {
        let (start, is_raised) = (Instant::now(), self.kills.is_multiple_of(2));
        self.system.alarms.run(&[if is_raised { "raise" } else { "clear" }, "Pump"]).exits(0);
        self.system.kill(part);
        self.kills += 1;
        self.await_new_order();
        let expected: &[&str] = if is_raised { &["Pump"] } else { &[] };
        wait_for("the alarm to follow", || (self.system.active_alarms("jaws") == expected).then_some(()));
        println!("{part:?} was killed, and all worked again after {:.1?}", start.elapsed());
    }

    fn await_new_order(&mut self) {
        let last = self.shop.last_id();
        wait_for("a new order to arrive", || self.arrivals.catch_up().range(last + 1..).next().map(|_| ()));
    }

    fn verify(self) {
        let Run { shop, mut arrivals, system, kills } = self;
        let ledger = shop.close();
        let ids = |fate: &str| Vec::from_iter(ledger.iter().filter(|order| order.fate == fate).map(|order| order.id));
        let (shipped, refused, lost) = (ids("ship"), ids("refuse"), ids("lose"));
        assert!(!refused.is_empty() && !lost.is_empty());
        wait_for("every order", || (arrivals.catch_up().len() >= shipped.len()).then_some(()));

        let (all, enriched) = (ledger.len(), shipped.len() + lost.len());
        let columns = "service arrived done dead_lettered dropped aborted pending unproven duplicates";
        let delivery = [
            format!("enrich {all} {enriched} {} 0 0 0 0 0", refused.len()),
            format!("notify {0} {0} 0 0 0 0 0 0", shipped.len()),
            format!("ship {enriched} {} 0 {} 0 0 0 0", shipped.len(), lost.len()),
        ];
        for (group, topic) in [("enrich", "placed"), ("ship", "enriched"), ("notify", "shipped")] {
            await_commits(&system, group, topic);
        }
        // A commit counts as a read one deadline later.
        system.serve.wait_until_quiet_at(now_ms() + 5000);
        system.serve.report("delivery").are(columns, &delivery);
        system.tracing.report("delivery").are(columns, &delivery);
        let stuck = [(&refused, "dead-lettered"), (&lost, "dropped")];
        let stuck = stuck.iter().flat_map(|(ids, reason)| ids.iter().map(move |id| format!("{id} {reason}")));
        system.serve.report("stuck_trace").are("key reason", &Vec::from_iter(stuck));

        assert!(arrivals.catch_up().keys().eq(&shipped), "the last consumer got other orders than were to be shipped");
        // An odd step reaches every fate.
        for order in ledger.iter().step_by(all.div_ceil(JOURNEYS_CHECKED_MAX) | 1) {
            check_journey(&system, order, arrivals.places.get(&order.id));
        }
        wait_for("the pipeline's alarms to clear", || (system.acknowledge_all() == 0).then_some(()));
        println!("{kills} kills: of {all} orders, each of the {} to be shipped arrived once", shipped.len());
    }
}

/// Until only the last transaction's marker is left on each partition.
fn await_commits(system: &System, group: &str, topic: &str) {
    let (kafka, group, topic) = (&system.scope.kafka, system.scope.name(group), system.scope.name(topic));
    for partition in 0..3 {
        let unread = || Some(kafka.watermarks(&topic, partition).1 - kafka.committed(&group, &topic, partition)?);
        wait_for("the last commit", || unread().filter(|offsets| *offsets <= 1));
    }
}

/// From the row to the last consumer, or to where the order was meant to end.
fn check_journey(system: &System, order: &Order, arrived_at: Option<&String>) {
    let journeys = Rows::of(&system.serve.json(&format!("/api/v1/journeys?key={}", order.id))["journeys"]);
    journeys.are("trace_id origin_service inferred", &[format!("{} checkout false", order.trace_id)]);
    assert!(order.placed_ms.contains(&journeys.one()["origin_ts_ms"].as_i64().unwrap()), "{}", journeys.one());
    let (hops, steps): (&[&str], &[&str]) = match &order.fate[..] {
        "refuse" => (&["placed checkout 1", "placed-dlq enrich 2"], &["enrich stuck"]),
        "lose" => (&["placed checkout 1", "enriched enrich 2"], &["enrich done", "ship stuck"]),
        _ => (
            &["placed checkout 1", "enriched enrich 2", "shipped ship 3"],
            &["enrich done", "ship done", "notify done"],
        ),
    };
    let records = journeys.nested("records").only("outcome", "committed");
    records.are("topic service hop_count", hops);
    records.nested("steps").are("service state", steps);
    let place = records.only("topic", "shipped").lines("partition offset").pop();
    assert_eq!(place.map(|place| place.replace(' ', "@")).as_ref(), arrived_at);
}
