//! Where each call goes. A key that has no row is left out of ApiVersions, and closes the connection that sends it:
//! the calls between brokers and controllers, cluster surgery, AlterReplicaLogDirs (which names no broker), client
//! telemetry and a share consumer's calls (whose sessions live on one broker's connection).

use std::ops::RangeInclusive;
use std::time::Duration;

use hopline_wire::{Schema, Value};

use super::shape::{ITSELF, List};
use super::{fan, nodes};
use crate::routes::Coordinator::{self, Group, Transaction};
use crate::view::View;

pub struct Row {
    pub key: i16,
    /// Of those in the schema table.
    versions: (i16, i16),
    pub route: Route,
    /// The lists that lead to the items, which are where the answer has its error codes.
    pub lists: &'static [List],
    pub condition: Condition,
}

#[derive(Clone, Copy)]
pub enum Route {
    /// Whole, to any broker.
    Any,
    /// As `Any`, and the answer's nodes are then put into the view.
    Viewed(fn(&View, &mut Value)),
    /// Whole, to the controller. It is never sent twice.
    Controller,
    /// Each item to the broker that owns it.
    Owned(By),
    /// Whole, to every broker.
    Fan(&'static fan::Listing),
}

#[derive(Clone, Copy)]
pub enum By {
    Leader,
    /// Each item is a group or a transaction.
    Coordinator(Coordinator),
    /// The whole request belongs to the group or transaction that this field names.
    Field(Coordinator, &'static str),
    /// A broker's own settings go to that broker.
    Resource {
        writes: bool,
    },
    /// To the controller, unless the topic names brokers that the view hides.
    Assignment,
}

#[derive(Clone, Copy)]
pub enum Condition {
    Always,
    /// The call holds real broker ids.
    Mirror,
    /// A token would otherwise belong to whoever the gateway logs in as.
    OwnLogin,
    /// The operator has allowed abort markers.
    Aborts,
}

const JOIN_GROUP: i16 = 11;
const SYNC_GROUP: i16 = 14;
pub const DELETE_TOPICS: i16 = 20;
pub const TXN_OFFSET_COMMIT: i16 = 28;
pub const UPDATE_FEATURES: i16 = 57;

const GROUP: Route = Route::Owned(By::Field(Group, "GroupId"));
const TRANSACTION: Route = Route::Owned(By::Field(Transaction, "TransactionalId"));
const GROUPS: Route = Route::Owned(By::Coordinator(Group));
const LEADERS: Route = Route::Owned(By::Leader);

const NAME: &[[&str; 2]] = &[["Name"; 2]];
const BARE_INDEX: &[[&str; 2]] = &[[ITSELF, "PartitionIndex"]];
const BARE_GROUP: &[[&str; 2]] = &[[ITSELF, "GroupId"]];
const RESOURCE: &[[&str; 2]] = &[["ResourceType"; 2], ["ResourceName"; 2]];

const TOPICS: List = list("Topics", "Topics", NAME);
const PARTITIONS: List = list("Partitions", "Partitions", &[["PartitionIndex"; 2]]);
const INDEXES: List = list("PartitionIndexes", "Partitions", BARE_INDEX);
const COMMITS: &[List] = &[list("Topics", "Topics", &[["Name"; 2], ["TopicId"; 2]]), PARTITIONS];
const GROUP_IDS: &[List] = &[list("GroupIds", "Groups", BARE_GROUP)];
const GROUP_ENTRIES: &[List] = &[list("Groups", "Groups", &[["GroupId"; 2]])];
const EPOCHS: &[List] =
    &[list("Topics", "Topics", &[["Topic"; 2]]), list("Partitions", "Partitions", &[["Partition"; 2]])];
const ADDED: &[List] =
    &[list("V3AndBelowTopics", "ResultsByTopicV3AndBelow", NAME), list("Partitions", "ResultsByPartition", BARE_INDEX)];
const MARKERS: &[List] = &[list("Markers", "Markers", &[["ProducerId"; 2]]), TOPICS, INDEXES];
const ALTERED: &[List] = &[list("Resources", "Responses", RESOURCE)];
const TRANSACTION_IDS: &[List] = &[list("TransactionalIds", "TransactionStates", &[[ITSELF, "TransactionalId"]])];

/// A key whose layout changed has a row for each, in the order of their versions.
#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    /* ListOffsets */                  row(2, LEADERS).items(&[TOPICS, PARTITIONS]),
    /* OffsetCommit */                 row(8, GROUP).items(COMMITS),
    /* OffsetFetch */                  row(9, GROUP).between(0, 1).items(&[TOPICS, INDEXES]),
                                       row(9, GROUP).between(2, 7),
                                       row(9, GROUPS).between(8, i16::MAX).items(GROUP_ENTRIES),
    /* JoinGroup */                    row(JOIN_GROUP, GROUP),
    /* Heartbeat */                    row(12, GROUP),
    /* LeaveGroup */                   row(13, GROUP),
    /* SyncGroup */                    row(SYNC_GROUP, GROUP),
    /* DescribeGroups */               row(15, GROUPS).items(&[list("Groups", "Groups", BARE_GROUP)]),
    /* ListGroups */                   row(16, Route::Fan(&fan::GROUPS)),
    /* CreateTopics */                 row(19, Route::Owned(By::Assignment)).items(&[TOPICS]),
    /* DeleteTopics */                 row(DELETE_TOPICS, Route::Controller),
    /* DeleteRecords */                row(21, LEADERS).items(&[TOPICS, PARTITIONS]),
    /* InitProducerId */               row(22, TRANSACTION),
    /* OffsetForLeaderEpoch */         row(23, LEADERS).items(EPOCHS),
    // Later versions are for brokers.
    /* AddPartitionsToTxn */           row(24, Route::Owned(By::Field(Transaction, "V3AndBelowTransactionalId")))
                                           .between(0, 3).items(ADDED),
    /* AddOffsetsToTxn */              row(25, TRANSACTION),
    /* EndTxn */                       row(26, TRANSACTION),
    /* WriteTxnMarkers */              row(27, LEADERS).items(MARKERS).only(Condition::Aborts),
    /* TxnOffsetCommit */              row(28, GROUP).items(COMMITS),
    /* DescribeAcls */                 row(29, Route::Any),
    /* CreateAcls */                   row(30, Route::Controller),
    /* DeleteAcls */                   row(31, Route::Controller),
    /* DescribeConfigs */              row(32, Route::Owned(By::Resource { writes: false }))
                                           .items(&[list("Resources", "Results", RESOURCE)]),
    /* AlterConfigs */                 row(33, Route::Owned(By::Resource { writes: true })).items(ALTERED),
    /* DescribeLogDirs */              row(35, Route::Fan(&fan::LOG_DIRS)),
    /* CreatePartitions */             row(37, Route::Owned(By::Assignment)).items(&[list("Topics", "Results", NAME)]),
    /* CreateDelegationToken */        row(38, Route::Controller).only(Condition::OwnLogin),
    /* RenewDelegationToken */         row(39, Route::Controller).only(Condition::OwnLogin),
    /* ExpireDelegationToken */        row(40, Route::Controller).only(Condition::OwnLogin),
    /* DescribeDelegationToken */      row(41, Route::Any).only(Condition::OwnLogin),
    /* DeleteGroups */                 row(42, GROUPS).items(&[list("GroupsNames", "Results", BARE_GROUP)]),
    /* ElectLeaders */                 row(43, Route::Controller),
    /* IncrementalAlterConfigs */      row(44, Route::Owned(By::Resource { writes: true })).items(ALTERED),
    /* AlterPartitionReassignments */  row(45, Route::Controller).only(Condition::Mirror),
    /* ListPartitionReassignments */   row(46, Route::Controller).only(Condition::Mirror),
    /* OffsetDelete */                 row(47, GROUP),
    /* DescribeClientQuotas */         row(48, Route::Any),
    /* AlterClientQuotas */            row(49, Route::Controller),
    /* DescribeUserScramCredentials */ row(50, Route::Any),
    /* AlterUserScramCredentials */    row(51, Route::Controller),
    /* DescribeQuorum */               row(55, Route::Viewed(nodes::quorum)),
    /* UpdateFeatures */               row(UPDATE_FEATURES, Route::Controller),
    /* DescribeCluster */              row(60, Route::Viewed(nodes::cluster)),
    /* DescribeProducers */            row(61, LEADERS).items(&[TOPICS, INDEXES]),
    /* DescribeTransactions */         row(65, Route::Owned(By::Coordinator(Transaction))).items(TRANSACTION_IDS),
    /* ListTransactions */             row(66, Route::Fan(&fan::TRANSACTIONS)),
    /* ConsumerGroupHeartbeat */       row(68, GROUP),
    /* ConsumerGroupDescribe */        row(69, GROUPS).items(GROUP_IDS),
    /* ListConfigResources */          row(74, Route::Viewed(nodes::config_resources)),
    /* DescribeTopicPartitions */      row(75, Route::Viewed(nodes::partitions)),
    /* ShareGroupDescribe */           row(77, GROUPS).items(GROUP_IDS),
    /* StreamsGroupHeartbeat */        row(88, GROUP),
    /* StreamsGroupDescribe */         row(89, GROUPS).items(GROUP_IDS),
    /* DescribeShareGroupOffsets */    row(90, GROUPS).items(GROUP_ENTRIES),
    /* AlterShareGroupOffsets */       row(91, GROUP),
    /* DeleteShareGroupOffsets */      row(92, GROUP),
    /* StreamsGroupTopology…Update */  row(93, GROUP),
];

pub fn find(key: i16, version: i16) -> Option<&'static Row> {
    ROWS.iter().find(|row| row.key == key && (row.versions.0..=row.versions.1).contains(&version))
}

const fn row(key: i16, route: Route) -> Row {
    Row { key, versions: (0, i16::MAX), route, lists: &[], condition: Condition::Always }
}

const fn list(asked: &'static str, answered: &'static str, keys: &'static [[&'static str; 2]]) -> List {
    List { name: [asked, answered], keys }
}

impl Row {
    pub fn versions(&self) -> Option<RangeInclusive<i16>> {
        let (first, last) = Schema::request(self.key)?.versions().into_inner();
        Some(first.max(self.versions.0)..=last.min(self.versions.1))
    }

    /// How long a broker may hold `request` before it answers.
    pub fn wait(&self, request: &Value) -> Duration {
        let stated = request.get("TimeoutMs").int().or(request.get("timeoutMs").int());
        Duration::from_millis(match self.key {
            // They wait for the slowest member, whose timeout only the coordinator knows.
            JOIN_GROUP | SYNC_GROUP => i32::MAX as u64,
            _ => stated.unwrap_or(0),
        })
    }

    const fn between(self, first: i16, last: i16) -> Row {
        Row { versions: (first, last), ..self }
    }

    const fn items(self, lists: &'static [List]) -> Row {
        Row { lists, ..self }
    }

    const fn only(self, condition: Condition) -> Row {
        Row { condition, ..self }
    }
}
