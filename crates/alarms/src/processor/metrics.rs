use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::jaws::Topic;

type ByTopic = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone, Default)]
pub struct Metrics {
    pub is_leader: Gauge,
    /// It stands by, or leads and has caught up.
    pub is_ready: Gauge,
    pub entries: Counter,
    pub writes: Counter,
    pub skipped: ByTopic,
    pub failures: Counter,
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        // Prometheus sees no increase in a series that begins at 1.
        for topic in [Topic::Actions, Topic::Alarms, Topic::Activations, Topic::Overrides] {
            drop(self.skipped.get_or_create(&[("topic", topic.name())]));
        }
        let own = registry.sub_registry_with_prefix("hopline_alarms");
        own.register("leader", "1 if this processor leads", self.is_leader.clone());
        own.register("ready", "1 if it stands by, or leads and has caught up", self.is_ready.clone());
        own.register("entries", "Inputs, timers and their effects that were logged", self.entries.clone());
        own.register("writes", "Records written to the JAWS topics", self.writes.clone());
        own.register("skipped", "Bad records", self.skipped.clone());
        own.register("failures", "Outages and takeovers after which it began again", self.failures.clone());
    }
}
