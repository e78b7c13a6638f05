//! Requests that a broker must refuse, and the error of each.

use hopline_wire::{BatchBuilder, Marker};
use kafka_protocol::messages::{DeleteGroupsRequest, HeartbeatRequest, JoinGroupRequest, SyncGroupRequest};

use super::run::Run;
use crate::raw::{self, Writer, data, error_name, plain, text};
use crate::{now_ms, unique, wait_for};

/// Each row is a description, an expression that gives an error code, and the name of the code that it must give.
macro_rules! table {
    ($run:ident; $($what:literal, $code:expr, $expected:ident;)*) => {$(
        let code = $code;
        $run.see($what, &*error_name(code), stringify!($expected));
    )*};
}

pub fn topics(run: &mut Run) {
    let (topic, absent) = (&run.topic(), &unique("absent"));
    run.raw.produce(topic, None, plain(5));
    table! { run;
        "a name with a space", run.raw.create_topic("a b", 1, 1), InvalidTopicException;
        "a name with a slash", run.raw.create_topic("../a", 1, 1), InvalidTopicException;
        "the name ..", run.raw.create_topic("..", 1, 1), InvalidTopicException;
        "an empty name", run.raw.create_topic("", 1, 1), InvalidTopicException;
        "a name of 250 letters", run.raw.create_topic(&"a".repeat(250), 1, 1), InvalidTopicException;
        "a name that is taken", run.raw.create_topic(topic, 1, 1), TopicAlreadyExists;
        "no partitions", run.raw.create_topic(absent, 0, 1), InvalidPartitions;
        "more replicas than brokers", run.raw.create_topic(absent, 1, 2), InvalidReplicationFactor;
        "Metadata of an unknown topic", run.raw.metadata(absent, false).error_code, UnknownTopicOrPartition;
        "Metadata that would create a bad name", run.raw.metadata("a b", true).error_code, InvalidTopicException;
        "Produce to an unknown topic", run.raw.try_produce(absent, None, plain(1)).0, UnknownTopicOrPartition;
        "Produce to an internal topic", run.raw.try_produce("__consumer_offsets", None, plain(1)).0, InvalidTopicException;
        "Fetch from an unknown topic", run.raw.fetch(absent, 0, false).error_code, UnknownTopicOrPartition;
        "Fetch at the end", run.raw.fetch(topic, 5, false).error_code, None;
        "Fetch past the end", run.raw.fetch(topic, 6, false).error_code, OffsetOutOfRange;
        "Fetch before the start", run.raw.fetch(topic, -5, false).error_code, OffsetOutOfRange;
        "ListOffsets of an unknown topic", run.raw.list_offset(absent, 0, -1).0, UnknownTopicOrPartition;
        "ListOffsets of an unknown partition", run.raw.list_offset(topic, 1, -1).0, UnknownTopicOrPartition;
        "deleting an unknown topic", run.raw.delete_topic(absent), UnknownTopicOrPartition;
        "deleting a topic", run.raw.delete_topic(topic), None;
        "creating it again", run.raw.create_topic(topic, 1, 1), None;
    }
    // Kafka's broker hears of both changes after the controller has answered.
    wait_for("an empty topic", || (run.raw.list_offset(topic, 0, -1) == (0, 0)).then_some(()));
}

pub fn batches(run: &mut Run) {
    let topic = &run.topic();
    let changed = |at: usize, byte: u8| {
        let mut batch = plain(2);
        batch[at] ^= byte;
        batch
    };
    let sized = |bytes| BatchBuilder::new(0).push(now_ms(), None, Some(&vec![0; bytes]), &[]).build();
    let gapped = BatchBuilder::new(0).push(now_ms(), None, None, &[]).skip(1).push(now_ms(), None, None, &[]).build();
    let writer = run.raw.begin(&unique("marker"), topic);
    let marker = BatchBuilder::marker(0, now_ms(), writer.id, writer.epoch, Marker::Commit);
    let two_acks = raw::produce_request(topic, None, plain(1)).with_acks(2);
    table! { run;
        "a changed record", run.raw.try_produce(topic, None, changed(66, 1)).0, CorruptMessage;
        "a changed checksum", run.raw.try_produce(topic, None, changed(18, 1)).0, CorruptMessage;
        "a batch that is cut off", run.raw.try_produce(topic, None, plain(2)[..70].to_vec()).0, InvalidRecord;
        "no batch", run.raw.try_produce(topic, None, vec![]).0, InvalidRecord;
        "two batches", run.raw.try_produce(topic, None, [plain(1), plain(1)].concat()).0, InvalidRecord;
        "a batch without records", run.raw.try_produce(topic, None, plain(0)).0, InvalidRecord;
        "a gap in its offsets", run.raw.try_produce(topic, None, gapped).0, InvalidRecord;
        "a marker from a client", run.raw.try_produce(topic, Some(&writer.name), marker).0, InvalidRecord;
        "2 MiB", run.raw.try_produce(topic, None, sized(2 << 20)).0, MessageTooLarge;
        "acks=2", run.raw.call(&two_acks, raw::PRODUCE).responses[0].partition_responses[0].error_code, InvalidRequiredAcks;
        "1 MB", run.raw.try_produce(topic, None, sized(1_000_000)).0, None;
    }
    // It has no answer, so the next one on the connection is that of the Fetch.
    run.raw.send(&raw::produce_request(topic, None, plain(1)).with_acks(0), raw::PRODUCE);
    wait_for("the batch with acks=0", || (run.raw.list_offset(topic, 0, -1).1 > 1).then_some(()));
    let log = run.raw.log(topic);
    run.see("log", &*log, "data 0-1 none; high 2, stable 2");
}

pub fn sequences(run: &mut Run) {
    let topic = &run.topic();
    let id = run.raw.try_init(None, 0).producer_id.0;
    for (what, epoch, sequence, count, expected) in [
        ("the first batch", 0, 0, 2, ("None", 0)),
        ("the same again", 0, 0, 2, ("None", 0)),
        ("a gap", 0, 3, 1, ("OutOfOrderSequenceNumber", -1)),
        ("an overlap", 0, 1, 2, ("OutOfOrderSequenceNumber", -1)),
        ("the second", 0, 2, 1, ("None", 2)),
        ("the third", 0, 3, 1, ("None", 3)),
        ("the fourth", 0, 4, 1, ("None", 4)),
        ("the fifth", 0, 5, 1, ("None", 5)),
        ("the first, five back", 0, 0, 2, ("None", 0)),
        ("the sixth", 0, 6, 1, ("None", 6)),
        ("the first, six back", 0, 0, 2, ("OutOfOrderSequenceNumber", -1)),
        ("a new epoch that does not start at 0", 1, 7, 1, ("OutOfOrderSequenceNumber", -1)),
        ("a new epoch", 1, 0, 1, ("None", 7)),
        ("the old epoch", 0, 7, 1, ("InvalidProducerEpoch", -1)),
    ] {
        let batch = raw::filled(BatchBuilder::new(0).producer(id, epoch, sequence), count);
        let (code, offset) = run.raw.try_produce(topic, None, batch);
        run.see(what, (&*error_name(code), offset), expected);
    }
    let log = run.raw.log(topic);
    run.see("log", &*log, "data 0-6 a/0, data 7-7 a/1; high 8, stable 8");
}

pub fn transactions(run: &mut Run) {
    let (topic, other, name, group) = (&run.topic(), &run.topic(), &unique("refused"), &unique("group"));
    let (old, writer) = (&run.raw.init(name), &run.raw.init(name));
    let stranger = &Writer { id: writer.id + 1_000_000, ..writer.clone() };
    let unknown = &Writer { name: unique("unknown"), ..writer.clone() };
    table! { run;
        "a timeout over 15 minutes", run.raw.try_init(Some(&unique("long")), 900_001).error_code, InvalidTransactionTimeout;
        "no timeout", run.raw.try_init(Some(&unique("short")), 0).error_code, InvalidTransactionTimeout;
        "an empty id", run.raw.try_init(Some(""), 1000).error_code, InvalidRequest;
        "a commit of nothing", run.raw.try_end(writer, Marker::Commit), InvalidTxnState;
        "data before the partition is added", run.raw.try_produce(topic, Some(name), data(writer, 0, 1)).0, InvalidTxnState;
        "adding with an old epoch", run.raw.add_partition(old, topic), ProducerFenced;
        "adding with another producer id", run.raw.add_partition(stranger, topic), InvalidProducerIdMapping;
        "adding to an unknown transaction", run.raw.add_partition(unknown, topic), InvalidProducerIdMapping;
        "adding an unknown topic", run.raw.add_partition(writer, &unique("absent")), UnknownTopicOrPartition;
        "adding", run.raw.add_partition(writer, topic), None;
        "data", run.raw.try_produce(topic, Some(name), data(writer, 0, 1)).0, None;
        "data with an old epoch", run.raw.try_produce(topic, Some(name), data(old, 1, 1)).0, InvalidProducerEpoch;
        "data with a gap", run.raw.try_produce(topic, Some(name), data(writer, 2, 1)).0, OutOfOrderSequenceNumber;
        "data for another partition", run.raw.try_produce(other, Some(name), data(writer, 0, 1)).0, InvalidTxnState;
        "plain data inside the transaction",
            run.raw.try_produce(topic, None, raw::filled(BatchBuilder::new(0).producer(writer.id, writer.epoch, 1), 1)).0,
            InvalidTxnState;
        "offsets before the group is added", run.raw.commit_in(writer, group, topic, 1), InvalidTxnState;
        "adding a group with an old epoch", run.raw.add_group(old, group), ProducerFenced;
        "adding a group", run.raw.add_group(writer, group), None;
        "offsets with an old epoch", run.raw.commit_in(old, group, topic, 1), InvalidProducerEpoch;
        "offsets", run.raw.commit_in(writer, group, topic, 1), None;
        "a commit with an old epoch", run.raw.try_end(old, Marker::Commit), ProducerFenced;
        "a commit with another producer id", run.raw.try_end(stranger, Marker::Commit), InvalidProducerIdMapping;
        "a commit", run.raw.try_end(writer, Marker::Commit), None;
        "the commit again", run.raw.try_end(writer, Marker::Commit), None;
        "an abort after the commit", run.raw.try_end(writer, Marker::Abort), InvalidTxnState;
        "data after the commit", run.raw.try_produce(topic, Some(name), data(writer, 1, 1)).0, InvalidTxnState;
        "describing an unknown transaction", run.raw.transaction(&unknown.name).error_code, TransactionalIdNotFound;
    }
    let logs = [run.raw.log(topic), run.raw.log(other)];
    run.see("logs", [&*logs[0], &logs[1]], ["data 0-0 a/1, Commit 1 a/1; high 2, stable 2", "; high 0, stable 0"]);
}

pub fn groups(run: &mut Run) {
    let (topic, group) = (&run.topic(), &unique("refused"));
    let join = |run: &mut Run, request: JoinGroupRequest| run.raw.call(&request, 5);
    let asked = join(run, raw::join_request(group, ""));
    let member = &*asked.member_id;
    let joined = join(run, raw::join_request(group, member));
    run.see("generation and leader", (joined.generation_id, joined.leader == asked.member_id), (1, true));
    let heartbeat = |run: &mut Run, member: &str, generation| {
        let request = HeartbeatRequest::default().with_group_id(text(group)).with_member_id(text(member));
        run.raw.call(&request.with_generation_id(generation), 3).error_code
    };
    let sync = |run: &mut Run, member: &str, generation| {
        let request = SyncGroupRequest::default().with_group_id(text(group)).with_member_id(text(member));
        run.raw.call(&request.with_generation_id(generation), 3).error_code
    };
    let delete = |run: &mut Run, group: &str| {
        run.raw.call(&DeleteGroupsRequest::default().with_groups_names(vec![text(group)]), 1).results[0].error_code
    };
    let newcomer = || raw::join_request(group, "");
    table! { run;
        "a first join", asked.error_code, MemberIdRequired;
        "a commit before the assignment", run.raw.commit(group, (member, 1), topic, 1, ""), RebalanceInProgress;
        "a sync by an unknown member", sync(run, "nobody", 1), UnknownMemberId;
        "a sync in another generation", sync(run, member, 2), IllegalGeneration;
        "a sync", sync(run, member, 1), None;
        "a join without a group", join(run, raw::join_request("", "")).error_code, InvalidGroupId;
        "a join by an unknown member", join(run, raw::join_request(group, "nobody")).error_code, UnknownMemberId;
        "a session of 1 ms", join(run, newcomer().with_session_timeout_ms(1)).error_code, InvalidSessionTimeout;
        "another protocol type", join(run, newcomer().with_protocol_type(text("x"))).error_code, InconsistentGroupProtocol;
        "a heartbeat", heartbeat(run, member, 1), None;
        "a heartbeat by an unknown member", heartbeat(run, "nobody", 1), UnknownMemberId;
        "a heartbeat in another generation", heartbeat(run, member, 2), IllegalGeneration;
        "a commit", run.raw.commit(group, (member, 1), topic, 2, ""), None;
        "a commit by an unknown member", run.raw.commit(group, ("nobody", 1), topic, 3, ""), UnknownMemberId;
        "a commit in another generation", run.raw.commit(group, (member, 2), topic, 4, ""), IllegalGeneration;
        "a commit from outside", run.raw.commit(group, ("", -1), topic, 5, ""), UnknownMemberId;
        "a commit on an unknown topic", run.raw.commit(group, (member, 1), "absent", 6, ""), UnknownTopicOrPartition;
        "5 kB of metadata", run.raw.commit(group, (member, 1), topic, 7, &"x".repeat(5000)), OffsetMetadataTooLarge;
        "deleting a group with a member", delete(run, group), NonEmptyGroup;
        "deleting an unknown group", delete(run, &unique("absent")), GroupIdNotFound;
        "leaving as an unknown member", run.raw.leave(group, "nobody"), UnknownMemberId;
        "leaving", run.raw.leave(group, member), None;
        "a heartbeat after leaving", heartbeat(run, member, 1), UnknownMemberId;
    }
    let kept = run.raw.committed(group, topic, true);
    table! { run; "deleting an empty group", delete(run, group), None; }
    let deleted = run.raw.committed(group, topic, true);
    run.see("the offset before and after", (kept, deleted), (Ok(2), Ok(-1)));
}
