//! Follows the transactions that hold partitions back, for as long as a server runs.
//!
//! It rides on looks that are taken anyway, and asks the brokers nothing while no stable offset stands still.

mod ask;
mod excerpt;
mod history;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use hopline_cluster::{Brokers, Group, PerPartition, Span};

use self::ask::Asker;
pub use self::excerpt::{ExcerptError, excerpt};
use self::history::{History, Search};
pub use self::shapes::{
    Account, Decision, Ending, Excerpt, Hold, Run, RunVerdict, Transaction, Transactions, Verdict, Waiting,
};

/// Each search for a marker is one fetch.
const SEARCHES_PER_LOOK: usize = 4;

/// What one look at the cluster showed of the followed topics.
#[derive(Default)]
pub struct Glimpse {
    pub time_ms: i64,
    pub topics: BTreeSet<String>,
    /// By topic and partition.
    pub spans: Vec<Span>,
    pub groups: Vec<Group>,
}

impl Glimpse {
    pub fn span(&self, topic: &str, partition: i32) -> Option<&Span> {
        let index = self.spans.binary_search_by_key(&(topic, partition), |span| (&span.topic, span.partition));
        self.spans.get(index.ok()?)
    }
}

pub struct Watch {
    history: History,
    asker: Asker,
}

impl Watch {
    /// `bootstrap` goes into the commands that it suggests.
    pub fn new(bootstrap: String) -> Watch {
        Watch { history: History::default(), asker: Asker::new(bootstrap) }
    }

    /// It cannot fail: what the brokers refuse is among the answer's problems.
    pub async fn look(&mut self, brokers: &Brokers, glimpse: &Glimpse) -> Transactions {
        let doubtful = self.history.doubtful(glimpse);
        let due = self.asker.due(&doubtful, glimpse.time_ms);
        let fresh = if due.is_empty() { PerPartition::new() } else { brokers.standing(&due).await };
        self.history.see(glimpse, self.asker.answers(&doubtful, fresh, glimpse.time_ms));
        let unexplained: Vec<_> = self.history.unexplained().take(SEARCHES_PER_LOOK).collect();
        for (key, from) in unexplained {
            let search = if glimpse.span(&key.topic, key.partition).is_some_and(|span| span.end > from) {
                let fetched = brokers.batches_from(&key.topic, key.partition, from).await;
                fetched.map_or(Search::Broken, |bytes| excerpt::search(&bytes, key.producer_id, from))
            } else {
                Search::NoneBefore(from)
            };
            self.history.explain(&key, search);
        }
        self.history.transactions()
    }
}
