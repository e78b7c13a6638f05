//! One suite for Apache Kafka and the embedded broker, through three clients and through raw requests.
//!
//! Each scenario states what it expects, and the same statement holds for both brokers. A difference does not end
//! a scenario, so one run shows them all.

mod groups;
mod proxy;
mod records;
mod refusals;
mod run;
mod transactions;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use run::Run;

use crate::Kafka;
pub use crate::drivers::Library;
use crate::raw::Raw;

/// What a scenario saw, and what it should have.
#[derive(Debug, PartialEq)]
struct Observation {
    what: String,
    seen: String,
    expected: String,
}

/// All that one broker showed.
#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    scenario: &'static str,
    observations: Vec<Observation>,
}

type Scenario<T> = (&'static str, fn(&mut T));

macro_rules! scenarios {
    ($($scenario:path),* $(,)?) => { &[$((stringify!($scenario), $scenario)),*] };
}

const FOR_EVERY_CLIENT: &[Scenario<Run>] = scenarios![
    records::topics_are_created_once,
    records::an_idempotent_producer,
    records::a_forced_retry,
    records::every_codec,
    records::offsets_by_time,
    transactions::open_then_committed,
    transactions::closed_without_a_commit,
    transactions::aborted_then_committed,
    transactions::an_open_one_holds_back_others,
    transactions::fencing,
    transactions::a_lone_marker_a_timeout_and_a_commit,
    transactions::offsets_in_a_transaction,
    groups::two_members_then_one,
    groups::the_next_member_resumes,
];
const FOR_JAVA: &[Scenario<Run>] = scenarios![transactions::described, groups::described];
const RAW: &[Scenario<Run>] = scenarios![
    refusals::topics,
    refusals::batches,
    refusals::sequences,
    refusals::transactions,
    refusals::groups,
    records::long_polls,
];

/// Runs the scenarios that go through a client.
pub fn with_client(kafka: &Kafka, library: Library) -> Transcript {
    let extra = if library == Library::Java { FOR_JAVA } else { &[] };
    play(Run::new(kafka, library), &[FOR_EVERY_CLIENT, extra].concat())
}

/// Runs the scenarios that no client would send.
pub fn with_raw_requests(kafka: &Kafka) -> Transcript {
    play(Run::new(kafka, Library::Librdkafka), RAW)
}

fn play(mut run: Run, scenarios: &[Scenario<Run>]) -> Transcript {
    run.raw.await_coordinators();
    for (name, scenario) in scenarios {
        run.transcript.scenario = name;
        let ended = catch_unwind(AssertUnwindSafe(|| scenario(&mut run))).is_ok();
        run.see("ran to its end", ended, true);
        run.raw = Raw::connect(&run.kafka);
    }
    run.transcript
}

impl Transcript {
    fn see<T: Debug>(&mut self, what: &str, seen: T, expected: T) {
        let what = format!("{}: {what}", self.scenario);
        self.observations.push(Observation { what, seen: format!("{seen:?}"), expected: format!("{expected:?}") });
    }

    /// A line for each observation that is not as expected.
    pub fn differences(&self) -> String {
        let wrong = self.observations.iter().filter(|each| each.seen != each.expected);
        wrong.map(|Observation { what, seen, expected }| format!("{what}: {seen}, not {expected}\n")).collect()
    }
}
