//! The load, and the two ends of the oracle: the orders that Postgres committed, and those that the last consumer got.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use testbed::Database;

/// A drop shows only between two records that went on, so every partition gets healthy ones first and last.
const HEALTHY_AT_EACH_END: u32 = 60;
const HEALTHY: &str = "'ship'";
const MIXED: &str = "CASE id % 50 WHEN 7 THEN 'refuse' WHEN 13 THEN 'lose' ELSE 'ship' END";

/// Places orders until it is closed or dropped, and rides out whatever happens to the database.
pub struct Shop {
    db: Database,
    topic: String,
    is_closed: Arc<AtomicBool>,
    writer: Option<JoinHandle<()>>,
}

/// A row of the ledger.
pub struct Order {
    pub id: u64,
    /// What the services are to do with it: `ship`, `refuse` or `lose`.
    pub fate: String,
    pub trace_id: String,
    /// From the start of its transaction until its event was in the outbox.
    pub placed_ms: RangeInclusive<i64>,
}

impl Shop {
    /// About 25 transactions a second, of up to `orders_max` each. One in eight is rolled back.
    pub fn open(db: &Database, topic: &str, orders_max: u32) -> Shop {
        let columns = "id bigint PRIMARY KEY, fate text, event uuid, began numeric, sent numeric";
        db.run(&format!("CREATE SEQUENCE ids; CREATE TABLE orders ({columns})"));
        db.run(&place(topic, HEALTHY_AT_EACH_END, HEALTHY));
        let mut shop = Shop { db: db.clone(), topic: topic.to_owned(), is_closed: Arc::default(), writer: None };
        let (db, topic, is_closed) = (db.clone(), shop.topic.clone(), shop.is_closed.clone());
        shop.writer = Some(thread::spawn(move || {
            let (mut random, mut client) = (StdRng::seed_from_u64(1), None);
            while !is_closed.load(SeqCst) {
                let end = if random.random_ratio(7, 8) { "COMMIT" } else { "ROLLBACK" };
                let sql = format!("BEGIN; {}; {end}", place(&topic, random.random_range(1..=orders_max), MIXED));
                client = client
                    .or_else(|| db.connect().ok())
                    .and_then(|mut client| client.batch_execute(&sql).ok().map(|()| client));
                thread::sleep(Duration::from_millis(random.random_range(20..60)));
            }
        }));
        shop
    }

    pub fn last_id(&self) -> u64 {
        self.db.value("SELECT max(id) FROM orders").parse().unwrap()
    }

    /// Gives every order that was committed.
    pub fn close(self) -> Vec<Order> {
        let (db, topic) = (self.db.clone(), self.topic.clone());
        drop(self);
        db.run(&place(&topic, HEALTHY_AT_EACH_END, HEALTHY));
        let columns = "id, fate, replace(event::text, '-', ''), floor(began * 1000), ceil(sent * 1000)";
        let order = |row: &String| {
            let [id, fate, trace_id, began, sent] =
                Vec::from_iter(row.split(' ').map(str::to_owned)).try_into().unwrap();
            Order { id: id.parse().unwrap(), fate, trace_id, placed_ms: began.parse().unwrap()..=sent.parse().unwrap() }
        };
        db.run(&format!("SELECT {columns} FROM orders ORDER BY id")).iter().map(order).collect()
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        self.writer.take().unwrap().join().unwrap();
    }
}

/// The rows and their events, in one statement.
fn place(topic: &str, count: u32, fate: &str) -> String {
    format!(
        "WITH numbered AS (SELECT nextval('ids') id FROM generate_series(1, {count}))
         INSERT INTO orders SELECT id, {fate}, hopline_send('{topic}', id::text, {fate}),
             extract(epoch FROM now()), extract(epoch FROM clock_timestamp()) FROM numbered"
    )
}

/// The file that the last consumer appends to.
pub struct Arrivals {
    file: BufReader<File>,
    line: String,
    /// Each order's partition and offset.
    pub places: BTreeMap<u64, String>,
}

impl Arrivals {
    pub fn create(path: &Path) -> Arrivals {
        let file = BufReader::new(File::options().read(true).append(true).create(true).open(path).unwrap());
        Arrivals { file, line: String::new(), places: BTreeMap::new() }
    }

    /// Fails if an order has come as two records.
    pub fn catch_up(&mut self) -> &BTreeMap<u64, String> {
        while self.file.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let (id, place) = self.line.trim_end().split_once(' ').unwrap();
            let first = self.places.entry(id.parse().unwrap()).or_insert_with(|| place.to_owned());
            assert_eq!(first, place, "order {id} arrived twice");
            self.line.clear();
        }
        &self.places
    }
}
