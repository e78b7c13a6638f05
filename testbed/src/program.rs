//! Runs the `hopline` program as a user would, and reads its answers.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::Value;

pub const REPORTS: [&str; 8] = [
    "latency",
    "latency_percentiles",
    "topology",
    "bipartite_topology",
    "hop_distribution",
    "coverage",
    "delivery",
    "stuck_trace",
];

const RUN_TIME_MAX: Duration = Duration::from_secs(120);

/// The program, with arguments that follow those of every run.
#[derive(Clone)]
pub struct Hopline {
    program: PathBuf,
    /// The command that starts the program, if any.
    launcher: Vec<String>,
    arguments: Vec<String>,
    variables: Vec<String>,
    prefix: Option<String>,
}

/// What one run did.
#[derive(Debug)]
pub struct Answer {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Rows of `--format json`.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows(pub Vec<Value>);

impl Hopline {
    pub fn new(program: &str) -> Hopline {
        Hopline {
            program: program.into(),
            launcher: Vec::new(),
            arguments: Vec::new(),
            variables: Vec::new(),
            prefix: None,
        }
    }

    /// Puts `prefix` for each `@` in the arguments, and takes it out of the answers.
    pub fn prefixed(self, prefix: &str) -> Hopline {
        Hopline { prefix: Some(prefix.to_owned()), ..self }
    }

    pub fn with(&self, arguments: &[&str]) -> Hopline {
        let mut next = self.clone();
        next.arguments.extend(arguments.iter().map(|argument| argument.to_string()));
        next
    }

    /// The program sees no variables but these.
    pub fn with_variable(&self, name: &str, value: &str) -> Hopline {
        let mut next = self.clone();
        next.variables.push(format!("{name}={value}"));
        next
    }

    /// Runs it after `script`, which may set limits, in the same process.
    pub fn after_shell(&self, script: &str) -> Hopline {
        let launcher = vec!["/bin/sh".to_owned(), "-c".to_owned(), format!(r#"{script}; exec "$0" "$@""#)];
        Hopline { launcher, ..self.clone() }
    }

    pub(crate) fn with_default(&self, flag: &str, value: &str) -> Hopline {
        if self.arguments.iter().any(|argument| argument == flag) { self.clone() } else { self.with(&[flag, value]) }
    }

    pub(crate) fn with_prefix(&self, text: &str) -> String {
        text.replace('@', self.prefix.as_deref().unwrap_or("@"))
    }

    pub(crate) fn without_prefix(&self, text: &str) -> String {
        self.prefix.as_ref().map_or_else(|| text.to_owned(), |prefix| text.replace(prefix, ""))
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("env");
        command.arg("-i").args(&self.variables).args(&self.launcher).arg(&self.program);
        for argument in arguments.iter().copied().chain(self.arguments.iter().map(String::as_str)) {
            command.arg(self.with_prefix(argument));
        }
        // Shown only when the test fails.
        eprintln!("{command:?}");
        command
    }

    /// # Panics
    /// If the program hangs, panics or dies by a signal.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Answer {
        let Answer { code, stdout, stderr } = run_to_end(&mut self.command(arguments));
        assert!(!stderr.contains("panicked"), "{stderr}");
        Answer { code, stdout: self.without_prefix(&stdout), stderr: self.without_prefix(&stderr) }
    }

    /// What a successful run prints, with the prefix left in.
    #[track_caller]
    pub fn output(&self, arguments: &[&str]) -> String {
        run_to_end(&mut self.command(arguments)).exits(0).stdout
    }

    /// Runs with `--format json`, and expects success.
    #[track_caller]
    pub fn rows(&self, arguments: &[&str]) -> Rows {
        self.with(&["--format", "json"]).run(arguments).exits(0).rows()
    }

    /// A report in one window.
    #[track_caller]
    pub fn report(&self, name: &str) -> Rows {
        self.rows(&["report", name, "--window", "all"])
    }
}

#[track_caller]
fn run_to_end(command: &mut Command) -> Answer {
    let child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("hopline starts");
    let id = child.id();
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let Ok(output) = receiver.recv_timeout(RUN_TIME_MAX) else {
        let _ = Command::new("sh").args(["-c", &format!("kill -9 {id}")]).status();
        panic!("hopline did not end within {RUN_TIME_MAX:?}");
    };
    let output = output.expect("hopline's output");
    let stderr = String::from_utf8(output.stderr).expect("stderr is UTF-8");
    Answer {
        code: output.status.code().unwrap_or_else(|| panic!("hopline ended with {}: {stderr}", output.status)),
        stdout: String::from_utf8(output.stdout).expect("stdout is UTF-8"),
        stderr,
    }
}

impl Answer {
    #[track_caller]
    pub fn exits(self, code: i32) -> Answer {
        assert_eq!(self.code, code, "exit code; stderr:\n{}", self.stderr);
        self
    }

    /// Expects each of `texts` on stderr.
    #[track_caller]
    pub fn says(self, texts: &[&str]) -> Answer {
        for text in texts {
            assert!(self.stderr.contains(text), "no {text:?} in stderr:\n{}", self.stderr);
        }
        self
    }

    pub fn rows(&self) -> Rows {
        Rows::parse(&self.stdout)
    }
}

impl Rows {
    pub(crate) fn parse(lines: &str) -> Rows {
        Rows(lines.lines().map(|line| serde_json::from_str(line).expect("a JSON object per line")).collect())
    }

    /// The objects of a JSON array.
    #[track_caller]
    pub fn of(array: &Value) -> Rows {
        Rows(array.as_array().unwrap_or_else(|| panic!("not an array: {array}")).clone())
    }

    /// The rows whose `column` reads `text`.
    pub fn only(&self, column: &str, text: &str) -> Rows {
        Rows(self.0.iter().filter(|row| cell(row, column) == text).cloned().collect())
    }

    /// The objects in each row's array `column`.
    pub fn nested(&self, column: &str) -> Rows {
        Rows(self.0.iter().flat_map(|row| row[column].as_array().expect("an array").clone()).collect())
    }

    /// The only row.
    #[track_caller]
    pub fn one(&self) -> &Value {
        assert_eq!(self.0.len(), 1, "expected one row: {:#?}", self.0);
        &self.0[0]
    }

    /// A line per row, sorted: the cells of the space-separated `columns`, with `-` for null.
    pub fn lines(&self, columns: &str) -> Vec<String> {
        let line = |row| columns.split_whitespace().map(|column| cell(row, column)).collect::<Vec<_>>().join(" ");
        let mut lines: Vec<_> = self.0.iter().map(line).collect();
        lines.sort();
        lines
    }

    /// Expects exactly `lines`, in any order and with any padding.
    #[track_caller]
    pub fn are(&self, columns: &str, lines: &[impl AsRef<str>]) {
        let unpadded = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut expected: Vec<_> = lines.iter().map(|line| unpadded(line.as_ref())).collect();
        expected.sort();
        let actual = self.lines(columns);
        let beyond = |these: &[String], those: &[String]| -> Vec<String> {
            these.iter().filter(|line| !those.contains(line)).cloned().collect()
        };
        assert!(
            actual == expected,
            "{} rows of [{columns}], expected {}\nmissing: {:#?}\nunexpected: {:#?}",
            actual.len(),
            expected.len(),
            beyond(&expected, &actual),
            beyond(&actual, &expected),
        );
    }

    /// Expects the only row's `column` within 1% of `expected`, as percentiles are.
    #[track_caller]
    pub fn is_near(&self, column: &str, expected: i64) {
        let actual = self.one()[column].as_f64().unwrap_or(f64::NAN);
        let expected = expected as f64;
        assert!((actual - expected).abs() <= expected.abs() / 100.0, "{column} should be {expected}: {}", self.one());
    }
}

fn cell(row: &Value, column: &str) -> String {
    match row.get(column).unwrap_or_else(|| panic!("no column {column} in {row}")) {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        // Whole doubles lose their ".0".
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}
