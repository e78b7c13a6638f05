use std::fs::File;

use kafka_protocol::ResponseError::*;

use super::*;

/// Two closed segments and the active one, of three batches each. Gives their paths.
fn three_segments() -> (TempDir, Vec<PathBuf>) {
    let (dir, mut store) = store_with(&[]);
    for _ in 0..9 {
        produce(&mut store, &plain(2)).unwrap();
    }
    let paths: Vec<_> = log(&store).segments.iter().map(|segment| segment.path.clone()).collect();
    assert_eq!(paths.len(), 3);
    (dir, paths)
}

#[test]
fn a_directory_that_is_not_ours_is_refused_untouched() {
    for (name, text, expected) in [
        ("notes.txt", "", "did not write"),
        ("meta.properties", "version=1", "Apache Kafka"),
        ("hopline-broker.json", r#"{"format":2,"topics":[]}"#, "in format 2"),
        ("hopline-broker.json", "{", "is damaged"),
    ] {
        let dir = tempdir().unwrap();
        fs::write(dir.path().join(name), text).unwrap();
        let error = refusal(dir.path());
        assert!(error.contains(expected), "{error}");
    }
    let (dir, store) = store_with(&[]);
    assert!(refusal(dir.path()).contains("another broker is running"));
    drop(store);
    fs::create_dir(dir.path().join("copied-0")).unwrap();
    fs::write(dir.path().join("copied-0/00000000000000000000.log"), plain(1)).unwrap();
    assert!(refusal(dir.path()).contains("copied-0"));
}

#[test]
fn damage_before_the_tail_is_named_and_nothing_is_cut() {
    let size = plain(2).len();
    let (dir, paths) = three_segments();
    // The offset, length, format and records of a batch.
    for at in [7, 9, 11, 16, 100] {
        for (path, position) in [(&paths[0], 2 * size), (&paths[1], 0), (&paths[2], size)] {
            let sound = fs::read(path).unwrap();
            let mut bytes = sound.clone();
            bytes[position + at] ^= 1;
            fs::write(path, bytes).unwrap();
            let error = refusal(dir.path());
            assert!(error.starts_with(&format!("{} is damaged at byte {position}:", path.display())), "{error}");
            fs::write(path, sound).unwrap();
        }
    }
    fs::write(paths[2].with_extension("snapshot"), [0; 10]).unwrap();
    assert!(refusal(dir.path()).contains(".snapshot is damaged"));
    fs::remove_file(&paths[1]).unwrap();
    assert!(refusal(dir.path()).contains("the next segment starts at 12"));
}

#[test]
fn a_tail_of_zeros_or_garbage_is_cut() {
    let (dir, paths) = three_segments();
    let sound = fs::read(&paths[2]).unwrap();
    let batches_as_value = filled(BatchBuilder::new(500), 1).repeat(3);
    let nested = BatchBuilder::new(18).push(NOW, None, Some(&batches_as_value), &[]).build();
    for tail in [&[0; 4096][..], b"garbage", &[0xff; 100], &plain(1)[..70], &nested[..nested.len() - 20]] {
        fs::write(&paths[2], [&sound, tail].concat()).unwrap();
        assert_eq!(log(&open(dir.path())).end(), 18);
        assert_eq!(fs::read(&paths[2]).unwrap(), sound);
    }
}

#[test]
fn a_start_beyond_a_cut_tail_hides_no_later_record() {
    let (dir, paths) = three_segments();
    open(dir.path()).delete_records("t", 0, -1).unwrap();
    File::options().write(true).open(&paths[2]).unwrap().set_len(10).unwrap();
    let mut store = open(dir.path());
    assert_eq!(produce(&mut store, &plain(1)), Ok(12));
    assert_eq!(log(&restart(store)).start(), 12);
}

#[test]
fn half_done_changes_to_topics_are_settled_at_the_next_start() {
    let (dir, _) = three_segments();
    let mut store = open(dir.path());
    store.delete_records("t", 0, 5).unwrap();
    let mut catalog = store.catalog();
    store.create_topic("new", 2, Configs::new()).unwrap();
    catalog.save(dir.path()).unwrap();
    let mut store = restart(store);
    assert!(!store.has_partition("new", 0) && !dir.path().join("new-1").exists());

    store.topics.remove("t");
    catalog = store.catalog();
    catalog.deleting = Some("t".to_owned());
    catalog.save(dir.path()).unwrap();
    let mut store = restart(store);
    store.create_topic("t", 1, Configs::new()).unwrap();
    assert_eq!(produce(&mut store, &plain(8)), Ok(0));
    assert_eq!(log(&restart(store)).start(), 0);
}

#[test]
fn topics_and_ids_outlive_a_kill() {
    let (dir, mut store) = store_with(&[("retention.ms", "7")]);
    store.create_partitions("t", 3).unwrap();
    store.create_topic("gone", 1, Configs::new()).unwrap();
    store.delete_topic("gone").unwrap();
    let (cluster, id) = (store.cluster_id.clone(), store.topics["t"].id);
    let given = (0..1001).map(|_| store.next_producer_id().unwrap()).collect::<Vec<_>>();
    assert!(given.into_iter().eq(0..1001));
    let mut store = restart(store);
    assert!(store.next_producer_id().unwrap() > 1000);
    let topic = &store.topics["t"];
    assert_eq!((&store.cluster_id, topic.id, topic.logs.len(), topic.rules.retention_ms), (&cluster, id, 3, 7));
    assert!(!store.has_partition("gone", 0) && !dir.path().join("gone-0").exists());
}

#[test]
fn bad_topics_are_refused() {
    let (_dir, mut store) = store_with(&[]);
    for name in ["a.b", &"n".repeat(249)] {
        store.create_topic(name, 1, Configs::new()).unwrap();
    }
    let mut create = |name: &str, count| store.create_topic(name, count, Configs::new()).err().map(|d| d.error);
    for name in ["", ".", "..", "../up", "a/b", "a b", "é", "a_b", "__cluster_metadata", &"n".repeat(250)] {
        assert_eq!(create(name, 1), Some(InvalidTopicException), "{name}");
    }
    assert_eq!(create("t", 1), Some(TopicAlreadyExists));
    for (count, expected) in [(0, InvalidPartitions), (-2, InvalidPartitions), (i32::MAX, PolicyViolation)] {
        assert_eq!(create("u", count), Some(expected));
    }
    for config in [("segment.ms", "1"), ("retention.ms", "1h"), ("compression.type", "lz4"), ("cleanup.policy", "")] {
        assert_eq!(store.create_topic("u", 1, to_configs(&[config])).err().unwrap().error, InvalidConfig);
    }
}

#[test]
fn after_a_failed_write_nothing_is_written() {
    let (_dir, mut store) = store_with(&[]);
    let path = log(&store).active().path.clone();
    fs::remove_file(&path).unwrap();
    assert_eq!(produce(&mut store, &plain(1)), Err(KafkaStorageError));
    fs::write(&path, []).unwrap();
    assert_eq!(produce(&mut store, &plain(1)), Err(KafkaStorageError));
    assert!(store.tick(NOW).unwrap_err().to_string().contains(path.to_str().unwrap()));
}
