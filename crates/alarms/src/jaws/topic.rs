//! The nine topics of JAWS, and the names that they and our own three have on a cluster.

use serde::{Deserialize, Serialize};

/// Begins the names of our own topics and transactional ids.
const OWN_PREFIX: &str = "hopline-alarm-";

/// The order is stored, and among records of one millisecond it is the order of reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Topic {
    Systems,
    Locations,
    Actions,
    Alarms,
    Activations,
    Overrides,
    EffectiveRegistrations,
    EffectiveNotifications,
    EffectiveAlarms,
}

impl Topic {
    pub const ALL: [Topic; 9] = [
        Topic::Systems,
        Topic::Locations,
        Topic::Actions,
        Topic::Alarms,
        Topic::Activations,
        Topic::Overrides,
        Topic::EffectiveRegistrations,
        Topic::EffectiveNotifications,
        Topic::EffectiveAlarms,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Topic::Systems => "alarm-systems",
            Topic::Locations => "alarm-locations",
            Topic::Actions => "alarm-actions",
            Topic::Alarms => "alarms",
            Topic::Activations => "alarm-activations",
            Topic::Overrides => "alarm-overrides",
            Topic::EffectiveRegistrations => "effective-registrations",
            Topic::EffectiveNotifications => "effective-notifications",
            Topic::EffectiveAlarms => "effective-alarms",
        }
    }

    /// What people call its records.
    pub fn word(self) -> &'static str {
        self.name().trim_start_matches("alarm-")
    }

    pub fn is_output(self) -> bool {
        self > Topic::Overrides
    }
}

impl std::str::FromStr for Topic {
    type Err = String;

    /// Also by the names that earlier versions of JAWS had.
    fn from_str(text: &str) -> Result<Topic, String> {
        let text = text.to_lowercase();
        let word = match text.trim_start_matches("alarm-") {
            "instances" | "registrations" => "alarms",
            "classes" => "actions",
            "categories" => "systems",
            word => word,
        };
        let found = Topic::ALL.into_iter().find(|topic| topic.word() == word);
        found.ok_or_else(|| format!("expected one of {}", Topic::ALL.map(Topic::word).join(", ")))
    }
}

/// With a prefix, several alarm systems share a cluster.
#[derive(Clone, Debug, Default)]
pub struct Names {
    pub prefix: String,
}

impl Names {
    pub fn of(&self, topic: Topic) -> String {
        format!("{}{}", self.prefix, topic.name())
    }

    pub fn log(&self) -> String {
        self.own("log")
    }

    pub fn snapshots(&self) -> String {
        self.own("snapshots")
    }

    pub fn leader(&self) -> String {
        self.own("leader")
    }

    pub(crate) fn own(&self, name: &str) -> String {
        format!("{OWN_PREFIX}{}{name}", self.prefix)
    }
}

impl std::str::FromStr for Names {
    type Err = &'static str;

    /// From the prefix. Its limit leaves room for our longest name within Kafka's.
    fn from_str(prefix: &str) -> Result<Names, &'static str> {
        let is_legal = prefix.is_empty() || prefix.len() <= 200 && hopline_wire::fits_topic_name(prefix);
        is_legal.then(|| Names { prefix: prefix.to_owned() }).ok_or("expected up to 200 letters, digits, dots, _ and -")
    }
}
