//! Gateways and brokers come and go under transactional load. No client may see an error, and no record may be lost,
//! repeated or out of order.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use testbed::drivers::{Command, Driver, Library};
use testbed::{Coordinator, Kafka, Spare, View, unique, wait_for};

use super::{Front, dealt};

const PARTITIONS: i32 = 6;
const RECORDS: i32 = 3 * PARTITIONS;
/// Or librdkafka may hang after it has lost every connection at once: see docs/gateway.md.
const STAY: (&str, &str) = ("metadata.recovery.strategy", "none");

#[test]
fn transactions_outlive_gateways_and_brokers() {
    upheave(&[Library::Java, Library::Librdkafka], &[]);
}

/// Each library writes through each view, while a reader follows it there.
pub fn upheave(libraries: &[Library], arguments: &[&str]) {
    let mut spare = Spare::take();
    let brokers = &spare.kafka();
    let mut fronts = View::BOTH.map(|view| Front::start(brokers, view, 2, arguments));
    let mut loads = Vec::new();
    for (view, front) in View::BOTH.iter().zip(&fronts) {
        for library in libraries {
            // Half of the coordinators of either kind are killed, and the others are retired.
            let node = 2 + (loads.len() + loads.len() / libraries.len()) % 2;
            // librdkafka may wait for ever for a group's coordinator that has left its list of brokers: see
            // docs/gateway.md. Java's coordinators move in this view, and its own in the other.
            let keeps_its_coordinator = matches!((library, view), (Library::Librdkafka, View::Mirror));
            loads.push(Load::new(*library, brokers, front, [node, if keeps_its_coordinator { 1 } else { 5 - node }]));
        }
    }
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let running = Vec::from_iter(loads.iter().map(|load| scope.spawn(|| load.run(brokers, &stop))));
        let _stop = SetOnDrop(&stop);
        let goes_on = |after: &str| {
            let before = Vec::from_iter(loads.iter().map(|load| load.ended.load(SeqCst)));
            wait_for(&format!("transactions after {after}"), || {
                assert!(!running.iter().any(|thread| thread.is_finished()), "a client failed after {after}");
                loads.iter().zip(&before).all(|(load, before)| load.ended.load(SeqCst) > before + 3).then_some(())
            });
        };
        goes_on("the start");

        for instance in 0..2 {
            fronts.iter_mut().for_each(|front| front.gateways[instance].kill());
            goes_on("a gateway was killed");
            fronts.iter_mut().for_each(|front| front.gateways[instance].restart());
        }

        spare.kill(3);
        goes_on("a broker was killed");
        spare.restart();

        let added = spare.add_broker();
        let topics = loads.iter().map(|load| (load.topic.as_str(), PARTITIONS));
        let internal = [Coordinator::Group, Coordinator::Transaction].map(|kind| (kind.topic(), 3));
        super::side_by_side(topics.chain(internal), |(topic, partitions)| {
            for partition in 0..partitions {
                let replicas = brokers.partition(topic, partition).replica_nodes;
                let replicas = replicas.iter().map(|node| if node.0 == 2 { added } else { node.0 as usize });
                brokers.reassign(topic, partition, &Vec::from_iter(replicas));
            }
        });
        goes_on("a broker was added");
        spare.stop(2);
        spare.unregister(2);
        goes_on("a broker was retired");

        // Every connection is on the first gateway, since the second was killed last.
        fronts.iter_mut().for_each(|front| drop(front.gateways[0].stop().exits(0)));
        goes_on("a gateway was drained");
    });
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// A writer and a reader of one topic.
struct Load {
    library: Library,
    through: Kafka,
    topic: String,
    name: String,
    group: String,
    /// How many transactions have ended.
    ended: AtomicI64,
}

impl Load {
    /// The nodes coordinate its transactions and its group.
    fn new(library: Library, brokers: &Kafka, front: &Front, [transactions, group]: [usize; 2]) -> Load {
        Load {
            library,
            through: front.kafka.clone(),
            topic: brokers.spread_topic(&format!("{library:?}"), PARTITIONS as usize),
            name: brokers.coordinated_by(transactions, Coordinator::Transaction, "load"),
            group: brokers.coordinated_by(group, Coordinator::Group, "load"),
            ended: AtomicI64::new(0),
        }
    }

    fn run(&self, brokers: &Kafka, stop: &AtomicBool) {
        let mut live = Reader::new(&self.through, &self.topic);
        let expected = thread::scope(|scope| {
            let writing = scope.spawn(|| self.write(stop));
            while !writing.is_finished() {
                live.poll();
            }
            writing.join().unwrap()
        });
        let (ended, direct) = (self.ended.load(SeqCst), brokers.node(1));
        eprintln!("{}: {ended} transactions", self.topic);
        Reader::new(&direct, &self.topic).expect(&expected, &format!("{} on the brokers", self.topic));
        live.expect(&expected, &format!("{} through the gateways", self.topic));
        wait_for("the last offset", || (direct.committed(&self.group, &self.topic, 0) == Some(ended)).then_some(()));
    }

    /// Aborts every fourth transaction, and ends with a commit. Gives each partition's committed values.
    fn write(&self, stop: &AtomicBool) -> Vec<Vec<String>> {
        let (topic, mut driver) = (&self.topic, Driver::start(self.library, &self.through));
        let id = driver.producer(&[("transactional.id", &self.name), ("transaction.timeout.ms", "600000"), STAY]);
        let consumer = driver.consumer(&self.group, "read_committed");
        let mut committed = vec![Vec::new(); PARTITIONS as usize];
        for number in 1.. {
            let records = dealt(&number.to_string(), RECORDS, PARTITIONS);
            driver.tell(Command::Begin { id });
            driver.ask::<Vec<i64>>(Command::Send { id, topic, records: &records });
            driver.tell(Command::SendOffset { id, consumer, topic, offset: number });
            let commits = number % 4 != 0;
            driver.tell(if commits { Command::Commit { id } } else { Command::Abort { id } });
            self.ended.store(number, SeqCst);
            if commits {
                records.into_iter().for_each(|record| committed[record.partition as usize].extend(record.value));
                if stop.load(SeqCst) {
                    break;
                }
            }
        }
        committed
    }
}

/// Reads committed records outside any group, so that nothing but a fault could give it one twice.
struct Reader {
    consumer: BaseConsumer,
    values: Vec<Vec<String>>,
}

impl Reader {
    fn new(kafka: &Kafka, topic: &str) -> Reader {
        let consumer = kafka.consumer(&unique("reader"), &[("fetch.wait.max.ms", "500"), ("check.crcs", "true")]);
        let mut all = TopicPartitionList::new();
        all.add_partition_range(topic, 0, PARTITIONS - 1);
        all.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&all).unwrap();
        Reader { consumer, values: vec![Vec::new(); PARTITIONS as usize] }
    }

    /// Errors only tell of lost connections, which it mends by itself.
    fn poll(&mut self) {
        while let Some(Ok(message)) = self.consumer.poll(Duration::from_millis(20)) {
            let value = message.payload_view::<str>().unwrap().unwrap();
            self.values[message.partition() as usize].push(value.to_owned());
        }
    }

    fn expect(mut self, expected: &[Vec<String>], what: &str) {
        wait_for(what, || {
            self.poll();
            for (partition, (read, expected)) in self.values.iter().zip(expected).enumerate() {
                let wrong = (0..read.len()).find(|at| read.get(*at) != expected.get(*at));
                let wrong = wrong.map(|at| (&read[at], expected.get(at)));
                assert_eq!(wrong, None, "read and expected in partition {partition} of {what}");
            }
            (self.values == expected).then_some(())
        });
    }
}
