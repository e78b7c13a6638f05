//! Consumer groups of both protocols.

use std::time::{Duration, Instant};

use kafka_protocol::messages::{DescribeGroupsRequest, ListGroupsRequest};
use testbed::drivers::{Command, Driver, Id, Library, Message};
use testbed::raw::{Raw, text};
use testbed::{Coordinator, Kafka, Spare, View, wait_for};

use super::{Front, by_partition, dealt, receive, side_by_side};

const PARTITIONS: i32 = 4;

#[test]
fn rebalances_go_on_when_the_coordinator_moves() {
    rebalance_across_a_move(&[Library::Java, Library::Librdkafka, Library::Sarama]);
}

/// Each library has a group for each view and each protocol that it speaks.
pub fn rebalance_across_a_move(libraries: &[Library]) {
    let spare = Spare::take();
    let brokers = &spare.kafka();
    let fronts = View::BOTH.map(|view| Front::start(brokers, view, 2, &[]));
    let mut running = side_by_side(libraries, |library| {
        let mut driver = Driver::start(*library, brokers);
        let speaks_both = matches!(library, Library::Java | Library::Librdkafka | Library::FranzGo);
        let protocols = if speaks_both { &["classic", "consumer"][..] } else { &["classic"] };
        let mut groups = Vec::new();
        for front in &fronts {
            groups.extend(protocols.iter().map(|protocol| Group::form(&mut driver, brokers, front, protocol)));
        }
        (driver, groups)
    });
    brokers.move_coordinator(Coordinator::Group, 2, 3);
    side_by_side(&mut running, |(driver, groups)| groups.iter().for_each(|group| group.go_on(driver, brokers)));
}

struct Group<'a> {
    name: String,
    topic: String,
    protocol: &'a str,
    front: &'a Front,
    first: Id,
}

impl<'a> Group<'a> {
    /// One member, which holds everything, under node 2.
    fn form(driver: &mut Driver, brokers: &Kafka, front: &'a Front, protocol: &'a str) -> Group<'a> {
        let name = brokers.coordinated_by(2, Coordinator::Group, &format!("{:?}-{protocol}", driver.library));
        let topic = brokers.spread_topic("shared", PARTITIONS as usize);
        let mut group = Group { name, topic, protocol, front, first: 0 };
        group.first = group.join(driver);
        group.shares(driver, &[group.first]);
        group
    }

    /// Under node 3, a second member joins, each reads its share, and the second takes over where the first ended.
    fn go_on(&self, driver: &mut Driver, brokers: &Kafka) {
        let (name, topic) = (&self.name, &self.topic);
        let members = [self.first, self.join(driver)];
        let shares = self.shares(driver, &members);
        let listed = Raw::connect(&brokers.node(3)).call(&ListGroupsRequest::default(), 5).groups;
        let listed = listed.iter().find(|group| group.group_id.as_str() == name).expect("the group on node 3");
        assert_eq!(listed.group_type.to_lowercase(), self.protocol, "{name}");

        let records = write(brokers, topic, dealt("shared", 3 * PARTITIONS, PARTITIONS));
        for (id, share) in members.into_iter().zip(&shares) {
            let its_own = records.iter().filter(|record| share.contains(&record.partition)).cloned();
            assert_eq!(receive(driver, id, 3 * share.len()), by_partition(its_own), "{name}");
        }

        let holder = usize::from(shares[1].contains(&0));
        driver.tell(Command::CommitOffset { id: members[holder], topic, offset: 2 });
        assert_eq!(brokers.committed(name, topic, 0), Some(2), "{name}");
        driver.close(&[members[holder]]);
        let heir = members[1 - holder];
        let resumed = wait_for("the other member to take over", || {
            driver.poll(heir).0.into_iter().find(|(_, message)| message.partition == 0)
        });
        assert_eq!(resumed.0, 2, "{name}");
        driver.close(&[heir]);
    }

    fn join(&self, driver: &mut Driver) -> Id {
        driver.bootstrap = self.front.kafka.bootstrap.clone();
        // Libraries that speak only the classic protocol have no such setting.
        let newer = [("group.protocol", "consumer")];
        let id = driver.consumer_with(&self.name, if self.protocol == "consumer" { &newer } else { &[] });
        driver.tell(Command::Subscribe { id, topic: &self.topic });
        id
    }

    /// What each member holds, once the shares are equal and each partition is in one.
    fn shares(&self, driver: &mut Driver, members: &[Id]) -> Vec<Vec<i32>> {
        wait_for(&format!("a rebalance of {}", self.name), || {
            let shares = Vec::from_iter(members.iter().map(|id| driver.poll(*id).1));
            let mut all = shares.concat();
            all.sort();
            (all == Vec::from_iter(0..PARTITIONS) && shares[0].len() == all.len() / members.len()).then_some(shares)
        })
    }
}

/// Writes with no gateway.
fn write(brokers: &Kafka, topic: &str, records: Vec<Message>) -> Vec<Message> {
    let mut driver = Driver::start(Library::Librdkafka, brokers);
    let id = driver.producer(&[]);
    driver.ask::<Vec<i64>>(Command::Send { id, topic, records: &records });
    records
}

/// sarama sends heartbeats and commits on the connection on which its Fetch is parked.
#[test]
fn sarama_stays_in_its_group_with_a_fetch_wait_longer_than_its_session() {
    const SESSION: Duration = Duration::from_secs(6);
    let brokers = &Kafka::shared();
    side_by_side(View::BOTH, |view| {
        let front = Front::start(brokers, view, 1, &[]);
        let topic = &brokers.spread_topic("idle", 3);
        let group = &brokers.coordinated_by(1, Coordinator::Group, "patient");
        let records = write(brokers, topic, dealt("early", 9, 3));
        let mut driver = Driver::start(Library::Sarama, &front.kafka);
        let timing =
            [("fetch.max.wait.ms", "10000"), ("session.timeout.ms", "6000"), ("heartbeat.interval.ms", "1000")];
        let id = driver.consumer_with(group, &timing);
        driver.tell(Command::Subscribe { id, topic });
        assert_eq!(receive(&mut driver, id, 9), by_partition(records));

        let mut coordinator = Raw::connect(&brokers.node(1));
        let mut members = || {
            let request = DescribeGroupsRequest::default().with_groups(vec![text(group)]);
            let described = coordinator.call(&request, 5).groups.remove(0);
            Vec::from_iter(described.members.into_iter().map(|member| member.member_id))
        };
        let (joined, start) = (members(), Instant::now());
        assert_eq!(joined.len(), 1);
        wait_for("more than a session to pass", || {
            assert_eq!(members(), joined, "{view:?}");
            (start.elapsed() > SESSION + Duration::from_secs(1)).then_some(())
        });

        // Behind whole waits, these would take over 20 s.
        let start = Instant::now();
        for offset in 1..=3 {
            driver.tell(Command::CommitOffset { id, topic, offset });
        }
        assert!(start.elapsed() < SESSION, "three commits took {:?} in the {view:?} view", start.elapsed());
        assert_eq!(brokers.committed(group, topic, 0), Some(3));
        assert_eq!(members(), joined, "{view:?}");
    });
}
