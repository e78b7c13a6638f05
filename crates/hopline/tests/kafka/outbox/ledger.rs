//! The oracle. Writers lock a key's counter, raise it and send the new number, so a reader must see 1, 2, 3, … for
//! each key, up to what the database has committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

const KEYS: u32 = 12;

pub struct Ledger {
    is_over: Arc<AtomicBool>,
    writers: Vec<JoinHandle<()>>,
}

impl Ledger {
    /// Two writers, who ride out whatever happens to the database. One transaction in eight is rolled back.
    pub fn start(rig: &Rig) -> Ledger {
        rig.db.run(&format!(
            "CREATE TABLE IF NOT EXISTS counters (key int PRIMARY KEY, n int);
             INSERT INTO counters SELECT generate_series(1, {KEYS}), 0 ON CONFLICT DO NOTHING"
        ));
        let is_over = Arc::new(AtomicBool::new(false));
        let writer = |seed| {
            let (Rig { db, topic, .. }, is_over) = (rig.clone(), is_over.clone());
            thread::spawn(move || {
                let (mut random, mut client) = (StdRng::seed_from_u64(seed), None);
                while !is_over.load(SeqCst) {
                    let (key, commits) = (random.random_range(1..=KEYS), random.random_ratio(7, 8));
                    let (mark, end) = if commits { ("", "COMMIT") } else { (" rolled back", "ROLLBACK") };
                    let event = format!(
                        "WITH raised AS (UPDATE counters SET n = n + 1 WHERE key = {key} RETURNING n)
                         SELECT hopline_send('{topic}', '{key}', n || '{mark}') FROM raised;"
                    );
                    let sql = format!("BEGIN; {} {end}", event.repeat(random.random_range(1..=3)));
                    client = client
                        .or_else(|| db.connect().ok())
                        .and_then(|mut client| client.batch_execute(&sql).ok().map(|()| client));
                    thread::sleep(Duration::from_millis(random.random_range(5..30)));
                }
            })
        };
        Ledger { writers: [1, 2].map(writer).into(), is_over }
    }

    /// Waits until an event that is written from now on has left the table.
    #[track_caller]
    pub fn await_progress(rig: &Rig) {
        let last = rig.db.value("SELECT coalesce(pg_sequence_last_value('hopline_outbox_id_seq'), 0)");
        rig.db.wait_until(&format!(
            "coalesce((SELECT min(id) - 1 FROM hopline_outbox), pg_sequence_last_value('hopline_outbox_id_seq')) > {last} + 6"
        ));
    }

    /// Stops the writers, lets the relay finish, and gives how many events there were.
    #[track_caller]
    pub fn verify(self, rig: &Rig) -> usize {
        drop(self);
        rig.await_empty();
        let counts = rig.db.run("SELECT key, n FROM counters WHERE n > 0");
        let counts = counts.iter().map(|row| row.split_once(' ').unwrap());
        let expected =
            BTreeMap::from_iter(counts.map(|(key, count)| (key.to_owned(), count.parse::<usize>().unwrap())));
        let (total, mut seen) = (expected.values().sum(), BTreeMap::new());
        for sent in rig.read(total) {
            let count = seen.entry(text(&sent.key)).or_insert(0);
            *count += 1;
            assert_eq!(text(&sent.value), count.to_string(), "the next event of key {}", text(&sent.key));
        }
        assert_eq!(seen, expected);
        assert!(total > 0);
        total
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.is_over.store(true, SeqCst);
        self.writers.drain(..).for_each(|writer| writer.join().unwrap());
    }
}
