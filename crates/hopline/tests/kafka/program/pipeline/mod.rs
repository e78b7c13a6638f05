//! A transactional pipeline with every kind of fault, traced by header and by key. Each answer is held
//! against the ledger of what the services did.

mod counts;
mod journeys;
mod verdicts;

use testbed::orders::{Entry, Fate, Orders, Outcome, PARTITIONS, TOPICS};
use testbed::{Hopline, Scope, Service};

use super::{HOPLINE, an_hour_ago};

const ROUTES: [&str; 5] = [
    "orders: placed > enrich > enriched|orders-dlq! > ship > shipped > notify",
    "orders: enriched > audit",
    "orders: placed > billing",
    "orders: placed > export",
    "orders: placed > archive",
];

/// The orders that `audit`, `billing` and `export` read before they stopped.
const FIRST_WAVE: [Fate; 9] = {
    use Fate::*;
    [Healthy, Healthy, Healthy, Split, Dropped, Duplicated, Healthy, Skewed, Retried]
};

/// Orders take the partitions in turn, so each column is one partition.
#[rustfmt::skip]
const SECOND_WAVE: [Fate; 19] = {
    use Fate::*;
    [
        Dropped,    DeadLettered, Aborted,
        Stripped,   Healthy,      Split,
        Duplicated, Aborted,      Dropped,
        Healthy,    DeadLettered, Hung,
        Healthy,    Healthy,      HeldBack,
        Healthy,    Skipped,      HeldBack,
        Unread,
    ]
};

#[test]
fn a_faulty_pipeline_by_header_matches_its_ledger() {
    let run = Run::new(true);
    counts::check(&run);
    verdicts::check(&run);
    journeys::check(&run);
    journeys::check_suggested_routes(&run);
}

#[test]
fn a_faulty_pipeline_by_key_matches_its_ledger() {
    let run = Run::new(false);
    counts::check(&run);
    verdicts::check(&run);
    journeys::check(&run);
}

/// The pipeline after its script has run.
struct Run {
    scope: Scope,
    traced: bool,
    now_ms: i64,
    orders: Orders,
    /// Still a member of its group, though it reads no more.
    _billing: Service,
}

impl Run {
    fn new(traced: bool) -> Run {
        let scope = Scope::new(&TOPICS, PARTITIONS);
        let scope = if traced { scope.with_markers() } else { scope };
        let mut orders = Orders::start(&scope, traced);
        let start_ms = an_hour_ago();
        let now_ms = start_ms + 1_800_000;
        let place = |orders: &mut Orders, order: usize, fate| {
            let time_ms = if fate == Fate::Unread { now_ms - 10_000 } else { start_ms + 7000 * order as i64 };
            // With no headers there is nothing to strip.
            let fate = if fate == Fate::Stripped && !traced { Fate::Healthy } else { fate };
            orders.place(order, order as i32 % PARTITIONS, time_ms, fate);
        };

        (0..).zip(FIRST_WAVE).for_each(|(order, fate)| place(&mut orders, order, fate));
        // `audit` leaves its group, `billing` stays, `export` assigns its own partitions, and `archive` never ran.
        let billing =
            scope.service("billing").traced(traced).subscribed("placed", &[("max.poll.interval.ms", "900000")]);
        orders.follow(&scope.service("audit").traced(traced).subscribed("enriched", &[]), "enriched");
        orders.follow(&billing, "placed");
        orders.follow(&scope.service("export").traced(false).assigned("placed", PARTITIONS), "placed");
        (FIRST_WAVE.len()..).zip(SECOND_WAVE).for_each(|(order, fate)| place(&mut orders, order, fate));
        orders.settle();
        scope.flush_markers();
        Run { scope, traced, now_ms, orders, _billing: billing }
    }

    fn on_brokers(&self) -> Hopline {
        self.with_source(self.scope.on_brokers(HOPLINE))
    }

    fn on_files(&self) -> Hopline {
        self.with_source(self.scope.on_files(HOPLINE))
    }

    fn with_source(&self, hopline: Hopline) -> Hopline {
        let hopline = hopline.with(&["--now", &self.now_ms.to_string()]);
        let hopline = if self.traced { hopline } else { hopline.with(&["--correlate", "key", "--skew", "10m"]) };
        let scoped = |route: &str| route.replace(": ", ": @").replace("> ", "> @").replace('|', "|@");
        ROUTES.iter().fold(hopline, |hopline, route| hopline.with(&["--route", &scoped(route)]))
    }

    /// The committed records that belong to a trace.
    fn counted(&self) -> impl Iterator<Item = &Entry> {
        let has_trace = |entry: &Entry| !self.traced || entry.record.trace_id().is_some();
        self.orders.ledger.iter().filter(move |entry| entry.outcome == Outcome::Committed && has_trace(entry))
    }

    /// By header, the record of `intake`; by key, the earliest.
    fn origin(&self, entry: &Entry) -> &Entry {
        let mut records = self.counted().filter(|other| other.order == entry.order);
        if self.traced { records.next() } else { records.min_by_key(|other| other.record.time_ms) }.unwrap()
    }

    fn trace_id(&self, entry: &Entry) -> String {
        entry.record.trace_id().unwrap_or_else(|| entry.record.key_text())
    }

    /// By key, only the route names services, and it puts none before `placed`.
    fn service(&self, entry: &Entry) -> &'static str {
        if entry.service == "intake" && !self.traced { "unknown" } else { entry.service }
    }

    /// One key may name many events, so by key nothing is a duplicate.
    fn is_duplicate(&self, entry: &Entry) -> bool {
        entry.duplicate && self.traced
    }
}

fn window_start(time_ms: i64) -> i64 {
    time_ms - time_ms % 60_000
}

/// The value at rank ceil(q·n).
fn percentile(values: &[i64], percent: usize) -> i64 {
    let mut sorted = values.to_vec();
    sorted.sort();
    sorted[(percent * sorted.len()).div_ceil(100) - 1]
}
