//! `get-offsets` and `transactions` beside Kafka's own tools, on the same command lines.

mod get_offsets;
mod secured;
mod transactions;

use std::io::Write;
use std::process::Stdio;

use testbed::{Answer, Hopline};

const PROGRAM: &str = env!("CARGO_BIN_EXE_hopline");

type Line = Vec<String>;

/// Splits each line as a shell would, after putting in what each placeholder stands for.
pub fn lines(table: &str, placeholders: &[(&str, &str)]) -> Vec<Line> {
    let table = placeholders.iter().fold(table.to_owned(), |table, (name, text)| table.replace(name, text));
    table.trim().lines().map(|line| shlex::split(line).expect("balanced quotes")).collect()
}

pub fn kafkas(lines: &[Line]) -> Vec<Answer> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&serde_json::to_vec(lines).unwrap()).unwrap();
    let mut java = testbed::java().unwrap();
    java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=off");
    java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/tools/Tools.java")).arg(file.path());
    let output = java.stderr(Stdio::inherit()).output().unwrap();
    let answers: Vec<(i32, String, String)> = serde_json::from_slice(&output.stdout).expect("an answer to each line");
    assert_eq!(answers.len(), lines.len());
    answers.into_iter().map(|(code, stdout, stderr)| Answer { code, stdout, stderr }).collect()
}

fn ours(line: &[String]) -> Answer {
    Hopline::new(PROGRAM).run(&Vec::from_iter(line.iter().map(String::as_str)))
}

/// Expects the same of both tools, and returns it. A line that starts with `~` has a reason in hopline's own words.
fn compare(lines: &[Line]) -> Vec<Answer> {
    let bare: Vec<Line> = lines.iter().map(|line| line[usize::from(line[0] == "~")..].to_vec()).collect();
    let (mut answers, mut differences) = (Vec::new(), Vec::new());
    for ((line, words), theirs) in lines.iter().zip(&bare).zip(kafkas(&bare)) {
        if words[0] == "produce" {
            theirs.exits(0);
            continue;
        }
        let ours = ours(words);
        let [got, expected] = [&ours, &theirs].map(|answer| {
            let message = message(&answer.stderr);
            let message = if line[0] == "~" { message.split(':').next().unwrap().to_owned() } else { message };
            (answer.code, comparable(&answer.stdout), message)
        });
        if got != expected {
            differences.push(format!("{words:?}\n hopline: {got:?}\n   Kafka: {expected:?}"));
        }
        answers.push(ours);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    answers
}

/// Without the help, the stack trace and argparse4j's justified margins.
fn message(stderr: &str) -> String {
    let words = Vec::from_iter(stderr.split_whitespace()).join(" ");
    match words.split_once(": error: ").filter(|_| stderr.starts_with("usage:")) {
        Some((_, message)) => message.to_owned(),
        None => stderr.lines().next().unwrap_or_default().to_owned(),
    }
}

/// Tables have their rows and lists of partitions sorted, and their durations masked. Anything else stays as it is.
fn comparable(stdout: &str) -> Vec<String> {
    let mut rows: Vec<Vec<_>> =
        stdout.split_inclusive('\n').map(|line| line.split('\t').map(str::to_owned).collect()).collect();
    if let Some((header, rows)) = rows.split_first_mut().filter(|(header, _)| header.len() > 1) {
        for (name, cell) in rows.iter_mut().flat_map(|row| header.iter().zip(row)) {
            if name.contains("Duration") && cell.trim().parse::<u64>().is_ok() {
                *cell = "#".repeat(cell.len());
            } else if name.starts_with("TopicPartitions") {
                let mut partitions = Vec::from_iter(cell.split(','));
                partitions.sort_unstable();
                *cell = partitions.join(",");
            }
        }
        rows.sort();
    }
    rows.iter().map(|row| row.join("\t")).collect()
}

/// The cells of a table's column.
fn column(answer: &Answer, name: &str) -> Vec<String> {
    let mut rows = answer.stdout.lines().map(|line| Vec::from_iter(line.split('\t').map(str::trim_end)));
    let index = rows.next().and_then(|header| header.iter().position(|cell| *cell == name)).expect(name);
    rows.map(|row| row[index].to_owned()).collect()
}

#[test]
fn a_link_under_the_name_of_kafkas_script_acts_as_that_tool() {
    let dir = tempfile::tempdir().unwrap();
    let help = Hopline::new(PROGRAM).run(&["--help"]).exits(0).stdout;
    for (tool, flag) in [("dump-log", "--files"), ("get-offsets", "--time"), ("transactions", "find-hanging")] {
        assert!(help.contains(&format!("\n  {tool} ")), "{help}");
        let direct = Hopline::new(PROGRAM).run(&[tool, "--help"]).exits(1);
        assert!((direct.stdout.clone() + &direct.stderr).contains(flag));
        for name in [format!("kafka-{tool}"), format!("kafka-{tool}.sh")] {
            let link = dir.path().join(name);
            std::os::unix::fs::symlink(PROGRAM, &link).unwrap();
            let linked = Hopline::new(link.to_str().unwrap());
            let answer = linked.run(&["--help"]).exits(1);
            assert_eq!((&answer.stdout, &answer.stderr), (&direct.stdout, &direct.stderr));
            assert!(linked.run(&["--version"]).exits(0).stdout.starts_with("4.4.0"));
        }
    }
}
