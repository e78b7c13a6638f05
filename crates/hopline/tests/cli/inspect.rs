use hopline_wire::BatchBuilder;

use crate::hopline;

#[test]
fn text_is_kept_and_damage_is_exit_1() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("renamed");
    let batch = |offset| BatchBuilder::new(offset).push(1, Some(b"\x1b[2J"), Some(b"\xff"), &[]).build();
    std::fs::write(&path, batch(0)).unwrap();
    let program = hopline().with(&[path.to_str().unwrap(), "--records"]);
    program.rows(&["inspect"]).are("key value value_encoding verdict", &["\x1b[2J ff hex committed"]);
    assert!(program.run(&["inspect"]).exits(0).stdout.contains("\\u{1b}[2J"));
    program.run(&["inspect", "--transactional-id", "pay"]).exits(0).says(&["known to have the transactional id pay"]);

    std::fs::write(&path, [batch(0), b"junk".to_vec(), batch(1)].concat()).unwrap();
    program.run(&["inspect"]).exits(1).says(&[&format!("renamed byte {}: ", batch(0).len())]);
    hopline().run(&["inspect", "nowhere"]).exits(2).says(&["nowhere does not exist"]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let batches = (0..5000).flat_map(|offset| BatchBuilder::new(offset).push(1, None, Some(b"v"), &[]).build());
    std::fs::write(&file, Vec::from_iter(batches)).unwrap();
    for format in ["table", "json", "csv"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_hopline"));
        command.args(["inspect", "--records", "--format", format]).arg(file.path()).stdout(writer);
        let ended = command.output().unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""), "{format}");
    }
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_of_the_seeds_scenarios() {
    let seed = std::path::Path::new(&std::env::var("HOPLINE_SAMPLES").unwrap()).join("seed");
    let cases: [(&str, &[&str], &str); 4] = [
        ("commit", &["0 5 5 committed Empty > Ongoing > PrepareCommit > CompleteCommit"], "6 6 5 5"),
        ("close-abort", &["0 5 5 aborted Empty > Ongoing > PrepareAbort > CompleteAbort"], "6 6 0 5"),
        ("open", &["0 - 5 open -"], "5 0 0 5"),
        ("mixed", &["- 0 0 aborted -", "1 6 5 aborted -", "7 12 5 committed -"], "13 13 5 10"),
    ];
    for (name, transactions, summary) in cases {
        let program = hopline().with(&[seed.join(name).to_str().unwrap()]);
        program.rows(&["inspect"]).are("first_offset marker_offset records outcome states", transactions);
        let columns = "high_watermark last_stable_offset read_committed read_uncommitted";
        program.rows(&["inspect", "--summary"]).are(columns, &[summary]);
    }
}
