//! `hopline demo` on its own broker, through its terminal and its API.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use testbed::{Hopline, Serve, Signal, output, wait_for};

const PROGRAM: &str = env!("CARGO_BIN_EXE_hopline");
const STUCK_FROM_THE_START: [&str; 3] =
    ["order-1003 enrich dead-lettered", "order-1006 enrich dropped", "order-1009 ship aborted"];

fn hopline() -> Hopline {
    Hopline::new(PROGRAM)
}

fn stuck(demo: &Serve) -> Vec<String> {
    demo.report("stuck_trace").lines("key waiting_for reason")
}

fn press(demo: &Serve, button: &str) {
    demo.request("POST", &format!("/demo/{button}"), &[], "").has_status(303);
}

/// The lines of the terminal that come under a comment.
fn commands(demo: &Serve) -> Vec<String> {
    let terminal = wait_for("the welcome", || Some(demo.stderr()).filter(|text| text.contains("Ctrl-C")));
    let pairs = terminal.lines().zip(terminal.lines().skip(1));
    pairs.filter(|(above, _)| above.starts_with("  # ")).map(|(_, command)| command.to_owned()).collect()
}

#[track_caller]
fn left_no_files(demo: &Serve) {
    assert_eq!(demo.data_dir().read_dir().unwrap().flatten().map(|file| file.path()).next(), None);
}

#[test]
fn it_starts_with_stuck_orders_and_its_commands_find_them() {
    let mut demo = Serve::demo(&hopline());
    wait_for("three stuck orders, and no more", || (stuck(&demo) == STUCK_FROM_THE_START).then_some(()));
    demo.get("/").has_status(200).says(&["order-1003", "Dead-lettered", "order-1006", "order-1009"]);

    let paste = |command: &String| output(Command::new("/bin/sh").args(["-c", command]).env_clear().current_dir("/"));
    let answers: Vec<String> = commands(&demo).iter().map(|command| paste(command).unwrap()).collect();
    let expected: [&[&str]; 3] = [
        &["key order-1003", "dead-lettered"],
        &["order-1006", "dropped", "order-1009", "aborted"],
        &["avg_latency_ms", "shipped"],
    ];
    assert_eq!(answers.len(), expected.len());
    for (answer, texts) in answers.iter().zip(expected) {
        assert!(texts.iter().all(|text| answer.contains(text)), "{texts:?} in {answer}");
    }

    let url = format!("\n  {}\n", demo.url(""));
    let terminal = demo.stop_by(Signal::INT).exits(0).says(&[&url]).stderr;
    let logged = terminal.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_digit() || c == '%'));
    assert_eq!(logged.count(), 2, "only `listening on` and `stopped`:\n{terminal}");
    left_no_files(&demo);
}

#[test]
fn it_ends_after_its_duration() {
    let on_the_path = Path::new(PROGRAM).parent().unwrap().to_str().unwrap();
    let mut demo = Serve::demo(&hopline().with(&["--duration", "1s"]).with_variable("PATH", on_the_path));
    demo.ended().exits(0).says(&["\n  hopline trace --key order-1003 ", "stopped"]);
    left_no_files(&demo);
}

#[test]
fn faults_bear_any_pressing_and_a_stop_while_they_are_on() {
    const FAULTS: [&str; 4] = ["stop", "transaction", "drop", "duplicate"];
    let mut demo = Serve::demo(&hopline());
    for action in ["mend", "inject", "inject", "mend", "mend", "inject"].repeat(5) {
        FAULTS.iter().for_each(|fault| press(&demo, &format!("{fault}/{action}")));
    }
    demo.request("POST", "/demo/other/inject", &[], "").has_status(400);
    demo.get("/demo/drop/mend").has_status(405);
    wait_for("an open transaction", || stuck(&demo).iter().any(|row| row.ends_with("open-transaction")).then_some(()));
    let terminal = demo.stop().exits(0).stderr;
    assert!(!terminal.contains("WARN"), "{terminal}");
    left_no_files(&demo);
}

#[test]
fn a_transaction_that_times_out_is_said_so_and_its_orders_ship_once() {
    let demo = Serve::demo(&hopline().with(&["--transaction-timeout", "4s"]));
    wait_for("the first orders", || (stuck(&demo) == STUCK_FROM_THE_START).then_some(()));
    press(&demo, "transaction/inject");
    wait_for("the timeout", || demo.get("/").body.contains("Kafka aborted it after 4s").then_some(()));
    press(&demo, "transaction/mend");
    demo.get("/").says(&["Timed out", "Leave a transaction open"]);

    let shipping = || demo.report("delivery").only("service", "ship").one().clone();
    let arrived = shipping()["arrived"].as_u64().unwrap();
    wait_for("later orders to ship", || (shipping()["done"].as_u64().unwrap() > arrived).then_some(()));
    wait_for("the rest to clear", || (stuck(&demo) == STUCK_FROM_THE_START).then_some(()));
    assert!(demo.status()["coverage"]["counts"]["aborted"].as_u64().unwrap() > 1);
    demo.report("delivery").only("service", "notify").are("duplicates", &["0"]);
}

#[test]
fn a_button_needs_an_operator() {
    const VIEWER: &str = "a-viewers-token-0123456789";
    let demo = Serve::demo(&hopline().with_variable("HOPLINE_VIEWER_TOKEN", VIEWER));
    demo.request("POST", "/demo/drop/inject", &[], "").has_status(401);
    demo.request("POST", "/demo/drop/inject", &[("Authorization", &format!("Bearer {VIEWER}"))], "").has_status(403);
    assert!(!commands(&demo).is_empty() && !demo.stderr().contains(VIEWER));
}

#[test]
fn a_start_that_fails_names_the_remedy_and_leaves_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = listener.local_addr().unwrap().to_string();
    let hopline = hopline().with_variable("TMPDIR", dir.path().to_str().unwrap());
    let refused = |flags: &[&str], texts: &[&str]| drop(hopline.with(flags).run(&["demo"]).exits(2).says(texts));
    refused(&["--listen", &taken], &["the port is in use", "--listen"]);
    refused(&["--listen", "0.0.0.0:0"], &["--no-auth"]);
    // Settings that were meant for a cluster must not start the embedded broker in silence.
    refused(&["--listen", "127.0.0.1:0", "-X", "client.id=mine"], &["no broker address"]);
    std::thread::spawn(move || listener.incoming().for_each(drop));
    refused(&["--listen", "127.0.0.1:0", "-b", &taken], &["cannot connect to Kafka"]);
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}
