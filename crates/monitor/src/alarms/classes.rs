//! The five kinds of pipeline alarm.

use std::sync::Arc;

use hopline_alarms::Condition;
use hopline_alarms::model::{Action, Priority};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Transaction,
    Group,
    Stuck,
    Drops,
    Tracer,
}

impl Class {
    /// `subject` tells it from the others of its class.
    pub fn name_of(self, subject: &str) -> String {
        if subject.is_empty() { self.name().to_owned() } else { format!("{}: {subject}", self.name()) }
    }

    pub fn condition(self, subject: &str, topics: Vec<String>, note: Option<String>) -> Condition {
        let (priority, rationale, correction) = match self {
            Class::Transaction => (
                Priority::P1_CRITICAL,
                "Readers of committed records cannot get past an open transaction.",
                "Have its producer commit or abort, or restart that. If the transaction hangs, `hopline why` gives the command that ends it.",
            ),
            Class::Group => (
                Priority::P2_MAJOR,
                "Records are waiting, and nobody is there to read them.",
                "Start the service, or find out why it has left its group.",
            ),
            Class::Stuck => (
                Priority::P2_MAJOR,
                "Traces have waited at this step for longer than its deadline.",
                "The Stuck page has the evidence. Check that the service runs, and that its offsets move.",
            ),
            Class::Drops => (
                Priority::P2_MAJOR,
                "The service reads records and writes nothing for them, and they will not arrive by themselves.",
                "Look for the keys on the Stuck page in the service's log, mend the cause, and replay them.",
            ),
            Class::Tracer => (
                Priority::P3_MINOR,
                "hopline's verdicts are out of date, so the other alarms of the pipeline stay as they were.",
                "Check that hopline can reach Kafka. If it cannot keep up, narrow --topics or raise --max-read-rate.",
            ),
        };
        let action = Action {
            system: "pipeline".to_owned(),
            priority,
            rationale: rationale.to_owned(),
            correctiveaction: correction.to_owned(),
            // What passes by itself needs nobody's acknowledgement.
            latchable: self != Class::Tracer,
            filterable: true,
            ondelayseconds: None,
            offdelayseconds: None,
        };
        Condition {
            name: self.name_of(subject),
            class: self.name(),
            action: Arc::new(action),
            location: topics,
            parent: None,
            note,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Class::Transaction => "Blocking transaction",
            Class::Group => "Group without members",
            Class::Stuck => "Stuck step",
            Class::Drops => "Drop rate",
            Class::Tracer => "Tracer behind",
        }
    }
}
