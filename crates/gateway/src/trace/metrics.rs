//! Counts every record and marker by what became of it.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::stamp::Tally;

type Outcomes = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    records: [Counter; 6],
    /// Records that went as they came because too many stamped ones were waiting for brokers.
    pub busy: Counter,
    /// Records that went as they came because nothing would have told us that they had become too large.
    pub limit_unknown: Counter,
    pub resent: Counter,
    pub markers_written: Counter,
    pub markers_queue_full: Counter,
    pub markers_failed: Counter,
    pub markers_unreadable: Counter,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Metrics {
        let (records, markers, resent) = (Outcomes::default(), Outcomes::default(), Counter::default());
        registry.register("trace_records", "Records produced to traced topics", records.clone());
        registry.register("markers", "Fetch markers", markers.clone());
        let help = "Stamped batches that a broker found too large, and that were sent again as they came";
        registry.register("trace_resent_batches", help, resent.clone());
        let of = |family: &Outcomes, outcome| family.get_or_create(&[("outcome", outcome)]).clone();
        let outcomes = ["started", "continued", "not_sampled", "left", "no_room", "unreadable"];
        Metrics {
            records: outcomes.map(|outcome| of(&records, outcome)),
            busy: of(&records, "busy"),
            limit_unknown: of(&records, "limit_unknown"),
            resent,
            markers_written: of(&markers, "written"),
            markers_queue_full: of(&markers, "queue_full"),
            markers_failed: of(&markers, "failed"),
            markers_unreadable: of(&markers, "unreadable"),
        }
    }

    pub fn count(&self, tally: Tally) {
        let Tally { started, continued, not_sampled, left, no_room, unreadable } = tally;
        for (counter, count) in self.records.iter().zip([started, continued, not_sampled, left, no_room, unreadable]) {
            counter.inc_by(count);
        }
    }
}
