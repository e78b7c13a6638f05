//! What the demo's topics, groups and transactional id are called on the cluster.

use std::time::Duration;

use hopline_isotope::format::MARKER_TOPIC;
use hopline_journey::Options;
use hopline_journey::live::StepName;

/// Begins every name on a cluster that others use.
pub const SHARED_PREFIX: &str = "hopline-demo-";

pub const PIPELINE: &str = "orders";
/// A drop shows one deadline after its commit, so this is also how long a newcomer waits for one.
pub const DEADLINE: Duration = Duration::from_secs(5);

pub const CHECKOUT: &str = "checkout";
pub const ENRICH: &str = "enrich";
pub const SHIP: &str = "ship";
pub const NOTIFY: &str = "notify";
pub const CONSUMERS: [&str; 3] = [ENRICH, SHIP, NOTIFY];

pub const PLACED: &str = "placed";
pub const ENRICHED: &str = "enriched";
pub const REJECTED: &str = "rejected";
pub const SHIPPED: &str = "shipped";
pub const TOPICS: [&str; 5] = [PLACED, ENRICHED, REJECTED, SHIPPED, MARKER_TOPIC];

#[derive(Clone, Debug)]
pub struct Names {
    prefix: String,
}

impl Names {
    /// For a broker of the demo's own.
    pub fn plain() -> Names {
        Names { prefix: String::new() }
    }

    /// For a cluster that others use.
    pub fn unique() -> Names {
        Names { prefix: format!("{SHARED_PREFIX}{:08x}-", rand::random::<u32>()) }
    }

    pub fn is_plain(&self) -> bool {
        self.prefix.is_empty()
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Of a topic, or of a service's group and transactional id.
    pub(crate) fn of(&self, short: &str) -> String {
        format!("{}{short}", self.prefix)
    }

    pub(crate) fn step(&self, topic: &str, service: &str, next_topic: Option<&str>) -> StepName {
        StepName {
            topic: self.of(topic),
            service: service.to_owned(),
            next_topic: next_topic.map(|next| self.of(next)),
        }
    }

    /// How to trace the demo, reading no topic but its own.
    pub fn options(&self) -> Options {
        let [placed, enriched, rejected, shipped, markers] = TOPICS.map(|topic| self.of(topic));
        let route = format!("{placed} > {ENRICH} > {enriched}|{rejected}! > {SHIP} > {shipped} > {NOTIFY}");
        let topics = Some(&self.prefix).filter(|prefix| !prefix.is_empty());
        Options {
            routes: vec![route.parse().expect("a valid route")],
            topics: topics.map(|prefix| format!("{prefix}.*").parse().expect("a valid pattern")),
            marker_topic: markers,
            deadline: DEADLINE,
            groups: CONSUMERS.map(|service| (service.to_owned(), self.of(service))).into(),
            ..Options::default()
        }
    }
}
