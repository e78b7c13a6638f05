use bytes::Bytes;

use crate::internal::*;

fn transaction() -> TransactionRecord {
    let value = TransactionValue {
        producer_id: 1 << 40,
        producer_epoch: 3,
        timeout_ms: 60_000,
        state: TransactionState::PrepareAbort,
        partitions: [("a", 0), ("a", 7), ("b", 2)].map(|(topic, id)| (topic.to_owned(), id)).into(),
        updated_ms: 9,
        started_ms: -1,
    };
    TransactionRecord { id: "zahlung-ü".into(), value: Some(value) }
}

fn groups() -> [GroupRecord; 4] {
    let member = MemberValue {
        member_id: "m".into(),
        instance_id: None,
        client_id: "c".into(),
        client_host: "/127.0.0.1".into(),
        rebalance_timeout_ms: 1,
        session_timeout_ms: 2,
        subscription: Bytes::from_static(b"\0\xff"),
        assignment: Bytes::new(),
    };
    let (protocol, leader) = (Some("range".into()), None);
    let members = vec![member];
    let group =
        GroupValue { protocol_type: "consumer".into(), generation: 4, protocol, leader, changed_ms: 5, members };
    let offset = OffsetValue { offset: 12, leader_epoch: -1, metadata: "note".into(), committed_ms: 6 };
    [
        GroupRecord::Group { group: "g".into(), value: Some(group) },
        GroupRecord::Group { group: "g".into(), value: None },
        GroupRecord::Offset { group: "g".into(), topic: "t".into(), partition: 1, value: Some(offset) },
        GroupRecord::Offset { group: "".into(), topic: "t".into(), partition: 0, value: None },
    ]
}

#[test]
fn records_read_as_they_were_written() {
    let (key, value) = transaction().encode().unwrap();
    assert_eq!(TransactionRecord::decode(&key, value.as_deref()), Ok(Some(transaction())));
    for record in groups() {
        let (key, value) = record.encode().unwrap();
        assert_eq!(GroupRecord::decode(&key, value.as_deref()), Ok(Some(record)));
    }
}

#[test]
fn a_cut_record_is_an_error_and_another_type_is_passed_over() {
    let (key, value) = transaction().encode().unwrap();
    let value = value.unwrap();
    assert!((0..value.len()).all(|end| TransactionRecord::decode(&key, Some(&value[..end])).is_err()));
    assert!((0..key.len()).all(|end| TransactionRecord::decode(&key[..end], None).is_err()));
    assert_eq!(GroupRecord::decode(&[0, 3, 0, 1, b'g'], Some(&[0, 0])), Ok(None));
}

#[test]
fn a_string_that_does_not_fit_is_refused() {
    let error = TransactionRecord { id: "x".repeat(32_768), value: None }.encode().unwrap_err();
    assert!(error.to_string().contains("TransactionalId"), "{error}");
}
