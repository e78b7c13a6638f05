//! What `dump-log` does that Kafka's tool does not. `tests/kafka/dump_log` compares the two.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use crate::{hopline, orders_dir};

fn log() -> Vec<u8> {
    fs::read(orders_dir().join("placed-0/00000000000000000000.log")).unwrap()
}

#[test]
fn a_fault_names_the_file_and_byte() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("0.log").display().to_string();
    fs::write(&path, [log(), vec![0; 100]].concat()).unwrap();
    hopline().run(&["dump-log", "--files", &path]).exits(1).says(&[&path, &format!("byte {}", log().len())]);
}

#[test]
fn a_false_length_gets_no_memory() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut bytes) = (folder.path().join("0.log").display().to_string(), log());
    bytes[8] ^= 1;
    let mut file = File::create(&path).unwrap();
    file.write_all(&bytes).and_then(|()| file.set_len(20 << 20)).unwrap();
    hopline().run(&["dump-log", "--deep-iteration", "--files", &path]).exits(1).says(&["byte 0: the batch claims"]);
}

#[test]
fn a_named_pipe_is_not_waited_for() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("0.log").display().to_string();
    testbed::output(Command::new("mkfifo").arg(&path)).unwrap();
    hopline().run(&["dump-log", "--files", &path]).exits(1).says(&["not a regular file"]);
}

#[test]
fn what_needs_a_jvm_is_refused() {
    let dump = |flag| hopline().run(&["dump-log", "--files", "0.log", flag]).exits(1);
    dump("--remote-log-metadata-decoder").says(&["not supported"]);
    dump("--value-decoder-class=com.example.Avro").says(&["com.example.Avro", "no JVM classes"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut dump = Command::new(env!("CARGO_BIN_EXE_hopline"));
    dump.args(["dump-log", "--files"]).arg(orders_dir().join("placed-0/00000000000000000000.log"));
    let answer = dump.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((answer.status.code(), answer.stderr), (Some(0), Vec::new()));
}
