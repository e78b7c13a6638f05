//! Reads the state logs that were found beside a partition's files.

use std::io;

use hopline_segment::internal::TransactionRecord;
use hopline_wire::Scratch;

use super::{Coordinators, Entry, Finding, Found, Log, Name, Output, Place, Visitor};

impl Found {
    /// Reads the partitions of `__transaction_state` that lie beside the logs.
    pub fn coordinators(&self, output: &mut dyn Output) -> io::Result<Coordinators> {
        let mut coordinators = Coordinators::default();
        for (log, is_asked) in &self.state_logs {
            let (coordinators, scratch) = (&mut coordinators, Scratch::new());
            log.read(&mut StateReader { coordinators, name: &log.name, is_asked: *is_asked, output, scratch })?;
        }
        coordinators.tell_limits(output);
        Ok(coordinators)
    }
}

struct StateReader<'a> {
    coordinators: &'a mut Coordinators,
    name: &'a Name,
    is_asked: bool,
    output: &'a mut dyn Output,
    scratch: Scratch,
}

impl Visitor for StateReader<'_> {
    fn entry(&mut self, entry: &Entry<'_>, place: Place<'_>) -> io::Result<()> {
        let mut fault = None;
        for record in entry.records(&mut self.scratch) {
            let taken = record.map_err(|error| error.to_string()).and_then(|record| {
                let state = TransactionRecord::decode(record.key.unwrap_or_default(), record.value);
                if let Some(state) = state.map_err(|error| error.to_string())? {
                    self.coordinators.feed(record.offset, record.timestamp, state);
                }
                Ok(())
            });
            fault = fault.or(taken.err());
        }
        if let Some(cause) = fault {
            self.finding(entry.damage(self.name, place, cause));
        }
        Ok(())
    }

    fn finding(&mut self, finding: Finding) {
        self.output.finding(match finding {
            Finding::Damage(text) | Finding::Unread(text) if !self.is_asked => {
                Finding::Note(format!("ids and states may be missing: {text}"))
            }
            finding => finding,
        });
    }
}
