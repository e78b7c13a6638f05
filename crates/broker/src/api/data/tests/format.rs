//! A data directory of each released format, which every later version must open. A released one never changes.

use std::fs;

use hopline_wire::Marker;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;

use super::*;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

/// In `t`, offset 0 is deleted, 1 is plain, 2 is committed by 3, and 4 is aborted by 5. Offset 6 is in the second
/// segment and in an open transaction of `writer`, with offset 2 for the group `readers`, which has committed 1.
#[tokio::test]
async fn format_1_opens() {
    let dir = tempdir().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/1"), dir.path());
    let node = open(dir.path(), 0);
    let committed = async || {
        let topic = OffsetFetchRequestTopic::default().with_name(name("t")).with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default().with_group_id(text("readers").into());
        ask(&node, request.with_topics(Some(vec![topic])), 5).await.topics[0].partitions[0].committed_offset
    };
    assert_eq!(committed().await, 1);
    let response = ask(&node, fetch(&[(0, 1)]).with_isolation_level(1), 12).await;
    let data = &response.responses[0].partitions[0];
    assert_eq!((data.log_start_offset, data.last_stable_offset, data.high_watermark), (1, 6, 7));
    assert_eq!(data.aborted_transactions.as_ref().unwrap()[0].first_offset, 4);
    let markers = batches(data.records.as_ref().unwrap()).map(|batch| batch.unwrap().marker().unwrap());
    assert_eq!(markers.collect::<Vec<_>>(), [None, None, Some(Marker::Commit), None, Some(Marker::Abort)]);

    let end = EndTxnRequest::default().with_transactional_id(text("writer").into()).with_committed(true);
    assert_eq!(ask(&node, end, 3).await.error_code, 0);
    assert_eq!(committed().await, 2);
    let store = &mut node.lock().store;
    assert_eq!((store.log("t", 0).unwrap().stable(), store.next_producer_id().unwrap()), (8, 1000));
    assert_eq!(store.topics()["t"].configs["segment.bytes"], "1024");
}
