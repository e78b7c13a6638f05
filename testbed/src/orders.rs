//! A transactional pipeline with faults to order, and a ledger of all that it did:
//! `intake > placed > enrich > enriched|orders-dlq! > ship > shipped > notify`.
//!
//! Each order runs through before the next is placed, so a script always has the same result.

use rdkafka::consumer::Consumer;

use crate::{PATIENCE, Record, Scope, Service, wait_for};

pub const PARTITIONS: i32 = 3;
pub const TOPICS: [&str; 4] = ["placed", "enriched", "orders-dlq", "shipped"];
/// The transactional id of the instance of `ship` that never commits.
pub const HUNG_TRANSACTION: &str = "ship-2";
/// How far the clock of `intake` is ahead for a [`Fate::Skewed`] order.
pub const SKEW_MS: i64 = 300_000;

/// What happens to an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Healthy,
    /// Healthy, but stamped by an `intake` whose clock is ahead.
    Skewed,
    /// `enrich` writes three different lines, and each is shipped.
    Split,
    /// `enrich` aborts, and succeeds the second time.
    Retried,
    /// `enrich` writes the same output twice. `ship` ships it once.
    Duplicated,
    /// `enrich` marks it, writes nothing and commits.
    Dropped,
    /// `enrich` commits past it with neither marker nor output.
    Skipped,
    /// `enrich` aborts its output and commits past it.
    Aborted,
    DeadLettered,
    /// `enrich` writes it without headers, and `ship` passes over that.
    Stripped,
    /// `ship` writes it in a transaction that never ends.
    Hung,
    /// It is shipped behind the hung order, where `notify` cannot read it.
    HeldBack,
    /// `enrich` has not polled since. Only the last order can be this.
    Unread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    Aborted,
    Open,
}

/// A record that the pipeline wrote.
#[derive(Debug)]
pub struct Entry {
    pub order: usize,
    pub fate: Fate,
    pub record: Record,
    pub service: &'static str,
    pub outcome: Outcome,
    pub duplicate: bool,
    /// The ledger index of the input that caused it.
    pub parent: Option<usize>,
    /// Who received it, with the time of their marker if they wrote one.
    pub readers: Vec<(String, Option<i64>)>,
}

/// The running services. The hung transaction stays open after they are gone.
pub struct Orders {
    pub ledger: Vec<Entry>,
    intake: Service,
    enrich: Service,
    ship: Service,
    hung_ship: Service,
    notify: Service,
}

impl Orders {
    /// Starts the services on `scope`, which has [`TOPICS`].
    pub fn start(scope: &Scope, traced: bool) -> Orders {
        let service = |name| scope.service(name).traced(traced);
        Orders {
            ledger: Vec::new(),
            intake: service("intake"),
            enrich: service("enrich").subscribed("placed", &[]).transactional("enrich-1"),
            ship: service("ship").subscribed("enriched", &[]).transactional("ship-1"),
            hung_ship: service("ship").transactional(HUNG_TRANSACTION),
            notify: service("notify").subscribed("shipped", &[("group.protocol", "consumer")]),
        }
    }

    pub fn place(&mut self, order: usize, partition: i32, time_ms: i64, fate: Fate) {
        let skew_ms = if fate == Fate::Skewed { SKEW_MS } else { 0 };
        let record = self.intake.send(Record::order(order, "placed", partition, time_ms + skew_ms));
        self.ledger.push(Entry {
            order,
            fate,
            record,
            service: "intake",
            outcome: Outcome::Committed,
            duplicate: false,
            parent: None,
            readers: Vec::new(),
        });
        if fate == Fate::Unread {
            return;
        }
        for _ in 0..self.enrich(time_ms, fate) {
            if self.ship() && fate != Fate::HeldBack {
                let (_, input) = receive(&mut self.ledger, &self.notify, |entry| Some(arrives(entry, 3)));
                self.notify.commit(&input);
            }
        }
    }

    /// Waits until the last transactions' offsets count: a commit returns before its markers are written.
    pub fn settle(&self) {
        for service in [&self.enrich, &self.ship] {
            // A consumer that reads committed data gets its offsets only when none is pending.
            wait_for("stable offsets", || service.consumer().committed(PATIENCE).ok());
        }
    }

    /// Lets a further service read and commit all that `topic` holds so far.
    pub fn follow(&mut self, service: &Service, topic: &str) {
        let visible = |entry: &&Entry| entry.record.topic == topic && entry.outcome == Outcome::Committed;
        for _ in 0..self.ledger.iter().filter(visible).count() {
            let (_, input) = receive(&mut self.ledger, service, |entry| Some(arrives(entry, 4)));
            service.commit(&input);
        }
    }

    /// Returns how many records it committed to `enriched`.
    fn enrich(&mut self, true_time_ms: i64, fate: Fate) -> usize {
        let marked_ms = |entry: &Entry| (fate != Fate::Skipped).then(|| true_time_ms + delay_ms(entry, 0, 3..12));
        let (index, input) = receive(&mut self.ledger, &self.enrich, marked_ms);
        let time_ms = true_time_ms + delay_ms(&self.ledger[index], 1, 18..70);
        let output = Record { time_ms, ..input.onto("enriched", 0) };
        if matches!(fate, Fate::Aborted | Fate::Retried) {
            self.enrich.begin();
            let sent = self.enrich.send(output.clone());
            self.enrich.abort();
            self.note(index, sent, "enrich", Outcome::Aborted);
        }
        let line = |number| Record { value: format!("line {number}"), ..output.clone() };
        let outputs = match fate {
            Fate::Dropped | Fate::Skipped | Fate::Aborted => vec![],
            Fate::DeadLettered => vec![output.onto("orders-dlq", 0)],
            Fate::Retried => vec![output.onto("enriched", 250)],
            Fate::Duplicated => vec![output.clone(), output.onto("enriched", 140)],
            Fate::Split => (1..=3).map(line).collect(),
            _ => vec![output],
        };
        let enriched = outputs.iter().filter(|output| output.topic == "enriched").count();
        self.enrich.begin();
        for (number, output) in outputs.into_iter().enumerate() {
            let sent = match fate {
                Fate::Stripped => self.enrich.send_as_is(output.bare()),
                _ => self.enrich.send(output),
            };
            self.note(index, sent, "enrich", Outcome::Committed).duplicate = fate == Fate::Duplicated && number > 0;
        }
        self.enrich.commit_transaction(Some(&input));
        enriched
    }

    /// Handles one record, and tells whether it committed an output.
    fn ship(&mut self) -> bool {
        let (index, input) = receive(&mut self.ledger, &self.ship, |entry| Some(arrives(entry, 2)));
        let entry = &self.ledger[index];
        let output = input.onto("shipped", delay_ms(entry, 5, 60..240));
        if entry.fate == Fate::Hung {
            self.hung_ship.begin();
            let sent = self.hung_ship.send(output);
            self.note(index, sent, "ship", Outcome::Open);
            return false;
        }
        let ships = !entry.duplicate && entry.fate != Fate::Stripped;
        self.ship.begin();
        if ships {
            let sent = self.ship.send(output);
            self.note(index, sent, "ship", Outcome::Committed);
        }
        self.ship.commit_transaction(Some(&input));
        ships
    }

    fn note(&mut self, parent: usize, record: Record, service: &'static str, outcome: Outcome) -> &mut Entry {
        let Entry { order, fate, .. } = self.ledger[parent];
        let parent = Some(parent);
        self.ledger.push_mut(Entry {
            order,
            fate,
            record,
            service,
            outcome,
            duplicate: false,
            parent,
            readers: Vec::new(),
        })
    }
}

/// Polls one record, marks it at the time that `marked_ms` gives, and returns it with its ledger index.
fn receive(ledger: &mut [Entry], service: &Service, marked_ms: impl Fn(&Entry) -> Option<i64>) -> (usize, Record) {
    let input = service.receive();
    let is_it = |Entry { record, .. }: &Entry| {
        (&record.topic, record.partition, record.offset) == (&input.topic, input.partition, input.offset)
    };
    let index = ledger.iter().position(is_it).expect("only the ledger's records are read");
    let entry = &mut ledger[index];
    assert!(entry.readers.iter().all(|(name, _)| *name != service.name), "{} read {input:?} twice", service.name);
    let marked_ms = marked_ms(entry).filter(|time_ms| service.mark(&input, *time_ms));
    entry.readers.push((service.name.clone(), marked_ms));
    (index, input)
}

/// When a record reaches its reader.
fn arrives(entry: &Entry, salt: u64) -> i64 {
    entry.record.time_ms + delay_ms(entry, salt, 4..25)
}

/// Scattered over `range`, but the same in every run.
fn delay_ms(entry: &Entry, salt: u64, range: std::ops::Range<i64>) -> i64 {
    let scattered = (entry.order as u64 * 8 + salt).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    range.start + scattered as i64 % (range.end - range.start)
}
