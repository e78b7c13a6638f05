//! Kafka's own tools, through both views.

use testbed::{Kafka, View, unique};

use super::super::start;
use crate::tools::{kafkas, lines};

/// A command line, then `=>` and what its output holds, part by part. The first lines use topics that were there
/// before, since a broker learns of a new one in its own time.
const TOOLS: &str = "
    ConsoleProducer @B --topic @T --sync
    consumer.ConsoleConsumer @B --topic @T --group @G --from-beginning --max-messages 3 => one | two | three
    consumer.ConsoleConsumer @B --topic @T --group @G-new --from-beginning --max-messages 3 --command-property group.protocol=consumer => three
    consumer.group.ConsumerGroupCommand @B --list => @G | @G-new
    consumer.group.ConsumerGroupCommand @B --describe --group @G => CURRENT-OFFSET | @T
    consumer.group.ConsumerGroupCommand @B --describe --state --group @G-new => Empty
    consumer.group.ConsumerGroupCommand @B --reset-offsets --to-earliest --execute --group @G --topic @T => NEW-OFFSET | @T
    consumer.ConsoleConsumer @B --topic @T --group @G --max-messages 3 => one | two | three
    consumer.group.ConsumerGroupCommand @B --delete-offsets --group @G --topic @T => Successful
    consumer.group.ConsumerGroupCommand @B --delete --group @G --group @G-new => was successful
    GroupsCommand @B --list => PROTOCOL
    TopicCommand @B --list => @T
    TopicCommand @B --describe --topic @T => PartitionCount: 3 | @REPLICAS
    ConfigCommand @B --describe --all --broker @NODE => node.id=
    ConfigCommand @B --alter --topic @T --add-config retention.ms=12345678 => Completed
    LogDirsCommand @B --describe --topic-list @T => @T-2
    MetadataQuorumCommand @B describe --status => LeaderId
    ClusterTool list-endpoints @B => @PORT
    FeatureCommand @B describe => transaction.version
    TransactionsCommand @B describe-producers --topic @T --partition 1 => ProducerId
    TransactionsCommand @B list => TransactionalId
    TopicCommand @B --alter --topic @T --partitions 4
    TopicCommand @B --create --topic @T-new --partitions 2 --replication-factor 3 => Created
    TopicCommand @B --delete --topic @T-old";

#[test]
fn kafkas_topic_group_and_console_tools_work_through_it() {
    let kafka = Kafka::shared();
    let runs = View::BOTH.map(|view| (view, start(&kafka, view, &[]), kafka.spread_topic("tools", 3)));
    let mut table = Vec::new();
    for (view, gateway, topic) in &runs {
        kafka.create_placed(&format!("{topic}-old"), &[vec![1]], &[]);
        let (node, replicas) = match view {
            View::Single => ("0", "Leader: 0 Replicas: 0 Isr: 0"),
            View::Mirror => ("3", "Leader: 2 Replicas: 2,3,1"),
        };
        let placeholders = [
            ("@B", &*format!("--bootstrap-server {}", gateway.address())),
            ("@T", topic),
            ("@G", &unique("tools")),
            ("@NODE", node),
            ("@REPLICAS", replicas),
            ("@PORT", gateway.address().rsplit(':').next().unwrap()),
        ];
        table.extend(lines(TOOLS, &placeholders));
    }
    let commands = Vec::from_iter(table.iter().map(|line| line.split(|word| word == "=>").next().unwrap().to_vec()));
    for ((line, command), answer) in table.iter().zip(&commands).zip(kafkas(&commands)) {
        let said = Vec::from_iter(answer.stdout.split_whitespace()).join(" ");
        let mut expected = line[command.len()..].split(|word| word == "=>" || word == "|");
        let is_right =
            answer.code == 0 && !said.contains("Error") && expected.all(|part| said.contains(&part.join(" ")));
        assert!(is_right, "{} gave {}:\n{}{}", line.join(" "), answer.code, answer.stdout, answer.stderr);
    }
    for (_, _, topic) in &runs {
        let mut raw = testbed::raw::Raw::connect(&kafka.node(1));
        let mut partitions = |suffix| raw.metadata(&format!("{topic}{suffix}"), false).partitions.len();
        testbed::wait_for("the changes", || (["", "-new", "-old"].map(&mut partitions) == [4, 2, 0]).then_some(()));
    }
}
