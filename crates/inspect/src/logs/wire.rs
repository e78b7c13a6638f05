//! A log as its leader serves it, up to the high watermark that it had at the first look.

use std::io;

use hopline_cluster::{Brokers, Extent, Fault};
use hopline_wire::{BatchError, BatchHeader, Scratch};
use tokio::runtime::Runtime;

use super::entry::Entry;
use super::{Bound, End, Finding, Log, Name, Place, Scope, Visitor};

pub struct WireLog<'a> {
    runtime: &'a Runtime,
    brokers: &'a Brokers,
    topic: &'a str,
    partition: i32,
    name: Name,
    extent: Extent,
}

impl<'a> WireLog<'a> {
    pub fn open(runtime: &'a Runtime, brokers: &'a Brokers, topic: &'a str, partition: i32) -> Result<Self, Fault> {
        let extent = runtime.block_on(brokers.extent(topic, partition))?;
        let name = Name { partition: Some((topic.to_owned(), partition)), path: None };
        Ok(Self { runtime, brokers, topic, partition, name, extent })
    }

    /// Feeds the batches of one answer, and gives the offset to ask for next.
    fn feed(&self, mut bytes: &[u8], mut next: i64, visitor: &mut dyn Visitor) -> io::Result<i64> {
        let mut scratch = Scratch::new();
        while next < self.extent.high_watermark {
            let (size, last) = match Entry::parse(bytes, &mut scratch) {
                Ok(entry) => {
                    if entry.head.last >= next && entry.head.first < self.extent.high_watermark {
                        visitor.entry(&entry, Place { file: None, scope: Scope::Asked })?;
                    }
                    (entry.size(), entry.head.last)
                }
                Err(error) if error.is_cut_off() => break,
                Err(error) => {
                    let (size, last, is_data) = match BatchHeader::parse(bytes) {
                        Ok(header) => (header.size(), header.last_offset(), is_data(&header)),
                        Err(BatchError::Legacy { size, last_offset, .. }) => (size, last_offset, false),
                        Err(_) => break,
                    };
                    visitor.finding(Finding::Damage(format!("{} offset {next}: {error}", self.name)));
                    bytes = bytes.get(size..).unwrap_or_default();
                    // Its own offsets are not to be trusted, unless the batch after bears them out.
                    let follows = BatchHeader::parse(bytes).is_ok_and(|after| after.base_offset() - 1 == last);
                    if !(follows && is_data) {
                        visitor.doubt();
                    }
                    if bytes.is_empty() || follows {
                        next = next.max(last) + 1;
                    }
                    continue;
                }
            };
            (bytes, next) = (&bytes[size..], next.max(last + 1));
        }
        Ok(next)
    }
}

fn is_data(header: &BatchHeader) -> bool {
    !header.may_be_marker()
}

impl Log for WireLog<'_> {
    fn name(&self) -> &Name {
        &self.name
    }

    fn read(&self, visitor: &mut dyn Visitor) -> io::Result<End> {
        let Extent { log_start, high_watermark, stable, ref open } = self.extent;
        visitor.start(log_start, &Vec::from_iter(open.iter().copied().filter(|&(_, first)| first < log_start)));
        let mut next = log_start;
        while next < high_watermark && visitor.wants(Scope::Asked) {
            let asked = next;
            let cause = match self.runtime.block_on(self.brokers.batches_from(self.topic, self.partition, next)) {
                Ok(bytes) if bytes.is_empty() => break,
                Ok(bytes) => {
                    next = self.feed(&bytes, next, visitor)?;
                    if next > asked {
                        continue;
                    }
                    "the broker sends no whole batch there; inspect its files".to_owned()
                }
                Err(fault) => fault.to_string(),
            };
            visitor.finding(Finding::Unread(format!("{} is not read from offset {next} on: {cause}", self.name)));
            visitor.doubt();
            break;
        }
        Ok(End { offset: high_watermark, bound: Bound::Broker, checkpointed: None, leaders_stable: Some(stable) })
    }
}
