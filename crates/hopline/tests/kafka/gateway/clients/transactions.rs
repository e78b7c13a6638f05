//! Transactions whose partitions, coordinator and group are all on different brokers.

use testbed::drivers::{Command, Driver, Id, Library, Message};
use testbed::raw::Raw;
use testbed::{Coordinator, Kafka};

use super::{dealt, holds, reads};

pub fn commit_abort_and_fence(driver: &mut Driver, brokers: &Kafka) {
    let topic = &brokers.spread_topic("transactions", 3);
    let name = &brokers.coordinated_by(2, Coordinator::Transaction, "writer");
    let group = &brokers.coordinated_by(3, Coordinator::Group, "source");
    let consumer = driver.consumer(group, "read_committed");
    let mut coordinator = Raw::connect(&brokers.node(2));
    // Each transaction writes to every partition, and moves the group to `offset`.
    let write = |driver: &mut Driver, id: Id, label: &str, offset: i64| -> Vec<Message> {
        let records = dealt(label, 6, 3);
        driver.ask::<Vec<i64>>(Command::Send { id, topic, records: &records });
        driver.tell(Command::SendOffset { id, consumer, topic, offset });
        records
    };

    let id = driver.transactional(name);
    driver.tell(Command::Begin { id });
    let committed = write(driver, id, "committed", 1);
    let epoch = coordinator.transaction(name).producer_epoch;
    driver.tell(Command::Commit { id });
    coordinator.settled(name);
    // Only the newer protocol moves to a new epoch with each transaction.
    let is_newer = matches!(driver.library, Library::Java | Library::FranzGo);
    assert_eq!(coordinator.transaction(name).producer_epoch - epoch, i16::from(is_newer), "the protocol in use");

    driver.tell(Command::Begin { id });
    let aborted = write(driver, id, "aborted", 2);
    driver.tell(Command::Abort { id });

    driver.tell(Command::Begin { id });
    let fenced = write(driver, id, "fenced", 3);
    assert_eq!(brokers.committed(group, topic, 0), Some(1));
    let successor = driver.transactional(name);
    driver.tell(Command::Begin { id: successor });
    assert_eq!(driver.call(&Command::Commit { id }), Err("fenced".to_owned()));
    let last = write(driver, successor, "last", 4);
    driver.tell(Command::Commit { id: successor });
    coordinator.settled(name);
    driver.close(&[id, successor, consumer]);

    assert_eq!(brokers.committed(group, topic, 0), Some(4));
    let visible = [&committed[..], &last].concat();
    holds(brokers, topic, &visible);
    reads(driver, topic, "read_committed", &visible);
    reads(driver, topic, "read_uncommitted", &[committed, aborted, fenced, last].concat());
}
