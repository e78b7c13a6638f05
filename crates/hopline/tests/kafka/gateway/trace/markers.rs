use hopline_wire::{BatchBuilder, Marker, batches};
use testbed::raw::{FETCH, data, fetch_request, plain};
use testbed::{now_ms, wait_for};

use super::*;

/// The offsets of the first `count` markers, which must be all that there are.
fn marked(rig: &mut Rig, topic: &str, count: usize) -> Vec<i64> {
    // A clean stop writes those that are still waiting.
    rig.gateway.stop().exits(0);
    let markers = read(&rig.kafka, &rig.marker_topic, count, &[]);
    assert_eq!(rig.kafka.watermarks(&rig.marker_topic, 0).1, count as i64);
    let offsets = markers.iter().map(|record| {
        let Reading::Marker(marker) = reading(record) else { panic!("{record:?}") };
        let position = marker.position.unwrap();
        assert_eq!((&*marker.consumer, marker.fetched_only, &*position.topic), ("raw", true, topic));
        position.offset
    });
    offsets.collect()
}

#[test]
fn only_what_the_application_gets_is_marked() {
    let mut rig = Rig::start(View::Single, &[]);
    assert!(rig.init().contains("created") && rig.init().contains("already"));
    let (topic, mut raw) = (rig.topic(&[]), rig.raw());
    raw.await_coordinators();
    raw.produce(&topic, None, plain(3));
    for (name, end) in [(unique("aborts"), Marker::Abort), (unique("commits"), Marker::Commit)] {
        let writer = wait_for("a transaction", || {
            let answer = raw.try_init(Some(&name), 600_000);
            (answer.error_code == 0).then(|| raw.begin(&name, &topic))
        });
        raw.produce(&topic, Some(&name), data(&writer, 0, 2));
        raw.end(&writer, end);
    }
    let mut direct = Raw::connect(&rig.kafka.node(rig.kafka.partition(&topic, 0).leader_id.0 as usize));
    direct.produce(&topic, None, plain(1));
    wait_for("the last marker", || (direct.fetch(&topic, 0, true).last_stable_offset == 10).then_some(()));

    // Offsets 3 and 4 are aborted, 5 and 8 end transactions, and 9 is not traced.
    assert_eq!(raw.fetch(&topic, 1, true).records, direct.fetch(&topic, 1, true).records);
    raw.fetch(&topic, 4, false);
    let mut cut = fetch_request(&topic, 0, false);
    let first = batches(&direct.fetch(&topic, 0, false).records.unwrap()).next().unwrap().unwrap().size();
    cut.topics[0].partitions[0].partition_max_bytes = first as i32 + 700;
    raw.call(&cut, FETCH);
    wait_for("the markers", || (rig.markers("written") == 10).then_some(()));
    raw.fetch(&rig.marker_topic, 0, false);
    let reader = ["-b", rig.gateway.address(), "--topics", &topic, "--marker-topic", &rig.marker_topic];
    assert!(!hopline().with(&reader).report("topology").0.is_empty());
    let flink = rig.gateway.kafka().consumer("unused", &[("client.id", "hopline-reader-0")]);
    let mut list = rdkafka::TopicPartitionList::new();
    list.add_partition_offset(&topic, 0, rdkafka::Offset::Beginning).unwrap();
    rdkafka::consumer::Consumer::assign(&flink, &list).unwrap();
    wait_for("a record for Flink", || flink.poll(std::time::Duration::from_secs(1))?.ok().map(drop));
    drop(flink);
    raw.fetch(&topic, 7, true);
    drop(raw);
    assert_eq!(marked(&mut rig, &topic, 11), [1, 2, 6, 7, 4, 6, 7, 0, 1, 2, 7]);
}

#[test]
fn a_compacted_record_is_marked_at_its_own_offset() {
    let mut rig = Rig::start(View::Mirror, &[]);
    rig.init();
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let (topic, mut raw) = (rig.topic(&settings), rig.raw());
    for (keys, age_ms) in [(&["a", "b", "a", "c", "b", "c"][..], 5000), (&["d"], 0)] {
        let mut batch = BatchBuilder::new(0);
        keys.iter().for_each(|key| _ = batch.push(now_ms() - age_ms, Some(key.as_bytes()), Some(b"value"), &[]));
        raw.produce(&topic, None, batch.build());
    }
    let mut direct = Raw::connect(&rig.kafka.node(rig.kafka.partition(&topic, 0).leader_id.0 as usize));
    wait_for("compaction", || {
        let log = direct.fetch(&topic, 0, false).records?;
        (batches(&log).next()?.ok()?.record_count() == 3).then_some(())
    });
    raw.fetch(&topic, 3, false);
    wait_for("the markers", || (rig.markers("written") == 2).then_some(()));
    drop(raw);
    assert_eq!(marked(&mut rig, &topic, 2), [4, 5]);
}

#[test]
fn consumers_go_on_while_markers_cannot_be_written() {
    let rig = Rig::start(View::Single, &[]);
    let (topic, mut raw) = (rig.topic(&[]), rig.raw());
    raw.produce(&topic, None, plain(500));
    assert_eq!(read(rig.gateway.kafka(), &topic, 500, &[]).len(), 500);
    wait_for("the loss to be counted", || (rig.markers("failed") == 500).then_some(()));
    wait_for("the remedy", || rig.gateway.stderr().contains("`hopline gateway init` creates").then_some(()));

    assert!(rig.init().contains("created"), "a marker must not create its topic");
    wait_for("markers to be written again", || {
        raw.fetch(&topic, 499, false);
        (rig.markers("written") > 0).then_some(())
    });
}
