//! What the requests of every connection share.

use std::sync::{Mutex, MutexGuard};

use crate::groups::Groups;
use crate::store::{Store, StoreError};
use crate::transactions::Transactions;

/// The only broker, and so the leader of every partition and the coordinator of everything.
pub const NODE_ID: i32 = 1;

pub struct Node {
    /// Where clients are told to connect.
    pub host: String,
    pub port: u16,
    state: Mutex<State>,
}

/// One lock covers it all, so no request sees another half done.
pub struct State {
    pub store: Store,
    pub groups: Groups,
    pub transactions: Transactions,
}

impl Node {
    pub fn new(host: String, port: u16, state: State) -> Node {
        Node { host, port, state: Mutex::new(state) }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no request panics")
    }
}

impl State {
    /// Replays the internal topics, and finishes the transactions whose outcome was already decided.
    pub fn recover(mut store: Store, now_ms: i64) -> Result<State, StoreError> {
        let mut groups = Groups::recover(&mut store, now_ms)?;
        let transactions = Transactions::recover(&mut store, &mut groups, now_ms)?;
        Ok(State { store, groups, transactions })
    }

    /// Lets time pass: sessions and transactions expire, and old segments go.
    pub fn tick(&mut self, now_ms: i64) -> Result<(), StoreError> {
        self.groups.tick(&mut self.store, now_ms)?;
        self.transactions.tick(&mut self.store, &mut self.groups, now_ms)?;
        self.store.tick(now_ms)
    }
}
