//! What the user says about the pipeline.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::record::{Correlate, Keys};
use crate::route::{Leg, Route};
use crate::topics::{Pattern, is_named_after};

#[derive(Clone, Debug)]
pub struct Options {
    /// None at all means the suggested ones.
    pub routes: Vec<Route>,
    pub topics: Option<Pattern>,
    pub marker_topic: String,
    pub correlate: Option<Correlate>,
    /// Wins over `correlate` on the topics that it names, and on their retry and dead-letter topics.
    pub correlate_by_topic: BTreeMap<String, Correlate>,
    /// How much older than its input a correlated output may be.
    pub skew: Duration,
    pub deadline: Duration,
    /// Each service's consumer group, where markers and names do not tell it.
    pub groups: BTreeMap<String, String>,
    pub keys: Keys,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            routes: Vec::new(),
            topics: None,
            marker_topic: hopline_isotope::format::MARKER_TOPIC.to_owned(),
            correlate: None,
            correlate_by_topic: BTreeMap::new(),
            skew: Duration::from_secs(1),
            deadline: Duration::from_secs(60),
            groups: BTreeMap::new(),
            keys: Keys::Shown,
        }
    }
}

impl Options {
    pub fn correlates(&self) -> bool {
        self.correlate.is_some() || !self.correlate_by_topic.is_empty()
    }

    /// With keys off, an id from a key is a hash and any other is not. Gives a route's first two topics that differ so,
    /// and between which every record would seem lost.
    pub fn unmatchable(&self) -> Option<(&str, &str)> {
        self.routes.iter().filter(|_| self.keys == Keys::Off).find_map(|route| {
            let correlated = || route.topics().filter(|topic| self.correlate_on(topic).is_some());
            let by_key = |topic: &&str| self.correlate_on(topic) == Some(&Correlate::Key);
            correlated().find(by_key).zip(correlated().find(|topic| !by_key(topic)))
        })
    }

    pub fn correlate_on(&self, topic: &str) -> Option<&Correlate> {
        let inherited = || {
            self.correlate_by_topic
                .iter()
                .find(|(source, _)| is_named_after(topic, source))
                .map(|(_, correlate)| correlate)
        };
        self.correlate_by_topic
            .get(topic)
            .or_else(inherited)
            .or(self.correlate.as_ref())
            .filter(|_| topic != self.marker_topic)
    }

    pub(crate) fn legs(&self) -> impl Iterator<Item = &Leg> {
        self.routes.iter().flat_map(|route| &route.legs)
    }

    /// Every topic that a route names, dead-letter topics too, and some more than once.
    pub(crate) fn named_topics(&self) -> impl Iterator<Item = &str> {
        self.routes.iter().flat_map(Route::named_topics)
    }

    pub fn longest_deadline(&self) -> Duration {
        self.legs().map(|leg| leg.deadline.unwrap_or(self.deadline)).max().unwrap_or(self.deadline)
    }
}
