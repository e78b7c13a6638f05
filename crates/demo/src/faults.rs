//! Which faults are on. The buttons set that, and each service looks before it acts.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// `notify` leaves its group.
    Stop,
    /// `ship` goes on writing, and does not commit.
    Transaction,
    /// `enrich` commits past some orders, and writes nothing for them.
    Drop,
    /// `checkout` sends each order again.
    Duplicate,
}

impl Fault {
    pub const ALL: [Fault; 4] = [Fault::Stop, Fault::Transaction, Fault::Drop, Fault::Duplicate];

    pub fn name(self) -> &'static str {
        match self {
            Fault::Stop => "stop",
            Fault::Transaction => "transaction",
            Fault::Drop => "drop",
            Fault::Duplicate => "duplicate",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Off,
    On,
    Mended,
    /// Kafka ended the open transaction before anyone mended it.
    TimedOut,
}

pub struct Faults {
    pub transaction_timeout: Duration,
    states: Mutex<[State; Fault::ALL.len()]>,
}

impl Faults {
    pub fn new(transaction_timeout: Duration) -> Faults {
        Faults { transaction_timeout, states: Mutex::default() }
    }

    pub fn state(&self, fault: Fault) -> State {
        self.states()[fault as usize]
    }

    pub fn is_on(&self, fault: Fault) -> bool {
        self.state(fault) == State::On
    }

    pub fn inject(&self, fault: Fault) {
        self.states()[fault as usize] = State::On;
    }

    /// A button on a stale page must not take credit for a fault that was not on.
    pub fn mend(&self, fault: Fault) {
        let state = &mut self.states()[fault as usize];
        if *state == State::On {
            *state = State::Mended;
        }
    }

    pub fn time_out(&self) {
        self.states()[Fault::Transaction as usize] = State::TimedOut;
    }

    fn states(&self) -> MutexGuard<'_, [State; Fault::ALL.len()]> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
