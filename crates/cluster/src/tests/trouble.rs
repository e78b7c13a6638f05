//! Scans of damaged logs, and of clusters that change or fail meanwhile.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::fake::{Fake, KAFKA_4, State};
use super::log::Log;
use super::*;

/// Positions in a batch.
const BASE_OFFSET: usize = 5;
const MAGIC: usize = 16;
const LAST_OFFSET_DELTA: usize = 24;
const RECORDS: usize = 64;

/// From a broker that sends everything, from one that sends a batch at a time, and from files.
async fn from_each_source(log: Log) -> Vec<Seen> {
    let mut seen = Vec::new();
    for fetch_bytes_max in [None, Some(1)] {
        let fake = Fake::start(KAFKA_4, vec![log.clone()]).await;
        fake.state().fetch_bytes_max = fetch_bytes_max;
        seen.push(scan_all(&fake.source().await).await);
    }
    let dir = log.save(0);
    seen.push(scan_all(&Source::open(dir.path()).unwrap()).await);
    seen
}

#[tokio::test]
async fn a_corrupt_batch_is_named_and_lost_and_the_rest_is_read() {
    for byte in [BASE_OFFSET, MAGIC, LAST_OFFSET_DELTA, RECORDS] {
        for seen in from_each_source(Log::new("n2 n3 n2 n1").corrupt(1, byte)).await {
            assert_eq!(seen.sketches, ["cc___ccc"], "byte {byte}");
            assert_eq!(seen.problems.len(), 1, "{:?}", seen.problems);
            assert!(seen.problems[0].contains(" partition 0: offset 2"), "{:?}", seen.problems);
        }
    }
}

#[tokio::test]
async fn no_corrupt_byte_goes_unnoticed_or_costs_the_batches_far_from_it() {
    const LEADER_EPOCH: Range<usize> = 12..16;
    let log = Log::new("n2 n1 n1 n1 n1 n1");
    for byte in (0..log.batches[1].1.len()).filter(|byte| !LEADER_EPOCH.contains(byte)) {
        for seen in from_each_source(log.clone().corrupt(1, byte)).await {
            let sketch = &seen.sketches[0];
            assert!(sketch.starts_with("cc_") && sketch.ends_with("cc"), "byte {byte}: {sketch}");
            assert!(!seen.problems.is_empty(), "byte {byte}");
        }
    }
}

#[tokio::test]
async fn a_corrupt_marker_gives_no_wrong_outcome() {
    let log = Log::new("q1 n1 p2 p- n1 p1 p+").corrupt(3, RECORDS + 4);
    for seen in from_each_source(log).await {
        assert_eq!(seen.sketches, ["_c___cc."]);
        assert!(seen.problems[0].contains("offset 4"), "{:?}", seen.problems);
    }
}

/// Scans two topics, a batch to each fetch, while `script` runs.
async fn scripted(script: fn(&mut State, ApiKey) -> bool) -> Seen {
    let fake = Fake::start(KAFKA_4, vec![Log::new("n2 p2 p- n2 n2"), Log::new("n1")]).await;
    fake.state().fetch_bytes_max = Some(1);
    fake.state().script = Some(script);
    scan_all(&fake.source().await).await
}

#[tokio::test]
async fn a_leader_that_keeps_moving_is_followed() {
    let seen = scripted(|state, key| {
        if matches!(key, ApiKey::Fetch | ApiKey::ListOffsets) && state.count(key) % 3 == 0 {
            state.topic("t0").leader ^= 1;
        }
        true
    });
    let seen = seen.await;
    assert_eq!(seen.sketches, ["ccaa.cccc", "c"]);
    assert_start_with(&seen.problems, &[]);
}

#[tokio::test]
async fn dropped_connections_are_made_again() {
    let seen = scripted(|state, key| key == ApiKey::ApiVersions || state.count(key) % 3 != 0).await;
    assert_eq!(seen.sketches, ["ccaa.cccc", "c"]);
    assert_start_with(&seen.problems, &[]);
}

#[tokio::test]
async fn offsets_deleted_during_the_read_are_lost_and_no_problem() {
    let seen = scripted(|state, key| {
        if key == ApiKey::Fetch {
            state.topic("t0").log.start = 6;
            state.topic("t1").log.start = 1;
        }
        true
    });
    let seen = seen.await;
    assert_eq!(seen.sketches, ["______ccc", "_"]);
    assert_start_with(&seen.problems, &[]);
}

#[tokio::test]
async fn a_partition_without_access_spoils_only_itself() {
    let seen = scripted(|state, _| {
        state.topic("t0").fetch_error = Some(ResponseError::TopicAuthorizationFailed);
        true
    });
    let seen = seen.await;
    assert_eq!(seen.sketches, ["_________", "c"]);
    let expected = "topic t0 partition 0: offsets 0 to 8 are left out, because access is denied";
    assert_start_with(&seen.problems, &[expected]);
}

#[tokio::test]
async fn a_partition_without_a_leader_spoils_only_itself() {
    let seen = scripted(|state, _| {
        state.topic("t0").leader = -1;
        true
    });
    let seen = seen.await;
    assert_eq!(seen.sketches, ["c"]);
    let expected = "topic t0 partition 0: left out, because it has no leader";
    assert_start_with(&seen.problems, &[expected]);
}

#[tokio::test]
async fn what_a_broker_finds_corrupt_is_stepped_over() {
    let fake = Fake::start(KAFKA_4, vec![Log::new("n3 n4")]).await;
    fake.state().script = Some(|state, _| {
        let corrupt = state.count(ApiKey::Fetch) <= 2;
        state.topic("t0").fetch_error = corrupt.then_some(ResponseError::CorruptMessage);
        true
    });
    let seen = scan_all(&fake.source().await).await;
    assert_eq!(seen.sketches, ["___cccc"]);
    let expected = "topic t0 partition 0: offset 0: the broker finds its log corrupt";
    assert_start_with(&seen.problems, &[expected]);
}

#[tokio::test]
async fn a_span_that_is_given_up_is_never_said_to_be_unread_before_its_start() {
    // With no DescribeProducers, pairing begins at the open transaction, before the span does.
    let fake = Fake::start(super::fake::KAFKA_2_4, vec![Log::new("n2 p2 n2 n2")]).await;
    let source = fake.source().await;
    let mut plan = plan(&source, None).await;
    (plan.spans[0].start, plan.spans[0].first) = (6, 6);
    fake.state().topic("t0").fetch_error = Some(ResponseError::TopicAuthorizationFailed);
    let scan = source.scan(&plan, ScanOptions::default(), vec![Sketcher::default()]).await.unwrap();
    assert_eq!((plan.spans[0].stable, scan.unread.iter().min()), (2, Some(&(0, 6))));
}
