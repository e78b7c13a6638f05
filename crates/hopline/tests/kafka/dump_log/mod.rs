//! `hopline dump-log` beside Kafka's own tool, byte for byte.

mod damaged;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rdkafka::producer::{FutureRecord, Producer};
use tempfile::TempDir;
use testbed::{Kafka, PATIENCE, output, send, unique, wait_for};

const FIRST: &str = "00000000000000000000";
const API: &str = "org.apache.kafka.tools.api";

fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/dump_log").join(name)
}

/// A folder of files, and command lines to run in it.
struct Cases {
    folder: TempDir,
    lines: Vec<String>,
}

impl Cases {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), lines: Vec::new() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn add(&mut self, files: &str, flags: &[&str]) {
        self.lines.extend(flags.iter().map(|flags| format!("--files {files} {flags}").trim_end().to_owned()));
    }

    /// Copies the files of a partition that still exist, the logs last so that no index is ahead. Gives their names.
    fn copy(&self, from: &Path, to: &str) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(from).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort_by_key(|name| (name.as_encoded_bytes().ends_with(b".log"), name.clone()));
        fs::create_dir_all(self.path(to)).unwrap();
        let copy = |name: &std::ffi::OsString| {
            let copied = format!("{to}/{}", name.display());
            fs::copy(from.join(name), self.path(&copied)).ok().map(|_| copied)
        };
        names.iter().filter_map(copy).collect()
    }

    /// Stdout and exit codes must agree. Unless Java threw, so must stderr and an unfinished last line.
    /// Gives all that was printed.
    fn agree(&self, release: &str) -> String {
        let answers = tempfile::tempdir().unwrap();
        let ours: Vec<_> = self.lines.iter().map(|line| self.run(line, release)).collect();
        fs::write(answers.path().join("cases"), self.lines.join("\n")).unwrap();
        let mut java = if release == "3.4" { testbed::java_of_kafka_3_4() } else { testbed::java() }.unwrap();
        output(java.arg(program("Oracle.java")).arg(answers.path()).current_dir(&self.folder)).unwrap();
        let (mut printed, mut differences) = (String::new(), Vec::new());
        for (number, (line, mut ours)) in self.lines.iter().zip(ours).enumerate() {
            let theirs = ["code", "out", "err"].map(|kind| answers.path().join(format!("{number}.{kind}")));
            let mut theirs = theirs.map(|path| fs::read_to_string(path).unwrap());
            if theirs[0] != "0" {
                for out in [&mut ours[1], &mut theirs[1]] {
                    out.truncate(out.rfind('\n').map_or(0, |end| end + 1));
                }
            }
            assert!(ours[0] == "0" || !ours[2].is_empty(), "{line} fails without a word");
            for (ours, theirs) in ours.iter().zip(&theirs).take(if theirs[0] == "0" { 3 } else { 2 }) {
                let lines = |text: &str| text.split_inclusive('\n').map(String::from).chain([String::new()]).collect();
                let (ours, theirs): (Vec<_>, Vec<_>) = (lines(ours), lines(theirs));
                if let Some((ours, theirs)) = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs) {
                    differences.push(format!("{line}\n  ours:  {ours:?}\n  Kafka: {theirs:?}"));
                }
            }
            printed.extend(ours.into_iter().skip(1));
        }
        assert!(differences.is_empty(), "against Kafka {release}:\n{}", differences.join("\n"));
        printed
    }

    fn run(&self, line: &str, release: &str) -> [String; 3] {
        let mut hopline = Command::new(env!("CARGO_BIN_EXE_hopline"));
        hopline.args(["dump-log", "--kafka-version", release]).args(line.split(' ')).current_dir(&self.folder);
        let answer = hopline.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        [answer.status.code().unwrap().to_string(), text(answer.stdout), text(answer.stderr)]
    }
}

#[track_caller]
fn assert_shows(printed: &str, texts: &[&str]) {
    for text in texts {
        assert!(printed.contains(text), "no case printed {text}");
    }
}

/// The folders of the topic's partitions, from whichever broker has the most of each.
fn partition_dirs(kafka: &Kafka, topic: &str) -> Vec<PathBuf> {
    let size = |dir: &PathBuf| fs::metadata(dir.join(format!("{FIRST}.log"))).map_or(0, |log| log.len());
    let dir = |partition| {
        let dirs = (1..=kafka.brokers()).map(|node| kafka.log_dir(node).join(format!("{topic}-{partition}")));
        dirs.filter(|dir| dir.is_dir()).max_by_key(size)
    };
    (0..).map_while(dir).collect()
}

/// Writes transactions of the old protocol until `topic` is compacted. `rolled` keeps a snapshot for each segment,
/// from within transactions and from between them.
fn write_compacted(kafka: &Kafka, topic: &str, rolled: &str) {
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    kafka.create_topics(&[topic], 1, &settings);
    kafka.create_topics(&[rolled], 1, &[("segment.ms", "100")]);
    let producer = kafka.transactional_producer(topic);
    let mut round = 0;
    wait_for("compaction", || {
        std::thread::sleep(std::time::Duration::from_millis(150));
        producer.begin_transaction().unwrap();
        for key in [&format!("once-{round}"), "again", "again"] {
            send(&producer, FutureRecord::to(topic).key(key).payload("value"));
            send(&producer, FutureRecord::to(rolled).key(key).payload("value"));
            std::thread::sleep(std::time::Duration::from_millis(60));
        }
        if round == 1 { producer.abort_transaction(PATIENCE) } else { producer.commit_transaction(PATIENCE) }.unwrap();
        round += 1;
        let log = partition_dirs(kafka, topic)[0].join(format!("{FIRST}.log"));
        let mut dump = Command::new(env!("CARGO_BIN_EXE_hopline"));
        let dumped = output(dump.args(["dump-log", "--files"]).arg(log)).ok()?;
        dumped.contains("deleteHorizonMs: OptionalLong[").then_some(())
    });
}

#[test]
fn what_brokers_wrote_is_dumped_as_kafka_dumps_it() {
    let (kafka, prefix) = (Kafka::shared(), unique("dump"));
    let [data, compacted, rolled] = ["data", "compacted", "rolled"].map(|name| format!("{prefix}{name}"));
    kafka.create_topics(&[&data], 1, &[("index.interval.bytes", "100")]);
    std::thread::scope(|threads| {
        threads.spawn(|| write_compacted(&kafka, &compacted, &rolled));
        kafka.run_java(&program("Workload.java"), &[&prefix]);
    });

    let mut cases = Cases::new();
    for (topic, to) in [(&data, "data"), (&compacted, "compacted")] {
        let files = cases.copy(&partition_dirs(&kafka, topic)[0], to);
        let logs: Vec<_> = files.iter().filter(|file| !file.ends_with("index")).cloned().collect();
        cases.add(&logs.join(","), &["", "--deep-iteration", "--print-data-log", "--max-bytes 9000"]);
        cases.add(&logs.join(","), &["--print-data-log --skip-record-metadata"]);
        for index in files.iter().filter(|file| file.ends_with("index")) {
            let flags = ["", "--index-sanity-check", "--verify-index-only", "--max-message-size 100"];
            cases.add(index, &flags[..if to == "data" { 4 } else { 1 }]);
        }
    }
    let mut snapshots = cases.copy(&partition_dirs(&kafka, &rolled)[0], "rolled");
    snapshots.retain(|file| file.ends_with(".snapshot"));
    cases.add(&snapshots.join(","), &[""]);
    damaged::add_cases(&mut cases);
    let old = cases.agree("3.4");
    assert_shows(&old, &["currentTxnFirstOffset: Some(", "currentTxnFirstOffset: None", "not found in the log."]);

    wait_for("a snapshot of the metadata on every broker", || {
        let has_one = |node| {
            let mut files = fs::read_dir(kafka.log_dir(node).join("__cluster_metadata-0")).unwrap().flatten();
            files.any(|file| {
                file.file_name().to_str().is_some_and(|name| name.ends_with(".checkpoint") && !name.starts_with(FIRST))
            })
        };
        (1..=kafka.brokers()).all(has_one).then_some(())
    });
    for (topic, decoder) in [
        ("__consumer_offsets", "--offsets-decoder"),
        ("__transaction_state", "--transaction-log-decoder"),
        ("__share_group_state", "--share-group-state-decoder"),
        ("__cluster_metadata", "--cluster-metadata-decoder"),
    ] {
        for (partition, dir) in partition_dirs(&kafka, topic).iter().enumerate() {
            let mut files = cases.copy(dir, &format!("{topic}-{partition}"));
            files.retain(|file| file.ends_with(".log") || file.ends_with(".checkpoint"));
            cases.add(&files.join(","), &[decoder]);
        }
    }
    damaged::add_snapshots(&mut cases);
    let printed = cases.agree("4.4");
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        assert_shows(&printed, &[&format!("compresscodec: {codec}")]);
    }
    assert_shows(&printed, &["\u{fffd}", "endTxnMarker: ABORT", "lastStableOffset: ", "isvalid: false"]);
    assert_shows(&printed, &["Non-consecutive", "Mismatches in", "timestamp mismatch", "out of order", "not found in"]);
    assert_shows(&printed, &["\"clientTransactionVersion\":2", "\"assignedPartitions\"", "\"stateBatches\""]);
    assert_shows(
        &printed,
        &["TOPIC_RECORD", "Snapshot end offset", "SnapshotHeader", "LeaderChange", "CRC is no longer"],
    );
}

#[test]
fn legacy_formats_and_every_type_of_internal_record_are_dumped_as_kafka_dumps_them() {
    let mut cases = Cases::new();
    output(testbed::java().unwrap().arg(program("Crafted.java")).arg(cases.folder.path())).unwrap();
    let log = |name: &str| format!("{name}/{FIRST}.log");
    cases.add(&log("formats"), &["", "--deep-iteration", "--print-data-log", "--value-decoder-class"]);
    cases.add(&log("formats"), &["--skip-record-metadata", "--print-data-log --skip-record-metadata"]);
    cases.add(&log("formats"), &["--max-bytes 0", "--max-bytes=-1", "--max-bytes 500 -deep-iteration", "--deep"]);
    cases.add(&log("formats"), &["--key-decoder-class com.example.Absent"]);
    cases.add(&log("control"), &["--deep-iteration", "--print-data-log --skip-record-metadata"]);
    cases.add(&log("old-groups"), &["--offsets-decoder", "--transaction-log-decoder --offsets-decoder"]);
    cases.add(&log("old-transactions"), &["--transaction-log-decoder"]);
    damaged::add_flips(&mut cases, &log("formats"), "legacy", 60);
    assert_shows(&cases.agree("3.4"), &["group_metadata::group=billing", "offset_commit::group=billing", "magic: 0"]);

    let classes = format!("--key-decoder-class {API}.IntegerDecoder --value-decoder-class {API}.LongDecoder");
    cases.add(&log("formats"), &[&classes, "--offsets-decoder", "--share-group-state-decoder"]);
    cases.add(&log("old-groups"), &[&classes, "--cluster-metadata-decoder"]);
    cases.add(&log("groups"), &["--offsets-decoder", "--offsets-decoder --skip-record-metadata"]);
    cases.add(&log("transactions"), &["--transaction-log-decoder"]);
    cases.add(&log("shares"), &["--share-group-state-decoder"]);
    cases.add(&log("metadata"), &["--cluster-metadata-decoder", "--cluster-metadata-decoder --skip-record-metadata"]);
    cases.lines.extend(["--help", "--version", "--deep-iteration", "--files"].map(String::from));
    assert_shows(
        &cases.agree("4.4"),
        &["KRaftVoters", "\"type\":\"23\"", "CLIENT_QUOTA_RECORD", "<DELETE>", "Unknown record"],
    );
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_of_another_broker_are_dumped_as_kafka_dumps_them() {
    let mut cases = Cases::new();
    for dir in ["test_topic_a-0", "snapshot-only"] {
        for file in cases.copy(&samples().join("pinterest").join(dir), dir) {
            cases.add(&file, &["", "--print-data-log", "--index-sanity-check"]);
        }
    }
    assert_shows(&cases.agree("4.4"), &["Indexed offset: 66, found log offset: 70", "lastSequence: 7728"]);
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_with_a_dump_from_kafka_3_4_give_that_dump() {
    let dirs = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).filter(|dir| dir.is_dir());
    let partitions: Vec<_> = dirs(samples().join("seed")).flat_map(dirs).collect();
    assert_eq!(partitions.len(), 6);
    for dir in partitions {
        let is_state = dir.ends_with("__transaction_state-0");
        let flag = if is_state { "--transaction-log-decoder" } else { "--print-data-log" };
        let log = dir.join(format!("{FIRST}.log")).display().to_string();
        let expected = format!("Dumping {log}\n{}", fs::read_to_string(dir.join("expected.txt")).unwrap());
        assert_eq!(Cases::new().run(&format!("--files {log} {flag}"), "3.4"), ["0", &expected, ""]);
    }
}

fn samples() -> PathBuf {
    std::env::var("HOPLINE_SAMPLES").expect("HOPLINE_SAMPLES names the folder of samples").into()
}
